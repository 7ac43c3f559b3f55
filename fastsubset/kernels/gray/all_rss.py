"""The walk's visitor for `all_subsets` and `iter_subsets`: write every RSS down."""

from typing import Any, NamedTuple

import numpy as np

from fastsubset.arrays import Floats, Ints
from fastsubset.kernels.gray.walk import BLOCK, DEPTH, EDGE, N_LANES, Walker, block_rss, twig_level
from fastsubset.kernels.jit.compile import inlined
from fastsubset.kernels.jit.simd import LANES, lowest_bit
from fastsubset.kernels.qr import QRWorkspace, Space
from fastsubset.kernels.subsets import IN, Tasks, ends_term


@inlined
def _place(walker: Walker, codes: Ints, terms: int) -> int:
    """The XOR of the codes of the walked terms that have their bit in `terms`."""
    place = 0
    while terms:
        place ^= codes[walker.rows[walker.levels[EDGE, lowest_bit(terms) + 1]]]
        terms &= terms - 1
    return place


@inlined
def _write(store: Any, walker: Walker, code: int, count: int) -> None:
    upper, last = _place(walker, store.codes, code), len(store.out) - 1
    for lane in range(walker.shape[N_LANES]):
        place = upper ^ store.lane_places[lane]
        for mask in range(count):
            index = np.uint64((place ^ store.block_places[mask]) & last)
            store.out[index] = walker.rss[mask, lane] * store.total


class Store(NamedTuple):
    out: Floats
    """A power of two long. Higher bits of an index are dropped."""
    codes: Ints
    """A subset's index is the XOR of its terms' codes, which serves masks and Gray ranks alike."""
    total: float
    """The total sum of squares, which returns an RSS to the data's units."""
    block_places: Ints
    lane_places: Ints
    one_sided: bool = False
    accuracy: float = 2e-12
    offset: float = 0.0
    spans: bool = True

    def wants(self, space: Space, tasks: Tasks, included: int, undecided: int) -> bool:
        return True

    def begin(self, space: Space, tasks: Tasks, walker: Walker) -> None:
        base = 0
        for column in range(len(tasks.state)):
            if tasks.state[column] == IN and ends_term(space.rules, column):
                base ^= self.codes[column]
        for lane in range(walker.shape[N_LANES]):
            self.lane_places[lane] = base ^ _place(walker, self.codes, lane << walker.shape[DEPTH])
        for mask in range(min(BLOCK, 1 << walker.shape[DEPTH])):
            self.block_places[mask] = _place(walker, self.codes, mask)

    def block(self, walker: Walker, code: int) -> bool:
        block_rss(walker)
        _write(self, walker, code, BLOCK)
        return True

    def twig(self, space: Space, tasks: Tasks, qr: QRWorkspace, walker: Walker, code: int) -> bool:
        _write(self, walker, code, 1 << twig_level(walker))
        return True

    def leave(self, walker: Walker, code: int, term: int) -> None:
        pass

    def end(self, space: Space, tasks: Tasks, walker: Walker) -> None:
        pass


def new_store(out: Floats, codes: Ints, total: float) -> Store:
    return Store(out, codes, total, np.zeros(BLOCK, np.int64), np.zeros(LANES, np.int64))
