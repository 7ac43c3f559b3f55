"""The Gray walk: every subset of a task's open terms, each RSS by rank-one Cholesky steps.

The walker keeps one node for each level, that is, each term. Invariant: the node at level t is the Schur
complement (cholesky.py) given the terms from t on that the code includes. Consecutive codes differ in one bit, below
which at most one other is set, so a move includes at most two terms. Nothing is ever downdated: each RSS is as
accurate as a Cholesky fit of its own, however long the walk. The lanes of a vector hold different choices of the
last few terms and take the same steps. The lowest `BLOCK_LEVELS` levels are unrolled if their terms are single
columns. Otherwise the lowest `TWIG_LEVELS` are taken a level at a time, so that no step waits for the one before it.

A dependent column has a pivot of zero, give or take rounding. Its row is then replaced by one that tells the visitor
so. The unrolled levels cannot do that, and so get at most one column of each dependency.

What becomes of each RSS is up to a visitor: a named tuple with the members of `Visitor`.
"""

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

import numpy as np

from fastsubset.arrays import Bytes, Floats, Ints
from fastsubset.kernels import prices
from fastsubset.kernels.aliasing import first_flexible, may_displace, take
from fastsubset.kernels.cholesky import descendants, packed
from fastsubset.kernels.conditioning import ZERO_PIVOT, first_dependent, most_fragile
from fastsubset.kernels.gray.steps import include_in_lanes, include_rows
from fastsubset.kernels.jit.compile import helper, inlined, kernel, method
from fastsubset.kernels.jit.raw_array import raw
from fastsubset.kernels.jit.simd import (
    LANE_BITS,
    LANES,
    aligned_zeros,
    at_most,
    load,
    lowest_bit,
    padded,
    store,
    where_less,
)
from fastsubset.kernels.jit.unroll import unrolled
from fastsubset.kernels.qr import (
    EPS,
    NO_CIRCUIT,
    QRWorkspace,
    Space,
    Trailing,
    eliminate_included,
    gram,
    gram_rounding,
)
from fastsubset.kernels.subsets import (
    COUNT,
    IN,
    OPEN,
    SPENT,
    RuleTable,
    Tasks,
    charge,
    count_terms,
    ends_term,
    first_open,
    most_tied,
    pop,
    split,
    term_width,
    widest_open,
)

# A block is unrolled in two tiers, through memory: as one tier it spills registers and runs a fifth slower.
BLOCK_LEVELS, TIP_LEVELS = 7, 4
BLOCK, TIP, TIP_ROWS = 1 << BLOCK_LEVELS, 1 << TIP_LEVELS, packed(TIP_LEVELS + 1, 0)
TIPS = BLOCK // TIP
TWIG_LEVELS = 5
TWIG = 1 << TWIG_LEVELS
# A visitor may rule out a subtree of this many levels at once.
SUBTREE_LEVELS = 10

# Larger tasks are split. These take a few milliseconds, against some 20 microseconds to start one.
MAX_TERMS, MAX_COLUMNS, _MOST_WORK = 24, 128, 2e8

WALKED, DEPENDENT = -1, -2
# A dependent column whose square is under this is all rounding: the columns have unit norm.
_VOID = 1e-20

# Rows of `Walker.levels`. SIZE has the value of its namesake in `incumbents`, so that either import is right.
SIZE, EDGE, SLOT, NODE = range(4)
# Entries of `Walker.shape`.
DEPTH, N_LANES, UNROLLED, INCLUDED, SINGULAR, LEAF_ROWS = range(6)
# Why a task's matrix is singular, if it is: for exact dependencies, or for want of rows.
REGULAR, CIRCUITS, WIDE = range(3)
# A cross with y that gives a subset an RSS beyond any limit, and no weight.
_OVERWHELMING = 1e50


class Walker(NamedTuple):
    """The state of one walk. Term t is decided at level t + 1; those from `shape[DEPTH]` on, by the lane.

    `levels` holds for each level:
    EDGE  the last row of a node with that many terms undecided. Term t has rows EDGE[t] + 1 to EDGE[t + 1].
    SLOT  where in `nodes` such a node is written when term `level` is included.
    NODE  where the current one is: in that slot, or a prefix of one further up.
    SIZE  the columns included at it, not counting the lanes'.
    """

    nodes: Floats
    tips: Floats
    """The `TIPS` nodes, `TIP_LEVELS` from the bottom, of the current block."""
    rss: Floats
    """That of each subset of the current twig or block, by its mask."""
    leaf_size: Ints
    """The columns that each subset of a twig adds to the twig's."""
    gram: Floats
    scores: Floats
    levels: Ints
    rows: Ints
    """The column of the space behind each row of a node; row 0 is y."""
    sources: Ints
    """The row of `gram` behind each."""
    circuit: Ints
    """`QRWorkspace.circuit` for the rows of `gram`."""
    floors: Floats
    """For each row of a node, the pivot under which it is dependent."""
    stand_in: Floats
    """The cross with y and the pivot that such a row then gets."""
    lane_size: Ints
    shape: Ints
    """The levels to walk, the lanes in use, whether blocks can be unrolled, the included columns, SINGULAR, and the
    length of a node at `twig_level`."""


class Visitor(Protocol):
    one_sided: bool
    """Deflate the Gram matrix, so that every RSS is a lower bound."""
    accuracy: float
    offset: float
    """The error allowed in an RSS is accuracy * (RSS + offset). A task too ill-conditioned for it is split."""
    spans: bool
    """Visit dependent subsets too, with the RSS of their span."""

    def wants(self, space: Space, tasks: Tasks, included: int, undecided: int) -> bool:
        """Whether the task in hand, or any part of it, is to be walked."""

    def begin(self, space: Space, tasks: Tasks, walker: Walker) -> None:
        """A walk is about to start."""

    def rules_out(self, walker: Walker, code: int, level: int) -> bool:
        """Optional: whether to skip the next subtree of `SUBTREE_LEVELS`. Nodes are ready down to `level`."""

    def block(self, walker: Walker, code: int) -> bool:
        """Take the block at level `BLOCK_LEVELS`, whose `tips` are ready, or return False to get its twigs."""

    def twig(self, space: Space, tasks: Tasks, qr: QRWorkspace, walker: Walker, code: int) -> bool:
        """Take the `rss` of a node at `twig_level`, or return False to have the task split and walked again."""

    def leave(self, walker: Walker, code: int, term: int) -> None:
        """All is visited below the node at level `term`, which included that term if `code` has its bit."""

    def end(self, space: Space, tasks: Tasks, walker: Walker) -> None:
        """The walk is complete."""


_wants, _begin, _block, _twig, _leave, _end = map(method, ("wants", "begin", "block", "twig", "leave", "end"))
_rules_out = method("rules_out", default=lambda self, walker, code, level: False)


def new_walker(rules: RuleTable) -> Walker:
    n_columns = len(rules.sibling)
    most = min(n_columns, MAX_COLUMNS, MAX_TERMS + int((rules.sibling != np.arange(n_columns)).sum()))
    nodes, tips, rss, matrix, scores, floors, stand_in = aligned_zeros(
        ((TWIG + min(most, MAX_TERMS)) * packed(most + 1, 0), LANES),
        (TIPS * TIP_ROWS, LANES),
        (BLOCK, LANES),
        (padded(most + 1), padded(most + 1)),
        (3, padded(most + 1)),
        (most + 1,),
        (2,),
    )
    levels, (rows, sources, circuit) = np.zeros((4, most + 2), np.int64), np.zeros((3, most + 1), np.int64)
    leaves, lanes, shape = np.zeros(TWIG, np.int64), np.zeros(LANES, np.int64), np.zeros(6, np.int64)
    return Walker(
        nodes,
        tips,
        rss,
        leaves,
        matrix,
        scores,
        levels,
        rows,
        sources,
        circuit,
        floors,
        stand_in,
        lanes,
        shape,
    )


def tier(top: int, bottom: int) -> Callable[..., int]:
    """An operation that writes all descendants at level `bottom` of a node at `top`, in the order of their masks."""
    rows = packed(bottom + 1, 0)

    def emit(node: Any, out: Any) -> None:
        for mask, below in descendants(node, top, bottom):
            for row in range(rows):
                out[(mask >> bottom) * rows + row] = below[row]

    return unrolled(emit)


write_tips, _write_leaves = tier(BLOCK_LEVELS, TIP_LEVELS), tier(TIP_LEVELS, 0)


@inlined
def block_rss(walker: Walker) -> None:
    for tip in range(TIPS):
        _write_leaves((walker.tips, walker.rss), (tip * TIP_ROWS, tip << TIP_LEVELS))


@inlined
def _replace_if_dependent(walker: Walker, node: int, row: int) -> None:
    """Give `row` the `stand_in`, in the lanes where its pivot is under its floor."""
    edge, floor = node + packed(row, 0), walker.floors[row]
    pivot = load(walker.nodes, (edge + row, 0))
    if at_most(pivot, floor):
        for j in range(row + 1):
            entry = walker.stand_in[0] if j == 0 else walker.stand_in[1] if j == row else 0.0
            held = load(walker.nodes, (edge + j, 0))
            store(walker.nodes, (edge + j, 0), where_less(floor, pivot, held, entry))


@inlined
def _include_term(walker: Walker, term: int, source: int, target: int) -> None:
    low, last = walker.levels[EDGE, term], walker.levels[EDGE, term + 1]
    while last > low:
        until = last - 1 if walker.shape[SINGULAR] else low
        if walker.shape[SINGULAR]:
            _replace_if_dependent(walker, source, last)
        include_rows(walker.nodes, source, target, until, last, 1, 0)
        source, last = target, until


@inlined
def descend(walker: Walker, code: int, top: int, bottom: int) -> None:
    """Decide terms top - 1 down to `bottom` as the bits of `code` say."""
    levels = walker.levels
    for term in range(top - 1, bottom - 1, -1):
        node, size = levels[NODE, term + 1], levels[SIZE, term + 1]
        if code >> term & 1:
            _include_term(walker, term, node, levels[SLOT, term])
            node, size = levels[SLOT, term], size + levels[EDGE, term + 1] - levels[EDGE, term]
        levels[NODE, term], levels[SIZE, term] = node, size


@inlined
def twig_level(walker: Walker) -> int:
    return min(walker.shape[DEPTH], TWIG_LEVELS)


@inlined
def _write_twig(walker: Walker) -> None:
    """Write the `rss` of each subset of the twig. Its node is at mask * `shape[LEAF_ROWS]`."""
    nodes, levels, top, rows = walker.nodes, walker.levels, twig_level(walker), walker.shape[LEAF_ROWS]
    for row in range(rows):
        store(nodes, (row, 0), load(nodes, (levels[NODE, top] + row, 0)))
    for term in range(top - 1, -1, -1):
        low, last, count, gap = levels[EDGE, term], levels[EDGE, term + 1], 1 << top - term - 1, rows << term
        if walker.shape[SINGULAR]:
            for index in range(count):
                _include_term(walker, term, 2 * index * gap, (2 * index + 1) * gap)
        else:
            include_rows(nodes, 0, gap, low, last, count, 2 * gap)
    for mask in range(1 << top):
        store(walker.rss, (mask, 0), load(nodes, (mask * rows, 0)))


@inlined
def _walk(space: Space, tasks: Tasks, qr: QRWorkspace, walker: Walker, visitor: Any) -> bool:
    """Visit every code in Gray order. Returns False if the visitor gave up."""
    depth, in_blocks = walker.shape[DEPTH], walker.shape[UNROLLED]
    index, level = 0, depth
    while index < 1 << depth:
        code, bottom = index ^ index >> 1, 0
        if index & (1 << SUBTREE_LEVELS) - 1 == 0 and _rules_out(visitor, walker, code, level):
            bottom = SUBTREE_LEVELS
        elif in_blocks and index & BLOCK - 1 == 0:
            descend(walker, code, level, BLOCK_LEVELS)
            for row in range(1, BLOCK_LEVELS + 1 if walker.shape[SINGULAR] == CIRCUITS else 0):
                _replace_if_dependent(walker, walker.levels[NODE, BLOCK_LEVELS], row)
            write_tips((walker.nodes, walker.tips), (walker.levels[NODE, BLOCK_LEVELS], 0))
            level = BLOCK_LEVELS
            bottom = BLOCK_LEVELS if _block(visitor, walker, code & -BLOCK) else 0
        if bottom == 0:
            bottom = twig_level(walker)
            descend(walker, code, level, bottom)
            _write_twig(walker)
            if not _twig(visitor, space, tasks, qr, walker, code & -TWIG):
                return False
            charge(tasks, prices.WALK_TWIG, 0)
        index += 1 << bottom
        level = min(lowest_bit(index) + 1, depth)
        for term in range(bottom, level):
            _leave(visitor, walker, code, term)
    _end(visitor, space, tasks, walker)
    return True


@helper
def multiply_adds(rules: RuleTable, state: Bytes) -> float:
    """For each subset in a walk of the open terms, which has the narrowest lowest. Single columns take six."""
    total, share, edge, width = 0.0, 1.0, 0, 1
    while width <= len(state):
        wider = len(state) + 1
        for column in range(len(state)):
            own = term_width(rules, column) if state[column] == OPEN and ends_term(rules, column) else 0
            if own == width:
                share /= 2.0
                for _ in range(own):
                    edge += 1
                    total += share * packed(edge, edge)  # the entries of a step, and its ratios
            wider = own if width < own < wider else wider
        width = wider
    return total


@helper
def _lay_out(
    space: Space, state: Bytes, qr: QRWorkspace, walker: Walker, included: int, count: int
) -> tuple[int, int]:
    """Give the open terms their levels: lowest the single columns that can be unrolled, then the others by width.

    Returns how many terms there are, and a column of a dependency if those leave too few to unroll, or -1.
    """
    levels, terms, singles, row, tied, kind = walker.levels, 0, 0, 0, -1, 0
    while row < count:
        for position in range(len(state)):
            column = member = space.rules.column_at[position]
            if state[column] != OPEN or not ends_term(space.rules, column):
                continue
            width, helps = term_width(space.rules, column), False
            for index in range(count if walker.shape[SINGULAR] == CIRCUITS and kind < 2 else 0):
                is_helper = walker.circuit[index] != NO_CIRCUIT and walker.circuit[index] != index
                helps |= is_helper and qr.columns[included + index] == column
            if kind == (width if width > 1 else helps):
                for _ in range(width):
                    row += 1
                    walker.rows[row] = member
                    member = space.rules.sibling[member]
                terms, singles, tied = terms + 1, singles + (kind == 0), column if kind == 1 else tied
                levels[EDGE, terms] = row
        kind += 1
    depth = walker.shape[DEPTH] = max(terms - LANE_BITS, 0)
    walker.shape[N_LANES] = 1 << terms - depth
    walker.shape[UNROLLED] = min(singles, depth) >= BLOCK_LEVELS
    walker.shape[INCLUDED] = levels[SIZE, depth] = included
    top = twig_level(walker)
    walker.shape[LEAF_ROWS] = packed(levels[EDGE, top] + 1, 0)
    levels[SLOT, top] = walker.shape[LEAF_ROWS] << top
    for term in range(top + 1, terms + 1):
        levels[SLOT, term] = levels[SLOT, term - 1] + packed(levels[EDGE, term] + 1, 0)
    levels[NODE, depth] = levels[SLOT, terms]
    for mask in range(1, 1 << top):
        width = levels[EDGE, lowest_bit(mask) + 1] - levels[EDGE, lowest_bit(mask)]
        walker.leaf_size[mask] = walker.leaf_size[mask & mask - 1] + width
    return terms, tied if singles < BLOCK_LEVELS < depth - 1 else -1


@helper
def _fill_root(walker: Walker, columns: Ints, first: int, count: int, terms: int, kept: float) -> None:
    """Copy `gram`, with `kept` of its diagonal, to the top node, and let each lane decide the last terms."""
    levels, depth = walker.levels, walker.shape[DEPTH]
    root = levels[NODE, depth]
    for i in range(count + 1):
        walker.sources[i] = count
        for index in range(count if i else 0):
            if columns[first + index] == walker.rows[i]:
                walker.sources[i] = index
        for j in range(i + 1):
            entry = walker.gram[walker.sources[i], walker.sources[j]]
            store(walker.nodes, (root + packed(i, j), 0), entry * kept if i == j else entry)
        start = walker.gram[walker.sources[i], walker.sources[i]]
        # Of a column that the included ones reproduce, only rounding is left.
        is_void = walker.circuit[walker.sources[i]] == walker.sources[i] and start < _VOID
        walker.floors[i] = 0.0 if walker.shape[SINGULAR] == WIDE else 0.5 if is_void else ZERO_PIVOT * start
    for lane in range(LANES):
        walker.lane_size[lane] = 0
    for term in range(terms - 1, depth - 1, -1):
        for last in range(levels[EDGE, term + 1], levels[EDGE, term], -1):
            for lane in range(LANES):
                walker.tips[0, lane] = lane >> term - depth & 1
                walker.lane_size[lane] += lane >> term - depth & 1
            if walker.shape[SINGULAR]:
                _replace_if_dependent(walker, root, last)
            include_in_lanes(walker.nodes, root, root, last, load(walker.tips, (0, 0)))


@inlined
def _split_by_structure(space: Space, state: Bytes, undecided: int) -> int:
    """A column to decide first because of a rule, an approximate dependency or the task's size; or -1."""
    column = most_tied(space.rules, state)
    column = column if column >= 0 else may_displace(space, state)
    terms = count_terms(space.rules, state, OPEN)
    too_large = undecided > MAX_COLUMNS or terms > MAX_TERMS
    if column < 0 and (too_large or multiply_adds(space.rules, state) * (1 << terms) > _MOST_WORK):
        return widest_open(space.rules, state)
    return column


@inlined
def _note_circuits(space: Space, qr: QRWorkspace, walker: Walker, rest: Trailing, spans: bool) -> int:
    """Tell the walker of the exact dependencies. Returns a column of one that must be decided first, or -1."""
    column = -1
    for index in range(rest.first, rest.y_at):
        if qr.circuit[index] != NO_CIRCUIT:
            walker.circuit[index - rest.first] = qr.circuit[index] - rest.first
            walker.shape[SINGULAR] = CIRCUITS
            if space.rules.flexible[qr.columns[index]] and not spans:
                column = qr.columns[index]
    return column


@inlined
def _start_gram(qr: QRWorkspace, walker: Walker, rest: Trailing, zero: float, spans: bool) -> bool:
    """Form the Gram matrix of the open columns and y. Returns whether the included ones fit exactly."""
    count = rest.y_at - rest.first
    gram(qr.work, rest.top, rest.height, rest.first, count + 1, walker.gram, qr.stop)
    for index in range(count + 1):
        walker.circuit[index] = NO_CIRCUIT
    exact_fit = walker.gram[count, count] <= zero
    if exact_fit:  # so is every superset; where only the RSS matters, any open columns will do
        for i in range(0 if spans else count, count + 1):
            for j in range(count + 1):
                walker.gram[i, j] = walker.gram[j, i] = i == j < count
    return exact_fit


@inlined
def walk_or_split(
    space: Space, tasks: Tasks, qr: QRWorkspace, walker: Walker, visitor: Any, undecided: int
) -> int:
    """Walk the task in hand, and return WALKED; or DEPENDENT if it has nothing to visit; or a column to split it on.

    After a walk, the first rows of `qr.work` are those of the task's triangular factor.
    """
    column = _split_by_structure(space, tasks.state, undecided)
    if column >= 0:
        return column
    rest = eliminate_included(space, qr, tasks.state, True, False)
    top, first, y_at, height = rest
    charge(tasks, prices.WALK_ROOT, height * y_at * y_at)
    if top < first and not visitor.spans:
        return DEPENDENT
    exact_fit = _start_gram(qr, walker, rest, space.zero, visitor.spans)
    if exact_fit and visitor.one_sided and undecided:
        return first_open(space.rules, tasks.state)

    # The rows may run out before the columns do. Lower bounds survive that, if a failed pivot counts as a find.
    saturated = top + undecided >= space.saturating
    wide = visitor.one_sided and saturated and first_flexible(space, tasks.state) < 0
    walker.shape[SINGULAR] = WIDE if wide else REGULAR
    rounding = gram_rounding(undecided, height - top) if visitor.one_sided else 0.0
    if undecided and not wide and not (exact_fit and visitor.spans):
        limit, offset = visitor.accuracy / max(rounding, EPS), np.inf if exact_fit else visitor.offset
        column = most_fragile(space, qr, walker.scores, rest, limit, offset)
        column = column if column >= 0 else _note_circuits(space, qr, walker, rest, visitor.spans)
        if column < 0 and not (space.independent or (visitor.one_sided and not space.aliasing)):
            column = first_dependent(space, qr, tasks.state, walker.circuit)
        if column >= 0:
            return column

    # A dependent subset gets the RSS of its span; in a sum over models no weight; past a failed pivot a refit.
    keeps_rss = visitor.spans or (visitor.one_sided and not wide)
    walker.stand_in[0] = 0.0 if keeps_rss else _OVERWHELMING
    walker.stand_in[1] = 1.0 if keeps_rss or wide else -1.0
    terms, column = _lay_out(space, tasks.state, qr, walker, first, undecided)
    if column >= 0:
        return column
    _fill_root(walker, qr.columns, first, undecided, terms, 1.0 - rounding)
    charge(tasks, prices.WALK, int(multiply_adds(space.rules, tasks.state) * (1 << walker.shape[DEPTH])))
    _begin(visitor, space, tasks, walker)
    return WALKED if _walk(space, tasks, qr, walker, visitor) else first_open(space.rules, tasks.state)


@kernel
def walk_tasks(
    space: Space, tasks: Tasks, qr: QRWorkspace, walker: Walker, visitor: Any, budget: int
) -> None:
    """Work through the stack until it is empty or `budget` is spent. It grows by at most one task a column."""
    space, tasks, qr, walker, visitor = raw((space, tasks, qr, walker, visitor))
    while tasks.counters[COUNT] and tasks.counters[SPENT] < budget and not qr.stop[0]:
        included, undecided, column = (
            (*pop(space.rules, tasks), -1) if visitor.spans else take(space, tasks, qr)
        )
        if undecided >= 0 and _wants(visitor, space, tasks, included, undecided):
            column = column if column >= 0 else walk_or_split(space, tasks, qr, walker, visitor, undecided)
            if column >= 0:
                split(tasks, column, IN)
