"""The provably best subsets."""

from concurrent.futures import Executor
from functools import partial
from os import PathLike
from typing import Any, Unpack

from fastsubset.data.design import read_design
from fastsubset.data.options import ProblemOptions
from fastsubset.linear.saving import solving
from fastsubset.results.selection import Selection
from fastsubset.running.job import Interrupted, interruptible
from fastsubset.running.options import read_run
from fastsubset.solvers.choice import solver_for
from fastsubset.subsets.request import read_request
from fastsubset.subsets.within import find_within


@interruptible
def best_subset(
    X: Any,
    y: Any = None,
    *,
    criterion: str | float | None = None,
    n_best: int | None = None,
    within: float | None = None,
    min_size: int = 0,
    max_size: int | None = None,
    method: str = "auto",
    n_jobs: int | None = None,
    progress: bool | None = None,
    time_limit: float | None = None,
    tolerance: float = 0.0,
    checkpoint: str | PathLike[str] | None = None,
    executor: Executor | None = None,
    **options: Unpack[ProblemOptions],
) -> Selection:
    """Find the subsets of predictors with the least residual sum of squares, and prove that they are.

    Parameters
    ----------
    X : array, list, pandas or Polars frame, or formula
        The predictors, one row for each observation. A formula takes its columns from `data`.
    y : array, list, series or column name
        The response.
    criterion : {"bic", "aic", "aicc", "ebic", "cp", "mallows_cp", "adj_r2"} or float, optional
        Find the best models overall by this criterion, instead of the best of each size. That prunes far
        more. A number is the penalty for each parameter: 2 gives AIC.
    n_best : int, optional
        How many models to keep, of each size or overall. The default is 1, or with `within` no limit.
    within : float, optional
        With `criterion`: keep every model that is within this much of the best. If `n_best` cuts that list short,
        the result has `capped=True`.
    min_size, max_size : int
        Limits on the number of columns, counting forced ones but not the intercept.
    method : {"auto", "exhaustive", "pruned"}
        Visit every subset, or skip those that a bound rules out. The result is the same.
    n_jobs : int, optional
        Threads; by default, one for each core that the process may use.
    progress : bool, optional
        Whether to show a bar. By default it appears after two seconds, on a terminal or in a notebook.
    time_limit : float, optional
        Return after this many seconds with the best models so far, and a bound on how far off they are.
    tolerance : float
        Be content once no model can have an RSS more than this share below a reported one's.
    checkpoint : path, optional
        A file in which to save progress every few seconds. The same call resumes from it. See docs/checkpoints.md.
    executor : concurrent.futures.Executor, optional
        Workers to use in place of threads, such as Dask's `client.get_executor()`. See docs/clusters.md.
    **options
        `data`, `intercept`, `weights`, `include`, `exclude`, `groups`, `requires`, `exclusive`, `missing`,
        `ridge` and `sigma2`, which describe the problem. See docs/data.md. For logistic and Poisson models also
        `family`, `offset` and `dispersion`; the deviance then stands for the RSS. See docs/glm.md.

    Returns
    -------
    Selection
        The models, ordered by size and then RSS, or by the criterion.

    Raises
    ------
    Interrupted
        On Ctrl-C: a `KeyboardInterrupt` whose `result` holds the best models so far, or None if there are none.

    Examples
    --------
    >>> import numpy as np
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(200, 30))
    >>> y = X[:, 3] - 2 * X[:, 17] + 0.5 * rng.normal(size=200)
    >>> best_subset(X, y).best(size=2).columns
    (3, 17)
    """
    run = read_run(n_jobs, progress, time_limit, checkpoint, executor)
    request = read_request(criterion, n_best, min_size, max_size, method, tolerance, within)
    design = read_design(X, y, options, caller="best_subset", any_family=True)
    with solving(design, run, "best_subset", vars(request)) as problem:
        solver = solver_for(design, problem, request, portable=bool(run.checkpoint or run.executor))
        if within is None:
            outcome = solver.best(request, run)
        else:
            search = partial(solver.best, run=run)
            outcome = find_within(search, solver.criteria, request, at_once=checkpoint is not None)
    found = solver.report(outcome)
    if outcome.stopped_by == "interrupt":
        raise Interrupted(found)
    return found
