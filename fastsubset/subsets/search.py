"""A search for the best models in any family: the job that fills the incumbents, and what it proved."""

import math
import time
from collections.abc import Collection
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastsubset.arrays import Floats, Ints
from fastsubset.kernels.incumbents import (
    BUCKET,
    MEMBERS,
    NEXT,
    SIZE,
    SKIPPED,
    SPARE,
    TIE_LIMIT,
    VACANT,
    Incumbents,
    set_lock,
)
from fastsubset.kernels.subsets import IN, OPEN, RuleTable
from fastsubset.printing import listing
from fastsubset.running.checkpoint_file import array, expect
from fastsubset.running.job import MAX_BATCH, PortableJob, Task, pack
from fastsubset.running.progress import ProbedJob
from fastsubset.subsets.criteria import LARGEST_SCALE, Penalties
from fastsubset.subsets.incumbents import best_slot, gaps, ranked_models
from fastsubset.subsets.request import Outcome, Request
from fastsubset.subsets.rules import with_implied

# The work in a task of the pruned search grows about as this power of the number of its subsets.
_GROWTH = 0.35
_STAND_IN = -1.0  # in place of a slot's RSS


class Limits(NamedTuple):
    """What a model must beat: the table by size, and the worst model of each heap, which settles ties."""

    by_size: Floats
    slots: Ints
    keys: Floats


class Findings(NamedTuple):
    members: NDArray[np.int32]
    """A row for each model, best first: its positions in the input, then -1."""
    skipped: Floats
    """By size, the least bound among the nodes dropped on account of the tolerance."""


class Search(PortableJob):
    """Its kernel must take a task with no open column as an offer of that model."""

    def __init__(self, rules: RuleTable, incumbents: Incumbents, stack_growth: int) -> None:
        super().__init__(rules, len(incumbents.heap_range), stack_growth)
        self.incumbents = incumbents
        self.proved: set[int] = set()
        """Sizes that were searched to the end apart from the main tasks."""

    def __getstate__(self) -> dict[str, Any]:
        """Of the arrays that grow with `n_best` only the shapes travel. `restart` fills them."""
        shapes = {
            name: getattr(self.incumbents, name).shape for name in ("heap", "slots", "scores", "buckets")
        }
        hollow = self.incumbents._replace(control=np.zeros_like(self.incumbents.control), **shapes)
        return {**super().__getstate__(), "incumbents": hollow}

    def __setstate__(self, state: dict[str, Any]) -> None:
        hollow = state["incumbents"]
        room = {name: np.zeros(getattr(hollow, name), np.int64) for name in ("heap", "slots", "buckets")}
        vars(self).update(state, incumbents=hollow._replace(scores=np.empty(hollow.scores), **room))

    def limits(self) -> Limits:
        """No other thread may be at work."""
        incumbents = self.incumbents
        worst = incumbents.heap[self._heap_ranges()[:, 0]]
        return Limits(incumbents.by_size, incumbents.slots[worst], incumbents.scores[worst, 0])

    def restart(self, limits: Limits) -> None:
        """Fill each heap with stand-ins for the original's worst model, so that only better ones can enter."""
        incumbents, places = self.incumbents, np.arange(len(self.incumbents.heap))
        for (first, stop), slot, key in zip(self._heap_ranges(), limits.slots, limits.keys, strict=True):
            incumbents.slots[first:stop], incumbents.scores[first:stop] = slot, (key, _STAND_IN)
        incumbents.by_size[:], incumbents.heap[:] = limits.by_size, places
        incumbents.slots[places, BUCKET], incumbents.slots[places, NEXT] = places, -1
        incumbents.buckets[:], incumbents.control[SPARE] = -1, len(places)
        incumbents.buckets[places] = np.where(incumbents.scores[places, 0] < VACANT, places, -1)

    def _heap_ranges(self) -> Ints:
        """Where each begins and ends in the heap."""
        ranges = self.incumbents.heap_range.tolist()
        return np.array(sorted({(first, stop) for first, stop in ranges if first >= 0}))

    def findings(self) -> Findings:
        """Other threads may go on working."""
        incumbents = self.incumbents
        while set_lock(incumbents.control, 1):
            pass
        try:
            keys, rss = incumbents.scores[incumbents.heap].T
            held = np.flatnonzero((keys < VACANT) & (rss != _STAND_IN))
            slots = incumbents.slots[incumbents.heap[held]]
        finally:
            set_lock(incumbents.control, 0)
        members = slots[:, MEMBERS:].astype(np.int32)
        members[np.arange(members.shape[1]) >= slots[:, SIZE, None]] = -1
        return Findings(members[np.argsort(keys[held], kind="stable")], incumbents.by_size[SKIPPED].copy())

    def absorb(self, findings: Findings, deadline: float = math.inf) -> bool:
        """The models are fitted again, so that no number that is reported comes from another CPU."""
        for start in range(0, len(findings.members), MAX_BATCH):
            if time.monotonic() > deadline:
                return False
            members = findings.members[start : start + MAX_BATCH]
            models, places = np.nonzero(members >= 0)
            held = np.zeros((len(members), self.n_columns), bool)
            held[models, self.rules.column_at[members[models, places]]] = True
            tasks = [self.task(state) for state in with_implied(self.rules, held)]
            while tasks:
                tasks, _ = self.work(tasks, 1 << 60)
        np.minimum(self.incumbents.by_size[SKIPPED], findings.skipped, out=self.incumbents.by_size[SKIPPED])
        return True

    def gaps(self, unfinished: list[Task]) -> dict[int, float]:
        left = gaps(self.incumbents, unfinished)
        if unfinished and self.proved:
            left |= {size: gap for size, gap in gaps(self.incumbents, []).items() if size in self.proved}
        return left

    def status(self, tasks: list[Task]) -> str:
        """The largest gap, with the best model overall or else the best of that size; and the sizes proved."""
        left = self.gaps(tasks)
        gap, size = max((gap, size) for size, gap in left.items())
        proved = [size for size, gap in left.items() if not gap] if len(left) > 1 else []
        standing = f"gap {gap:.1%}" + (f", sizes proved: {listing(proved, 24)}" if proved else "")
        if (slot := best_slot(self.incumbents, size)) is None:
            return standing
        loss, size = self.incumbents.scores[slot, 1], self.incumbents.slots[slot, SIZE]
        return f"best R² {1 - loss:.4f} at size {size}, {standing}"

    def offer(self, subsets: Collection[tuple[int, ...]]) -> None:
        """Fit these models, given by their positions in the input, and keep any that earn a place."""
        rows = [subset + (-1,) * (self.n_sizes - len(subset)) for subset in subsets]
        self.start_from(np.array(rows, np.int32))

    def start_from(self, models: Any) -> None:
        self.absorb(Findings(models, np.full(self.n_sizes, np.inf)))

    def save(self, tasks: list[Task]) -> dict[str, Any]:
        proved = np.array(sorted(self.proved.copy()), np.int64)  # before the models that bear it out
        models, skipped = self.findings()
        found = {"proved": proved, "models": models, "skipped": skipped}
        return {**super().save(tasks), "order": self.rules.position, "leads": pack(tasks)[2], **found}

    def restore(self, stage: Any, root: Task) -> list[Task]:
        tasks, width = super().restore(stage, root), self.n_columns
        order = array(stage, "order", np.int64, (width,))
        expect((np.sort(order) == np.arange(width)).all(), "order")
        # If the search order has changed, a lead grows to take in all its columns. A model may be seen twice.
        covering = np.append(0, np.maximum.accumulate(self.rules.column_at[order]) + 1)
        leads = covering[array(stage, "leads", np.int64, (len(tasks),), 0, width)].tolist()
        models = array(stage, "models", np.int32, (None, self.n_sizes - 1), -1, width - 1)
        self.absorb(Findings(models, array(stage, "skipped", np.float64, (self.n_sizes,), 0.0, np.inf)))
        self.proved.update(array(stage, "proved", np.int64, (None,), 0, self.n_sizes - 1).tolist())
        return [task._replace(lead=lead) for task, lead in zip(tasks, leads, strict=True)]

    def outcome(
        self, request: Request, method: str, unfinished: list[Task], stopped_by: str | None
    ) -> Outcome:
        """The models kept, and what is proved of them while these tasks are unfinished."""
        subsets, objectives = ranked_models(self.incumbents)
        if not subsets and stopped_by is None:
            raise ValueError(
                f"No model is admissible: every subset {request.sizes} is redundant or breaks a rule."
            )
        left = self.gaps(unfinished)
        if stopped_by != "interrupt":
            stopped_by = (stopped_by or "tolerance") if any(left.values()) else None
        return Outcome(
            method,
            subsets,
            objectives,
            request.criterion,
            request.min_size,
            request.max_size,
            left,
            stopped_by,
        )


class BoundedSearch(ProbedJob, Search):
    """One that skips subsets by bounds, so that its time depends on the data and has to be probed."""

    advice = "A criterion, a smaller max_size, a tolerance or a time_limit would shorten it; Ctrl-C stops it."

    def priority(self, task: Task) -> float:
        """The task with the widest gap goes first, so that the gap falls as the search goes on."""
        return float((task.bounds / self.incumbents.by_size[TIE_LIMIT].clip(1e-30, 1e30)).min())

    def log_work(self, tasks: list[Task]) -> Floats:
        """From the number of subsets at each task's most numerous size."""
        states = np.array([task.state for task in tasks])
        included, undecided = (states == IN).sum(axis=1), (states == OPEN).sum(axis=1)
        wanted = np.array([task.bounds for task in tasks]) < math.inf
        lowest, highest = wanted.argmax(axis=1), wanted.shape[1] - 1 - wanted[:, ::-1].argmax(axis=1)
        picks = np.clip(np.clip(undecided // 2, lowest - included, highest - included), 0, undecided)
        log_factorial = np.concatenate([[0.0], np.log(np.arange(1, states.shape[1] + 1)).cumsum()])
        return _GROWTH * (log_factorial[undecided] - log_factorial[picks] - log_factorial[undecided - picks])


def ranking_by_size(criteria: Penalties, request: Request, counts: Floats) -> tuple[Floats, Floats]:
    """The criterion's scale and shift by size. Sizes at which it is undefined are struck from `counts`."""
    criterion = request.criterion
    assert criterion is not None
    criteria.check(criterion, request.max_size)
    scale, shift, sizes = np.zeros(len(counts)), np.zeros(len(counts)), counts.nonzero()[0]
    scale[sizes], shift[sizes] = criteria.ranking(criterion, sizes)
    counts[np.isnan(scale)] = 0
    if not np.count_nonzero(counts):
        raise ValueError(f"criterion={criterion!r} is undefined at these sizes with {criteria.n:g} rows.")
    clipped = scale >= LARGEST_SCALE
    if np.count_nonzero(clipped) > 1 and counts[~clipped].sum() < request.n_best:
        raise ValueError(
            f"criterion={criterion!r} penalises too heavily to rank n_best={request.n_best} models."
        )
    return scale, shift
