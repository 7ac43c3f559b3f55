"""The sums of a model average of logistic or Poisson models, laid out as in `averaging.moments`.

A task's largest model bounds the loss of all its models, and so their weight. No fit starts from that of another
task, so that no bit depends on how the tasks were shared out.
"""

import math
from typing import NamedTuple

import numpy as np

from fastsubset.arrays import Floats, Ints
from fastsubset.kernels.aliasing import CANDIDATE, fitted_columns, take
from fastsubset.kernels.averaging.moments import (
    BY_SIZE,
    FIRST,
    HELD,
    LEFT_OUT,
    PER_COLUMN,
    SECOND,
    SKIPPED_WEIGHT,
    SUMMED,
    WORK,
)
from fastsubset.kernels.branch_bound.node import step
from fastsubset.kernels.exact_sum import add_exactly
from fastsubset.kernels.glm.anchor import (
    MOST_STRAIN,
    Anchor,
    close_bound,
    drop_anchor,
    find_detour,
    new_anchor,
    predicted_cost,
)
from fastsubset.kernels.glm.estimates import Estimates, estimate_model
from fastsubset.kernels.glm.likelihood import Sample
from fastsubset.kernels.glm.newton import Newton, new_newton
from fastsubset.kernels.glm.rough_fits import FOR_ANCHOR, fit_roughly, is_worth_an_anchor
from fastsubset.kernels.glm.search import is_dependent
from fastsubset.kernels.jit.compile import helper, kernel
from fastsubset.kernels.jit.raw_array import raw
from fastsubset.kernels.qr import QRWorkspace, Space
from fastsubset.kernels.subsets import (
    ALIASED,
    COUNT,
    IN,
    OPEN,
    OUT,
    SPENT,
    Tasks,
    count_terms,
    decide,
    ends_term,
    is_required,
    push,
    term_width,
)

_PER_COLUMN = 3.0  # in log weight: the bounds take each open term for one column, so wide ones go first


class Weighing(NamedTuple):
    """The log of a model's weight is by_size[size] + by_terms[terms] - loss / `temperature`, and 0 for the best."""

    by_size: Floats
    by_terms: Floats
    temperature: float
    """Twice the dispersion over the empty model's deviance, which also scales the variances."""
    origin: Floats
    widest_anchor: int


class Averager(NamedTuple):
    """One thread's room."""

    newton: Newton
    estimates: Estimates
    anchor: Anchor
    no_start: Floats
    priority: Floats
    without: Floats
    """For each open column, about what the loss gains if it is dropped; and a bound on the loss then."""


def new_averager(sample: Sample, weighing: Weighing, stop: Ints) -> Averager:
    width = len(weighing.origin) + 1
    newton = new_newton(sample, max(weighing.widest_anchor, len(weighing.by_size)), stop)
    estimates = Estimates(*np.zeros((2, 1)), *np.zeros((2, 1, width)))
    return Averager(
        newton,
        estimates,
        new_anchor(sample, weighing.widest_anchor),
        np.full(1, np.nan),
        *np.zeros((2, width)),
    )


@helper
def _weigh_task(
    space: Space, weighing: Weighing, tasks: Tasks, size: int, bound: float
) -> tuple[float, float]:
    """At least the weight of the task in hand, and about the number of its models."""
    held, n_open, idle = count_terms(space.rules, tasks.state, IN), 0, 0
    for column in range(len(tasks.state)):
        if tasks.state[column] == OPEN and ends_term(space.rules, column):
            n_open += 1
            # A term adds to the size, unless it is there only because another requires it.
            idle += space.aliasing and is_required(space.rules, tasks.state, column)
    weight, models, ways = 0.0, 0.0, 1.0
    for picks in range(min(n_open, len(weighing.by_size) - 1 - size + idle) + 1):
        log_weight = weighing.by_size[size + max(picks - idle, 0)] + weighing.by_terms[held + picks]
        weight += ways * math.exp(min(log_weight - bound / weighing.temperature, 0.0))
        models += ways
        ways = min(ways * (n_open - picks) / (picks + 1), 1e200)
    return weight, models


@helper
def _bound_task(
    sample: Sample,
    weighing: Weighing,
    tasks: Tasks,
    averager: Averager,
    size: int,
    models: float,
    needed: float,
) -> float:
    """Fit its largest model if that may pay, and find what each open column is worth to it.

    A bound of `needed` ends the task.
    """
    newton, anchor, width, n_open = averager.newton, averager.anchor, 0, 0
    for column in range(len(tasks.state)):
        width, n_open = width + (tasks.state[column] != OUT), n_open + (tasks.state[column] == OPEN)
        averager.priority[column] = averager.without[column] = 0.0
    high = min(width, len(weighing.by_size) - 1)
    if width > weighing.widest_anchor or not is_worth_an_anchor(
        sample, width, max(n_open, 1), models, high - size, high
    ):
        return 0.0
    first, end, fit = fit_roughly(sample, newton, tasks.state, averager.no_start, FOR_ANCHOR, needed)
    if fit.bound > needed:
        return fit.bound
    drop_anchor(newton, anchor, first, end)
    for local in range(end - first):
        column = newton.source[first + local]
        step(anchor.guide, 0, local, end - first)
        anchor.dropped[0], averager.priority[column] = local, predicted_cost(anchor, 1)
        if fit.strain < MOST_STRAIN:
            detour = find_detour(sample, newton, anchor, first, end, 1, 1.0)
            averager.without[column] = close_bound(sample, newton, anchor, fit, detour)
    return fit.bound


@helper
def _branch(space: Space, tasks: Tasks, averager: Averager, bound: float, per_column: float) -> None:
    """Include the open terms one by one, the strongest first, and stack each task that leaves one out instead."""
    rules, state, n_sizes = space.rules, tasks.state, len(tasks.bound)
    while True:
        chosen, most, without, size = -1, 0.0, 0.0, 0
        for column in range(len(state)):
            size += state[column] == IN and not rules.flexible[column]
            if state[column] == OPEN and ends_term(rules, column):
                member, strength, dropped = column, 0.0, bound
                for _ in range(term_width(rules, column)):
                    strength += averager.priority[member] + per_column
                    member, dropped = rules.sibling[member], max(dropped, averager.without[member])
                if strength > most or chosen < 0:
                    chosen, most, without = column, strength, dropped
        if chosen < 0:
            break
        state[chosen] = OUT
        push(tasks, len(state), 0, n_sizes, without)
        if not decide(rules, state, tasks.trail, 0, chosen, IN)[1]:
            return
        if size + 1 >= n_sizes - 1:
            break
    push(tasks, len(state), 0, n_sizes, bound)


@helper
def _add_model(
    space: Space,
    sample: Sample,
    weighing: Weighing,
    centre: Floats,
    tasks: Tasks,
    qr: QRWorkspace,
    averager: Averager,
    exact_sum: Ints,
) -> None:
    """The last rows of `exact_sum` are for each column the weight under separation, and then Σ w intercept."""
    size, state, found = fitted_columns(space, qr, tasks.state), qr.states[CANDIDATE], averager.estimates
    if not 0 <= size < len(weighing.by_size) or is_dependent(space, qr, size):
        return
    estimate_model(sample, averager.newton, weighing.origin, state, found, 0)
    log_prior = weighing.by_size[size] + weighing.by_terms[count_terms(space.rules, state, IN)]
    weight = math.exp(min(log_prior - found.loss[0] / weighing.temperature, 1.0))
    for column in range(len(state)):
        if state[column] == ALIASED:
            add_exactly(exact_sum, PER_COLUMN * column + LEFT_OUT, weight)
        elif state[column] == IN:
            offset, variance = found.coefficients[0, column] - centre[column], found.variances[0, column]
            if variance == math.inf:
                add_exactly(exact_sum, len(exact_sum) - 1 - len(state) + column, weight)
                variance = 0.0
            add_exactly(exact_sum, PER_COLUMN * column + HELD, weight)
            add_exactly(exact_sum, PER_COLUMN * column + FIRST, weight * offset)
            second = offset * offset + variance * weighing.temperature
            add_exactly(exact_sum, PER_COLUMN * column + SECOND, weight * second)
    add_exactly(exact_sum, PER_COLUMN * len(state) + SUMMED, weight)
    add_exactly(exact_sum, PER_COLUMN * len(state) + BY_SIZE + size, weight)
    add_exactly(exact_sum, len(exact_sum) - 1, weight * found.coefficients[0, len(state)])


@kernel
def average_tasks(
    space: Space,
    sample: Sample,
    weighing: Weighing,
    centre: Floats,
    tasks: Tasks,
    qr: QRWorkspace,
    averager: Averager,
    exact_sum: Ints,
    threshold: float,
    budget: int,
) -> None:
    """Work through the stack, and skip the tasks that weigh at most `threshold`."""
    space, sample, weighing, centre, tasks, qr, averager, exact_sum = raw(
        (space, sample, weighing, centre, tasks, qr, averager, exact_sum)
    )
    counters, totals = tasks.counters, PER_COLUMN * len(centre)
    while 0 < counters[COUNT] <= len(tasks.leads) // 2 and counters[SPENT] < budget and not qr.stop[0]:
        size, n_open, _ = take(space, tasks, qr)
        if n_open < 0 or size >= len(weighing.by_size):
            continue
        bound, averager.newton.spent[0] = tasks.bound[0], 0
        weight, models = _weigh_task(space, weighing, tasks, size, bound)
        if weight > threshold:
            needed = bound + weighing.temperature * math.log(weight / threshold)
            needed = needed if weight < 1.0 else math.inf  # a weight of 1 may have been capped
            bound = max(bound, _bound_task(sample, weighing, tasks, averager, size, models, needed))
            weight = _weigh_task(space, weighing, tasks, size, bound)[0]
        if weight <= threshold:
            add_exactly(exact_sum, totals + SKIPPED_WEIGHT, weight)
        elif models == 1.0:
            _add_model(space, sample, weighing, centre, tasks, qr, averager, exact_sum)
        else:
            _branch(space, tasks, averager, bound, _PER_COLUMN * weighing.temperature)
        add_exactly(exact_sum, totals + WORK, float(averager.newton.spent[0]))
        counters[SPENT] += averager.newton.spent[0]
