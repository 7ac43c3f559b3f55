"""Bayesian model averaging over every model."""

from concurrent.futures import Executor
from dataclasses import replace
from os import PathLike
from typing import Any, Unpack

from fastsubset.checks import check_count, check_number, check_probability
from fastsubset.data.design import read_design
from fastsubset.data.options import ProblemOptions
from fastsubset.linear.averaging import find_posterior
from fastsubset.linear.criteria import Criteria
from fastsubset.linear.likeliest import USUAL_MODELS
from fastsubset.linear.ordering import order_problem
from fastsubset.linear.priors import CRITERIA, ModelPrior, Prior, read_prior
from fastsubset.linear.saving import solving
from fastsubset.results.average import Average
from fastsubset.running.job import Interrupted, interruptible
from fastsubset.running.options import read_run


@interruptible
def model_average(
    X: Any,
    y: Any = None,
    *,
    prior: str | None = None,
    g: float | None = None,
    model_prior: ModelPrior = "uniform",
    max_error: float = 0.0,
    max_size: int | None = None,
    n_best: int | None = None,
    cover: float | None = None,
    n_jobs: int | None = None,
    progress: bool | None = None,
    time_limit: float | None = None,
    checkpoint: str | PathLike[str] | None = None,
    executor: Executor | None = None,
    **options: Unpack[ProblemOptions],
) -> Average:
    """Weigh every admissible model by its posterior probability, without sampling.

    Parameters
    ----------
    X, y
        As in `best_subset`.
    prior : {"g", "hyper-g", "zellner-siow", "bic", "aic", "aicc"}, optional
        Zellner's g-prior, which shrinks slopes by g/(1 + g); the same with a prior on g; or least-squares fits
        weighted by exp(-criterion/2). The default is "g", and with a `family` "bic".
    g : float, optional
        By default the number of rows.
    model_prior : "uniform", float or (a, b)
        Equal for all models; a probability with which each free term enters; or that probability drawn from
        Beta(a, b). It is renormalised over the admissible models.
    max_error : float
        Skip models of provably little weight, as long as no probability changes by more than this.
    max_size : int, optional
        The most columns in a model, counting forced ones but not the intercept.
    n_best : int, optional
        How many of the likeliest models to report; by default 10.
    cover : float, optional
        Report instead the fewest models that have this much probability. `n_best` then only caps the list.
    n_jobs, progress
        As in `best_subset`. The result does not depend on the number of threads.
    time_limit : float, optional
        Return after this many seconds with a bound on the error; a ValueError if there is no useful one yet.
    checkpoint, executor
        As in `best_subset`.
    **options
        `data`, `intercept`, `weights`, `include`, `exclude`, `groups`, `requires`, `exclusive` and `missing`,
        which describe the problem. See docs/data.md. With `family`, `offset` and `dispersion`, the prior must
        be a criterion. See docs/glm.md.

    Returns
    -------
    Average
        Inclusion probabilities, averaged coefficients, the posterior of size, and the likeliest models.

    Raises
    ------
    Interrupted
        On Ctrl-C: a `KeyboardInterrupt` whose `result` is the best bounded average so far, or None.

    Examples
    --------
    >>> import numpy as np
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(200, 20))
    >>> y = X[:, 3] - 2 * X[:, 17] + rng.normal(size=200)
    >>> average = model_average(X, y, model_prior=(1, 1))
    >>> average.median_columns, average.inclusion[[3, 17]].round(6)
    ((3, 17), array([1., 1.]))
    """
    run = read_run(n_jobs, progress, time_limit, checkpoint, executor)
    max_error = check_number("max_error", max_error, 0.0, 0.5)
    cover = None if cover is None else check_probability("cover", cover)
    n_best = check_count("n_best", n_best, 1) if n_best is not None else None if cover else USUAL_MODELS
    max_size = None if max_size is None else check_count("max_size", max_size)
    design = read_design(X, y, options, caller="model_average", refuse=("ridge", "sigma2"), any_family=True)
    family = design.schema.coding.name
    if prior is None:
        prior = "g" if family == "gaussian" or g is not None else "bic"
    settings = read_prior(prior, g, model_prior)
    if family != "gaussian" and settings[0] not in CRITERIA:
        raise ValueError(
            f"family={family!r} needs prior='bic', 'aic' or 'aicc'. The {settings[0]} prior belongs to least squares."
        )
    asked = dict(zip(("prior", "g", "model_prior"), settings, strict=True))
    asked.update(max_error=max_error, max_size=max_size, n_best=n_best, **({"cover": cover} if cover else {}))
    with solving(design, run, "model_average", asked) as problem:
        ordered = order_problem(problem)
        if family == "gaussian":
            belief = Prior.of(*settings, Criteria.of(problem, ordered.full))
            belief.check(max_size)
            posterior = find_posterior(problem, ordered, belief, max_size, n_best, max_error, run, cover)
            average = Average.of(problem, ordered.full, belief, posterior, max_size)
        else:
            from fastsubset.glm import averaging
            from fastsubset.glm.problem import GLMProblem
            from fastsubset.results.glm_average import GLMAverage

            glm = GLMProblem.of(design, problem, ordered)
            belief = Prior.of(*settings, glm.criteria)
            belief.check(max_size)
            found = averaging.find_posterior(glm, belief, max_size, n_best, max_error, run, cover)
            average = GLMAverage.of_fits(glm, belief, found, max_size)
    # The search's factor is a triangle, where the problem's own may be the rows.
    triangle = ordered.space.factor[:, [*ordered.space.rules.column_at, -1]]
    average = replace(average, _cover=cover, _problem=replace(problem, factor=triangle), _n_jobs=run.n_jobs)
    if average.stopped_by == "interrupt":
        raise Interrupted(average)
    return average
