"""Fits that go only as far as a bound needs. From the coefficients of a neighbouring model that is often no step."""

import math
from typing import NamedTuple

from fastsubset.arrays import Bytes, Floats, Ints
from fastsubset.kernels.glm.likelihood import Sample
from fastsubset.kernels.glm.newton import Effort, Estimate, Newton, guess, lay_out, minimise, step_cost
from fastsubset.kernels.jit.compile import helper, inlined, kernel
from fastsubset.kernels.jit.raw_array import raw
from fastsubset.kernels.subsets import IN

# In units of `Sample.unit`: the decrements at which a fit stops, the loss that may go uncounted over all rows, and
# the weight, for each column, that is light when shared among the rows.
FOR_ANCHOR, FOR_MODEL, _NEGLIGIBLE, _LIGHT = 0.3, 0.01, 0.1, 0.4
_MOST_STEPS = 30


class RoughFit(NamedTuple):
    first: int
    end: int
    """The open columns are the working columns first:end."""
    fit: Estimate


@inlined
def is_worth_an_anchor(sample: Sample, width: int, n_open: int, models: float, picks: int, high: int) -> bool:
    """Whether a fit of all `width` columns of a task costs less than fitting the models of its first few children.

    Its `models` take up to `picks` of the open columns, and have up to `high` in all.
    """
    return models * min(8.0 * picks / n_open, 1.0) * step_cost(sample, high) > step_cost(sample, width)


@helper
def fit_roughly(
    sample: Sample, newton: Newton, state: Bytes, start: Floats, decrement: float, ceiling: float
) -> RoughFit:
    """Fit all that is not OUT, unless the bound passes `ceiling` first. If `start` begins with NaN, guess one."""
    first, count = lay_out(sample, newton, state, True)
    if math.isnan(start[0]):
        guess(sample, newton, count)
    else:
        for i in range(count):
            newton.coefficients[i] = start[newton.source[i]]
    enough, light = decrement * sample.unit, _LIGHT * count * sample.unit / len(sample.y)
    effort = Effort(enough, enough, _MOST_STEPS, _NEGLIGIBLE * sample.unit, light)
    return RoughFit(first, count, minimise(sample, newton, count, effort, ceiling))


@helper
def find_start(sample: Sample, newton: Newton, state: Bytes, start: Floats) -> None:
    """Make `start` the coefficients of a model, by column of the sample."""
    start[0] = math.nan
    count = fit_roughly(sample, newton, state, start, FOR_MODEL, math.inf).end
    for column in range(len(start)):
        start[column] = 0.0
    for i in range(count):
        for j in range(i + 1):
            start[newton.source[j]] += newton.coefficients[i] * newton.basis[i, j]


@kernel
def bound_moves(
    sample: Sample, newton: Newton, model: Bytes, start: Floats, moves: Ints, bounds: Floats, least: float
) -> float:
    """Bound the loss of `model` with each row of columns toggled: closely if it may be under the `least` so far.

    Returns the new least. The first call, in which that is infinite, fills `start`.
    """
    sample, newton, model, start, moves, bounds = raw((sample, newton, model, start, moves, bounds))
    if least == math.inf:
        find_start(sample, newton, model, start)
    for at in range(len(bounds)):
        _toggle(model, moves[at])
        fit = fit_roughly(sample, newton, model, start, FOR_MODEL, least).fit
        bounds[at], least = fit.bound, min(least, fit.loss)
        _toggle(model, moves[at])
    return least


@helper
def _toggle(model: Bytes, columns: Ints) -> None:
    for index in range(len(columns)):
        model[columns[index]] ^= IN
