"""The walk with a second kept row: every model that holds one column, the focus, up to a size.

Row 0 of a node is y and row 1 is the focus, which stays undecided. Each subset of the other terms therefore ends in
a 2 x 2 matrix, from which come the focus's coefficient and its variance. The walk is depth first, so that it can turn
back at the size limit. A task's lead is its focus.

A task is walked only if its columns are independent and well conditioned. Any other is split, at worst down to single
models. What becomes of a task depends on that task alone, so results do not depend on how the work is shared out.
"""

from typing import Any, NamedTuple, Protocol

import numpy as np

from fastsubset.arrays import Bytes, Floats, Ints
from fastsubset.kernels.aliasing import may_displace, take
from fastsubset.kernels.cholesky import packed
from fastsubset.kernels.conditioning import MAX_INFLATION
from fastsubset.kernels.gray.steps import include_in_lanes
from fastsubset.kernels.jit.compile import helper, inlined, kernel, method
from fastsubset.kernels.jit.raw_array import raw
from fastsubset.kernels.jit.simd import LANES, aligned_zeros, padded, splat, store
from fastsubset.kernels.qr import QRWorkspace, Space, eliminate, gram, load_columns, sum_squares
from fastsubset.kernels.subsets import (
    COUNT,
    IN,
    OPEN,
    OUT,
    SPENT,
    Tasks,
    charge,
    count_terms,
    ends_term,
    most_tied,
    push,
    widest_open,
)

BLOCK_LEVELS = 6
"""The lowest levels, which a visitor takes in one unrolled block."""

# Larger tasks are split. They hold at most 2^MAX_DEPTH models.
MAX_COLUMNS, MAX_DEPTH, _LONGEST_TASK = 128, 23, 5e6

# In the terms of `prices`.
_ROOT_PRICE, NODE_PRICE = (500, 3), (20, 1)

_READY, _EMPTY = -1, -2

# Rows of `Tree.path`: the terms undecided at a node, of which the next was the last included; and the columns added.
UNDECIDED, ADDED = range(2)
# Entries of `Tree.shape`: the included columns but the focus, the open terms, and those of them with one column.
TOP, TERMS, SINGLES = range(3)


class Tree(NamedTuple):
    """Row r > 0 of a node is column `shape[TOP]` + r - 1 of the task's QR workspace."""

    nodes: Floats
    """The node at each depth, `stride` rows apart."""
    stride: int
    gram: Floats
    edges: Ints
    """Term t has the rows edges[t] + 1 to edges[t + 1]."""
    path: Ints
    shape: Ints


def new_tree(n_columns: int) -> Tree:
    rows = min(n_columns, MAX_COLUMNS) + 2
    nodes, matrix = aligned_zeros(((MAX_DEPTH + 1) * packed(rows, 0), LANES), (padded(rows), padded(rows)))
    edges, path, shape = (np.zeros(shape, np.int64) for shape in (rows, (2, MAX_DEPTH + 1), 3))
    return Tree(nodes, packed(rows, 0), matrix, edges, path, shape)


class Visitor(Protocol):
    nanoseconds: float
    """Roughly what a model in a block costs."""
    rounds: int
    """How often each task is walked."""
    rss_inflation: float
    """How much a Gram matrix may magnify the rounding in an RSS."""

    def begin(self, qr: QRWorkspace, tree: Tree, round_: int) -> int:
        """A walk is about to start. Returns how many of the terms are left to it."""

    def step(self, tree: Tree, source: int, target: int, last: int, rows: int) -> None:
        """Row `last` of the node at depth `source` is to be included. Only the first `rows` of the result matter."""

    def visit(self, tasks: Tasks, qr: QRWorkspace, tree: Tree, depth: int, block: bool) -> None:
        """Take the node's own model or, with `block`, its models with each subset of the lowest terms."""


_begin, _step, _visit = map(method, ("begin", "step", "visit"))


@helper
def _lay_out(space: Space, state: Bytes, qr: QRWorkspace, tree: Tree, focus: int) -> int:
    """List the included columns, the focus, the open terms of one column, and the groups. Returns the count."""
    top = 0
    for column in range(len(state)):
        if state[column] == IN and column != focus:
            qr.columns[top] = column
            top += 1
    qr.columns[top], count, terms = focus, top + 1, 0
    tree.edges[0] = 1
    for kind in range(2):
        tree.shape[SINGLES] = terms
        for column in range(len(state)):
            is_group, member = space.rules.sibling[column] != column, column
            if state[column] == OPEN and ends_term(space.rules, column) and is_group == kind:
                while count - top == tree.edges[terms] or member != column:
                    qr.columns[count], member = member, space.rules.sibling[member]
                    count += 1
                terms += 1
                tree.edges[terms] = count - top
    tree.shape[TOP], tree.shape[TERMS] = top, terms
    return count


@helper
def _most_fragile(qr: QRWorkspace, top: int, y_at: int, height: int, rss_inflation: float) -> int:
    """The open column most to blame if a Gram matrix would lose too much, or `_READY`. See `most_fragile`."""
    trace, worst, cost, collinear, strongest = 0.0, 0.0, -1.0, top + 1, top + 1
    for index in range(top, y_at):
        variance, coefficient = sum_squares(qr.inverse, index, y_at, index), 0.0
        inflation = variance * sum_squares(qr.work, top, index + 1, index)
        for row in range(index, y_at):
            coefficient += qr.inverse[row, index] * qr.work[row, y_at]
        trace += inflation
        if index > top and inflation > worst:
            worst, collinear = inflation, index
        if index > top and coefficient**2 > cost * variance:
            cost, strongest = coefficient**2 / variance, index
    least, explained = sum_squares(qr.work, y_at, height, y_at), sum_squares(qr.work, top + 1, y_at, y_at)
    if trace > MAX_INFLATION:
        return qr.columns[collinear]
    if trace * explained / rss_inflation > least:
        return qr.columns[collinear if trace * least > explained else strongest]
    return _READY


@helper
def _prepare(
    space: Space, tasks: Tasks, qr: QRWorkspace, tree: Tree, focus: int, rss_inflation: float
) -> int:
    """Factor the task and make its root. Returns `_READY`, `_EMPTY`, or a column to split it on."""
    y_at = _lay_out(space, tasks.state, qr, tree, focus)
    top, height = tree.shape[TOP], load_columns(space, qr, y_at)
    charge(tasks, _ROOT_PRICE, height * y_at * (y_at + 8))
    if eliminate(qr, 0, 0, y_at, y_at, height, True) < y_at:
        for index in range(y_at):
            if qr.circuit[index] == index:
                return qr.columns[index] if index > top else _EMPTY
    if sum_squares(qr.work, top + 1, height, y_at) <= space.zero:  # an exact fit, and so is every superset
        for row in range(top + 1, height):
            qr.work[row, y_at] = np.sqrt(space.zero) * (row == height - 1)
    column = _most_fragile(qr, top, y_at, height, rss_inflation)
    if column == _READY:
        # y is taken less its fit on the focus, so that a strong focus cancels no digits of an RSS.
        fitted, qr.work[top, y_at] = qr.work[top, y_at], 0.0
        gram(qr.work, top, height, top, y_at - top + 1, tree.gram, qr.stop)
        qr.work[top, y_at] = fitted
        for i in range(y_at - top + 1):
            for j in range(i + 1):
                entry = tree.gram[i - 1 if i else y_at - top, j - 1 if j else y_at - top]
                store(tree.nodes, (packed(i, j), 0), entry)
    return column


@inlined
def _walk(tasks: Tasks, qr: QRWorkspace, tree: Tree, visitor: Any, terms: int, picks: int) -> None:
    path, edges, depth = tree.path, tree.edges, 0
    path[UNDECIDED, 0], path[ADDED, 0] = terms, 0
    while True:
        room = picks - path[ADDED, depth]
        block = min(tree.shape[SINGLES], path[UNDECIDED, depth], room) >= BLOCK_LEVELS
        _visit(visitor, tasks, qr, tree, depth, block)
        term = BLOCK_LEVELS if block else 0 if room else path[UNDECIDED, depth]
        while term == path[UNDECIDED, depth] or edges[term + 1] - edges[term] > picks - path[ADDED, depth]:
            if term == path[UNDECIDED, depth]:
                if depth == 0:
                    return
                depth -= 1
            term += 1
        source, depth = depth, depth + 1
        path[UNDECIDED, depth], path[ADDED, depth] = term, path[ADDED, source] + edges[term + 1] - edges[term]
        for last in range(edges[term + 1], edges[term], -1):
            is_final = last == edges[term] + 1 and path[ADDED, depth] == picks
            _step(visitor, tree, source, depth, last, 2 if is_final else last)
            include_in_lanes(tree.nodes, source * tree.stride, depth * tree.stride, last, splat(1.0))
            source = depth


@helper
def _count_models(terms: int, picks: int) -> float:
    total = ways = 1.0
    for added in range(min(picks, terms)):
        ways *= (terms - added) / (added + 1)
        total += ways
    return total


@kernel
def walk_focused(
    space: Space, tasks: Tasks, qr: QRWorkspace, tree: Tree, visitor: Any, largest: int, budget: int
) -> None:
    """Visit the models of at most `largest` columns until the stack is empty or `budget` is spent."""
    space, tasks, qr, tree, visitor = raw((space, tasks, qr, tree, visitor))
    state = tasks.state
    while tasks.counters[COUNT] and tasks.counters[SPENT] < budget:
        focus = tasks.leads[tasks.counters[COUNT] - 1]
        included, undecided, column = take(space, tasks, qr)
        if undecided < 0 or included > largest:
            continue
        if undecided and included == largest:  # a further term would be too large, or redundant
            for other in range(len(state)):
                state[other] = OUT if state[other] == OPEN else state[other]
            push(tasks, focus, 0, 0, 0.0)
            continue
        column = column if column >= 0 else may_displace(space, state)
        if column < 0 and state[focus] != IN:
            continue
        column = column if column >= 0 else most_tied(space.rules, state)
        if column < 0 and undecided > min(MAX_COLUMNS, len(space.factor) - included):
            column = widest_open(space.rules, state)
        column = column if column >= 0 else _prepare(space, tasks, qr, tree, focus, visitor.rss_inflation)
        if column == _READY and undecided:
            models = _count_models(count_terms(space.rules, state, OPEN), largest - included)
            if models * max(visitor.nanoseconds, 1.0) > _LONGEST_TASK:
                column = widest_open(space.rules, state)
        for round_ in range(visitor.rounds if column == _READY else 0):
            _walk(tasks, qr, tree, visitor, _begin(visitor, qr, tree, round_), largest - included)
        for choice in range(2 if column >= 0 else 0):
            state[column] = choice
            push(tasks, focus, 0, 0, 0.0)
