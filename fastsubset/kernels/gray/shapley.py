"""The walk's visitor for `shapley_r2`: total the RSS by number of terms, over all subsets and those with each term.

A term's share is the mean over k of: the mean RSS of the k-term subsets without it, less that of the subsets of
k + 1 terms with it. Lindeman, Merenda and Gold (1980), Introduction to Bivariate and Multivariate Analysis.
"""

from typing import Any, NamedTuple

from fastsubset.arrays import Floats, Ints
from fastsubset.kernels import prices
from fastsubset.kernels.cholesky import descendants, tally
from fastsubset.kernels.exact_sum import add_exactly, new_exact_sum
from fastsubset.kernels.gray.walk import (
    BLOCK_LEVELS,
    DEPTH,
    EDGE,
    MAX_TERMS,
    N_LANES,
    TIP_LEVELS,
    TIP_ROWS,
    TIPS,
    TWIG,
    Walker,
    twig_level,
)
from fastsubset.kernels.jit.compile import helper
from fastsubset.kernels.jit.simd import LANES, add_to, aligned_zeros, count_bits, load, store
from fastsubset.kernels.jit.unroll import unrolled
from fastsubset.kernels.qr import QRWorkspace, Space
from fastsubset.kernels.subsets import IN, Tasks, charge, ends_term

_STRIDE = MAX_TERMS + 1
_TIP_COUNTS = TIP_LEVELS + 1


def _emit_tally(polynomials: list[list[Any]], out: Any, holding: Any) -> None:
    """Write the totals by count to `out`, and add those of the subsets with each term to `holding`."""
    total, sums = tally(polynomials)
    for term, by_others in enumerate(sums):
        for others, value in enumerate(by_others):
            holding[(others + 1) * _STRIDE + term] += value
    for count, value in enumerate(total):
        out[count] = value


def _emit_tip(tip: Any, out: Any, holding: Any) -> None:
    _emit_tally([[node[0]] for _, node in descendants(tip, TIP_LEVELS)], out, holding)


def _emit_leaves(rss: Any, out: Any, holding: Any) -> None:
    _emit_tally([[rss[mask]] for mask in range(TWIG)], out, holding)


def _emit_block(tips: Any, out: Any, holding: Any) -> None:
    by_tip = [[tips[tip * _TIP_COUNTS + k] for k in range(_TIP_COUNTS)] for tip in range(TIPS)]
    _emit_tally(by_tip, out, holding)


_tally_tip, _tally_leaves, _tally_block = map(unrolled, (_emit_tip, _emit_leaves, _emit_block))


@helper
def _over_lanes(sums: Floats, row: int, stride: int, walker: Walker, count: int, lane_bits: int) -> float:
    """The total for `count` terms, the lanes' own counted, over the lanes that have `lane_bits`."""
    total = 0.0
    for lane in range(walker.shape[N_LANES]):
        walked = count - count_bits(lane)
        if 0 <= walked <= walker.shape[DEPTH] and lane & lane_bits == lane_bits:
            total += sums[row + walked * stride, lane]
    return total


class ShapleyVisitor(NamedTuple):
    exact_sum: Ints
    """Row t * (terms + 1) + k: the subsets of k free terms that hold term t; after the last term, all of them."""
    free_term: Ints
    """Which free term each column belongs to; -1 if it is forced."""
    n_terms: int
    finished: Floats
    """Row level * _STRIDE + k: what is visited below the current node of a level, with k terms below it."""
    holding: Floats
    """Row k * _STRIDE + t: the subsets of k walked terms that hold term t."""
    tips: Floats
    one_sided: bool = False
    accuracy: float = 1e-11
    offset: float = 1.0
    spans: bool = True

    def wants(self, space: Space, tasks: Tasks, included: int, undecided: int) -> bool:
        return True

    def begin(self, space: Space, tasks: Tasks, walker: Walker) -> None:
        for count in range(walker.shape[DEPTH] + 1):
            for term in range(walker.shape[DEPTH] + 1):
                store(self.holding, (count * _STRIDE + term, 0), 0.0)
                store(self.finished, (count * _STRIDE + term, 0), 0.0)

    def block(self, walker: Walker, code: int) -> bool:
        above = count_bits(code)
        for tip in range(TIPS):
            rows = tip * TIP_ROWS, tip * _TIP_COUNTS, (above + count_bits(tip)) * _STRIDE
            _tally_tip((walker.tips, self.tips, self.holding), rows)
        rows = 0, BLOCK_LEVELS * _STRIDE, above * _STRIDE + TIP_LEVELS
        _tally_block((self.tips, self.finished, self.holding), rows)
        return True

    def twig(self, space: Space, tasks: Tasks, qr: QRWorkspace, walker: Walker, code: int) -> bool:
        for mask in range(1 << twig_level(walker), TWIG):
            store(walker.rss, (mask, 0), 0.0)
        rows = 0, twig_level(walker) * _STRIDE, count_bits(code) * _STRIDE
        _tally_leaves((walker.rss, self.finished, self.holding), rows)
        return True

    def leave(self, walker: Walker, code: int, term: int) -> None:
        taken, above = code >> term & 1, count_bits(code >> term)
        for count in range(term + 1):
            own, parent = (term * _STRIDE + count, 0), ((term + 1) * _STRIDE + count + taken, 0)
            value = load(self.finished, own)
            store(self.finished, own, 0.0)
            add_to(self.finished, parent, value)
            if taken:
                add_to(self.holding, ((above + count) * _STRIDE + term, 0), value)

    def end(self, space: Space, tasks: Tasks, walker: Walker) -> None:
        depth, width = walker.shape[DEPTH], self.n_terms + 1
        terms, included = depth + count_bits(walker.shape[N_LANES] - 1), 0
        for column in range(len(tasks.state)):
            if tasks.state[column] == IN and self.free_term[column] >= 0 and ends_term(space.rules, column):
                tasks.trail[included] = self.free_term[column]
                included += 1
        tasks.trail[included] = self.n_terms
        for count in range(terms + 1):
            total = _over_lanes(self.finished, depth * _STRIDE, 1, walker, count, 0)
            for index in range(included + 1):
                add_exactly(self.exact_sum, tasks.trail[index] * width + included + count, total)
            for term in range(terms):
                if term < depth:
                    total = _over_lanes(self.holding, term, _STRIDE, walker, count, 0)
                else:
                    total = _over_lanes(self.finished, depth * _STRIDE, 1, walker, count, 1 << term - depth)
                free_term = self.free_term[walker.rows[walker.levels[EDGE, term + 1]]]
                add_exactly(self.exact_sum, free_term * width + included + count, total)
        charge(tasks, prices.WALK, (3 << depth) + 120 * terms * terms)


def new_shapley_visitor(free_term: Ints, n_terms: int) -> ShapleyVisitor:
    square = (_STRIDE * _STRIDE, LANES)
    finished, holding, tips = aligned_zeros(square, square, (TIPS * _TIP_COUNTS, LANES))
    return ShapleyVisitor(new_exact_sum(0), free_term, n_terms, finished, holding, tips)
