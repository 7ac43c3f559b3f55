"""The table of every model's deviance, fitted in batches on several threads."""

import math
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor

import numpy as np

from fastsubset.arrays import Bytes, Flags, Floats, Masks
from fastsubset.data.rules import Rules
from fastsubset.glm.best import fit_seconds
from fastsubset.glm.problem import GLMProblem
from fastsubset.kernels.aliasing import reduce_model
from fastsubset.kernels.qr import qr_workspace_for
from fastsubset.running.options import Run
from fastsubset.running.progress import check_duration, counting

_BATCH_SECONDS, _MOST_CELLS = 0.03, 1 << 18


def _batch_length(problem: GLMProblem) -> int:
    n_columns = problem.ordered.n_columns
    return max(min(int(_BATCH_SECONDS / fit_seconds(problem.sample, n_columns)), _MOST_CELLS // n_columns), 1)


def _on_threads(work: Callable[[int], None], starts: range, run: Run) -> None:
    """With only a few batches under way, so that Ctrl-C is prompt."""
    waiting: deque[Future[None]] = deque()
    with counting(len(starts), "batches", run) as count, ThreadPoolExecutor(run.n_jobs) as threads:
        for start in starts:
            waiting.append(threads.submit(work, start))
            if len(waiting) > run.n_jobs:
                waiting.popleft().result()
                count()
        for future in waiting:
            future.result()


def _obeying(rules: Rules, held: Flags) -> Flags:
    """Which of these sets of terms, a row each, break no rule."""
    (term, needed), (first, second) = (
        np.array(pairs, np.int64).reshape(-1, 2).T for pairs in (rules.requires, rules.exclusive)
    )
    return np.asarray(
        ~(held[:, term] & ~held[:, needed]).any(axis=1) & ~(held[:, first] & held[:, second]).any(axis=1)
    )


def _columns_of(problem: GLMProblem, held: Flags) -> Bytes:
    """For each set of terms, whether each column is IN, ALIASED or OUT."""
    space = problem.ordered.space
    states = held.take(problem.linear.schema.term_of[space.rules.position], axis=1).astype(np.uint8)
    if not space.independent:
        qr = qr_workspace_for(space)
        for state in states:
            reduce_model(space, qr, state)
    return states[:, space.rules.column_at]


class GLMTabulation:
    """A `linear.all_rss.Table` of deviances, in chunks of 2^`bits`."""

    def __init__(self, problem: GLMProblem, bits: int, gray: bool) -> None:
        self._problem, self._bits, self._gray = problem, bits, gray
        self._free = sorted(
            set(range(len(problem.linear.schema.terms))).difference(problem.linear.rules.forced)
        )
        self.total = problem.criteria.null_deviance
        self.least = float(problem.fit_full().loss[0]) * self.total

    def check_duration(self, caller: str, run: Run) -> None:
        count = math.ldexp(1.0, min(len(self._free), 1000))
        seconds = count * fit_seconds(self._problem.sample, self._problem.ordered.n_columns)
        check_duration(caller, count, seconds, run, "Exclude terms, or call best_subset for the best models.")

    def fill(self, mask: int, run: Run) -> Floats:
        out, step = np.empty(1 << self._bits), _batch_length(self._problem)

        def fill_part(start: int) -> None:
            masks = np.arange(start, min(start + step, len(out)), dtype=np.uint64)
            if self._gray:
                masks ^= masks >> 1
            out[start : start + step] = self._deviances(masks ^ np.uint64(mask))

        _on_threads(fill_part, range(0, len(out), step), run)
        return out

    def _deviances(self, masks: Masks) -> Floats:
        problem = self._problem
        held = np.ones((len(masks), len(problem.linear.schema.terms)), bool)
        held[:, self._free] = masks[:, None] >> np.arange(len(self._free), dtype=np.uint64) & 1
        allowed, deviances = _obeying(problem.linear.rules, held), np.full(len(masks), np.nan)
        deviances[allowed] = problem.fit_states(_columns_of(problem, held[allowed])).loss * self.total
        return deviances
