"""The search for the best logistic or Poisson models, and the good models on which its pruning depends."""

import math
import threading
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from fastsubset.arrays import Bytes, Flags, Floats
from fastsubset.glm.problem import WIDEST_FULL_FIT, GLMProblem
from fastsubset.kernels.glm.likelihood import RESIDUAL, WEIGHT, Sample
from fastsubset.kernels.glm.newton import step_cost
from fastsubset.kernels.glm.search import new_workspace, search_tasks
from fastsubset.kernels.incumbents import ENTER_LIMIT, SCALE, SHIFT, Incumbents
from fastsubset.kernels.qr import Space
from fastsubset.kernels.subsets import IN, Tasks
from fastsubset.linear.best import counts_wanted
from fastsubset.resources import check_fits
from fastsubset.running.options import Run
from fastsubset.running.progress import check_duration, probed_seconds
from fastsubset.running.runner import run_job
from fastsubset.subsets.request import Outcome, Request
from fastsubset.subsets.rules import with_implied
from fastsubset.subsets.search import BoundedSearch, ranking_by_size

_STEPS_PER_FIT = 4
# In the kernels' rough nanoseconds. An anchor with its trials can take hundreds of Newton's steps.
_LONG_STEP, _LEAST_ADVANCE = 1_000_000, 20_000_000

_step_cost: Callable[[Sample, int], int] = step_cost.py_func  # type: ignore[attr-defined]


class GLMSearch(BoundedSearch):
    def __init__(
        self, space: Space, sample: Sample, incumbents: Incumbents, widest_anchor: int, tolerance: float
    ) -> None:
        super().__init__(space.rules, incumbents, 4 * widest_anchor + len(incumbents.heap_range))
        self.space, self.sample, self.widest_anchor, self.tolerance = space, sample, widest_anchor, tolerance

    @property
    def has_long_steps(self) -> bool:
        return is_long_step(self.sample, max(self.widest_anchor, self.n_sizes))

    def new_workspace(self) -> Any:
        return new_workspace(
            self.space,
            self.sample,
            self.n_sizes - 1,
            self.widest_anchor,
            self.tolerance,
            self.stop,
        )

    def run_kernel(self, stack: Tasks, workspace: Any, budget: int) -> None:
        qr, tree = workspace
        search_tasks(self.space, self.sample, stack, qr, tree, self.incumbents, budget)


def find_best(problem: GLMProblem, request: Request, run: Run) -> Outcome:
    """Search. After Ctrl-C the outcome so far is returned, with `stopped_by` saying so."""
    ordered, sample, exhaustive = problem.ordered, problem.sample, request.method == "exhaustive"
    ordered.check_forced(problem.linear)
    counts = counts_wanted(problem.linear, ordered, request)
    ranking = None if request.criterion is None else ranking_by_size(problem.criteria, request, counts)
    if exhaustive:
        advice = "Use method='pruned', which proves the same models, or give a max_size or a time_limit."
        check_duration(
            "method='exhaustive'", counts.sum(), counts.sum() * fit_seconds(sample, len(counts)), run, advice
        )
    job, root = new_search(problem, request, counts, ranking, run)
    heuristics = Heuristics(problem, job, root, run)
    if not exhaustive:
        heuristics.seed()
    ending = run_job(job, [job.task(root)], run, heuristics.spend)
    try:
        if (
            ending.stopped_by == "time_limit"
            and probed_seconds(job, ending.unfinished, run.in_sight) < run.in_sight
        ):
            ending = run_job(job, ending.unfinished, replace(run, work_limit=math.inf), heuristics.spend)
    except KeyboardInterrupt:  # during a probe
        ending = ending._replace(stopped_by="interrupt")
    return job.outcome(request, "exhaustive" if exhaustive else "pruned", *ending)


def new_search(
    problem: GLMProblem, request: Request, counts: Floats, ranking: tuple[Floats, Floats] | None, run: Run
) -> tuple[GLMSearch, Bytes]:
    """The job, and a root without the columns that cannot be in a winner, such as later copies."""
    sample, exhaustive = problem.sample, request.method == "exhaustive"
    widest = 0 if exhaustive else widest_anchor(problem, len(counts))
    needed = 8 * run.n_jobs * len(sample.y) * (2 * max(widest, len(counts)) + 16)
    check_fits(needed, f"A search of {problem.linear.n:,.0f} rows", "Exclude columns, or lower n_jobs.")

    ordered = problem.ordered.avoiding_dependencies(only_first=request.n_best == 1)
    # A model with as many columns as rows fits counts and classes exactly, but the fit itself shows that.
    ordered = replace(ordered, space=ordered.space._replace(saturating=ordered.n_columns + 1))
    incumbents = ordered.new_incumbents(request.n_best, counts, ranking)
    tolerance = 0.0 if exhaustive else request.tolerance
    return GLMSearch(ordered.space, sample, incumbents, widest, tolerance), ordered.root


def widest_anchor(problem: GLMProblem, n_sizes: int) -> int:
    """A model with over two columns to three rows is nearly always separated, and then bounds nothing."""
    return min(problem.ordered.n_columns, max(int(problem.linear.n) * 2 // 3, n_sizes))


def is_long_step(sample: Sample, n_columns: int) -> bool:
    return _step_cost(sample, n_columns) > _LONG_STEP


def fit_seconds(sample: Sample, n_columns: int) -> float:
    """Roughly, for a model of half that many columns."""
    return 1e-9 * _STEPS_PER_FIT * _step_cost(sample, n_columns // 2 + 1)


_SHARE = 0.2  # of all work, at most
_CALL = 100_000  # in the kernels' rough nanoseconds
_BATCH, _MOST_POLISHED, _MOST_MISSES = 8, 200, 20
_CLEAR_PIVOT = 1e-9


class Heuristics:
    """Models are rows of flags in search order. The kernel turns away any that break a rule."""

    def __init__(self, problem: GLMProblem, job: GLMSearch, root: Bytes, run: Run) -> None:
        self._run = run
        self._problem, self._job, self._forced = problem, job, root == IN
        self._term_of = problem.linear.schema.term_of[job.rules.position]
        self._by_criterion = bool(job.incumbents.by_size[SHIFT].any())
        self._path = self._forward()
        self._polished: set[bytes] = set()
        self._spent, self._busy = 0, threading.Lock()

    def seed(self) -> None:
        widest = self._job.widest_anchor
        if widest == len(self._forced) <= WIDEST_FULL_FIT:
            self._eliminate()
        else:
            self.spend(max(_STEPS_PER_FIT * _step_cost(self._problem.sample, widest), _LEAST_ADVANCE))

    def _eliminate(self) -> None:
        """Offer the path of backward elimination by Wald's statistics; under a criterion, only its best model."""
        width, intercept = len(self._forced), int(self._problem.sample.intercept)
        newton = self._problem.new_newton(width)
        loss = float(self._problem.fit([range(width)], newton).loss[0])
        own = slice(intercept, intercept + width)
        covariance, coefficients = -newton.inverse[own, own], newton.coefficients[own].copy()
        held, path, losses = np.ones(width, bool), [np.ones(width, bool)], [loss]
        for _ in range(width - np.count_nonzero(self._forced)):
            variances = np.maximum(covariance.diagonal(), 0.0) + 1e-9
            costs = np.where(held & ~self._forced, coefficients**2 / variances / 2, np.inf)
            column = int(costs.argmin())
            shares = covariance[column] / variances[column]
            coefficients -= shares * coefficients[column]
            covariance -= shares[:, None] * covariance[column]
            held[column] = False
            path.append(held.copy())
            losses.append(losses[-1] + costs[column])
        incumbents = self._job.incumbents
        sizes = np.flatnonzero(incumbents.heap_range[: width + 1, 0] >= 0)
        sizes = sizes[sizes > width - len(path)]
        if self._by_criterion and len(sizes):
            keys = (
                np.array(losses)[width - sizes] * incumbents.by_size[SCALE, sizes]
                + incumbents.by_size[SHIFT, sizes]
            )
            sizes = sizes[[keys.argmin()]]
        self._offer([path[width - size] for size in sizes])

    def spend(self, advance: int = 0) -> None:
        """Go on with forward selection, and then with moves from the incumbents, within a share of the work."""
        if not self._busy.acquire(blocking=False):
            return
        try:
            while self._spent < _SHARE * self._job.spent + advance and not self._is_over():
                if (model := next(self._path, None)) is not None:
                    self._offer([model])
                elif (model := self._unpolished()) is not None:
                    self._offer(self._neighbours(model))
                else:
                    return
        finally:
            self._busy.release()

    def _forward(self) -> Iterator[Flags]:
        """By score tests, for as long as a larger model may earn a place."""
        model, limits, misses = self._completed(self._forced), self._job.incumbents.by_size[ENTER_LIMIT], 0
        while (size := np.count_nonzero(model)) < len(limits) and misses < _MOST_MISSES:
            yield model
            loss, gains, _, _ = self._moves(model)
            if loss == 0 or not gains.any():
                return
            misses += 0 <= limits[size] < loss and self._by_criterion
            model = self._completed(model | (self._term_of == self._term_of[gains.argmax()]))

    def _unpolished(self) -> Flags | None:
        """The best incumbent whose neighbours have not been tried; in a search by size, the smallest."""
        found = self._job.findings().members
        for members in (found if self._by_criterion else found[::-1])[:_MOST_POLISHED]:
            if (key := members.tobytes()) not in self._polished:
                self._polished.add(key)
                return self._completed(np.isin(self._job.rules.position, members))
        return None

    def _neighbours(self, model: Flags) -> list[Flags]:
        """The most promising models with a term more, a term less, and a swap."""
        _, gains, costs, swaps = self._moves(model)
        free = ~self._forced[model]
        inside, outside = self._term_of[model][free], self._term_of[~model]
        best_swaps = np.argsort(swaps[free][:, ~model], axis=None)[: 2 * _BATCH]
        moves = {
            *((term,) for term in outside[np.argsort(-gains[~model])[:_BATCH]]),
            *((term,) for term in inside[np.argsort(costs[free])[:_BATCH]]),
            *((inside[at // len(outside)], outside[at % len(outside)]) for at in best_swaps),
        }
        return [model ^ np.isin(self._term_of, terms) for terms in sorted(moves)]

    def _moves(self, model: Flags) -> tuple[float, Floats, Floats, Floats]:
        """Its loss; and by the quadratic at its fit, each column's gain, each member's cost, and that of each swap."""
        problem, members = self._problem, np.flatnonzero(model)
        newton, n_rows = problem.new_newton(len(members)), len(problem.sample.y)
        loss = float(problem.fit([self._job.rules.position[members].tolist()], newton).loss[0])
        count, columns = len(members) + problem.sample.intercept, problem.sample.columns[:-1, :n_rows]
        weights, residuals = newton.rows[[WEIGHT, RESIDUAL], :n_rows]
        covariance, own = -newton.inverse[:count, :count], slice(count - len(members), count)
        crosses = (newton.columns[:count, :n_rows] * weights) @ columns.T
        shares, squares = covariance @ crosses, np.einsum("ji,ji,i->j", columns, columns, weights)
        pivots = squares - np.einsum("kj,kj->j", shares, crosses)
        pivots[model | ~(pivots > _CLEAR_PIVOT * squares)] = np.inf
        steps = columns @ residuals / pivots
        gains = steps * (columns @ residuals) / 2
        coefficients, variances = (
            newton.coefficients[own, None],
            np.abs(covariance.diagonal()[own, None]) + 1e-9,
        )
        swaps = (coefficients - shares[own] * steps) ** 2 / (
            variances + shares[own] ** 2 / pivots
        ) / 2 - gains
        work = int(newton.spent[0]) + columns.size * (count + 40) // 20 + _CALL
        self._spent, self._job.spent = self._spent + work, self._job.spent + work
        return loss, gains, (coefficients**2 / variances)[:, 0] / 2, swaps

    def _completed(self, model: Flags) -> Flags:
        return with_implied(self._job.rules, model[None])[0] == IN

    def _offer(self, models: list[Flags]) -> None:
        length = 1 if self._job.has_long_steps else _BATCH
        for start in range(0, len(models), length):
            states = with_implied(self._job.rules, np.array(models[start : start + length]))
            tasks = [self._job.task(state) for state in states]
            while tasks and not self._job.stop[0]:
                tasks, spent = self._job.work(tasks, 1 << 60)
                self._spent += spent + _CALL
            if self._is_over():
                return

    def _is_over(self) -> bool:
        return bool(self._job.stop[0]) or self._run.elapsed >= self._run.time_limit
