"""The best least-squares model of each of many resamples whose searches are short, with no Python between them."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np

from fastsubset.arrays import Flags, Floats, Ints
from fastsubset.data.design import Design
from fastsubset.kernels.incumbents import Incumbents
from fastsubset.kernels.jit.simd import aligned_zeros, padded
from fastsubset.kernels.qr import EPS
from fastsubset.kernels.resamples import LEAST_TOLERANCE, SPARE_ROWS, Resample, Rows, search_resamples
from fastsubset.kernels.subsets import IN, OPEN, new_tasks
from fastsubset.linear.criteria import Criteria
from fastsubset.linear.dependencies import Dependencies, with_aliasing
from fastsubset.linear.engines import PrunedSearch
from fastsubset.linear.ordering import OrderedProblem
from fastsubset.linear.problem import Problem
from fastsubset.running.job import MAX_BATCH
from fastsubset.subsets.request import Request
from fastsubset.subsets.rules import with_implied
from fastsubset.subsets.search import ranking_by_size

# With more cells than this, or more work in the kernels' rough nanoseconds, Python's part of a search is slight.
_MOST_CELLS, _USUAL_WORK = 1 << 18, 1_000_000
_MOST_WORK = 10 * _USUAL_WORK
_BLOCK_ROWS = 128


class SmallSearches:
    """Any number of threads may call `choose` at once."""

    def __init__(self, design: Design, problem: Problem, ordered: OrderedProblem, request: Request) -> None:
        self._problem, self._request, self._criteria = problem, request, Criteria.of(problem, ordered.full)
        # Dependencies that only a resample has are exact, so its equal models differ only by the factor's rounding.
        self._ordered = ordered = replace(
            ordered.avoiding_dependencies(only_first=True, with_copies=False),
            refit_error=max(ordered.refit_error, 4 * EPS / LEAST_TOLERANCE),
            absolute_tie=ordered.absolute_tie + problem.factor_rounding,
        )
        order = np.append(ordered.space.rules.position, -1)
        norms, exponents = np.frexp(problem.scale)
        self._units = np.ldexp(1.0, exponents)
        (values,) = aligned_zeros((design.n_rows, padded(len(order) + 1)))
        varies = problem.factor.any(axis=0)
        values[:, 0] = design.intercept
        values[:, 1 : len(order) + 1] = (design.with_response(slice(None)) * (varies / self._units))[:, order]
        self._rows = Rows(
            values,
            np.ones(design.n_rows) if design.weights is None else design.weights.copy(),
            ordered.space.tolerance * norms[order[:-1]],
            ordered.root,
            ordered.full.rank,
        )
        self._by_size = cache(lambda n: self._new_incumbents(n).by_size.ravel())
        self._idle: list[Any] = []

    def choose(self, draws: Sequence[Ints], budget: int = _MOST_WORK) -> tuple[Flags, Flags, Ints, Floats]:
        """For each resample: whether it was done, its terms, its size, and its coefficients and intercept."""
        n_rows, width = len(self._rows.values), len(self._units)
        counts = np.array([np.bincount(rows, minlength=n_rows) for rows in draws])
        by_size = np.array([self._by_size(max(len(rows), width + SPARE_ROWS)) for rows in draws])
        states, scaled = np.zeros((len(draws), width - 1), np.uint8), np.zeros((len(draws), width))
        try:
            spaces, scratch = self._idle.pop()
        except IndexError:
            spaces, scratch = self._new_scratch()
        search_resamples(self._rows, (counts, by_size), spaces, scratch, budget, states, scaled)
        self._idle.append((spaces, scratch))
        rules, schema, fitted = self._ordered.space.rules, self._problem.schema, states == IN
        terms = np.zeros((len(draws), len(schema.terms)), bool)
        terms[:, schema.term_of[rules.position]] = with_implied(rules, fitted)
        coef = scaled[:, np.append(rules.column_at, -1)] * (
            self._units[-1] / np.append(self._units[:-1], 1.0)
        )
        done = states[:, 0] != OPEN
        return done, terms & done[:, None], fitted.sum(axis=1), coef

    def _new_incumbents(self, n: int) -> Incumbents:
        """For a resample of n rows. Its aliased columns may lead to any size."""
        request, rank = self._request, self._rows.rank
        sizes = np.arange(1 + (rank if request.max_size is None else min(request.max_size, rank)))
        counts = (sizes >= request.min_size).astype(np.float64)
        ranking = ranking_by_size(replace(self._criteria, n=n), request, counts)
        return self._ordered.new_incumbents(1, counts, ranking)

    def _new_scratch(self) -> Any:
        width, incumbents = len(self._units), self._new_incumbents(len(self._rows.values))
        usual = self._ordered.space._replace(
            factor=np.zeros((width, width)), tail=np.zeros(width + 1), tolerance=np.zeros(width - 1)
        )
        every, n_sizes = np.ones(width - 1, bool), len(incumbents.heap_range)
        unknown = Dependencies({}, frozenset(), np.arange(width - 1), every, ~every)
        degenerate = with_aliasing(self._problem, usual._replace(independent=False), unknown, True)
        job = PrunedSearch(degenerate, incumbents, n_sizes - 1, width - 1, 0.0)
        height, vector = width + max(_BLOCK_ROWS, 2 * width), (padded(width + 1),)
        resample = Resample(*aligned_zeros((height, *vector), (height,), vector, vector))
        tasks = new_tasks(2 * (MAX_BATCH + width + 4), width - 1, n_sizes)
        return (usual, degenerate), (resample, tasks, *job.new_workspace(), incumbents)


def small_searches(
    design: Design, problem: Problem, ordered: OrderedProblem, request: Request
) -> SmallSearches | None:
    """None unless they suit the whole data, and the ranking of the sizes depends only on the number of rows.

    That of Cp does not, nor that of the extended BIC if forced columns can be aliased.
    """
    n_rows, width = design.n_rows, len(design.eps)
    if request.criterion in ("cp", "mallows_cp") or (request.criterion == "ebic" and problem.rules.forced):
        return None
    if not (width + SPARE_ROWS <= n_rows <= _MOST_CELLS // width and ordered.space.noise):
        return None
    searches = SmallSearches(design, problem, ordered, request)
    return searches if searches.choose([np.arange(n_rows)], _USUAL_WORK)[0][0] else None
