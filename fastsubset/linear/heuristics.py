"""Good models found early. They tighten the limits, and are what a stopped search has to show."""

import itertools
import math
import threading
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property

import numpy as np

from fastsubset.arrays import Bytes
from fastsubset.kernels import prices
from fastsubset.kernels.aliasing import NONE, reduce_model
from fastsubset.kernels.incumbents import MEMBERS, SCALE, SHIFT, SIZE, TIE_LIMIT
from fastsubset.kernels.qr import qr_workspace_for
from fastsubset.kernels.subsets import IN, OPEN, OUT
from fastsubset.linear.engines import Engine, PrunedSearch
from fastsubset.linear.local_search import LocalSearch
from fastsubset.running.job import MAX_BATCH, Task
from fastsubset.running.options import Run
from fastsubset.subsets.incumbents import best_slot, sizes_searched
from fastsubset.subsets.request import Outcome
from fastsubset.subsets.rules import with_implied

# Shares of the time for side work: always; from a third of the time limit on; and at most, without and with a limit,
# while the local search keeps finding better models.
_SHARE, _SHARE_NEAR_LIMIT, _SHARE_WHILE_GAINING = 0.03, 0.4, (0.25, 0.85)
# Seconds: before any side work; that the local search has to find its first gain; and of one turn and one path at most.
_QUIET, _FIRST_CHANCE, _LONGEST_TURN, _LONGEST_PATH = 0.1, 0.01, 0.2, 2.0
# With fewer open columns, a pruned search ends before seeds or side work would pay.
_WORTH_SEEDING = 24
_STEP_BUDGET = 300_000
_GRACE_SECONDS = 0.3
# A suggestion's RSS is right to far better than this share of it.
_SUGGESTED = 0.99


class Heuristics:
    """`paths` gives stepwise searches of the same problem, each within about so many nanoseconds, and what it took."""

    def __init__(
        self,
        job: Engine,
        root: Task,
        run: Run,
        paths: Callable[[float], Iterable[tuple[Outcome, float]]] = lambda _: (),
    ) -> None:
        self._job, self._root, self._run, self._paths = job, root, run, paths
        self._spent = self._spent_at_gain = 0.0
        self._busy = threading.Lock()
        self._limit = run.work_limit / 1e9 if run.work_limit < math.inf else run.time_limit
        self._is_short = np.count_nonzero(root.state == OPEN) < _WORTH_SEEDING and isinstance(
            job, PrunedSearch
        )

    @property
    def _now(self) -> float:
        """Seconds so far. Under a budget of work they are counted, not timed, so that every run does the same."""
        return self._job.spent / 1e9 if self._run.work_limit < math.inf else self._run.elapsed

    def seed(self) -> None:
        """Offer the models of forward selection, which the columns are in the order of."""
        if self._is_short and not (self._job.has_long_steps and self._limit < math.inf):
            return
        space, root, n_sizes = self._job.space, self._root.state, self._job.n_sizes
        n_forced = space.rules.n_forced
        states = np.tri(n_sizes, len(root), -1, np.uint8)[n_forced:] * (root != OUT)
        models = list(zip(states, space.tail[n_forced:n_sizes] ** 2, strict=True))
        if space.saturating < n_sizes:  # all models of that size tie, so the first is likely to win
            first, column_at = np.where(root == OPEN, OUT, root), space.rules.column_at
            first[column_at[root[column_at] == OPEN][: space.saturating - n_forced]] = IN
            models.append((first, 0.0))
        deadline = max(self._limit, self._now) + _GRACE_SECONDS
        for _ in self._offer(models):
            if self._now > deadline:
                break

    def search_first(self) -> None:
        """Where the first task alone takes long, search locally before it, for as long as that pays."""
        if self._job.has_long_steps and not self._is_short:
            first_task = 1e-9 * self._job.space.factor.size * self._job.n_columns / prices.BRANCH_ROOT[1]
            longest = (
                self._limit * _SHARE_WHILE_GAINING[1] if self._limit < math.inf else self._now + first_task
            )
            while self._now < longest and self._spent < max(self._while_gaining, _QUIET):
                self._take_turn(min(self._now + _FIRST_CHANCE, longest))

    def search_to_limit(self) -> None:
        """Do nothing but side work, and at least begin it. Under a budget of work, only while that pays."""
        if self._run.work_limit < math.inf:
            return self.search_first()
        deadline = max(self._limit, self._now + _GRACE_SECONDS)
        while self._now < deadline:
            next(self._steps)

    def fill_vacancies(self) -> None:
        """Look briefly for a model of each size that has none, as groups and rules can leave it."""
        incumbents, deadline = self._job.incumbents, self._now + _GRACE_SECONDS
        for size in sizes_searched(incumbents):
            tasks = [self._root.of_size(size)]
            while tasks and best_slot(incumbents, size) is None and self._now < deadline:
                tasks = [] if self._job.has_long_steps else self._advance(tasks)

    def spend(self) -> None:
        """Do side work for its share of the time so far, unless another thread is at it."""
        now, (least, most) = self._now, _SHARE_WHILE_GAINING
        share = least + (most - least) * min(10 * now / max(self._limit, 1e-9), 1.0)
        allowance = max(
            _SHARE * (now - _QUIET) + _SHARE_NEAR_LIMIT * max(now - self._limit / 3, 0),
            min(share * (now - min(_QUIET, self._limit / 20)), self._while_gaining),
        )
        if allowance > self._spent and not self._is_short and self._busy.acquire(blocking=False):
            try:
                self._take_turn(
                    min(now + min((allowance - self._spent) / (1 - share), _LONGEST_TURN), self._limit)
                )
            finally:
                self._busy.release()

    @property
    def _while_gaining(self) -> float:
        return 3 * self._spent_at_gain + _FIRST_CHANCE

    def _take_turn(self, deadline: float) -> None:
        began, spent, limits = self._now, self._spent, self._job.incumbents.by_size[TIE_LIMIT]
        while self._now < deadline and self._spent < max(self._while_gaining, spent + _FIRST_CHANCE):
            before = limits.sum()
            pending = next(self._steps)
            self._spent = spent + self._now - began
            if pending or limits.sum() < before:
                self._spent_at_gain = self._spent

    @cached_property
    def _steps(self) -> Iterator[bool]:
        return self._side_work()

    def _side_work(self) -> Iterator[bool]:
        """Stepwise paths, then rounds of local search. Between runs, prove the smallest and largest sizes apart.

        Yields after each step whether it is one that every stopped search should have made.
        """
        job = self._job
        for found, work in self._paths(1e9 * min(max(self._limit / 3, _LONGEST_TURN), _LONGEST_PATH)):
            job.spent += int(work)
            states = map(self._state_of, found.subsets)
            yield from (True for _ in self._offer(list(zip(states, found.objectives, strict=True))))
        sizes = sizes_searched(job.incumbents)
        by_size = (
            len(sizes) == 1
            or job.incumbents.heap_range[sizes[0], 0] != job.incumbents.heap_range[sizes[1], 0]
        )
        proofs = (
            [self._prove(sizes[:-1]), self._prove(sizes[:0:-1])] if by_size and not job.has_long_steps else []
        )
        search = LocalSearch(job.space.factor, job.rules, self._root.state, job.n_sizes)
        for round_ in itertools.count():
            for size in sizes if by_size else sizes[:1]:
                search.spent = _STEP_BUDGET
                # A run cannot be cut short, and begins by reading the factor once for each column of its model.
                in_time = self._now + 1e-9 * size * job.space.factor.size < self._limit + _GRACE_SECONDS
                models = self._run_near(search, size, by_size, round_) if in_time else []
                job.spent += search.spent
                yield from (False for _ in self._offer(models))
                yield round_ == 0
                for proof in proofs * bool(round_):
                    yield next(proof, False)

    def _run_near(
        self, search: LocalSearch, size: int, by_size: bool, round_: int
    ) -> list[tuple[Bytes, float]]:
        incumbents = self._job.incumbents
        table, slots = (
            incumbents.by_size,
            {at: best_slot(incumbents, at) for at in sizes_searched(incumbents)},
        )
        known = [at for at, slot in slots.items() if slot is not None]
        start = self._root.state == IN
        if known:  # read without the lock, so only a suggestion
            slot = incumbents.slots[slots[min(known, key=lambda at: abs(at - size))]]
            start = self._state_of(slot[MEMBERS : MEMBERS + slot[SIZE]]) == IN
        if by_size:
            # Forward selection gives the shape of the curve where no model is known.
            greedy = np.maximum(self._job.space.tail[: self._job.n_sizes] ** 2, 1e-30)
            ratios = [incumbents.scores[slots[at], 1] / greedy[at] for at in known]
            least = greedy * (np.interp(np.arange(len(greedy)), known, ratios) if known else 1.0)
            aim = search.aim_at_size(size, np.maximum(least, 1e-30))
        else:
            aim = search.aim_at_criterion(table[SCALE], table[SHIFT], incumbents.heap_range[:, 0] >= 0)
        limits = table[TIE_LIMIT] * (1 - 1e-9)
        return [(self._reduced(state), rss) for state, rss in search.run(start, *aim, limits, round_)]

    def _state_of(self, positions: Iterable[int]) -> Bytes:
        held = np.zeros((1, self._job.n_columns), bool)
        held[0, self._job.rules.column_at[list(positions)]] = True
        return with_implied(self._job.rules, held)[0]

    def _reduced(self, state: Bytes) -> Bytes:
        """The model without its redundant terms, unless others require them."""
        space = self._job.space
        while (
            space.aliasing and (column := reduce_model(space, qr_workspace_for(space), state.copy())) != NONE
        ):
            state, member = state.copy(), column
            while state[member]:
                state[member], member = OUT, space.rules.sibling[member]
        return state

    def _offer(self, models: list[tuple[Bytes, float]]) -> Iterator[None]:
        """Refit those that may earn a place, a slice at a time."""
        job = self._job
        tasks = [Task(state, np.full(job.n_sizes, _SUGGESTED * rss), job.n_columns) for state, rss in models]
        while tasks:
            tasks = job.work(tasks[:MAX_BATCH], 100 * _STEP_BUDGET)[0] + tasks[MAX_BATCH:]
            yield

    def _prove(self, sizes: list[int]) -> Iterator[bool]:
        # Without a time limit the main search will get to them; only the quick ones are worth doing twice.
        patience = np.inf if self._limit < np.inf else 100
        for size in sizes:
            tasks = [self._root.of_size(size)]
            while tasks:
                if (patience := patience - 1) < 0 or self._job.incumbents.by_size[TIE_LIMIT, size] < 0:
                    return
                tasks = self._advance(tasks)
                yield False
            self._job.proved.add(size)

    def _advance(self, tasks: list[Task]) -> list[Task]:
        """One short slice, depth first."""
        return tasks[:-1] + self._job.work(tasks[-1:], 3 * _STEP_BUDGET)[0][::-1]
