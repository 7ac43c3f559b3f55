"""What is reported of each model: its loss, its coefficients and their variances."""

import math
from typing import NamedTuple

from fastsubset.arrays import Bytes, Floats
from fastsubset.kernels.glm.likelihood import PREDICTOR, RESIDUAL, WEIGHT, Sample
from fastsubset.kernels.glm.newton import DEPENDENT, Newton, find_separation, fit_afresh, lay_out
from fastsubset.kernels.glm.products import normal_equations
from fastsubset.kernels.jit.compile import helper, kernel
from fastsubset.kernels.jit.raw_array import raw
from fastsubset.kernels.jit.simd import LANES, add_to, lane_sum, load, splat
from fastsubset.kernels.subsets import IN

_DECREMENT = 1e-22  # coefficients are off by about its root
_INVOLVED = 1e-6  # a smaller entry of a separating direction is rounding


class Estimates(NamedTuple):
    """A row for each model, in the units of the sample."""

    loss: Floats
    pearson: Floats
    """Pearson's statistic, on the scale of the loss."""
    coefficients: Floats
    """By column of the sample. That of the ones is the predictor at the `origin`, less the offset."""
    variances: Floats
    """Infinite for a coefficient that separation sends to infinity."""


@helper
def _estimate(newton: Newton, count: int, contrast: Floats) -> tuple[float, float]:
    """The value and the variance of a combination of the working columns' coefficients."""
    value = variance = 0.0
    for i in range(count):
        if contrast[i]:
            value += contrast[i] * newton.coefficients[i]
            for j in range(count):
                variance -= contrast[i] * newton.inverse[i, j] * contrast[j]
            if newton.kind[i] == DEPENDENT and abs(contrast[i]) > _INVOLVED:
                variance = math.inf
    return value, variance


@helper
def estimate_model(
    sample: Sample, newton: Newton, origin: Floats, state: Bytes, out: Estimates, row: int
) -> None:
    """Fit the columns that are IN. `origin` is a row of zeros in the units of the sample."""
    fit, count = fit_afresh(sample, newton, state, _DECREMENT + sample.rounding**2)
    squares = splat(0.0)
    for at in range(0, len(sample.y), LANES):
        residual = load(newton.rows, (RESIDUAL, at))
        squares += residual * residual / (load(newton.rows, (WEIGHT, at)) + 1e-300)
    out.loss[row], out.pearson[row] = fit.loss, 0.5 * lane_sum(squares)
    find_separation(sample, newton, count, fit)
    for j in range(count):
        for i in range(count):
            newton.factors[i] = newton.basis[i, j]
            for other in range(1, i + 1 if sample.intercept and j == 0 else 0):
                newton.factors[i] += newton.basis[i, other] * origin[newton.source[other]]
        column = newton.source[j]
        out.coefficients[row, column], out.variances[row, column] = _estimate(newton, count, newton.factors)


@kernel
def find_quadratic(sample: Sample, newton: Newton, state: Bytes, out: Floats) -> None:
    """Make `out` the `Sample.quadratic` of a fit to the columns that are IN."""
    sample, newton, state, out = raw((sample, newton, state, out))
    rows, n_rows = newton.rows, len(sample.y)
    fit_afresh(sample, newton, state, sample.unit)
    for at in range(0, n_rows, LANES):
        predictor = load(rows, (PREDICTOR, at)) - load(sample.offset, at)
        add_to(rows, (RESIDUAL, at), load(rows, (WEIGHT, at)) * predictor)
    for column in range(len(state)):
        state[column] = IN
    count = lay_out(sample, newton, state, False)[1]
    normal_equations(newton.columns, count, rows, n_rows, newton.chunk, newton.inverse)
    for i in range(count + 1):
        for j in range(count + 1):
            out[i, j] = newton.inverse[i, j]


@kernel
def fit_models(sample: Sample, newton: Newton, origin: Floats, states: Bytes, out: Estimates) -> None:
    sample, newton, origin, states, out = raw((sample, newton, origin, states, out))
    for model in range(len(states)):
        estimate_model(sample, newton, origin, states[model], out, model)
