"""The likeliest models of an average, by the pruned search, and the weights that the sums take from the best."""

import math
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fastsubset.arrays import Bytes, Floats
from fastsubset.kernels.aliasing import reduce_model
from fastsubset.kernels.averaging.weights import Weighing, new_weighing
from fastsubset.kernels.qr import qr_workspace_for
from fastsubset.kernels.subsets import IN, OPEN, OUT
from fastsubset.linear.best import choose_engine
from fastsubset.linear.heuristics import Heuristics
from fastsubset.linear.mixtures import Mixture, quick_exponent
from fastsubset.linear.ordering import OrderedProblem
from fastsubset.linear.priors import Prior
from fastsubset.linear.problem import Problem
from fastsubset.running.job import Interrupted
from fastsubset.running.options import Run
from fastsubset.running.runner import run_job
from fastsubset.subsets.incumbents import ranked_models
from fastsubset.subsets.request import Request
from fastsubset.subsets.search import Search

_LARGEST_LOG_SCALE, _LARGEST_LOG_ROOT = 500.0, 250.0
_SPARE_MODELS = 50
USUAL_MODELS, MOST_MODELS = 10, 200_000


class Likely(NamedTuple):
    log_weight: float
    subset: tuple[int, ...]
    rss: float
    terms: int
    """Forced ones too."""


class Likeliest:
    """The search ranks by size and RSS, but the model prior counts terms, which among groups size does not tell.

    So it ranks by the most favourable count. Where that leaves the answer open, a group is decided and both
    halves are searched.
    """

    def __init__(
        self, problem: Problem, ordered: OrderedProblem, prior: Prior, counts: Floats, run: Run
    ) -> None:
        self._problem, self._ordered, self._prior, self._counts, self._run = (
            problem,
            ordered,
            prior,
            counts,
            run,
        )
        self._term_of = problem.schema.term_of[ordered.space.rules.position]
        self._widths = np.bincount(problem.schema.term_of)
        forced = np.zeros(len(problem.rules.forced))
        self.log_by_terms = np.append(forced, prior.log_by_terms(problem.n_free_terms))
        self.floor, self.penalties = prior.offset or ordered.space.zero, prior.penalties(len(counts))
        self._sizes = np.arange(len(counts))
        least = max(0.99 * ordered.full.rss * ordered.space.independent, self.floor)
        self._mixture = self._mixture_from(least) if prior.is_mixture else None

    def before_summing(self, n_best: int | None, cover: float | None) -> list[Likely]:
        """At least one model. With `cover` only the first few: how many it takes depends on the sum."""
        top = self.find(n_best if n_best and not cover else min(n_best or USUAL_MODELS, USUAL_MODELS))
        if not top:
            raise ValueError("No model is admissible: every subset is redundant or breaks a rule.")
        return top

    def find(self, n_best: int) -> list[Likely]:
        """Best first; among ties the smaller, then the first positions."""
        found: list[Likely] = []
        states = [self._ordered.root]
        while states:
            state = states.pop()
            open_widths = np.where(
                state == OPEN, self._widths[self._term_of] + self._ordered.space.rules.flexible, 0
            )
            settled = open_widths.max(initial=0) <= 1 or not self.log_by_terms.any()
            favoured = self._most_favourable(state)
            wanted = n_best + (0 if settled else _SPARE_MODELS)
            models = self._search(state, favoured, wanted)
            if settled and state is self._ordered.root:
                return models
            merged = {model.subset: model for model in (*found, *models)}.values()
            found = _best_first(merged, lambda model: model.log_weight)[:n_best]
            if settled or len(models) < wanted:
                continue
            last = models[-1]
            unseen = last.log_weight - self.log_by_terms[last.terms] + favoured[len(last.subset)]
            if unseen > found[-1].log_weight - 1e-6:
                group = self._term_of == self._term_of[open_widths.argmax()]
                states += [np.where(group, np.uint8(choice), state) for choice in (OUT, IN)]
        return found

    def _most_favourable(self, state: Bytes) -> Floats:
        """By size, the largest log prior of a model within `state`. It is convex in the number of terms."""
        space, sizes = self._ordered.space, np.arange(len(self._counts))
        undecided, n_included = (
            np.unique(self._term_of[state == OPEN]),
            len(np.unique(self._term_of[state == IN])),
        )
        # A flexible column may be aliased. Once none is open, it is known which are.
        certain, possible = (state == IN) & (space.rules.flexible == 0), state == IN
        if space.aliasing and not space.rules.flexible[state == OPEN].any():
            fitted = possible.astype(np.uint8)
            reduce_model(space, qr_workspace_for(space), fitted)
            certain = possible = fitted == IN
        least = np.bincount(self._term_of, 1 - space.rules.flexible)[undecided]
        most = np.searchsorted(np.sort(least).cumsum(), sizes - certain.sum(), "right")
        widest_first = np.append(0, np.sort(self._widths[undecided])[::-1].cumsum())
        fewest = np.minimum(np.searchsorted(widest_first, sizes - possible.sum()), len(undecided))
        return np.maximum(self.log_by_terms[n_included + most], self.log_by_terms[n_included + fewest])

    def _search(self, state: Bytes, favoured: Floats, n_best: int) -> list[Likely]:
        """The likeliest models, if each had the log prior that is `favoured` for its size.

        Under a mixture no one ranking by RSS and size tells that. So the search is repeated with the ranking under
        which just the models that would beat the last one kept come before it, until there are no more.
        """
        exponents = (self.penalties - favoured) / (self._prior.exponent / 2)
        models = self._search_by(state, exponents, n_best, "")

        def hoped(model: Likely) -> float:
            return float(model.log_weight - self.log_by_terms[model.terms] + favoured[len(model.subset)])

        kept: list[Likely] = []
        while self._mixture:
            before, kept = kept, _best_first({*kept, *models}, hoped)[:n_best]
            if len(kept) < n_best or kept == before:
                return kept
            reach = self._mixture.reach(hoped(kept[-1]) - favoured, self._sizes)
            limits = np.where(reach > self._mixture.floor, reach + self.floor, self._mixture.floor)
            models = self._search_by(state, -np.log(limits), n_best, f" to beat {kept[-1].subset}")
        return models

    def _search_by(self, state: Bytes, exponents: Floats, n_best: int, purpose: str) -> list[Likely]:
        """The models of least RSS * exp(`exponents`[size])."""
        ordered = replace(self._ordered, root=state)
        scale = np.exp(np.clip(exponents - exponents[self._counts > 0].min(), 0.0, _LARGEST_LOG_SCALE))
        incumbents = ordered.new_incumbents(n_best, self._counts, (scale, scale * self.floor))
        job = choose_engine(self._problem, self._ordered, Request(), incumbents, self._run)
        if state is self._ordered.root:
            Heuristics(job, job.task(state), self._run).seed()
        return self._prove(job, state, n_best, purpose)

    def _prove(
        self,
        job: Search,
        state: Bytes,
        n_best: int,
        purpose: str = "",
        side_work: Callable[[], None] = lambda: None,
    ) -> list[Likely]:
        job.advice = "A smaller max_size would shorten it; Ctrl-C stops it."
        stage = f"likeliest {n_best} of {''.join(map(str, state[job.rules.column_at].tolist()))}"
        stopped_by = run_job(job, [job.task(state)], self._run, side_work, stage + purpose).stopped_by
        if stopped_by == "interrupt":
            raise Interrupted()
        if stopped_by:
            raise ValueError(
                f"time_limit={self._run.time_limit:g} ran out before the likeliest model was proved, so nothing "
                "can be said of the probabilities. Give it longer, or give a smaller max_size."
                + self._run.how_to_resume
            )
        return self._found(job)

    def _found(self, job: Search) -> list[Likely]:
        return [self._weigh(subset, rss) for subset, rss in zip(*ranked_models(job.incumbents), strict=True)]

    def _weigh(self, subset: tuple[int, ...], rss: float) -> Likely:
        prior, rules = self._prior, self._problem.rules
        terms = len(rules.closure([*self._problem.schema.term_of[list(subset)].tolist(), *rules.forced]))
        shifted = max(rss + prior.offset, self.floor)
        if self._mixture:
            evidence = self._mixture.log_bayes(np.array([shifted]), np.array([len(subset)]))[0]
        else:
            evidence = -self.penalties[len(subset)] - prior.exponent / 2 * math.log(shifted)
        return Likely(float(self.log_by_terms[terms] + evidence), subset, rss, terms)

    def _mixture_from(self, floor: float) -> Mixture:
        prior = self._prior
        return Mixture(prior.name, prior.criteria.n, prior.exponent, len(self._counts) - 1, floor)

    def weighing(self, best: Likely) -> Weighing:
        """For the kernels, such that the `best` model has the weight 1."""
        prior, size, floor, table = self._prior, len(best.subset), self.floor, None
        exponent = quick_exponent(prior.exponent) if prior.is_mixture else prior.exponent

        def root(log_weights: Floats) -> Floats:
            return np.exp(np.clip(log_weights / (exponent / 2), -_LARGEST_LOG_ROOT, _LARGEST_LOG_ROOT))

        by_size = root(self.penalties[size] - self.penalties) * max(best.rss + prior.offset, floor)
        if self._mixture:
            by_size = root(np.full(len(by_size), self.log_by_terms[best.terms] - best.log_weight))
            # No model outweighs the best, so the table need not reach a smaller RSS than this.
            unbeaten = self._mixture.reach(np.array(best.log_weight - self.log_by_terms.min()), self._sizes)
            floor = max(float(unbeaten.min()) / 4, self._mixture.floor)
            table = self._mixture_from(floor).table(self._ordered.full.smallest, exponent)
        by_terms = root(self.log_by_terms - self.log_by_terms[best.terms])
        return new_weighing(
            by_size, by_terms, prior.spread(len(by_size)), exponent, prior.offset, floor, table
        )

    def covering(self, top: list[Likely], total: float, cover: float, most: int | None) -> list[Likely]:
        """The fewest models with the share `cover` of `total`, in units of the best one's weight; or the `most`."""
        wanted = min(USUAL_MODELS, most or USUAL_MODELS)
        while True:
            shares = np.exp([model.log_weight - top[0].log_weight for model in top]) / total
            if shares.sum() >= cover or len(top) < wanted or wanted == most:
                return top[: np.searchsorted(shares.cumsum(), cover) + 1]
            needed = len(top) + (cover - shares.sum()) / max(shares[-1], 1e-300)
            if most is None and needed > MOST_MODELS:
                raise ValueError(
                    f"cover={cover:g} takes over {MOST_MODELS:,} models: the likeliest {len(top):,} hold "
                    f"{shares.sum():.2g} of the probability. Lower it, or give n_best to cap the list."
                )
            wanted = int(min(max(4 * wanted, needed), most or MOST_MODELS))
            top = self.find(wanted)


def _best_first(models: Iterable[Likely], log_weight: Callable[[Likely], float]) -> list[Likely]:
    return sorted(models, key=lambda model: (-round(log_weight(model), 9), len(model.subset), model.subset))
