"""Drawing the rows of bootstrap resamples, and what a selector chooses on each."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

import numpy as np

from fastsubset.arrays import Flags, Floats, Ints
from fastsubset.data.design import Design
from fastsubset.linear.fit import r_factor
from fastsubset.linear.moving_fit import fitted_columns
from fastsubset.linear.ordering import OrderedProblem
from fastsubset.linear.problem import reduce
from fastsubset.linear.resamples import SmallSearches, small_searches
from fastsubset.resampling.folds import after_training, rows_of_unseen_levels
from fastsubset.running.job import Interrupted
from fastsubset.running.options import Run, read_run
from fastsubset.solvers.choice import Solver, solver_for
from fastsubset.subsets.request import Outcome, Request

_RANK_ROUNDING = 1e-12  # of singular values; only under a ridge does a model keep dependent columns


def draw_rows(
    n_rows: int, clusters: Sequence[Ints] | None, resamples: int, seed: int | None, batch: int
) -> Iterator[Any]:
    """Batches of resamples, each the positions of its rows. The draws do not depend on the size of a batch."""
    random, units = np.random.default_rng(seed), n_rows if clusters is None else len(clusters)
    for start in range(0, resamples, batch):
        draws = random.integers(units, size=(min(batch, resamples - start), units))
        yield (
            draws if clusters is None else [np.concatenate([clusters[at] for at in drawn]) for drawn in draws]
        )


class Choices(NamedTuple):
    """Each has a row for each resample."""

    terms: Flags
    coef: Floats
    """For all the columns, and last the intercept."""
    unbounded: Flags
    """The coefficients that separation leaves without a finite estimate."""
    size: Ints


@dataclass(frozen=True, eq=False)
class Selector:
    """A way to choose one model: "best_subset" or a direction of stepwise search, and what it is asked for."""

    design: Design
    name: str
    request: Request

    def __getstate__(self) -> dict[str, Any]:
        """Workers elsewhere get the fitted columns, and none of the user's frames or functions."""
        return {name: getattr(self, name) for name in self.__dataclass_fields__} | {
            "design": replace(self.design.detached(), ridge=self.design.ridge)
        }

    @cached_property
    def whole(self) -> Solver:
        return solver_for(self.design, reduce(self.design), self.request, self.name)

    @cached_property
    def small(self) -> SmallSearches | None:
        if self.name != "best_subset" or self.design.ridge or self.design.schema.coding.name != "gaussian":
            return None
        whole = self.whole
        assert isinstance(whole.ordered, OrderedProblem)
        return small_searches(
            self.design, whole.problem, whole.ordered, self.request.of_one_model(whole.criteria)
        )

    def search(self, solver: Solver, run: Run) -> Outcome:
        if self.name != "best_subset":
            return solver.path(self.request, self.name)
        request = self.request if self.design.ridge else self.request.of_one_model(solver.criteria)
        outcome = solver.best(request, run)
        if outcome.stopped_by:
            raise Interrupted if outcome.stopped_by == "interrupt" else TimeoutError
        return outcome

    def seconds_alone(self, limit: float) -> float:
        """What a resample should take one thread, infinite if over `limit`. The kernels must be compiled by now."""
        run = read_run(n_jobs=1, progress=False, time_limit=limit)
        try:
            self.search(solver_for(self.design, reduce(self.design), self.request, self.name), run)
        except TimeoutError:
            return math.inf
        return run.elapsed

    def __call__(self, draws: Any, run: Run) -> Choices:
        schema = self.design.schema
        terms, coef = np.zeros((len(draws), len(schema.terms)), bool), np.zeros((len(draws), len(schema.eps)))
        choices = Choices(terms, coef, np.zeros(coef.shape, bool), np.zeros(len(draws), np.int64))
        done = np.zeros(len(draws), bool)
        if self.small:
            done, terms[:], choices.size[:], coef[:] = self.small.choose(draws)
        for at in np.flatnonzero(~done):
            self._choose(draws[at], run, Choices._make(array[at : at + 1] for array in choices))
        return choices

    def _choose_for_one_class(self, rows: Ints, out: Choices) -> bool:
        """If a rare class is lacking, an infinite intercept fits every row, so the least model wins."""
        design, y = self.design, self.design.y[rows]
        family, rules = design.schema.coding.name, design.rules
        side = -1.0 if not y.any() else 1.0 if family == "binomial" and y.min() == 1 else 0.0
        if family == "gaussian" or not side or not design.intercept or self.request.min_size:
            return False
        out.terms[0, list(rules.closure(rules.forced))] = True
        out.coef[0, -1], out.unbounded[0, -1], out.size[0] = side, True, len(design.eps)
        return True

    def _choose(self, rows: Ints, run: Run, out: Choices) -> None:
        if self._choose_for_one_class(rows, out):
            return
        design, problem = self.design.take(rows), reduce(self.design, rows)
        solver = solver_for(design, problem, self.request, self.name, resampled=True)
        rank, criteria = solver.ordered.full.rank, solver.criteria
        # Repeated rows look like degrees of freedom, so the criteria would not see that they cannot choose.
        if self.request.max_size is None and not criteria.wide:
            distinct = np.count_nonzero(np.bincount(rows))
            if rank + criteria.intercept >= distinct:
                raise ValueError(
                    f"the columns can fit all {distinct} distinct rows exactly, which favours the largest models. "
                    f"Give a max_size below {distinct - criteria.intercept}."
                )
        model = solver.report(self.search(solver, run)).best()
        fitted = [-1] * criteria.intercept + list(model.positions)
        out.terms[0, list(model._term_positions)], out.size[0] = True, model.size
        out.coef[0], out.coef[0, fitted] = 0.0, model._parameters()[1]
        if getattr(model, "separated", False):
            out.unbounded[0, fitted] = np.isinf(model.summary().std_error)


class UnseenLevels:
    """Puts the coefficients of a resample's model into the coding of all the rows.

    A level that the resample lacks gets the mean effect of its rows. That also moves the other coefficients back to
    their usual baseline, if it is the baseline that is lacking.
    """

    def __init__(self, design: Design, whole: Solver) -> None:
        self._design, self._whole = design, whole
        self.columns = lru_cache(1024)(self._columns)

    def _columns(self, terms: bytes) -> list[int]:
        """Those that the model of these terms fits on all rows."""
        problem, held = self._whole.problem, np.frombuffer(terms, bool)
        if self._whole.ordered.full.rank == len(problem.schema.columns):
            return list(np.flatnonzero(held[problem.schema.term_of]).tolist())
        return list(fitted_columns(problem, np.flatnonzero(held)))

    def recode(self, draws: Any, choices: Choices) -> None:
        """Without a ridge, a level that matters to a model and is lacking costs it a column."""
        if self._design.factors:
            for rows, terms, coef, size in zip(draws, choices.terms, choices.coef, choices.size, strict=True):
                if size < len(columns := self.columns(terms.tobytes())) or self._design.ridge:
                    self._recode(rows, columns, coef)

    def _recode(self, rows: Ints, columns: list[int], coef: Floats) -> None:
        """Add the regression, on all rows, of the change in the predictor. That is zero in most of them."""
        design, whole = self._design, self._whole.problem
        if not len(unseen := rows_of_unseen_levels(design, rows)):
            return
        matrix, mean, scale = design.matrix(unseen), whole.mean[columns], whole.scale[columns]
        change = (after_training(design, rows).matrix(unseen) - matrix) @ coef[:-1]
        change *= 1.0 if design.weights is None else design.weights[unseen]
        inverse = np.linalg.pinv(r_factor(whole.factor[:, columns]), _RANK_ROUNDING * bool(design.ridge))
        step = inverse @ (change @ ((matrix[:, columns] - mean) / scale @ inverse)) / scale
        coef[columns] += step
        coef[-1] += design.intercept * change.sum() / whole.total_weight - step @ mean
