"""What each term adds to R², on average over the subsets of each size."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from fastsubset.arrays import Floats, Ints
from fastsubset.kernels.exact_sum import UNIT, exact_totals
from fastsubset.kernels.gray.shapley import new_shapley_visitor
from fastsubset.kernels.gray.walk import new_walker, walk_tasks
from fastsubset.kernels.qr import qr_workspace_for
from fastsubset.kernels.subsets import Tasks
from fastsubset.linear.all_rss import free_term_of
from fastsubset.linear.ordering import OrderedProblem
from fastsubset.linear.problem import Problem
from fastsubset.running.job import Interrupted, Sum
from fastsubset.running.options import Run
from fastsubset.running.progress import WALK_RATE, check_duration, expected_seconds
from fastsubset.running.runner import run_job

_RATE = WALK_RATE / 1.6
_HOPELESS_TERMS = 64


class ShapleySum(Sum):
    def __init__(self, problem: Problem, ordered: OrderedProblem) -> None:
        self._n_terms, self._free_term = problem.n_free_terms, free_term_of(problem, ordered)
        super().__init__(ordered.space.rules, 1, (self._n_terms + 1) ** 2)
        self.space = ordered.space

    def new_workspace(self) -> Any:
        visitor = new_shapley_visitor(self._free_term, self._n_terms)
        return qr_workspace_for(self.space, self.stop), new_walker(self.space.rules), visitor

    def add_up(self, stack: Tasks, workspace: Any, exact_sum: Ints, budget: int) -> None:
        qr, walker, visitor = workspace
        walk_tasks(self.space, stack, qr, walker, visitor._replace(exact_sum=exact_sum), budget)

    def named_rows(self) -> dict[str, list[int]]:
        return {"rss": list(range(len(self.exact_sum)))}


def find_dominance(problem: Problem, ordered: OrderedProblem, run: Run) -> tuple[Floats, float]:
    """gains[t, k], the mean gain in R² from adding free term t to k others; and the R² of the forced terms."""
    n_terms = problem.n_free_terms
    count = 2.0 ** min(n_terms, 500)
    advice = "Put columns in groups, or exclude some: each term fewer halves the time."
    waiting = (
        run
        if n_terms <= _HOPELESS_TERMS
        else replace(run, time_limit=math.inf, checkpoint=None, executor=None)
    )
    check_duration("shapley_r2", count, count / _RATE, waiting, advice)
    job = ShapleySum(problem, ordered)
    check_duration(
        "shapley_r2",
        count,
        expected_seconds(job, job.task(ordered.root), count / _RATE, run, ordered.space.independent),
        run,
        advice,
    )
    unfinished, stopped_by = run_job(job, [job.task(ordered.root)], run)
    if stopped_by == "interrupt":
        raise Interrupted()
    if stopped_by:
        done = 1 - sum(map(job.count_subsets, unfinished)) / count
        raise ValueError(
            f"time_limit={run.time_limit:g} ran out after {100 * done:.3g}% of the subsets, and the shares need "
            f"them all.{run.how_to_resume or ' ' + advice}"
        )

    sums, width = exact_totals(job.exact_sum), n_terms + 1
    *holding, total = (sums[start : start + width] for start in range(0, len(sums), width))
    gains = [
        [(total[k] - own[k] - own[k + 1]) / (UNIT * math.comb(n_terms - 1, k)) for k in range(n_terms)]
        for own in holding
    ]
    forced_r2 = max(1 - total[0] / UNIT, 0.0) if problem.rules.forced else 0.0
    # Spans of nearly dependent subsets can make a gain truly negative, and the sum needs it.
    table = np.reshape(gains, (n_terms, n_terms))
    return np.where(table < -1e-11, table, np.maximum(table, 0.0)), forced_r2
