"""The search for the best subsets of a prepared problem."""

import contextlib
import math
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import TypeAlias

import numpy as np

from fastsubset.arrays import Floats
from fastsubset.kernels.gray.walk import BLOCK
from fastsubset.kernels.incumbents import Incumbents
from fastsubset.linear.criteria import Criteria
from fastsubset.linear.dependencies import next_copies
from fastsubset.linear.engines import Engine, PrunedSearch, WalkSearch
from fastsubset.linear.heuristics import Heuristics
from fastsubset.linear.ordering import OrderedProblem, leave_unordered, order_problem
from fastsubset.linear.problem import Problem
from fastsubset.linear.stepwise import find_path
from fastsubset.linear.wide.problem import WideProblem, wide_problem
from fastsubset.linear.wide.search import search_rows
from fastsubset.resources import check_fits, free_bytes
from fastsubset.running.job import Task
from fastsubset.running.options import Run
from fastsubset.running.progress import WALK_RATE, check_duration, expected_seconds, probed_seconds
from fastsubset.running.runner import Ending, run_job
from fastsubset.subsets.incumbents import ranked_models, sizes_searched
from fastsubset.subsets.request import Outcome, Request
from fastsubset.subsets.rules import count_by_size
from fastsubset.subsets.search import ranking_by_size

# With more dependencies than this, the walk may have to split its tasks so finely that it does not pay.
_MOST_REDUNDANT = 8
_STEP_IN_PYTHON = 50_000  # nanoseconds
# Seconds: to order wide data, for each cell and row; and that any search may take over its limit.
_ORDERING, _A_MOMENT = 6e-10, 0.2
# With more columns, their cross products may not fit in memory.
_ALWAYS_SQUARED = 5000
# No model fits better than the full one. Its RSS comes from another order of reflections than a refit's does.
_FULL_RSS_MARGIN = 1 - 1e-3


Prepared: TypeAlias = OrderedProblem | WideProblem


def prepare_search(problem: Problem, request: Request, portable: bool = False) -> Prepared:
    """What `find_best` needs. Ordering many columns takes long, so it is skipped, or put off until there is time.

    A `portable` search has a checkpoint or an executor.
    """
    if wide := wide_problem(problem, request, portable):
        return wide
    may_wait = request.method != "exhaustive" and not (portable or problem.ridge)
    is_large = _ordering_seconds(problem) > _A_MOMENT or len(problem.schema.columns) > _ALWAYS_SQUARED
    return (leave_unordered(problem) if may_wait and is_large else None) or order_problem(problem)


def _ordering_seconds(problem: Problem) -> float:
    return _ORDERING * problem.factor.size * len(problem.factor)


def _no_proof_in_reach(problem: Problem, n_picks: int, run: Run) -> bool:
    """Whether a limited search had better spend all its time on good models."""
    if _pruning_bytes(len(problem.schema.columns), n_picks, run) > free_bytes():
        return min(run.time_limit, run.work_limit) < math.inf
    return 2 * _ordering_seconds(problem) > run.time_limit - run.elapsed


def _pruning_bytes(n_columns: int, n_picks: int, run: Run) -> int:
    return 8 * n_columns**2 * (0 if n_picks <= 1 else 1 if n_picks == 2 else 2 * run.n_jobs)


def find_best(problem: Problem, ordered: Prepared, request: Request, run: Run) -> Outcome:
    """Search. After Ctrl-C the outcome so far is returned, with `stopped_by` saying so."""
    counted = problem
    if request.method != "exhaustive" and problem.rules.requires and not problem.rules.exclusive:
        # Counting a hierarchy can take longer than searching it, and a size that it rules out is soon seen to be.
        counted = replace(problem, rules=replace(problem.rules, requires=()))
    if isinstance(ordered, OrderedProblem):
        ordered.check_forced(problem)
    counts = counts_wanted(counted, ordered, request)
    criteria = None if request.criterion is None else Criteria.of(problem, ordered.full)
    ranking = None if criteria is None else ranking_by_size(criteria, request, counts)
    if isinstance(ordered, WideProblem):
        return search_rows(
            ordered, counts, request, run, lambda: find_best(problem, order_problem(problem), request, run)
        )
    n_picks = len(counts) - 1 - ordered.full.forced_rank
    if ordered.space.band > 1 and not _no_proof_in_reach(problem, n_picks, run):
        _check_memory(ordered, n_picks, run)
        return find_best(problem, order_problem(problem), request, run)
    copies = next_copies(ordered.space, ordered.dependencies) if ordered.dependencies else {}
    paths = partial(_stepwise_paths, problem, ordered, request, run, len(counts) - 1)
    ordered = ordered.avoiding_dependencies(only_first=request.n_best == 1, with_copies=False)

    job = choose_engine(
        problem, ordered, request, ordered.new_incumbents(request.n_best, counts, ranking), run
    )
    root = job.task(ordered.root)
    root.bounds[:] = ordered.full.rss * _FULL_RSS_MARGIN if ordered.space.independent else 0.0
    heuristics = Heuristics(job, root, run, paths)
    if job.has_long_steps:  # it may prove nothing in time, but the smallest size has only one model
        job.offer([tuple(np.flatnonzero(np.isin(problem.schema.term_of, problem.rules.forced)).tolist())])
        job.proved.add(ordered.full.smallest)
    ending, walked = _run(job, root, run, heuristics, _patience(problem, request, run))
    if ending.unfinished:
        heuristics.fill_vacancies()
    if copies and request.n_best > 1:
        _offer_copies(job, copies)
    return job.outcome(
        request, "exhaustive" if walked or request.method == "exhaustive" else "pruned", *ending
    )


def _run(job: Engine, root: Task, run: Run, heuristics: Heuristics, patience: float) -> tuple[Ending, bool]:
    """Run the job, or a walk instead once the job has taken as long as that would. Also says if a walk ended it."""
    ending = Ending([root], None)
    try:
        if job.space.band > 1:
            heuristics.search_to_limit()
            return Ending([root], "time_limit"), False
        heuristics.seed()
        heuristics.search_first()
        if job.has_long_steps and run.work_limit < math.inf and not run.in_sight:
            return Ending([root], "time_limit"), False  # a budget of work cannot cut a long step short
        ending = run_job(job, [root], run, heuristics.spend, patience=patience)
        if (
            ending.stopped_by == "time_limit"
            and probed_seconds(job, ending.unfinished, run.in_sight) < run.in_sight
        ):
            ending = run_job(job, ending.unfinished, replace(run, work_limit=math.inf), heuristics.spend)
        if ending.stopped_by == "patience":
            walk = WalkSearch(job.space, job.incumbents)
            if (more := 1e9 * probed_seconds(walk, [root]) - job.spent) > 0:
                ending = run_job(job, ending.unfinished, run, heuristics.spend, patience=more)
    except KeyboardInterrupt:  # outside the runner
        return ending._replace(stopped_by="interrupt"), False
    if ending.stopped_by != "patience":
        return ending, False
    # If the walk is stopped too, the bounds of the pruned search still hold.
    stopped_by = run_job(walk, [root], run).stopped_by
    return Ending(ending.unfinished if stopped_by else [], stopped_by), not stopped_by


def _stepwise_paths(
    problem: Problem, ordered: OrderedProblem, request: Request, run: Run, largest: int, affordable: float
) -> Iterator[tuple[Outcome, float]]:
    """Those that `stepwise` would take, so that no stopped search is worse than they are; with their rough work.

    Where a path would take more work than is `affordable`, one from the empty model is cut short.
    """
    step = ordered.space.factor.size / 2 + _STEP_IN_PYTHON
    n_steps = min(largest, ordered.full.smallest + max(int(affordable / step), 1))
    if ordered.space.band > 1 and request.min_size * step < 0.5e9 * run.time_limit:
        n_steps = max(n_steps, request.min_size)  # nothing else would get that far
    forward = request if n_steps == largest else replace(request, min_size=0, max_size=n_steps)
    # The full model first sheds its redundant terms, each for a refit and a look at all the others.
    redundant = (ordered.n_columns - ordered.full.rank) * ordered.space.aliasing
    shedding = redundant * (ordered.space.factor.size * ordered.full.rank / 5 + 5000 * problem.n_free_terms)
    up, down = n_steps * step, 2 * ordered.n_columns * step + shedding
    paths: list[tuple[str, str | None, Request, float]]
    paths = [("forward", None, forward, up), ("backward", None, request, down)]
    if request.criterion is not None:
        paths = [("both", None, forward, up), ("both", "full", request, down), *paths]
    for direction, start, wanted, work in paths:
        if (direction != "backward" and not start) or work < affordable:
            with contextlib.suppress(ValueError):  # no such path exists
                yield find_path(problem, ordered, wanted, direction, start), work


def _patience(problem: Problem, request: Request, run: Run) -> float:
    """The work after which to weigh a walk instead. Pruning nearly always wins, but not where bounds are no use."""
    if request.method != "auto" or request.tolerance or run.checkpoint or run.executor:
        return math.inf
    if problem.n_free_terms > 42 or run.work_limit < math.inf:
        return math.inf
    # Even to probe a walk is to factor the columns several times.
    return 1e9 * max(2**problem.n_free_terms / WALK_RATE, 2 * _ordering_seconds(problem), 0.1)


def _offer_copies(job: Engine, next_copy: dict[int, int]) -> None:
    """The search took only the first of each set of copies. Each model kept leads to those that tie with it."""
    seen: set[tuple[int, ...]] = set()
    while new := set(ranked_models(job.incumbents)[0]) - seen:
        seen |= new
        variants = {
            tuple(sorted(next_copy[at] if at == moved else at for at in subset))
            for subset in new
            for moved in next_copy.keys() & subset
        }
        job.offer(variants)


def counts_wanted(problem: Problem, ordered: Prepared, request: Request) -> Floats:
    """How many models there can at most be of each size, up to the largest; 0 for a size that is not wanted."""
    request.check_room(ordered.full.forced_rank)
    possible = min(ordered.full.rank, max(int(problem.n) - problem.intercept, 0))
    if request.min_size > possible:
        raise ValueError(
            f"min_size={request.min_size} is too large: no model has more than {possible} independent columns."
        )
    largest = possible if request.max_size is None else min(request.max_size, possible)
    # A model's size is its number of columns, less up to this many that are aliased.
    flexible = np.count_nonzero(ordered.space.rules.flexible) if isinstance(ordered, OrderedProblem) else 0
    aliased = min(ordered.n_columns - ordered.full.rank, int(flexible))
    counts = count_by_size(problem.schema, problem.rules, largest + aliased)
    if aliased:
        counts = np.minimum(np.convolve(counts, np.ones(aliased + 1), "valid"), counts.sum())
    counts[: max(request.min_size, ordered.full.smallest)] = 0
    (sizes,) = counts.nonzero()
    if not len(sizes):
        raise ValueError(f"No model is admissible: the groups and rules allow no subset {request.sizes}.")
    return counts[: sizes[-1] + 1]


def subsets_within(problem: Problem, ordered: OrderedProblem, largest: int) -> Floats:
    """Roughly how many sets of terms have each size up to `largest`: what it takes to visit them."""
    forced_aliased = ordered.space.rules.n_forced - ordered.full.forced_rank
    if largest < ordered.full.rank or not ordered.space.aliasing or ordered.full.rank >= problem.n - 1:
        return count_by_size(problem.schema, problem.rules, largest + forced_aliased)[forced_aliased:]
    return count_by_size(problem.schema, problem.rules, ordered.n_columns)


def _exhaustive_engine(problem: Problem, ordered: OrderedProblem, tree: PrunedSearch, run: Run) -> Engine:
    """The walk, or else the `tree` without bounds, which visits only the sizes wanted, whichever is quicker.

    Refuses a search that would take over a day either way.
    """
    walk = WalkSearch(ordered.space, tree.incumbents)
    root, n_columns = walk.task(ordered.root), ordered.n_columns
    every = float(count_by_size(problem.schema, problem.rules, n_columns).sum())
    visited = subsets_within(problem, ordered, walk.n_sizes - 1)
    wanted = float(visited[sizes_searched(walk.incumbents)[0] :].sum())
    by_tree = wanted * (1e-9 + 1e-7 * (walk.n_sizes / (n_columns + 1)) ** 2)
    by_walk = min(float(visited.sum()) * BLOCK**2, every) / WALK_RATE
    if by_walk <= by_tree and n_columns - ordered.full.rank > _MOST_REDUNDANT and every < 1e20:
        by_walk = probed_seconds(walk, [root], by_tree)
    elif by_walk <= by_tree:
        by_walk = expected_seconds(walk, root, by_walk, run, ordered.space.independent)
        if ordered.space.independent:  # wide terms slow the tree more than the walk
            by_tree = max(by_tree, by_walk)
    if by_tree < by_walk and ordered.space.aliasing:
        by_tree = expected_seconds(tree, root, by_tree, run, independent=False)
    advice = "Use method='pruned', which proves the same models, or give a max_size or a time_limit."
    check_duration("method='exhaustive'", wanted, min(by_tree, by_walk), run, advice)
    return walk if by_walk <= by_tree else tree


def choose_engine(
    problem: Problem, ordered: OrderedProblem, request: Request, incumbents: Incumbents, run: Run
) -> Engine:
    if ordered.space.band > 1:  # it only fits the models that it is offered
        return PrunedSearch(ordered.space, incumbents, 0, 0, 0.0)
    n_columns, rank = ordered.n_columns, ordered.full.rank
    n_picks = len(incumbents.heap_range) - 1 - ordered.full.forced_rank
    widest_bound = n_columns if ordered.full.rss > 0 or rank < min(problem.n - 1, n_columns) else rank
    job: Engine = PrunedSearch(ordered.space, incumbents, n_picks, widest_bound, request.tolerance)
    if request.method == "exhaustive":
        job = _exhaustive_engine(
            problem, ordered, PrunedSearch(ordered.space, incumbents, n_picks, 0, 0.0), run
        )
    if isinstance(job, PrunedSearch):
        _check_memory(ordered, n_picks, run)
    return job


def _check_memory(ordered: OrderedProblem, n_picks: int, run: Run) -> None:
    needed = _pruning_bytes(ordered.n_columns, max(n_picks, min(n_picks + ordered.space.aliasing, 2)), run)
    advice = "Exclude columns, lower n_jobs, or give a time_limit for the best models that can be found."
    check_fits(needed, f"A search of {ordered.n_columns:,} columns", advice)
