"""The bounding half of branch and bound: which sizes of a node need no further search.

A node with included columns I and open columns F stands for the models M with I <= M <= I + F. A size is settled
when a lower bound shows that no such model can enter the incumbents, or when all that can have been offered.

    any size       RSS(M) >= RSS(I + F)                    Furnival and Wilson (1974)
    |I| + r        RSS(M) >= RSS(I + F) + COSTS[r]         bounds.py
    |I| + 0, 1, 2  a lower bound for each model, by scan   last_picks.py

As in Gatu and Kontoghiorghes (2006), each size has its own limit. A model that passes is refitted by QR before it
is kept, so a bound that is too low costs only time.
"""

import numpy as np

from fastsubset.kernels import prices
from fastsubset.kernels.aliasing import NONE, offer
from fastsubset.kernels.branch_bound.bounds import least_costs
from fastsubset.kernels.branch_bound.last_picks import choose, next_pair, next_single, prepare_pairs
from fastsubset.kernels.branch_bound.node import (
    COLUMN,
    COSTS,
    LIST,
    LOCAL,
    PRIORITY,
    VOID,
    Context,
    Node,
    Root,
)
from fastsubset.kernels.incumbents import ENTER_LIMIT, is_settled
from fastsubset.kernels.jit.compile import helper, inlined
from fastsubset.kernels.jit.simd import LANES
from fastsubset.kernels.subsets import IN, OPEN, charge, decide, ends_term

# A pair scan costs about as much as one drop, and this many more for each forward step. Where fewer drops would end
# the node, it is branched on instead.
_DROPS_PER_STEP = 0.7
# The pair scan divides by the RSS less the limit, so that difference must keep its leading digits.
_PAIR_CLEARANCE = 1.0 + 1e-3


@inlined
def _is_settled(context: Context, size: int, bound: float) -> bool:
    return is_settled(context.space.rules, context.incumbents, context.tasks.state, size, bound, context.keep)


@inlined
def unsettled_sizes(context: Context, included: int, n_open: int) -> Node:
    """The root node of the task in hand, with the sizes that the task's own bounds leave in question."""
    bound = context.tasks.bound
    low, high = len(bound), -1
    for size in range(included, min(included + n_open + 1, len(bound))):
        if not _is_settled(context, size, bound[size]):
            low, high = min(low, size), size
    return Node(0, 0, 0, low, high)


@helper
def settle_unreachable(context: Context, root: Root) -> None:
    """Settle the sizes that no choice of the open terms adds up to. No model would ever set them a limit."""
    rules, indexes, bound = context.space.rules, context.tree.indexes, context.tasks.bound
    reachable, count = context.qr.trail, root.n_open
    for added in range(count + 1):
        reachable[added] = added == 0
    for local in range(count):
        column = member = indexes[COLUMN, local]
        width = 0
        while ends_term(rules, column):
            width, member = width + 1 - indexes[VOID, indexes[LOCAL, member]], rules.sibling[member]
            if member == column:
                break
        for added in range(count, width - 1 if width else count, -1):
            reachable[added] |= reachable[added - width]
    for size in range(root.included, min(root.included + count + 1, len(bound))):
        bound[size] = bound[size] if reachable[size - root.included] else np.inf


@inlined
def narrow(context: Context, root: Root, node: Node, depth: int, use_diagonal: bool) -> Node:
    """Take from both ends of the range the sizes that the bounds settle: first the cheap one, then that of D."""
    tree, (added, dropped, decided, low, high) = context.tree, node
    size, n_open, rss = root.included + added, root.n_open - decided, -tree.backward.value[dropped]
    high = min(high, size + n_open)
    for with_costs in range(1 + use_diagonal):
        if with_costs:
            limits = context.incumbents.by_size[ENTER_LIMIT]
            price = limits[high - 1] - limits[high] if limits[high - 1] > 0.0 else np.inf
            least_costs(tree, dropped, depth, root.n_open, high - size, price)
            charge(context.tasks, prices.DUAL_BOUND, (n_open + 2 * dropped) * root.n_open)
        for from_below in range(2):
            while low <= high:
                edge = low if from_below else high
                bound = rss + tree.vectors[COSTS, edge - size] if with_costs else rss
                if not _is_settled(context, edge, max(bound, context.tasks.bound[edge])):
                    break
                low, high = low + from_below, high - 1 + from_below
        if high <= max(low - 1, size + 1):
            break
    return Node(added, dropped, decided, low, high)


@inlined
def _drop_cost(context: Context, root: Root, node: Node, column: int) -> float:
    view, at = context.tree.backward, node.dropped
    return view.crosses[at, column] ** 2 / view.pivots[at, column] if root.bounded else 0.0


@inlined
def narrow_for_drop(context: Context, root: Root, node: Node, column: int) -> Node:
    """The node with the sizes that are in question without `column`. Many drops end here, before their step."""
    high, rss = node.high, _drop_cost(context, root, node, column) - context.tree.backward.value[node.dropped]
    while node.low <= high and rss > context.incumbents.by_size[ENTER_LIMIT, high]:
        high -= 1
    return Node(node.added, node.dropped, node.decided, node.low, high)


@helper
def _propose(context: Context, decided: int, size: int, i: int, j: int) -> None:
    """Offer the included columns with open ones i and j, or NONE, if that makes `size` and breaks no rule."""
    space, tasks, indexes = context.space, context.tasks, context.tree.indexes
    length, allowed, wanted = decided, True, (i >= 0) + (j >= 0)
    for index in range(wanted):
        column = indexes[COLUMN, j if index else i]
        if allowed and tasks.state[column] == OPEN:
            length, allowed = decide(space.rules, tasks.state, tasks.trail, length, column, IN)
        allowed &= tasks.state[column] == IN
    for index in range(decided, length):
        column = tasks.trail[index]
        wanted -= tasks.state[column] == IN and not indexes[VOID, indexes[LOCAL, column]]
    charge(tasks, prices.PROPOSAL, 0)
    if allowed and wanted == 0:
        offer(space, context.incumbents, context.qr, tasks.state, 0.0)
        charge(tasks, prices.REFIT, len(space.factor) * size * size)
    for index in range(decided, length):
        tasks.state[tasks.trail[index]] = OPEN


@inlined
def settle_own_size(context: Context, root: Root, node: Node, needs_refactor: bool) -> Node:
    """Offer the model of the included columns alone. If the node needs a new root, that size is left to it."""
    size, limits = root.included + node.added, context.incumbents.by_size
    wanted = node.low <= size <= node.high and not needs_refactor
    if wanted and context.tree.forward.value[node.added] <= limits[ENTER_LIMIT, size]:
        _propose(context, node.decided, size, NONE, NONE)
    return Node(node.added, node.dropped, node.decided, max(node.low, size + 1 - needs_refactor), node.high)


@inlined
def _settle_singles(context: Context, count: int, node: Node) -> None:
    single, limits = NONE, context.incumbents.by_size
    while True:
        single = next_single(context.tree, node.added, count, limits[ENTER_LIMIT, node.low], single)
        if single == NONE:
            return
        _propose(context, node.decided, node.low, single, NONE)


@inlined
def _settle_pairs(context: Context, count: int, node: Node) -> None:
    tree, limits = context.tree, context.incumbents.by_size
    pair, n_open = NONE, prepare_pairs(tree, node.added, count)
    charge(context.tasks, prices.PAIR_SCAN, n_open * count)
    while True:
        pair = next_pair(tree, node.added, count, n_open, limits[ENTER_LIMIT, node.high], pair)
        if pair == NONE:
            return
        i, j = tree.indexes[LIST, pair // LANES % count], pair // LANES // count + pair % LANES
        _propose(context, node.decided, node.high, i, j)


@inlined
def can_scan_pairs(context: Context, root: Root, node: Node) -> bool:
    rss, limit = context.tree.forward.value[node.added], context.incumbents.by_size[ENTER_LIMIT, node.high]
    return node.high == root.included + node.added + 2 and rss > limit * _PAIR_CLEARANCE


@inlined
def _first_flexible(context: Context, count: int) -> int:
    """The first open column that may yet be aliased, or NONE."""
    tree = context.tree
    for local in range(count):
        is_open = tree.vectors[PRIORITY, local] > 0.0 and not tree.indexes[VOID, local]
        if is_open and context.space.rules.flexible[tree.indexes[COLUMN, local]]:
            return local
    return NONE


@inlined
def scan(context: Context, root: Root, node: Node, depth: int, leading: int) -> tuple[Node, int]:
    """Settle by scans what they can. Returns the rest, and the column, below `leading`, to branch on, or NONE."""
    tree, (added, dropped, decided, low, high) = context.tree, node
    size = root.included + added
    flexible = _first_flexible(context, root.n_open) if root.doubts and low <= size + 2 else NONE
    if flexible != NONE:
        # A scan counts columns, so a term that may add fewer is decided first.
        column = choose(tree, added, dropped, depth, leading, root.bounded)
        return node, flexible if column != NONE and high <= size + 2 else column
    if low == size + 1 <= high:
        _settle_singles(context, root.n_open, node)
        low += 1
    column = choose(tree, added, dropped, depth, leading, root.bounded) if low <= high else NONE
    if column != NONE and can_scan_pairs(context, root, node):
        shortfall = context.incumbents.by_size[ENTER_LIMIT, high] + tree.backward.value[dropped]
        if shortfall >= (1.0 + _DROPS_PER_STEP * added) * _drop_cost(context, root, node, column):
            _settle_pairs(context, root.n_open, node)
            column = NONE
    return Node(added, dropped, decided, low, high), column
