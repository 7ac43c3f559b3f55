"""Newton's method for one model, with a lower bound on its loss at every step.

Normal equations lose the digits of a column that the earlier ones nearly reproduce. Such a column is replaced, in the
rows, by what is left of it. If that is only rounding, the column is dependent on the rows that count, and its
coefficient stays as it is. One mechanism thus serves ill conditioning, aliased columns and separation.
"""

import math
from typing import NamedTuple

import numpy as np

from fastsubset.arrays import Bytes, Floats, Ints
from fastsubset.kernels.glm.likelihood import DETOUR, PREDICTOR, STEP, Sample, divergence, evaluate
from fastsubset.kernels.glm.products import CHUNK, OVERSHOOT, combine, normal_equations
from fastsubset.kernels.jit.compile import helper, inlined
from fastsubset.kernels.jit.simd import (
    LANES,
    add_to,
    aligned_zeros,
    largest,
    load,
    magnitude,
    padded,
    splat,
    store,
    where_less,
)
from fastsubset.kernels.subsets import IN, OPEN

# Values of `Newton.kind`.
PLAIN, REPLACED, DEPENDENT = range(3)

_SMALL_PIVOT = 1e-6  # of its diagonal
_LEAST_PIVOT = 1e-55  # rounding, squared, on a row that barely counts
# What rounding leaves of a dependent column, as a share of those that reproduce it, and of its slope. The former is
# under the tolerance of `kernels.qr`, so that no column is passed over which a model may count.
_NOISE, _SLOPE_NOISE = 1e-15, 3e-13
_MOST_REPLACEMENTS, _MOST_CUTS = 4, 60
# A step in which some mean goes more than this share of its way to the edge is no last step. Separated rows go all
# the way, and their loss falls only by e a step, so near the end a longer one is tried.
_CALM, _LONG_STEP = 0.5, 4.0
_SUFFICIENT_DECREASE, _FREE_MOVE, _GROWTH = 0.1, 20.0, 2.0
# Rounding, or rows that count at one step and not at the next, can keep a separated fit from ever being calm.
_STALLED, _LAST_STEPS = 1e-14, 3
_ALL_BUT_FITTED = 1e-8  # about the deviance of such a row
BOUND_MARGIN = 1e-9
"""Taken off each bound, for the rounding in the equations that the dual means must satisfy."""


class Effort(NamedTuple):
    decrement: float
    """Stop once a step promises no more than this."""
    loss: float
    """Or once the loss is under this."""
    steps: int
    negligible: float
    light: float
    """See `evaluate`."""


class Estimate(NamedTuple):
    loss: float
    """What the next step would reach."""
    bound: float
    counted: float
    """The loss of the rows that count, where the last derivatives were taken."""
    decrement: float
    strain: float
    """Those of the next step. The strain is infinite if it does not solve the normal equations."""


class Newton(NamedTuple):
    """One thread's room for a fit. Its working columns are the intercept, the included columns, then open ones."""

    columns: Floats
    rows: Floats
    chunk: Floats
    inverse: Floats
    """Minus the inverse of the Hessian, and then a row with the step."""
    basis: Floats
    """Each working column in terms of the sample's."""
    coefficients: Floats
    """Of the working columns."""
    diagonal: Floats
    magnitudes: Floats
    """About the diagonal that each working column had before it was replaced."""
    factors: Floats
    """Scratch."""
    source: Ints
    """Which column of the sample each working column began as."""
    kind: Ints
    places: Ints
    """Scratch."""
    every: Ints
    """0, 1, 2, ..."""
    spent: Ints
    """The work done, in rough nanoseconds."""
    stop: Ints
    """Set by another thread to cut short a fit, which is then worthless."""


def new_newton(sample: Sample, n_columns: int, stop: Ints) -> Newton:
    """Room for models of up to `n_columns` columns."""
    count, stride = n_columns + 1 + OVERSHOOT, sample.columns.shape[1]
    square, line = (count + 1, padded(count)), (padded(count),)
    chunk = count + 1, min(stride, CHUNK + LANES)
    arrays = aligned_zeros((count, stride), (DETOUR + 1, stride), chunk, square, square, *[line] * 4)
    numbers = np.zeros((3, count), np.int64)
    return Newton(*arrays, *numbers, np.arange(count), np.zeros(1, np.int64), stop)  # type: ignore[call-arg, arg-type]


@inlined
def step_cost(sample: Sample, count: int) -> int:
    """In rough nanoseconds."""
    return 200 + len(sample.y) * (180 + count * (count + 24)) // 100 + count**3 // 16


@helper
def lay_out(sample: Sample, newton: Newton, state: Bytes, with_aliased: bool) -> tuple[int, int]:
    """Copy the working columns. Returns the place of the first open one, and their number."""
    newton.source[0], count, first_open = len(state), int(sample.intercept), 0
    for wanted in range(IN, OPEN + 1):
        first_open = count
        for column in range(len(state)):
            if state[column] == wanted or (with_aliased and state[column] & wanted == IN):
                newton.source[count] = column
                count += 1
    for i in range(count):
        for at in range(0, len(sample.y), LANES):
            store(newton.columns, (i, at), load(sample.columns, (newton.source[i], at)))
        for j in range(0, count, LANES):
            store(newton.basis, (i, j), 0.0)
        newton.basis[i, i], newton.kind[i], newton.coefficients[i] = 1.0, PLAIN, 0.0
    return first_open, count


@helper
def _replace(sample: Sample, newton: Newton, k: int) -> None:
    """Take from working column k its projection on those before it, which have been swept."""
    for i in range(k):
        share = newton.inverse[k, i]
        newton.coefficients[i] += share * newton.coefficients[k]
        for j in range(i + 1):
            newton.basis[k, j] -= share * newton.basis[i, j]
    newton.kind[k] = REPLACED
    # From the sample's columns, so that the rounding of earlier replacements is not carried along.
    combine(sample.columns, newton.source, newton.basis[k], k + 1, len(sample.y), newton.columns[k])


@inlined
def _sweep(matrix: Floats, k: int, order: int, reciprocal: float) -> None:
    """Goodnight's sweep, in its symmetric form. A `reciprocal` pivot of 0 strikes out row and column k."""
    for i in range(order):
        if i != k:
            factor = matrix[i, k] * reciprocal
            for j in range(0, order, LANES):
                store(matrix, (i, j), load(matrix, (i, j)) - load(matrix, (k, j)) * factor)
            matrix[i, k] = factor
    for j in range(0, order, LANES):
        store(matrix, (k, j), load(matrix, (k, j)) * reciprocal)
    matrix[k, k] = -reciprocal


@helper
def _solve(sample: Sample, newton: Newton, count: int) -> bool:
    """Fill `inverse`. Returns whether the step solves the normal equations."""
    matrix, n_rows, solved = newton.inverse, len(sample.y), True
    for attempt in range(_MOST_REPLACEMENTS + 1):
        normal_equations(newton.columns, count, newton.rows, n_rows, newton.chunk, matrix)
        newton.spent[0] += step_cost(sample, count)
        replaced, solved = False, True
        for k in range(count):
            newton.diagonal[k] = matrix[k, k]
        for k in range(count):
            pivot, size, heaviest = matrix[k, k], newton.diagonal[k], 1.0
            for j in range(0 if newton.kind[k] == PLAIN else k):
                size += newton.basis[k, j] ** 2 * newton.magnitudes[j]
                heaviest = max(heaviest, abs(newton.basis[k, j]))
            newton.magnitudes[k] = size
            floor, reciprocal = size * _NOISE**2 * (4.0 + 0.25 * k) + _LEAST_PIVOT, 0.0
            if pivot < _SMALL_PIVOT * newton.diagonal[k] and newton.diagonal[k] > floor:
                if attempt < _MOST_REPLACEMENTS:
                    _replace(sample, newton, k)
                replaced, solved = True, False
            elif pivot > floor:
                newton.kind[k], reciprocal = min(newton.kind[k], REPLACED), 1.0 / pivot
            elif abs(matrix[count, k]) <= _SLOPE_NOISE * heaviest:
                newton.kind[k] = DEPENDENT
            else:  # it moves only rows that are so far off that their loss is straight
                reciprocal, solved = 1.0 / max(floor, 1e-20), False
            _sweep(matrix, k, count + 1, reciprocal)
        if not replaced:
            break
    return solved


@helper
def guess(sample: Sample, newton: Newton, count: int) -> None:
    """Set the coefficients just laid out to those that are best by `Sample.quadratic`."""
    matrix, last = newton.inverse, len(sample.quadratic) - 1
    if last < 0:
        return
    for i in range(count + 1):
        for j in range(0, count + 1, LANES):
            store(matrix, (i, j), 0.0)
        newton.places[i] = (newton.source[i] + sample.intercept) % last if i < count else last
        for j in range(i + 1):
            matrix[i, j] = matrix[j, i] = sample.quadratic[newton.places[i], newton.places[j]]
        newton.diagonal[i] = matrix[i, i]
    for k in range(count):
        clear = matrix[k, k] > _SMALL_PIVOT * newton.diagonal[k] + _LEAST_PIVOT
        _sweep(matrix, k, count + 1, 1.0 / matrix[k, k] if clear else 0.0)
    for i in range(count):
        newton.coefficients[i] = matrix[count, i]


@helper
def _begin(sample: Sample, newton: Newton, count: int, effort: Effort) -> tuple[float, float]:
    """Evaluate the coefficients in hand, or zeros if those are better."""
    rows, n_rows = newton.rows, len(sample.y)
    combine(newton.columns, newton.every, newton.coefficients, count, n_rows, rows[STEP])
    for at in range(0, n_rows, LANES):
        store(rows, (PREDICTOR, at), load(sample.offset, at))
    total, counted = evaluate(sample, rows, 1.0, effort.negligible, effort.light)
    if total <= 1.001:
        for at in range(0, n_rows, LANES):
            add_to(rows, (PREDICTOR, at), load(rows, (STEP, at)))
        return total, counted
    for i in range(count):
        newton.coefficients[i] = 0.0
    for at in range(0, n_rows, LANES):
        store(rows, (STEP, at), 0.0)
    return evaluate(sample, rows, 0.0, effort.negligible, effort.light)


@helper
def _longest_step(rows: Floats, n_rows: int) -> float:
    """Along a separating direction a step can be of any length, and a huge predictor would have no digits left."""
    predictors = steps = splat(0.0)
    for at in range(0, n_rows, LANES):
        predictor, step = magnitude(load(rows, (PREDICTOR, at))), magnitude(load(rows, (STEP, at)))
        predictors, steps = (
            where_less(predictors, predictor, predictor, predictors),
            where_less(steps, step, step, steps),
        )
    return float((_FREE_MOVE + _GROWTH * largest(predictors)) / largest(steps))


@helper
def minimise(sample: Sample, newton: Newton, count: int, effort: Effort, ceiling: float) -> Estimate:
    """Take steps from the coefficients in hand until they converge, or the bound passes `ceiling`.

    The derivatives, the inverse and the step that are left all belong to the coefficients that are left.
    """
    rows, n_rows, step = newton.rows, len(sample.y), newton.inverse[count]
    total, counted = _begin(sample, newton, count, effort)
    bound, steps_left = 0.0, effort.steps
    while True:
        solved = _solve(sample, newton, count)
        combine(newton.columns, newton.every, step, count, n_rows, rows[STEP])
        decrement, (spread, strain) = -step[count], divergence(rows, n_rows, 0.0)
        strain = strain if solved else math.inf
        if strain <= 1.0 and counted - spread > bound:
            bound = counted - spread
        proved = max(bound - BOUND_MARGIN - sample.rounding, 0.0)
        converged = (decrement <= effort.decrement and strain <= _CALM) or total < effort.loss
        if converged or proved > ceiling or steps_left == 0 or newton.stop[0]:
            reached = max(total - 0.5 * decrement * (strain <= _CALM), 0.0)
            return Estimate(reached, proved, counted, decrement, strain)

        length, before = _LONG_STEP if strain > _CALM and decrement < 0.3 * sample.unit else 1.0, total
        length = min(length, _longest_step(rows, n_rows))
        for cut in range(_MOST_CUTS + 1):
            total, counted = evaluate(sample, rows, length, effort.negligible, effort.light)
            if total <= before - _SUFFICIENT_DECREASE * length * decrement + sample.rounding or length == 0.0:
                break
            length *= 0.0 if cut == _MOST_CUTS - 1 else 0.5 if cut == 0 and length == 1.0 else 0.25
        steps_left = min(steps_left - 1, _LAST_STEPS if decrement < _STALLED else steps_left) if length else 0
        for i in range(count if length else 0):
            newton.coefficients[i] += length * step[i]
        for at in range(0, n_rows if length else 0, LANES):
            add_to(rows, (PREDICTOR, at), load(rows, (STEP, at)) * length)


@helper
def find_separation(sample: Sample, newton: Newton, count: int, fit: Estimate) -> None:
    """Solve again at the fit, without the rows that it all but reproduces.

    Rounding in a replaced column can outweigh the slope of the last separated rows, which then stop short.
    """
    doubtful = fit.strain > _CALM
    for i in range(count):
        doubtful |= newton.kind[i] == REPLACED
    if doubtful:
        evaluate(sample, newton.rows, 0.0, _ALL_BUT_FITTED * sample.unit * len(sample.y), 0.0)
        _solve(sample, newton, count)


@inlined
def fit_afresh(sample: Sample, newton: Newton, state: Bytes, decrement: float) -> tuple[Estimate, int]:
    """The fit of the columns that are IN, and the number of working columns. It depends on nothing else."""
    count = lay_out(sample, newton, state, False)[1]
    guess(sample, newton, count)
    effort = Effort(decrement, -1.0, 300, 1e-14, 0.0)
    return minimise(sample, newton, count, effort, math.inf), count
