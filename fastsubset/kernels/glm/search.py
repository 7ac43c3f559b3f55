"""Branch and bound for logistic and Poisson models.

A task fits its largest model, the anchor, and includes its open columns one by one, the strongest first. The node
that drops a column instead is searched with the anchor's bounds alone, which cost a hundredth of a fit. They weaken
as more is dropped, so a node that promises or proves to be large becomes a task, with an anchor of its own.
"""

from typing import NamedTuple

import numpy as np

from fastsubset.arrays import Bytes, Floats, Ints
from fastsubset.kernels.aliasing import CANDIDATE, fitted_columns, take
from fastsubset.kernels.branch_bound.node import step
from fastsubset.kernels.glm.anchor import (
    MOST_STRAIN,
    Anchor,
    close_bound,
    drop_anchor,
    find_detour,
    new_anchor,
    predict_coefficients,
    predicted_cost,
    quick_bound,
)
from fastsubset.kernels.glm.likelihood import Sample
from fastsubset.kernels.glm.newton import PLAIN, Newton, fit_afresh, new_newton, step_cost
from fastsubset.kernels.glm.rough_fits import (
    FOR_ANCHOR,
    FOR_MODEL,
    RoughFit,
    find_start,
    fit_roughly,
    is_worth_an_anchor,
)
from fastsubset.kernels.incumbents import (
    ENTER_LIMIT,
    TIE_LIMIT,
    Incumbents,
    insert,
    is_settled,
    may_enter,
)
from fastsubset.kernels.jit.compile import helper, inlined, kernel
from fastsubset.kernels.jit.raw_array import raw
from fastsubset.kernels.qr import QRWorkspace, Space, eliminate, gather, qr_workspace_for
from fastsubset.kernels.subsets import (
    COUNT,
    IN,
    OPEN,
    OUT,
    SPENT,
    Tasks,
    count_terms,
    decide,
    push,
    split,
    term_width,
)

_PER_SIBLING = 6.0  # in units of `Sample.unit`: a wide term settles much whichever way it goes
_CELLS_FOR_STARTS = 1 << 16
_FEW = 3  # last picks, which are not worth a fit of the included columns
_EXACT = 1e-12  # the decrement for a loss that is kept, whose error is about the power 3/2 of this
_QUICK_ENOUGH = 0.8  # of the predicted cost
_OPTIMISM = 1.1  # with lowered weights the guide underrates what a drop costs
# In Newton's steps: the work allowed to end a node from the anchor, and what a surviving model counts for.
_STEPS_PER_TRIAL, _STEPS_PER_MODEL = 10, 2
# `Tree.reach` settles where about one trial in nine near it fails.
_FIRST_REACH, _FARTHER, _NEARER = 30.0, 1.02, 0.85


class Tree(NamedTuple):
    """One thread's room for the search."""

    newton: Newton
    anchor: Anchor
    starts: Floats
    digests: Ints
    """A hash table of the coefficients from which tasks start. It outlasts a slice, and a miss costs only time.

    After it, `starts` has a row of scratch and one of NaN.
    """
    local: Ints
    """For each column, its number among the anchor's open ones."""
    doubtful: Ints
    bonus: Floats
    """For each of those, whether it may be aliased; and what its priority gains from the rest of its term."""
    frames: Floats
    reach: Floats
    """Nodes with less slack than this are expected to end within a trial. It is learnt as the search goes."""
    widest_anchor: int
    keep: float
    """1 - tolerance."""


class Context(NamedTuple):
    space: Space
    sample: Sample
    incumbents: Incumbents
    tasks: Tasks
    qr: QRWorkspace
    tree: Tree


class Node(NamedTuple):
    decided: int
    """The length of the trail."""
    dropped: int
    size: int
    """At least this many columns are included."""
    high: int
    """The largest size in question."""
    bound: float


def new_workspace(
    space: Space,
    sample: Sample,
    largest: int,
    widest_anchor: int,
    tolerance: float,
    stop: Ints,
) -> tuple[QRWorkspace, Tree]:
    """Room for models of up to `largest` columns."""
    n_columns = len(space.tolerance)
    n_starts = _CELLS_FOR_STARTS // n_columns + 1
    starts = np.zeros((n_starts + 2, n_columns + 1))
    starts[-1] = np.nan
    return qr_workspace_for(space, stop), Tree(
        new_newton(sample, max(largest, widest_anchor), stop),
        new_anchor(sample, widest_anchor),
        starts,
        np.full(n_starts, -1),
        np.zeros(n_columns, np.int64),
        np.zeros(widest_anchor, np.int64),
        np.zeros(widest_anchor),
        np.zeros((widest_anchor + 1, 5)),
        np.array([_FIRST_REACH * sample.unit]),
        widest_anchor,
        1.0 - tolerance,
    )


@inlined
def _narrow(context: Context, node: Node, bound: float) -> Node:
    """Take from the top the sizes that are settled. The node is empty once `high` is under `size`."""
    high, bound = node.high, max(bound, node.bound)
    rules, tasks, keep = context.space.rules, context.tasks, context.tree.keep
    while high >= node.size and is_settled(
        rules, context.incumbents, tasks.state, high, max(bound, tasks.bound[high]), keep
    ):
        high -= 1
    return Node(node.decided, node.dropped, node.size, high, bound)


@inlined
def _ceiling(context: Context, low: int, high: int) -> float:
    """A bound above this settles all these sizes."""
    ceiling = 0.0
    for size in range(low, high + 1):
        limit = context.incumbents.by_size[ENTER_LIMIT, size]
        ceiling = max(ceiling, limit if context.tasks.bound[size] <= limit else 0.0)
    return ceiling


@inlined
def _spent(context: Context) -> int:
    return context.tasks.counters[SPENT] + context.tree.newton.spent[0]


@inlined
def _digest(state: Bytes) -> int:
    """Of the columns that are not put out."""
    digest = 0
    for column in range(len(state)):
        digest = (digest + 1 + (state[column] != OUT)) * 0x5851F42D4C957F2D
    return digest >> 16 & (1 << 47) - 1


@helper
def _fit_largest(context: Context, digest: int, decrement: float, ceiling: float) -> RoughFit:
    """Fit all that the task in hand has not put out, as far as a bound needs."""
    tree, place = context.tree, digest % len(context.tree.digests)
    start = tree.starts[place if tree.digests[place] == digest else len(tree.digests) + 1]
    return fit_roughly(context.sample, tree.newton, context.tasks.state, start, decrement, ceiling)


@helper
def is_dependent(space: Space, qr: QRWorkspace, size: int) -> bool:
    """Whether the columns that `fitted_columns` has left are, which makes their model redundant."""
    if space.independent:
        return False
    _, y, height = gather(space, qr, qr.states[CANDIDATE], False)
    return eliminate(qr, 0, 0, size, y, height, True) < size


@helper
def _offer(context: Context) -> None:
    """Keep the model of the included columns if it earns a place."""
    space, sample, incumbents, tasks, qr, tree = context
    size, state = fitted_columns(space, qr, tasks.state), qr.states[CANDIDATE]
    if not 0 <= size < len(tasks.bound) or not may_enter(
        space.rules, incumbents, state, size, tasks.bound[size]
    ):
        return
    if is_dependent(space, qr, size):
        return
    digest, ceiling = _digest(tasks.state), incumbents.by_size[ENTER_LIMIT, size]
    for column in range(len(state)):
        tasks.state[column] = state[column] == IN
    if ceiling >= 1.0 or _fit_largest(context, digest, FOR_MODEL, ceiling).fit.bound <= ceiling:
        loss = fit_afresh(sample, tree.newton, state, _EXACT)[0].loss
        if not qr.stop[0]:
            insert(space.rules, incumbents, state, size, loss)


@inlined
def _strongest(context: Context, root: RoughFit, node: Node) -> int:
    """The open column that is dearest to drop, wide terms being favoured, or -1."""
    anchor, chosen, best = context.tree.anchor, -1, -1.0
    for local in range(root.end - root.first):
        if context.tasks.state[context.tree.newton.source[root.first + local]] == OPEN:
            pivot = anchor.guide.pivots[node.dropped, local]
            cost = anchor.guide.crosses[node.dropped, local] ** 2 / pivot
            if anchor.priority[local] and pivot > 1e-3 * anchor.guide.pivots[0, local]:
                cost = anchor.priority[local]
            cost += context.tree.bonus[local]
            if cost > best or chosen < 0:
                chosen, best = local, cost
    return chosen


@inlined
def _child(context: Context, root: RoughFit, node: Node, local: int, choice: int) -> Node:
    """Decide an open column, and step the guide for all that is put out with it."""
    tasks, tree = context.tasks, context.tree
    column, dropped, size = tree.newton.source[root.first + local], node.dropped, node.size
    length, allowed = decide(context.space.rules, tasks.state, tasks.trail, node.decided, column, choice)
    for index in range(node.decided, length if allowed else 0):
        local = tree.local[tasks.trail[index]]
        if tasks.state[tasks.trail[index]] == IN:
            size += 1 - tree.doubtful[local]
        else:
            step(tree.anchor.guide, dropped, local, root.end - root.first)
            tree.anchor.dropped[dropped] = local
            dropped += 1
    tasks.counters[SPENT] += 60
    largest = root.end - context.sample.intercept - dropped
    return Node(length, dropped, size, min(node.high, largest) if allowed else -1, node.bound)


@inlined
def _may_settle(context: Context, node: Node, loss: float) -> bool:
    limits = context.incumbents.by_size
    return node.size <= node.high and loss > limits[TIE_LIMIT, node.high] * context.tree.keep


@helper
def _tighten(context: Context, root: RoughFit, node: Node) -> Node:
    """Bound the node from the anchor, as closely as the guide says may settle a size."""
    sample, newton, anchor, fit = context.sample, context.tree.newton, context.tree.anchor, root.fit
    cost = predicted_cost(anchor, node.dropped)
    if not (fit.strain < MOST_STRAIN and _may_settle(context, node, fit.loss + cost * _OPTIMISM)):
        return node
    # Where the cost is far more than is needed, a part of the detour is enough, and strains less.
    length = min((_ceiling(context, node.size, node.high) - fit.bound) / cost, 1.0)
    detour = find_detour(sample, newton, anchor, root.first, root.end, node.dropped, length)
    quick = quick_bound(sample, newton, anchor, root.first, root.end, fit, detour)
    if quick > 0.0:
        node = _narrow(context, node, quick)
        if quick > fit.bound + _QUICK_ENOUGH * cost or not _may_settle(context, node, fit.loss + cost):
            return node
    return _narrow(context, node, close_bound(sample, newton, anchor, fit, detour))


@helper
def _hand_back(context: Context, root: RoughFit, node: Node) -> None:
    tasks, tree = context.tasks, context.tree
    push(tasks, len(tasks.state), node.size, node.high, node.bound)
    digest = _digest(tasks.state)
    place = digest % len(tree.digests)
    tree.digests[place] = digest
    predict_coefficients(tree.newton, tree.anchor, root.end, root.first, node.dropped, tree.starts[place])
    tasks.counters[SPENT] += 200


@inlined
def _reopen(tasks: Tasks, first: int, stop: int) -> None:
    for index in range(first, stop):
        tasks.state[tasks.trail[index]] = OPEN


@helper
def _try_to_end(context: Context, root: RoughFit, node: Node, allowance: int) -> bool:
    """Search a node depth first, and stack the models that survive. Returns False if that takes too much."""
    tasks, frames, depth, entered = context.tasks, context.tree.frames, 0, node.decided
    limit, room = _spent(context) + allowance, len(tasks.leads) - root.end - 2
    while _spent(context) < limit and tasks.counters[COUNT] < room and not context.qr.stop[0]:
        local = _strongest(context, root, node) if node.size <= node.high else -1
        if local >= 0:
            frame, choice = frames[depth], OUT
            frame[0], frame[1], frame[2], frame[3], frame[4] = node
            depth += 1
        else:
            if node.size <= node.high:
                _hand_back(context, root, node)
                limit -= _STEPS_PER_MODEL * step_cost(context.sample, node.size)
            if depth == 0:
                _reopen(tasks, entered, node.decided)
                return True
            depth -= 1
            frame, choice = frames[depth], IN
            _reopen(tasks, int(frame[0]), node.decided)
            node = Node(int(frame[0]), int(frame[1]), int(frame[2]), int(frame[3]), frame[4])
            local = context.tree.local[tasks.trail[node.decided]]
        dropped, node = node.dropped, _child(context, root, node, local, choice)
        if node.dropped > dropped and node.size <= node.high:
            node = _tighten(context, root, node)
    _reopen(tasks, entered, node.decided)
    return False


@helper
def _end_or_hand_back(context: Context, root: RoughFit, node: Node) -> None:
    """Deal with a node that has just left the anchor's model."""
    tasks, tree = context.tasks, context.tree
    node = _tighten(context, root, node)
    if node.size > node.high:
        return
    place = tasks.counters[COUNT]
    _hand_back(context, root, node)
    slack = (
        _ceiling(context, node.size, node.high) - root.fit.loss - predicted_cost(tree.anchor, node.dropped)
    )
    if not slack < tree.reach[0] or not root.fit.strain < MOST_STRAIN:
        return
    if _try_to_end(context, root, node, _STEPS_PER_TRIAL * step_cost(context.sample, root.end)):
        tree.reach[0] *= _FARTHER if slack > 0.7 * tree.reach[0] else 1.0
        tasks.counters[COUNT] -= tasks.counters[COUNT] == place + 1
        for size in range(len(tasks.bound)):
            tasks.bounds[place, size] = np.inf
    else:
        tasks.counters[COUNT] = place + 1
        tree.reach[0] = max(tree.reach[0] * _NEARER, context.sample.unit)


@helper
def _expand(context: Context, node: Node) -> None:
    """Fit the anchor of the task in hand, and deal with each node that branches off on the way to it."""
    tree, newton = context.tree, context.tree.newton
    root = _fit_largest(
        context, _digest(context.tasks.state), FOR_ANCHOR, _ceiling(context, node.size, node.high)
    )
    node = _narrow(context, node, root.fit.bound)
    if node.size > node.high:
        return
    drop_anchor(newton, tree.anchor, root.first, root.end)
    for i in range(root.first, root.end):
        entangled = False
        for k in range(i, root.end if context.space.rules.flexible[newton.source[i]] else 0):
            entangled |= newton.kind[k] != PLAIN and (newton.basis[k, i] != 0.0)
        tree.local[newton.source[i]], tree.doubtful[i - root.first] = i - root.first, entangled
        siblings = term_width(context.space.rules, newton.source[i]) - 1
        tree.bonus[i - root.first] = _PER_SIBLING * context.sample.unit * siblings
    while node.size <= node.high and node.dropped == 0:
        if context.qr.stop[0]:
            return
        local = _strongest(context, root, node)
        if local < 0:
            _hand_back(context, root, node)
            return
        without = _child(context, root, node, local, OUT)
        if without.size <= without.high:
            _end_or_hand_back(context, root, without)
        _reopen(context.tasks, node.decided, without.decided)
        node = _child(context, root, node, local, IN)
    if node.size <= node.high:  # a rule put a column out
        _end_or_hand_back(context, root, node)


@helper
def _pick_last(context: Context, node: Node) -> None:
    """Bound each model with one more column from the fit of the included ones, and stack those that survive."""
    space, sample, incumbents, tasks, qr, tree = context
    state, model, start = tasks.state, qr.states[CANDIDATE], tree.starts[len(tree.digests)]
    for column in range(len(state)):
        model[column] = IN if state[column] == IN else OUT
    find_start(sample, tree.newton, model, start)
    ceiling, allowed = incumbents.by_size[ENTER_LIMIT, node.high], True
    for column in range(len(state)):
        if state[column] == OPEN and tasks.counters[COUNT] < len(tasks.leads) - 2 and not qr.stop[0]:
            model[column] = OPEN
            _, end, fit = fit_roughly(sample, tree.newton, model, start, FOR_MODEL, ceiling)
            model[column], state[column] = OUT, IN
            is_last = not space.aliasing or (tree.newton.kind[end - 1] == PLAIN and not len(space.loose))
            if not (is_last and is_settled(space.rules, incumbents, state, node.high, fit.bound, tree.keep)):
                push(tasks, len(state), node.size, node.high, 0.0)
            allowed = decide(space.rules, state, tasks.trail, 0, column, OUT)[1]
        if not allowed:
            return
    push(tasks, len(state), node.size, node.high, 0.0)


@helper
def _needs_an_anchor(context: Context, node: Node, n_open: int) -> bool:
    width = 0
    for column in range(len(context.tasks.state)):
        width += context.tasks.state[column] != OUT
    picks, models, ways = node.high - node.size, 1.0, 1.0
    n_terms = count_terms(context.space.rules, context.tasks.state, OPEN)
    for picked in range(1, min(picks, n_terms, 20) + 1):
        ways *= (n_terms + 1 - picked) / picked
        models += ways
    return width <= context.tree.widest_anchor and is_worth_an_anchor(
        context.sample, width, n_open, models, picks, node.high
    )


@kernel
def search_tasks(
    space: Space,
    sample: Sample,
    tasks: Tasks,
    qr: QRWorkspace,
    tree: Tree,
    incumbents: Incumbents,
    budget: int,
) -> None:
    """Work through the stack until it is empty or half full, or `budget` is spent."""
    space, sample, tasks, qr, tree, incumbents = raw((space, sample, tasks, qr, tree, incumbents))
    context, state = Context(space, sample, incumbents, tasks, qr, tree), tasks.state
    tree.newton.spent[0] = 0
    while 0 < tasks.counters[COUNT] <= len(tasks.leads) // 2 and _spent(context) < budget and not qr.stop[0]:
        included, n_open, _ = take(space, tasks, qr)
        node = _narrow(context, Node(0, 0, included, min(included + n_open, len(tasks.bound) - 1), 0.0), 0.0)
        if node.size > node.high:
            continue
        if n_open == 0 or (node.high == included and not space.aliasing):
            _offer(context)
        elif _needs_an_anchor(context, node, n_open):
            _expand(context, node)
        elif node.high == included + 1 and n_open > _FEW and tree.widest_anchor:
            _pick_last(context, node)
        else:
            column = 0
            while state[column] != OPEN:
                column += 1
            split(tasks, column, IN)
    tasks.counters[SPENT] = _spent(context)
