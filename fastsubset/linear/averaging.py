"""A model average: the sums over all models, in passes that skip ever less."""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from fastsubset.arrays import Floats, Ints
from fastsubset.kernels.aliasing import reduce_model
from fastsubset.kernels.averaging.driver import average_tasks, costs, new_averager
from fastsubset.kernels.averaging.moments import (
    BY_SIZE,
    FIRST,
    HELD,
    LEFT_OUT,
    PER_COLUMN,
    SECOND,
    SKIPPED_WEIGHT,
    SUMMED,
    WORK,
)
from fastsubset.kernels.averaging.weights import NEGLIGIBLE, Weighing
from fastsubset.kernels.exact_sum import UNIT, exact_totals
from fastsubset.kernels.qr import Space, qr_workspace_for
from fastsubset.kernels.subsets import IN, Tasks
from fastsubset.linear.best import counts_wanted, subsets_within
from fastsubset.linear.fit import r_factor
from fastsubset.linear.likeliest import Likeliest, Likely
from fastsubset.linear.ordering import OrderedProblem
from fastsubset.linear.priors import Prior
from fastsubset.linear.problem import Problem
from fastsubset.resources import check_fits
from fastsubset.running.checkpoint_file import LARGEST, array, entry, expect
from fastsubset.running.job import MAX_BATCH, Interrupted, Sum, Task
from fastsubset.running.options import Run
from fastsubset.running.progress import check_duration, expected_seconds
from fastsubset.running.runner import run_job
from fastsubset.subsets.request import Request


@dataclass(frozen=True, eq=False)
class Posterior:
    """Arrays by column are in input order."""

    inclusion: Floats
    term_inclusion: Floats
    mean: Floats
    sd: Floats
    """Of the coefficients over all models, before any shrinkage, in the units of `Problem.factor`."""
    size_probability: Floats
    subsets: Sequence[tuple[int, ...]]
    objectives: Sequence[float]
    """The likeliest models, as in `Outcome`."""
    probabilities: Floats
    median: tuple[int, ...]
    """The fitted columns of the terms with a probability above one half."""
    error: float
    stopped_by: str | None
    least_inclusion: float
    """Up to this, the negligible models that an exact sum skips could matter to a column's conditional mean."""
    products: Floats | None = None
    """If asked for, the means of b[i] b[j], and in the last entry that of u."""


_NO_UNITS = np.zeros(0)
_FLUSHED = 1e-90  # well above all the weights together that the kernels take as zero

# The longest task, in rough nanoseconds. Smaller tasks have tighter bounds, and larger ones less overhead.
_EXACT_GRAIN, _SKIPPING_GRAIN = 2.0**22, 2.0**16
_USUAL_STEP = 256.0
_NO_WAIT = 0.02  # seconds
# Two copies of a column that every good model needs have one half each, give or take rounding.
MORE_THAN_HALF = 0.5 + 1e-9


class Averaging(Sum):
    """One pass over all models, which skips sets of them that weigh at most `threshold` beside the best."""

    first_threshold, negligible = 2.0**16, NEGLIGIBLE
    """Those of the roughest pass and of an exact one."""

    def __init__(
        self, space: Space, weighing: Weighing, centre: Floats, threshold: float, units: Floats = _NO_UNITS
    ) -> None:
        n_sizes = len(weighing.by_size)
        super().__init__(space.rules, n_sizes, PER_COLUMN * len(centre) + BY_SIZE + n_sizes)
        self.space, self.weighing, self.centre, self.threshold = space, weighing, centre, threshold
        self.units = units
        """As in `Products`, which stay with the threads: they are not saved or shared out."""
        if threshold > NEGLIGIBLE:
            self.advice = "A larger max_error, a smaller max_size or a time_limit would shorten it."

    def again(self, threshold: float) -> "Averaging":
        return Averaging(self.space, self.weighing, self.centre, threshold, self.units)

    @property
    def has_long_steps(self) -> bool:
        return self.n_sizes > 2 and self.space.factor.size * len(self.centre) > 10**9

    def new_workspace(self) -> Any:
        averager = new_averager(self.space, self.weighing, self.centre, self.units)
        return qr_workspace_for(self.space, self.stop), averager

    def add_up(self, stack: Tasks, workspace: Any, exact_sum: Ints, budget: int) -> None:
        qr, averager = workspace
        grain = _SKIPPING_GRAIN if self.threshold > NEGLIGIBLE else _EXACT_GRAIN
        average_tasks(self.space, stack, qr, averager, exact_sum, self.threshold, grain, budget)

    def products(self) -> Floats:
        upper = sum(averager.products.sums for _, (_, averager) in self._idle)
        return np.asarray((upper + np.triu(upper, 1).T) / np.outer(self.units, self.units))

    def named_rows(self) -> dict[str, list[int]]:
        columns, end = PER_COLUMN * self.rules.column_at, PER_COLUMN * self.n_columns
        by_column = {"held": HELD, "aliased": LEFT_OUT, "first": FIRST, "second": SECOND}
        return {
            **{name: (columns + row).tolist() for name, row in by_column.items()},
            **{
                name: [end + row]
                for name, row in {"weight": SUMMED, "skipped": SKIPPED_WEIGHT, "work": WORK}.items()
            },
            "by_size": list(range(end + BY_SIZE, len(self.exact_sum))),
        }

    def save(self, tasks: list[Task]) -> dict[str, Any]:
        return {
            **super().save(tasks),
            "threshold": self.threshold,
            "centre": self.centre[self.rules.column_at],
        }

    def restore(self, stage: Any, root: Task) -> list[Task]:
        self.threshold = entry(stage, "threshold", float)
        expect(NEGLIGIBLE <= self.threshold <= LARGEST, "threshold")
        self.centre = array(stage, "centre", np.float64, (self.n_columns,))[self.rules.position]
        return super().restore(stage, root)

    def count_subsets(self, task: Task) -> int:
        picks = int(np.flatnonzero(task.bounds < np.inf).max(initial=-1) - np.count_nonzero(task.state == IN))
        n_open = super().count_subsets(task).bit_length() - 1
        return sum(math.comb(n_open, added) for added in range(min(picks, n_open) + 1))

    def status(self, tasks: list[Task]) -> str:
        return f"skipping weights under {self.threshold:.0e}" if self.threshold > self.negligible else ""

    @property
    def core_seconds(self) -> float:
        """The work so far by the kernels' own count, which unlike a clock is the same in every run."""
        return 1e-9 * self.total(WORK)

    def total(self, row: int) -> float:
        """One of the sums that follow those by column."""
        return exact_totals(self.exact_sum[PER_COLUMN * len(self.centre) :])[row] / UNIT

    def error(self, unfinished: list[Task]) -> float:
        """The most that the models skipped or not reached can change any probability."""
        exact_sum = self.exact_sum
        if unfinished:
            skipper = self.again(math.inf)
            skipper.record(exact_sum)
            while unfinished:
                unfinished = skipper.work(unfinished[:MAX_BATCH], 1 << 60)[0] + unfinished[MAX_BATCH:]
            exact_sum = skipper.exact_sum
        elif self.threshold <= self.negligible:
            return 0.0
        sums = exact_totals(exact_sum[PER_COLUMN * len(self.centre) :])
        return sums[SKIPPED_WEIGHT] / (sums[SUMMED] + sums[SKIPPED_WEIGHT]) if sums[SUMMED] else 1.0


def find_posterior(
    problem: Problem,
    ordered: OrderedProblem,
    prior: Prior,
    max_size: int | None,
    n_best: int | None,
    max_error: float,
    run: Run,
    cover: float | None = None,
    units: Floats = _NO_UNITS,
) -> Posterior:
    """Sum. After Ctrl-C or the time limit, the best bounded result so far is returned if there is one.

    With `cover`, `n_best` only caps the list. `units`, as in `Products` but in input order, asks for those.
    """
    ordered.check_forced(problem)
    counts = counts_wanted(problem, ordered, Request(max_size=max_size))[: max(prior.largest_size + 1, 0)]
    if not counts.any():
        raise ValueError(f"prior={prior.name!r} is undefined for these models with {problem.n:g} rows.")
    visited = subsets_within(problem, ordered, len(counts) - 1)
    seconds = _core_seconds(problem, ordered, visited)
    advice = "Give a max_error, which skips models of provably little weight, or a smaller max_size."
    if not max_error:
        check_duration("model_average", visited.sum(), seconds, run, advice)
    if len(units):
        units = units[[*ordered.space.rules.position, -1]]
    if len(counts) + ordered.space.aliasing > 2 or len(units):
        needed = (
            8
            * ordered.n_columns**2
            * (min(max(2 * len(counts) - 4, 2), 30) + 3 * bool(len(units)))
            * run.n_jobs
        )
        check_fits(
            needed, f"An average over {ordered.n_columns:,} columns", "Exclude columns, or lower n_jobs."
        )

    search = Likeliest(problem, ordered.avoiding_dependencies(only_first=False), prior, counts, run)
    top = search.before_summing(n_best, cover)
    weighing, centre = search.weighing(top[0]), _coefficients(ordered, top[0])
    if not max_error:
        exact = Averaging(ordered.space, weighing, centre, NEGLIGIBLE)
        seconds = expected_seconds(exact, exact.task(ordered.root), seconds, run, ordered.space.independent)
        check_duration("model_average", visited.sum(), seconds, run, advice)
    exact = Averaging(ordered.space, weighing, centre, NEGLIGIBLE, units)
    error, job, stopped_by = best_pass(exact, ordered, seconds, max_error, run)
    if cover and not stopped_by:
        top = search.covering(top, job.total(SUMMED), cover, n_best)
    return posterior_of(problem, job, ordered, top, error, stopped_by)


def best_pass(
    exact: Averaging, ordered: OrderedProblem, seconds: float, max_error: float, run: Run
) -> tuple[float, Averaging, str | None]:
    """The pass of least error, and what stopped the next. The `exact` one should take about `seconds` on one core."""
    # With a checkpoint the exact sum is reached over several calls, and rougher ones would only delay it.
    in_time = run.checkpoint is not None or seconds / run.n_jobs < run.time_limit
    at_once = seconds < _NO_WAIT or (not max_error and in_time)
    first = exact if at_once else exact.again(exact.first_threshold)
    error, job, stopped_by = 1.0, None, None
    try:
        for latest_error, latest, stopped_by in _passes(first, ordered, seconds, max_error, run):  # noqa: B007
            if latest_error < error:
                error, job = latest_error, latest
    except KeyboardInterrupt:  # between two passes
        stopped_by = "interrupt"
    if job is None or error > max(max_error, 0.5):
        if stopped_by == "interrupt":
            raise Interrupted()
        raise ValueError(
            f"time_limit={run.time_limit:g} ran out before the probabilities could be bounded. Give it longer, "
            f"or give a smaller max_size.{run.how_to_resume}"
        )
    return error, job, stopped_by


def _passes(
    job: Averaging, ordered: OrderedProblem, exact_seconds: float, max_error: float, run: Run
) -> Iterator[tuple[float, Averaging, str | None]]:
    """Sum afresh with ever lower thresholds, until the error is small enough or the run is stopped.

    What a threshold skips in all is known only afterwards. The work grows geometrically, so the last pass
    takes most of it. Once the passes to come would cost as much as the exact sum, that is made instead.
    """
    for number in itertools.count(1):
        unfinished, stopped_by = run_job(job, [job.task(ordered.root)], run, stage=f"pass {number}")
        error = job.error(unfinished)
        # A checkpoint may hold the next pass already.
        if error > max_error and not (stopped_by or run.checkpoint) and run.elapsed >= run.time_limit:
            stopped_by = "time_limit"
        yield error, job, stopped_by
        if stopped_by or error <= max_error:
            return
        # The error falls roughly as the threshold to the power 0.6. A near miss would double the work.
        needed = min(1.5 * error / max_error, 1e10) ** 1.7 if max_error else math.inf
        step, growth = (needed, 2.0) if needed < 8 * _USUAL_STEP and error < 0.5 else (_USUAL_STEP, 10.0)
        threshold = job.threshold / step if growth * job.core_seconds < exact_seconds else 0.0
        job = job.again(max(threshold, job.negligible))


def _core_seconds(problem: Problem, ordered: OrderedProblem, counts: Floats) -> float:
    """Roughly how long the sum takes on one core if nothing can be skipped."""
    # Where rules or the size limit cut the tree, the Gray walk covers what is left with little waste.
    visited = min(2.0 ** min(problem.n_free_terms, 600), 100 * counts.sum())
    return 1e-9 * min(costs(ordered.space.rules, ordered.root, visited, counts.sum(), counts[:-1].sum()))


def _coefficients(ordered: OrderedProblem, model: Likely) -> Floats:
    """A model's coefficients for all columns of the space."""
    coefficients, columns = np.zeros(ordered.n_columns), ordered.space.rules.column_at[list(model.subset)]
    upper, size = r_factor(ordered.space.factor[:, [*columns, -1]]), len(columns)
    coefficients[columns] = np.linalg.solve(upper[:size, :size], upper[:size, size])
    return coefficients


def _median(problem: Problem, ordered: OrderedProblem, term_inclusion: Floats) -> tuple[int, ...]:
    """The fitted columns of the model of the terms above one half."""
    space = ordered.space
    state = (term_inclusion > MORE_THAN_HALF)[problem.schema.term_of[space.rules.position]].astype(np.uint8)
    if not space.independent:
        reduce_model(space, qr_workspace_for(space), state)
    return tuple(sorted(space.rules.position[state == IN].tolist()))


def posterior_of(
    problem: Problem,
    job: Averaging,
    ordered: OrderedProblem,
    top: list[Likely],
    error: float,
    stopped_by: str | None,
) -> Posterior:
    sums, end = exact_totals(job.exact_sum), PER_COLUMN * ordered.n_columns
    total = sums[end + SUMMED]

    def means(values: list[int]) -> Floats:
        return np.array([value / total for value in values])

    held, first, second = (means(sums[kind:end:PER_COLUMN]) for kind in (HELD, FIRST, SECOND))
    # A model without a column has the coefficient 0, which is as far from the centre as the centre is from 0.
    absent = means([max(total - weight, 0) for weight in sums[HELD:end:PER_COLUMN]])
    variance = second + absent * job.centre**2 - (first - absent * job.centre) ** 2
    weights = np.exp([model.log_weight - top[0].log_weight for model in top])
    in_input_order = ordered.space.rules.column_at
    first_columns = PER_COLUMN * in_input_order[np.unique(problem.schema.term_of, return_index=True)[1]]
    term_inclusion = np.minimum(means([sums[at + HELD] + sums[at + LEFT_OUT] for at in first_columns]), 1.0)
    order = [*in_input_order, -1]
    return Posterior(
        inclusion=np.minimum(held, 1.0)[in_input_order],
        term_inclusion=term_inclusion,
        mean=(first + held * job.centre)[in_input_order],
        sd=np.sqrt(np.maximum(variance, 0.0))[in_input_order],
        size_probability=np.minimum(means(sums[end + BY_SIZE :]), 1.0),
        subsets=[model.subset for model in top],
        objectives=[model.rss for model in top],
        probabilities=np.minimum(weights / (total / UNIT), 1.0),
        median=_median(problem, ordered, term_inclusion),
        error=error,
        stopped_by=stopped_by,
        least_inclusion=0.0 if error else max(1e6 * (sums[end + SKIPPED_WEIGHT] / total), _FLUSHED),
        products=job.products()[np.ix_(order, order)] / (total / UNIT) if len(job.units) else None,
    )
