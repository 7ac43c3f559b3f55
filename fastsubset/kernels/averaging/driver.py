"""The kernel of `model_average`: skip what provably weighs little, and sum the rest by the cheaper walk.

What becomes of a task depends on that task alone, so the sums are the same however the work is shared out. A
task's `bound` holds a lower bound on its RSS for the sizes that it covers, and is infinite for the others.
"""

import math
from typing import NamedTuple

import numpy as np

from fastsubset.arrays import Bytes, Floats, Ints
from fastsubset.kernels import prices
from fastsubset.kernels.aliasing import may_displace, take
from fastsubset.kernels.averaging.bounds import (
    Counts,
    WeightBounds,
    count_completions,
    new_weight_bounds,
    raise_bound,
    trim,
)
from fastsubset.kernels.averaging.depth_first import (
    MAX_PICKS,
    PIVOTS,
    TERMS,
    Path,
    new_path,
    order_by_term,
    start_path,
    sum_depth_first,
)
from fastsubset.kernels.averaging.gray import Weigher, new_weigher
from fastsubset.kernels.averaging.moments import (
    PER_COLUMN,
    SKIPPED_WEIGHT,
    WORK,
    Extent,
    enter_task,
    new_moments,
    solve_included,
)
from fastsubset.kernels.averaging.products import Products, enter_products, new_products
from fastsubset.kernels.averaging.weights import Weighing, is_mixed
from fastsubset.kernels.conditioning import MAX_INFLATION
from fastsubset.kernels.exact_sum import add_exactly
from fastsubset.kernels.gray.walk import WALKED, Walker, multiply_adds, new_walker, walk_or_split
from fastsubset.kernels.jit.compile import helper, inlined, kernel
from fastsubset.kernels.jit.raw_array import raw
from fastsubset.kernels.qr import QRWorkspace, Space, eliminate_included, is_dependent
from fastsubset.kernels.subsets import (
    COUNT,
    IN,
    OPEN,
    OUT,
    SPENT,
    RuleTable,
    Tasks,
    charge,
    count_terms,
    ends_term,
    is_required,
    most_tied,
    push,
    split,
    term_width,
    widest_open,
)

# Rough nanoseconds for a multiply-add of the Gray walk; for a model and a node of the depth-first walk; and for a task.
_GRAY_STEP, _SHORT_MODEL, _SHORT_NODE, _TASK = 0.16, 2.0, 60.0, 10_000.0
_LONGEST_TASK = 3e8

# A task is bounded or split only if summing it would take this many times as long as setting it up.
_WORTH_SETUP = 4.0

_DONE, _AGAIN = -1, -2


class Averager(NamedTuple):
    """One thread's arrays."""

    walker: Walker
    weigher: Weigher
    path: Path
    bounds: WeightBounds
    centre: Floats
    """The coefficients of the best model."""
    products: Products


class _Context(NamedTuple):
    """All that one thread's sum works on."""

    space: Space
    tasks: Tasks
    qr: QRWorkspace
    workspace: Averager
    exact_sum: Ints


def new_averager(space: Space, weighing: Weighing, centre: Floats, units: Floats) -> Averager:
    n_columns, largest = len(centre), len(weighing.by_size) - 1
    walker, depths = new_walker(space.rules), min(max(largest, 1), MAX_PICKS) + space.aliasing
    moments = new_moments(n_columns, largest + space.aliasing, depths)
    weigher, path = new_weigher(weighing, moments, walker), new_path(weighing, moments, n_columns)
    return Averager(
        walker, weigher, path, new_weight_bounds(weighing, n_columns), centre, new_products(units)
    )


@helper
def _close_too_wide(space: Space, tasks: Tasks, picks: int) -> bool:
    """Put out the open terms that would add more than `picks` columns, and return whether there were any."""
    closed = False
    for column in range(len(tasks.state)):
        if tasks.state[column] == OPEN and ends_term(space.rules, column):
            least, member = 1 - space.rules.flexible[column], space.rules.sibling[column]
            while member != column:
                least, member = least + 1 - space.rules.flexible[member], space.rules.sibling[member]
            if least > picks or picks == 0:
                tasks.state[column], closed = OUT, True
    return closed


@helper
def _count_optional(space: Space, state: Bytes) -> tuple[bool, int]:
    """Whether any open column can be aliased; and at most how many open terms can be in a model and add nothing."""
    flexible, optional = False, 0
    for index in range(len(space.alias_order) if space.aliasing else 0):
        column = space.alias_order[index]
        if state[column] == OPEN and space.rules.flexible[column]:
            flexible = True
            optional += ends_term(space.rules, column) and is_required(space.rules, state, column)
    return flexible, optional


def _estimate_costs(
    rules: RuleTable, state: Bytes, subsets: float, models: float, nodes: float
) -> tuple[float, float]:
    """The time of a Gray walk over `subsets` of the open terms, and that of `models` and `nodes` depth first."""
    undecided = grouped = 0
    for column in range(len(state)):
        undecided += state[column] == OPEN
        grouped += state[column] == OPEN and rules.sibling[column] != column
    for_groups = grouped / max(count_terms(rules, state, OPEN), 1) * (_SHORT_NODE + undecided)
    gray = _GRAY_STEP * max(multiply_adds(rules, state), 6.0) * subsets
    return gray, (_SHORT_MODEL + for_groups) * models + _SHORT_NODE * nodes


_costs, costs = helper(_estimate_costs), kernel(_estimate_costs)


@helper
def _task_costs(space: Space, tasks: Tasks, n_open: int, picks: int) -> tuple[float, float]:
    narrowest = max(picks, 1)
    for column in range(len(tasks.state)):
        if tasks.state[column] == OPEN and ends_term(space.rules, column):
            narrowest = min(narrowest, term_width(space.rules, column))
    models, nodes, count = 0.0, 0.0, 1.0
    for added in range(min(picks // narrowest, n_open)):
        nodes += count
        count *= (n_open - added) / (added + 1)
        models += count
    subsets = math.exp(min(n_open, 1000) * math.log(2.0))
    gray, depth_first = _costs(space.rules, tasks.state, subsets, models, nodes)
    return gray, depth_first if picks <= MAX_PICKS else np.inf


@helper
def _doubtful(space: Space, tasks: Tasks, qr: QRWorkspace, path: Path, extent: Extent) -> int:
    """Put out the open columns that depend on the included ones and return `_AGAIN`.

    If there is none, return one that would be aliased, or that further picks might make dependent before its
    pivot fails; or else `_DONE`.
    """
    (top, count, picks), effects, risk, verdict = extent, path.moments.effects, 0.0, _DONE
    inflation = picks * MAX_INFLATION if picks > 1 else 1.0
    for index in range(top + count):
        moved = 0.0
        for row in range(top):
            moved += (space.tolerance[qr.columns[row]] * effects[row, index]) ** 2
        if index < top:
            risk += moved
            continue
        column, pivot = qr.columns[index], path.vectors[PIVOTS, index - top]
        moved += space.tolerance[column] ** 2
        if is_dependent(risk, moved, pivot) and not space.rules.flexible[column]:
            tasks.state[column], verdict = OUT, _AGAIN
        elif verdict == _DONE and is_dependent(risk, moved * inflation, pivot):
            verdict = column
    return verdict


@inlined
def _enter(context: _Context, extent: Extent) -> None:
    _, tasks, qr, workspace, exact_sum = context
    moments, mixed = workspace.path.moments, is_mixed(workspace.path.weighing)
    enter_task(exact_sum, workspace.centre, moments, tasks.state, qr.columns, extent, mixed)
    if len(workspace.products.units):
        enter_products(workspace.products, moments, qr.columns, extent, mixed)


@helper
def _sum_depth_first(context: _Context, picks: int) -> int:
    space, tasks, qr, workspace, _ = context
    path, rest = workspace.path, eliminate_included(space, qr, tasks.state, True, False)
    top, first, y_at, height = rest
    charge(tasks, prices.DEPTH_FIRST_ROOT, height * y_at * (16 + first + (y_at if picks > 1 else 0)))
    if top < first:
        return _DONE
    order_by_term(space, qr, path, rest)
    solve_included(qr, path.moments.effects, top, y_at)
    start_path(path, qr, rest, picks + (space.aliasing and picks > 0), space.zero)
    extent = Extent(top, y_at - top, picks)
    column = _DONE if space.independent else _doubtful(space, tasks, qr, path, extent)
    if column == _DONE:
        path.picked[TERMS, 0] = count_terms(space.rules, tasks.state, IN)
        column = sum_depth_first(tasks, qr.columns, path, extent)
    if column == _DONE:
        _enter(context, extent)
    return column


@inlined
def _sum_gray(context: _Context, extent: Extent) -> int:
    space, tasks, qr, workspace, _ = context
    column = walk_or_split(space, tasks, qr, workspace.walker, workspace.weigher, extent.n_open)
    if column == WALKED:
        solve_included(qr, workspace.weigher.moments.effects, extent.top, extent.top + extent.n_open)
        _enter(context, extent)
    return column if column >= 0 else _DONE


@inlined
def _sum_or_split(context: _Context, threshold: float, grain: float) -> int:
    """Take the top task. Returns `_DONE`, `_AGAIN` if it has changed, or the column to split it on."""
    space, tasks, qr, workspace, exact_sum = context
    included, undecided, rescuer = take(space, tasks, qr)
    if undecided < 0:
        return _DONE
    terms, n_open = count_terms(space.rules, tasks.state, IN), count_terms(space.rules, tasks.state, OPEN)
    flexible, optional = _count_optional(space, tasks.state)
    counts = Counts(included, terms, n_open, optional, flexible or n_open < undecided)
    width, height, strongest = included + undecided, len(space.factor), -1
    worthwhile = _WORTH_SETUP * (_TASK + min(height, 2.0 * width) * width * width / 16.0)
    count_completions(workspace.bounds.scores, n_open)
    while True:  # trim by the bound that the task came with, and once more by its own if that is worthwhile
        picks, dropped = trim(tasks, workspace.bounds, counts, threshold)
        add_exactly(exact_sum, PER_COLUMN * len(workspace.centre) + SKIPPED_WEIGHT, dropped)
        if picks < 0:
            return _DONE
        picks = min(picks, undecided)
        if (counts.grouped or picks == 0) and _close_too_wide(space, tasks, picks):
            return _AGAIN
        gray, depth_first = _task_costs(space, tasks, n_open, picks)
        cheap = min(gray, depth_first) < worthwhile
        if cheap or strongest >= 0 or width >= height or may_displace(space, tasks.state) >= 0:
            break
        strongest = raise_bound(space, tasks, qr, workspace.bounds, n_open)
        if strongest < 0:
            return _DONE
    column = rescuer if rescuer >= 0 else most_tied(space.rules, tasks.state)
    column = column if column >= 0 else may_displace(space, tasks.state)
    if min(gray, depth_first) > max(grain, min(worthwhile, _LONGEST_TASK)) and picks > 2:
        column = strongest if strongest >= 0 else column
        column = column if column >= 0 else widest_open(space.rules, tasks.state)
    if column >= 0:
        return column
    if undecided and gray < depth_first:
        return _sum_gray(context, Extent(included, undecided, picks))
    return _sum_depth_first(context, picks)


@kernel
def average_tasks(
    space: Space,
    tasks: Tasks,
    qr: QRWorkspace,
    workspace: Averager,
    exact_sum: Ints,
    threshold: float,
    grain: float,
    budget: int,
) -> None:
    """Work through the stack until it is empty or nearly full, or `budget` is spent.

    Models that weigh at most `threshold` together may be skipped. Tasks that would take over `grain` are split.
    """
    space, tasks, qr, workspace, exact_sum = raw((space, tasks, qr, workspace, exact_sum))
    full = len(tasks.leads) - len(tasks.state) - 1
    while 0 < tasks.counters[COUNT] < full and tasks.counters[SPENT] < budget and not qr.stop[0]:
        before = tasks.counters[SPENT]
        column = _sum_or_split(_Context(space, tasks, qr, workspace, exact_sum), threshold, grain)
        work = float(tasks.counters[SPENT] - before)
        add_exactly(exact_sum, PER_COLUMN * len(workspace.centre) + WORK, work)
        if column == _AGAIN:
            push(tasks, len(tasks.state), 0, len(tasks.bound), 0.0)
        elif column != _DONE:
            split(tasks, column, OUT)  # the larger half first, so that other threads soon get their share
