"""The RSS of every subset: written down a chunk at a time, or counted by size."""

from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import Any, NamedTuple, Protocol

import numpy as np

from fastsubset.arrays import Floats, Ints
from fastsubset.kernels.aliasing import entangled_ranks
from fastsubset.kernels.gray.all_rss import new_store
from fastsubset.kernels.gray.walk import new_walker, walk_tasks
from fastsubset.kernels.qr import qr_workspace_for
from fastsubset.kernels.subsets import Tasks
from fastsubset.linear.ordering import OrderedProblem
from fastsubset.linear.problem import Problem
from fastsubset.running.job import Interrupted, Job
from fastsubset.running.options import Run
from fastsubset.running.runner import run_job


def free_term_of(problem: Problem, ordered: OrderedProblem) -> Ints:
    """Which free term each column of the space belongs to; -1 if it is forced."""
    free = np.ones(len(problem.schema.terms), bool)
    free[list(problem.rules.forced)] = False
    return np.where(free, free.cumsum() - 1, -1)[problem.schema.term_of[ordered.space.rules.position]]


class Table(Protocol):
    """A family's loss of every subset, in the data's units."""

    total: float
    least: float
    """Those of the empty model and of the full one."""

    def fill(self, mask: int, run: Run) -> Floats: ...

    def check_duration(self, caller: str, run: Run) -> None:
        """Raise ValueError if all chunks together would take too long."""


class Tabulation(Job):
    """Fills arrays of 2^`bits` RSS, in the order of their masks or of the Gray code."""

    def __init__(self, problem: Problem, ordered: OrderedProblem, bits: int, gray: bool) -> None:
        super().__init__(ordered.space.rules, 1, ordered.n_columns)
        self.space = ordered.space
        self._bit = free_term_of(problem, ordered)
        # Flipping bit b of a Gray code flips bits b to 0 of its rank.
        codes = (2 << self._bit.clip(0)) - 1 if gray else 1 << self._bit.clip(0)
        self._codes = np.where(self._bit >= 0, codes, 0)
        self._root, self._bits = ordered.root, bits
        self.total = float(problem.scale[-1]) * float(problem.scale[-1])
        self.least = ordered.full.rss * self.total
        self._has_gaps = bool(problem.rules.requires or problem.rules.exclusive)
        self._out = np.empty(0)

    def fill(self, mask: int, run: Run) -> Floats:
        """The RSS of the subsets that share the high bits of `mask`."""
        self._out = np.full(1 << self._bits, np.nan) if self._has_gaps else np.empty(1 << self._bits)
        state = self._root.copy()
        for column in np.flatnonzero(self._bit >= self._bits):
            state[column] = mask >> int(self._bit[column]) & 1
        if run_job(self, [self.task(state)], run).stopped_by:
            raise Interrupted()
        return self._out

    def check_duration(self, caller: str, run: Run) -> None:
        """The walk runs out of memory first."""

    def new_workspace(self) -> Any:
        visitor = new_store(self._out[:0].copy(), self._codes, self.total)
        return qr_workspace_for(self.space, self.stop), new_walker(self.space.rules), visitor

    def run_kernel(self, stack: Tasks, workspace: Any, budget: int) -> None:
        qr, walker, visitor = workspace
        walk_tasks(self.space, stack, qr, walker, visitor._replace(out=self._out), budget)


# Two chunks fit in the cache. Larger ones also go back to the system when freed, and cost page faults each time.
CHUNK_BITS = 16
_N_BINS = 200


class Histogram(NamedTuple):
    """RSS are in the data's units. Subsets that break a rule are not counted."""

    edges: Floats
    counts: Ints
    """A row for each size from 0, and a column for each bin."""
    least: Floats
    """The least RSS of each size; NaN where there is no subset."""
    total: float
    """TSS."""
    loss: str
    """Its name: "rss", or "deviance" where that stands for it."""


def _sizes(problem: Problem, ordered: OrderedProblem, low_bits: int) -> Iterator[tuple[Ints, int]]:
    """For each chunk, the ranks of its subsets: as an array, often the same one as before, plus a constant.

    Only the terms that are part of a dependency need a factorisation, once for each pattern of them.
    """
    space, bit = ordered.space, free_term_of(problem, ordered)
    entangled = np.isin(np.arange(len(bit)), space.alias_order)
    widths = np.bincount(bit[~entangled] + 1, minlength=problem.n_free_terms + 1)
    tied = sum(1 << term for term in set(bit[entangled].tolist()) - {-1})
    low, sizes = np.arange(1 << low_bits), widths[:1]
    for width in widths[1 : low_bits + 1]:
        sizes = np.concatenate([sizes, sizes + width])
    patterns, pattern_of = np.unique(low & tied, return_inverse=True)
    qr = qr_workspace_for(space)

    @lru_cache(maxsize=16)
    def with_ranks(high: int) -> Ints:
        ranks = np.zeros(len(patterns), np.int64)
        if entangled.any():
            states = np.ones((len(patterns), len(bit)), np.uint8)
            for column in np.flatnonzero(bit >= 0):
                states[:, column] = (high | patterns) >> bit[column] & 1
            entangled_ranks(space, qr, states, ranks)
        return sizes + ranks[pattern_of]

    for high in range(0, 1 << problem.n_free_terms, 1 << low_bits):
        yield with_ranks(high & tied), sum(width for term, width in enumerate(widths[1:]) if high >> term & 1)


def count_subsets(
    problem: Problem, ordered: OrderedProblem, new_table: Callable[[int, bool], Table], loss: str, run: Run
) -> Histogram:
    low_bits = min(problem.n_free_terms, CHUNK_BITS)
    table = new_table(low_bits, False)
    table.check_duration("plot_all_subsets", run)
    rss, total = table.fill(0, run), table.total
    worst = total if np.isnan(rss[0]) else max(rss[0], 1e-12 * total)
    edges = np.linspace(min(table.least, (1 - 1e-6) * worst), worst, _N_BINS + 1)
    counts = np.zeros((ordered.n_columns + 1, _N_BINS + 1), dtype=np.int64)
    least, sorted_sizes = np.full(len(counts), np.nan), None
    for high, (sizes, added) in enumerate(_sizes(problem, ordered, low_bits)):
        if sizes is not sorted_sizes:
            sorted_sizes, by_size = sizes, np.argsort(sizes, kind="stable")
            distinct, starts = np.unique(sizes[by_size], return_index=True)
            first_cells = (sizes * (_N_BINS + 1)).astype(np.float64)
        rss = table.fill(high << low_bits, run) if high else rss
        least[distinct + added] = np.fmin(least[distinct + added], np.fmin.reduceat(rss[by_size], starts))
        rss -= edges[0]
        rss /= edges[1] - edges[0]
        # NaN passes through the clip, and fmin then sends it to a spare last bin.
        cells = np.fmin(rss.clip(0, _N_BINS - 1, out=rss), _N_BINS, out=rss) + first_cells
        found = np.bincount(cells.astype(np.intp), minlength=counts[added:].size)
        counts[added:] += found.reshape(-1, _N_BINS + 1)
    return Histogram(edges, counts[:, :-1], least, total, loss)
