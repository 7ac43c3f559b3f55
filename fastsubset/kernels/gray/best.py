"""The walk's visitor for `best_subset`: screen every RSS against the incumbents' limits.

The walk gives lower bounds, so no model that could enter is missed. Each that passes is refitted by QR.
"""

from functools import reduce
from operator import or_
from typing import Any, NamedTuple

import numpy as np

from fastsubset.arrays import Bytes, Floats, Ints
from fastsubset.kernels import prices
from fastsubset.kernels.aliasing import offer
from fastsubset.kernels.cholesky import descendants, last_two_margins, packed, pivots
from fastsubset.kernels.gray.screen import (
    Float32Screen,
    is_over_limits,
    is_worth_trying,
    new_float32_screen,
    screen_tips,
    start_screen,
)
from fastsubset.kernels.gray.walk import (
    BLOCK_LEVELS,
    DEPTH,
    EDGE,
    INCLUDED,
    MAX_COLUMNS,
    N_LANES,
    NODE,
    SINGULAR,
    SIZE,
    SUBTREE_LEVELS,
    TIP_LEVELS,
    TIP_ROWS,
    TIPS,
    WIDE,
    Walker,
    descend,
    twig_level,
)
from fastsubset.kernels.incumbents import ENTER_LIMIT, TIE_LIMIT, Incumbents, may_win_tie
from fastsubset.kernels.jit.compile import helper
from fastsubset.kernels.jit.simd import LANES, aligned_zeros, at_most, count_bits, load, lowest_bit
from fastsubset.kernels.jit.unroll import unrolled
from fastsubset.kernels.qr import QRWorkspace, Space
from fastsubset.kernels.subsets import IN, OPEN, Tasks, charge

# Refits that came to nothing, after which a task is taken to be full of ties.
_PATIENCE = 500


def _emit_wide_screen(tip: Any, limits: Any) -> Any:
    """A tip's screen where the rows run out. A failed pivot is a find, and a size with a negative limit has none."""
    signs = [pivot.unless(limits[size]) for size, pivot in pivots(tip, TIP_LEVELS, 2)]
    for mask, node in descendants(tip, TIP_LEVELS, 2):
        size = mask.bit_count()
        margins = [*last_two_margins(node, limits, size), node[packed(1, 1)], node[packed(2, 2)]]
        signs += [m.unless(limits[size + k]) for m, k in zip(margins, (0, 1, 1, 2, 2, 1, 1), strict=True)]
    return reduce(or_, signs)


def _emit_failed_tips(node: Any, limits: Any) -> Any:
    return reduce(or_, (pivot.unless(limits[size]) for size, pivot in pivots(node, BLOCK_LEVELS, TIP_LEVELS)))


_wide_screen, _failed_tips = unrolled(_emit_wide_screen), unrolled(_emit_failed_tips)


@helper
def _limit(space: Space, incumbents: Incumbents, tasks: Tasks, size: int) -> float:
    """The RSS under which a subset of the task in hand is worth refitting."""
    if size >= len(tasks.bound) or tasks.bound[size] > incumbents.by_size[ENTER_LIMIT, size]:
        return -1.0
    ties = may_win_tie(space.rules, incumbents, tasks.state, size)
    return incumbents.by_size[ENTER_LIMIT if ties else TIE_LIMIT, size]


@helper
def _set_limits(space: Space, incumbents: Incumbents, tasks: Tasks, walker: Walker, limits: Floats) -> None:
    """Fill `Best.limits` from the incumbents."""
    included, lowest = walker.shape[INCLUDED], -1.0
    undecided = walker.levels[EDGE, walker.shape[DEPTH]] + walker.lane_size[LANES - 1]
    for added in range(undecided, -1, -1):
        limit = max(_limit(space, incumbents, tasks, included + added), lowest)
        if limit >= 0.0 and walker.shape[SINGULAR] == WIDE:  # the pivots of all smaller sizes matter
            lowest = 0.0
        for lane in range(LANES):
            if added >= walker.lane_size[lane]:
                limits[added - walker.lane_size[lane], lane] = limit


@helper
def _set_candidate(walker: Walker, state: Bytes, terms: int, candidate: Bytes) -> None:
    """The task's `state`, with the terms of the walk included that have their bit in `terms`."""
    for column in range(len(state)):
        candidate[column] = state[column]
    while terms:
        term = lowest_bit(terms)
        terms &= terms - 1
        for row in range(walker.levels[EDGE, term], walker.levels[EDGE, term + 1]):
            candidate[walker.rows[row + 1]] = IN


class Best(NamedTuple):
    incumbents: Incumbents
    limits: Floats
    """limits[k, lane]: the limit for a subset that adds k columns to the task's and the lane's."""
    candidate: Bytes
    misses: Ints
    screen: Float32Screen
    one_sided: bool = True
    accuracy: float = 1e-5
    offset: float = 0.0
    spans: bool = False

    def wants(self, space: Space, tasks: Tasks, included: int, undecided: int) -> bool:
        for size in range(included, included + undecided + 1):
            if _limit(space, self.incumbents, tasks, size) >= 0.0:
                return True
        return False

    def begin(self, space: Space, tasks: Tasks, walker: Walker) -> None:
        self.misses[0] = 0
        _set_limits(space, self.incumbents, tasks, walker, self.limits)
        start_screen(self.screen, walker)

    def rules_out(self, walker: Walker, code: int, level: int) -> bool:
        if not is_worth_trying(self.screen):
            return False
        descend(walker, code, level, SUBTREE_LEVELS)
        added = walker.levels[SIZE, SUBTREE_LEVELS] - walker.shape[INCLUDED]
        return is_over_limits(
            self.screen, walker.nodes, walker.levels[NODE, SUBTREE_LEVELS], self.limits, added
        )

    def block(self, walker: Walker, code: int) -> bool:
        added = walker.levels[SIZE, BLOCK_LEVELS] - walker.shape[INCLUDED]
        if walker.shape[SINGULAR] == WIDE:
            hits = _failed_tips((walker.nodes, self.limits), (walker.levels[NODE, BLOCK_LEVELS], added))
            for tip in range(TIPS):
                hits |= _wide_screen((walker.tips, self.limits), (tip * TIP_ROWS, added + count_bits(tip)))
            return hits == 0
        return screen_tips(walker.tips, 0, self.limits, added) == 0

    def twig(self, space: Space, tasks: Tasks, qr: QRWorkspace, walker: Walker, code: int) -> bool:
        added = walker.levels[SIZE, twig_level(walker)] - walker.shape[INCLUDED]
        for mask in range(1 << twig_level(walker)):
            limits = load(self.limits, (added + walker.leaf_size[mask], 0))
            hits = at_most(load(walker.rss, (mask, 0)), limits)
            if hits:
                hits &= at_most(0.0, limits) & (1 << walker.shape[N_LANES]) - 1
            while hits:
                lane = lowest_bit(hits)
                hits &= hits - 1
                _set_candidate(walker, tasks.state, code | mask | lane << walker.shape[DEPTH], self.candidate)
                charge(tasks, prices.WALK_REFIT, 0)
                if offer(space, self.incumbents, qr, self.candidate, walker.rss[mask, lane]):
                    _set_limits(space, self.incumbents, tasks, walker, self.limits)
                    self.misses[0] -= 1
                else:
                    self.misses[0] += 1
        return self.misses[0] < _PATIENCE

    def leave(self, walker: Walker, code: int, term: int) -> None:
        pass

    def end(self, space: Space, tasks: Tasks, walker: Walker) -> None:
        pass


def new_best(incumbents: Incumbents, n_columns: int) -> Best:
    (limits,) = aligned_zeros((min(n_columns, MAX_COLUMNS) + 1, LANES))
    return Best(
        incumbents, limits, np.full(n_columns, OPEN, np.uint8), np.zeros(1, np.int64), new_float32_screen()
    )
