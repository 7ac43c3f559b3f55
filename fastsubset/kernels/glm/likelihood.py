"""What depends on the family: each row's loss with its derivatives, and the divergence between two sets of means.

The loss is the deviance as a share of the empty model's. With the canonical link it is, for any means m in range,

    loss(b) >= loss(b0) + (b - b0)' X' (m - y) - KL(m, m0),

where m0 are the means at b0. If X' (m - y) vanishes on a model's columns, the right side is the same for all its
coefficients b, and so bounds its least loss from below. That holds however far b0 is from any optimum.
"""

from typing import Any, NamedTuple

from fastsubset.arrays import Floats
from fastsubset.kernels.jit.compile import helper, inlined
from fastsubset.kernels.jit.elementary import exp, log1p
from fastsubset.kernels.jit.simd import LANES, lane_sum, largest, load, magnitude, splat, store, where_less

ROW_BLOCK = 2 * LANES
"""Rows of no weight make their number a multiple of this."""
_LEAST_DAMPED = 0.2


class Sample(NamedTuple):
    """The rows as kernels see them."""

    columns: Floats
    """A row for each column, in search order and with a mean square of 1; then one of ones."""
    y: Floats
    weights: Floats
    """Scaled so that the empty model's loss is 1."""
    offset: Floats
    """It includes the empty model's intercept."""
    saturated: Floats
    """What makes the loss of a row 0 where its mean is y."""
    logistic: bool
    intercept: bool
    total_weight: float
    unit: float
    """A change of the loss that is worth about one degree of freedom."""
    rounding: float
    """How far rounding can move a loss."""
    quadratic: Floats
    """The normal equations of the least-squares problem that matches the loss at the full model's fit; or empty.

    They are of the intercept, if any, the columns, and last the right side.
    """


# Rows of `Newton.rows`, which have an entry for each row of the sample.
PREDICTOR = 0
STEP = 1  # what Newton's step adds to it
WEIGHT = 2  # the second derivative of the loss, but see `evaluate`
RESIDUAL = 3  # minus the first
# Moving a mean by WEIGHT * d multiplies it by 1 + d * RISE, and for a probability its complement by 1 - d * FALL.
RISE, FALL = 4, 5
DETOUR = 6  # a further move, which makes some coefficients vanish


@inlined
def _logistic_row(y: Any, predictor: Any) -> tuple[Any, Any, Any, Any, Any]:
    odds = exp(0.0 - magnitude(predictor))
    likelier = 1.0 / (1.0 + odds)
    mean = where_less(predictor, 0.0, odds * likelier, likelier)
    complement = where_less(predictor, 0.0, likelier, odds * likelier)
    loss = log1p(odds) + predictor * where_less(predictor, 0.0, 0.0 - y, 1.0 - y)
    return loss, y * complement - (1.0 - y) * mean, mean * complement, complement, mean


@inlined
def _poisson_row(y: Any, predictor: Any) -> tuple[Any, Any, Any, Any, Any]:
    mean = exp(predictor)
    return mean - y * predictor, y - mean, mean, splat(1.0), splat(0.0)


@helper
def evaluate(
    sample: Sample, rows: Floats, length: float, negligible: float, light: float
) -> tuple[float, float]:
    """Set the derivatives at `length` times the step. Returns the loss, and that of the rows that count.

    A row does not count if its loss and curvature are under its share of `negligible`: no loss is negative, so a
    bound without it holds. Under separation the other rows then have a best fit, and the separating direction is a
    dependency among them.

    Any weights give means that satisfy the dual's equations. Those under `light` are lowered: such rows are far out,
    where a step moves them most, and their means are close to the edge of the range.
    """
    total = counted = splat(0.0)
    for at in range(0, len(sample.y), LANES):
        y, prior = load(sample.y, at), load(sample.weights, at)
        predictor = load(rows, (PREDICTOR, at)) + load(rows, (STEP, at)) * length
        if sample.logistic:
            loss, residual, weight, rise, fall = _logistic_row(y, predictor)
        else:
            loss, residual, weight, rise, fall = _poisson_row(y, predictor)
        loss, weight = (loss + load(sample.saturated, at)) * prior, weight * prior
        counts = where_less(loss + weight, prior * (negligible / sample.total_weight), 0.0, 1.0)
        total += loss
        counted += loss * counts
        store(rows, (RESIDUAL, at), residual * prior * counts)
        counts *= (weight + _LEAST_DAMPED * light) / (weight + light + 1e-300)
        store(rows, (WEIGHT, at), weight * counts)
        store(rows, (RISE, at), rise * counts)
        store(rows, (FALL, at), fall * counts)
    return lane_sum(total), lane_sum(counted)


@helper
def divergence(rows: Floats, n_rows: int, detour: float) -> tuple[float, float]:
    """At least KL(m, m0), where m = m0 + WEIGHT * (STEP + `detour` * DETOUR); and the strain of that move.

    The strain is the largest share of its way to the edge of the range that a mean goes. Above 1 there is no bound.
    A cell that grows by the share r adds (1 + r) log(1 + r) - r times its mean, at most r^2 (3 + r) / (6 + 4 r).
    """
    total = strain = splat(0.0)
    for at in range(0, n_rows, LANES):
        move = load(rows, (STEP, at))
        if detour:
            move += load(rows, (DETOUR, at)) * detour
        rise, fall = load(rows, (RISE, at)), load(rows, (FALL, at))
        up, down = 1.5 + rise * move, 1.5 - fall * move
        factor = (rise + fall) * 0.25 + (rise * down + fall * up) * 0.375 / (up * down)
        total += load(rows, (WEIGHT, at)) * move * move * factor
        shrunk = 1.5 - where_less(up, down, up, down)
        strain = where_less(strain, shrunk, shrunk, strain)
    return lane_sum(total), largest(strain)
