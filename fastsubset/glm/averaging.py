"""The average of all logistic or Poisson models, weighted by a criterion. It follows that of least squares."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, cast

import numpy as np

from fastsubset.arrays import Bytes, Floats, Ints
from fastsubset.glm.best import GLMSearch, Heuristics, fit_seconds, is_long_step, new_search, widest_anchor
from fastsubset.glm.problem import GLMProblem
from fastsubset.kernels.averaging.moments import SUMMED
from fastsubset.kernels.averaging.weights import NEGLIGIBLE
from fastsubset.kernels.exact_sum import exact_totals, new_exact_sum
from fastsubset.kernels.glm.averaging import Weighing, average_tasks, new_averager
from fastsubset.kernels.glm.likelihood import Sample
from fastsubset.kernels.qr import Space, qr_workspace_for
from fastsubset.kernels.subsets import IN, Tasks
from fastsubset.linear import averaging, likeliest
from fastsubset.linear.averaging import Posterior, best_pass, posterior_of
from fastsubset.linear.best import counts_wanted
from fastsubset.linear.likeliest import USUAL_MODELS, Likely
from fastsubset.linear.priors import Prior
from fastsubset.running.options import Run
from fastsubset.running.progress import DAY, ProbedJob, check_duration, probed_seconds
from fastsubset.subsets.request import Request
from fastsubset.subsets.search import ranking_by_size

# A billion sets of this weight, which is over a day's work, weigh less than the error that a fit leaves.
_NEGLIGIBLE = 2.0**-64
_RARELY_SEPARATED = 1e-12  # separated models of less probability do not make a variance infinite
_MIXED_COVER, _MOST_MIXED = 0.999, 2000
_FOR_A_GUESS = 10**8  # in the kernels' rough nanoseconds


@dataclass(frozen=True, eq=False)
class GLMPosterior(Posterior):
    """`mean` and `sd` are in the data's units, and `mean` ends with the intercept."""

    mixture: Mapping[tuple[int, ...], float] = field(default_factory=dict)
    """If separation leaves a coefficient no mean, the models whose predictions are averaged instead."""


class Likeliest(likeliest.Likeliest):
    def __init__(self, problem: GLMProblem, prior: Prior, counts: Floats, shift: Floats, run: Run) -> None:
        """A model's criterion is an increasing linear function of its loss plus the `shift` for its size."""
        super().__init__(problem.linear, problem.ordered, prior, counts, run)
        self._glm, self._shift = problem, shift
        self._temperature = 2 * problem.criteria.dispersion / problem.criteria.null_deviance

    def guess(self) -> list[Likely]:
        """A likely model, if one is found at once."""
        job = self._new_search(self._most_favourable(self._ordered.root), 1)
        heuristics = Heuristics(self._glm, job, self._ordered.root, self._run)
        heuristics.seed()
        heuristics.spend(advance=_FOR_A_GUESS)
        return self._found(job)

    def _new_search(self, favoured: Floats, n_best: int) -> GLMSearch:
        ranking = np.ones(len(favoured)), self._shift + (favoured.max() - favoured) * self._temperature
        return new_search(self._glm, Request(n_best=n_best), self._counts, ranking, self._run)[0]

    def _search(self, state: Bytes, favoured: Floats, n_best: int) -> list[Likely]:
        job = self._new_search(favoured, n_best)
        if state is not self._ordered.root:
            return self._prove(job, state, n_best)
        heuristics = Heuristics(self._glm, job, state, self._run)
        heuristics.seed()
        return self._prove(job, state, n_best, side_work=heuristics.spend)

    def _weigh(self, subset: tuple[int, ...], rss: float) -> Likely:
        model, evidence = super()._weigh(subset, rss), -(rss + self._shift[len(subset)]) / self._temperature
        return model._replace(log_weight=float(self.log_by_terms[model.terms] + evidence))

    def summing(self, best: Likely) -> "Averaging":
        """The exact pass, in which the `best` model has the weight 1."""
        glm, by_size = self._glm, -self._shift / self._temperature - best.log_weight
        widest, fitted = widest_anchor(glm, len(by_size)), glm.fit([best.subset]).coefficients[0]
        centre = (fitted[:-1] * glm.spread)[glm.ordered.space.rules.position]
        weighing = Weighing(by_size, self.log_by_terms, self._temperature, glm.origin, widest)
        # A wide term is unlikely for its penalty alone, and its conditional means need the models that hold it.
        width = np.bincount(glm.linear.schema.term_of).max()
        penalty = (width - 1) * np.nanmax(-np.diff(by_size), initial=0.0)
        negligible = max(_NEGLIGIBLE * math.exp(-penalty), NEGLIGIBLE)
        return Averaging(glm.ordered.space, glm.sample, weighing, centre, negligible, negligible)


class Averaging(ProbedJob, averaging.Averaging):
    """After the sums of least squares come each column's weight under separation, and the intercept's sum."""

    first_threshold = 2.0**-8

    def __init__(
        self, space: Space, sample: Sample, weighing: Any, centre: Floats, threshold: float, negligible: float
    ) -> None:
        super().__init__(space, weighing, centre, threshold)
        self.negligible = negligible
        self.sample, self.exact_sum = sample, new_exact_sum(len(self.exact_sum) + len(centre) + 1)

    def again(self, threshold: float) -> "Averaging":
        return Averaging(self.space, self.sample, self.weighing, self.centre, threshold, self.negligible)

    @property
    def has_long_steps(self) -> bool:
        return is_long_step(self.sample, cast(Weighing, self.weighing).widest_anchor)

    def new_workspace(self) -> Any:
        averager = new_averager(self.sample, cast(Weighing, self.weighing), self.stop)
        return qr_workspace_for(self.space, self.stop), averager

    def add_up(self, stack: Tasks, workspace: Any, exact_sum: Ints, budget: int) -> None:
        (qr, averager), weighing = workspace, cast(Weighing, self.weighing)
        average_tasks(
            self.space,
            self.sample,
            weighing,
            self.centre,
            stack,
            qr,
            averager,
            exact_sum,
            self.threshold,
            budget,
        )

    def named_rows(self) -> dict[str, list[int]]:
        rows, last = super().named_rows(), len(self.exact_sum) - 1
        separated = (last - self.n_columns + self.rules.column_at).tolist()
        return rows | {
            "by_size": rows["by_size"][: self.n_sizes],
            "separated": separated,
            "intercept": [last],
        }


def find_posterior(
    problem: GLMProblem,
    prior: Prior,
    max_size: int | None,
    n_best: int | None,
    max_error: float,
    run: Run,
    cover: float | None,
) -> GLMPosterior:
    linear, ordered, request = problem.linear, problem.ordered, Request(prior.name, max_size=max_size)
    ordered.check_forced(linear)
    counts = counts_wanted(linear, ordered, request)
    shift = ranking_by_size(problem.criteria, request, counts)[1]
    counts = np.trim_zeros(counts, "b")
    search = Likeliest(problem, prior, counts, shift[: len(counts)], run)
    seconds = counts.sum() * fit_seconds(problem.sample, len(counts))
    if not max_error and seconds > DAY / 4 * run.n_jobs and not run.open_ended:
        for guess in search.guess():
            _check_duration(problem, search.summing(guess), guess, counts, run)
    top = search.before_summing(n_best, cover)
    error, job, stopped_by = best_pass(search.summing(top[0]), ordered, seconds, max_error, run)
    if cover and not stopped_by:
        top = search.covering(top, job.total(SUMMED), cover, n_best)

    sums, rows = exact_totals(job.exact_sum), job.named_rows()
    separated, (intercept,) = (
        np.array([sums[row] / sums[rows["weight"][0]] for row in rows[name]])
        for name in ("separated", "intercept")
    )
    unbounded, total = separated > _RARELY_SEPARATED, job.total(SUMMED)
    mixed = top if unbounded.any() else []
    if mixed and not stopped_by:
        try:
            start = top if len(top) >= USUAL_MODELS else search.find(USUAL_MODELS)
            mixed = search.covering(start, total, _MIXED_COVER - error, _MOST_MIXED)
        except (KeyboardInterrupt, ValueError) as stop:  # the sums are not lost
            stopped_by = "time_limit" if isinstance(stop, ValueError) else "interrupt"
    found = posterior_of(linear, job, ordered, top, error, stopped_by)
    found = replace(
        found,
        mean=np.append(found.mean / problem.spread, intercept + problem.null_intercept),
        sd=np.where(unbounded, math.inf, found.sd / problem.spread),
        size_probability=found.size_probability[: len(counts)],
    )
    mixture = {model.subset: math.exp(model.log_weight - top[0].log_weight) / total for model in mixed}
    return GLMPosterior(**vars(found), mixture=mixture)


def _check_duration(problem: GLMProblem, job: Averaging, best: Likely, counts: Floats, run: Run) -> None:
    """Probes from the root often end early and miss the work. Those of the models that hold a good one cannot."""
    term_of = problem.linear.schema.term_of
    holding = np.isin(term_of[job.rules.position], term_of[list(best.subset)])
    states = problem.ordered.root, np.where(holding, np.uint8(IN), problem.ordered.root)
    seconds = max(probed_seconds(job, [job.task(state)], DAY * run.n_jobs) for state in states)
    advice = "Give a max_error, which skips models of provably little weight, or a smaller max_size."
    check_duration("model_average", seconds / fit_seconds(problem.sample, len(counts)), seconds, run, advice)
