"""Several regression methods on the same folds."""

import warnings
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import cached_property, partial
from operator import itemgetter
from typing import Any, Unpack

import numpy as np

from fastsubset.arrays import Floats
from fastsubset.checks import check_choice, check_count
from fastsubset.data.design import Design
from fastsubset.data.options import ProblemOptions
from fastsubset.linear.best import find_best
from fastsubset.linear.criteria import Criteria
from fastsubset.linear.ordering import order_problem
from fastsubset.linear.problem import Problem, reduce
from fastsubset.optional import require
from fastsubset.resampling import tuning
from fastsubset.resampling.folds import Fold, read_folds, read_split_design
from fastsubset.resampling.loop import each_resample, share_of
from fastsubset.resampling.selection import score_fold
from fastsubset.resampling.tuning import Score, Trial
from fastsubset.results.validation import SETTINGS, Comparison
from fastsubset.running.job import Interrupted
from fastsubset.running.options import Run, read_run
from fastsubset.running.progress import counting
from fastsubset.stored import read_only
from fastsubset.subsets.request import Request, read_request
from fastsubset.subsets.rules import count_by_size

_WORK_A_SEARCH = 5e8  # in the kernels' rough nanoseconds
# So few subsets take about a second at worst, and need no limit.
_FEW_SUBSETS = 2**30
_SELECTORS = {"best subset", "stepwise"}
_FROM_SKLEARN = {"PCR": "decomposition", "PLS": "cross_decomposition"}


def compare(
    X: Any,
    y: Any = None,
    *,
    folds: Any = 10,
    seed: int | None = 0,
    methods: Iterable[str] | None = None,
    inner_folds: int = 5,
    max_size: int | None = None,
    n_jobs: int | None = None,
    progress: bool | None = None,
    time_limit: float | None = None,
    **options: Unpack[ProblemOptions],
) -> Comparison:
    """Estimate the prediction errors of several methods on the same folds, tuning each inside every fold.

    Parameters
    ----------
    X, y, folds, seed, n_jobs, progress
        As in `cross_validate`.
    methods : list of str, optional
        Some of "least squares", "best subset", "stepwise" (forward), "ridge", "lasso", "PCR" and "PLS"; by
        default all. The last two need scikit-learn.
    inner_folds : int
        Into how many random folds each training set is split, to tune the methods. Ridge is tuned by
        leave-one-out error instead.
    max_size : int, optional
        The largest model for best subset and stepwise. With n - 1 columns or more for n rows, the
        default is n/log n.
    time_limit : float, optional
        Seconds for the whole call. The other methods always finish, and the best-subset searches share what
        is left. By default they finish if there are at most 2^30 subsets, and else each gets a fixed amount
        of work, which gives the same result on every run; `math.inf` lets them all finish. If one is cut
        short, a warning says so and the result has `exact=False`.
    **options
        `data`, `intercept`, `weights`, `exclude` and `missing` apply to all methods. `include`, `groups`,
        `requires` and `exclusive` bind best subset and stepwise. See docs/data.md.

    Returns
    -------
    Comparison
        `mse` and `se` for each of `methods`.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(50, 20))
    >>> y = 3 * X[:, 0] + rng.normal(size=50)
    >>> compare(X, y, folds=5, methods=["least squares", "best subset", "ridge"]).best_method
    'best subset'
    """
    run, request = read_run(n_jobs, progress, time_limit), read_request(max_size=max_size)
    names, inner_folds = _read_methods(methods), check_count("inner_folds", inner_folds, 2)
    design, splits = read_split_design(
        X, y, options, folds, seed, caller="compare", refuse=("ridge", "sigma2")
    )
    whole = reduce(design)
    # Drawn once, so that every method is tuned on the same inner folds.
    inner_seed = int(np.random.default_rng().integers(1 << 62)) if seed is None else seed
    selectors = _Selectors(whole, request, run, len(splits) * (inner_folds + 1), time_limit is None)
    scorers: dict[str, Callable[[Trial], Score]] = {
        "least squares": tuning.least_squares,
        "best subset": selectors.best_subset,
        "stepwise": selectors.forward,
        "ridge": tuning.ridge,
        "lasso": tuning.lasso,
        "PCR": tuning.pcr,
        "PLS": tuning.pls,
    }

    unit = whole.response_spread
    errors, settings = np.empty((2, len(splits), len(names)))
    weights = np.empty(len(splits))
    # Only a subset can need the spare columns. The searches go last, to have whatever time is left.
    stages = (
        (design.without_spares(), [name for name in names if name not in _SELECTORS]),
        (design, [name for name in names if name in _SELECTORS]),
    )

    def score(coded: Design, stage: list[str], item: tuple[int, Fold], _: Run) -> float:
        fold, outer = item
        trial = tuning.trial_of(outer, coded.take(splits[fold][0]), inner_folds, inner_seed)
        for name in stage:
            setting, squares = scorers[name](trial)
            at = fold, names.index(name)
            settings[at], errors[at] = setting, outer.mean_error(squares, unit)
            count()
        return outer.held_out.weight

    with counting(len(splits) * len(names), "fits", run) as count, design.schema.blaming(design.n_rows):
        for coded, stage in filter(itemgetter(1), stages):
            outer_folds = enumerate(read_folds(coded, splits)[1])
            weights[:] = list(each_resample(partial(score, coded, stage), outer_folds, len(splits), run))

    remarks = selectors.remarks(names)
    if selectors.gap:
        warnings.warn(remarks[-1], stacklevel=2)
    return Comparison(
        methods=names,
        n=design.n_rows,
        fold_weights=read_only(weights),
        gap=selectors.gap,
        remarks=remarks,
        dropped_rows=design.dropped_rows,
        _dropped_by=design.schema.dropped_by,
        _errors=read_only(errors),
        _unit=unit,
        _settings=read_only(settings),
    )


def _read_methods(methods: Any) -> tuple[str, ...]:
    if methods is None:
        methods = SETTINGS
    elif isinstance(methods, str) or not isinstance(methods, Iterable):
        methods = [methods]
    names = tuple(dict.fromkeys(check_choice("methods", name, SETTINGS) for name in methods))
    if not names:
        raise ValueError("methods is empty: name at least one, or leave it out for all.")
    for name in _FROM_SKLEARN.keys() & names:
        require(f"sklearn.{_FROM_SKLEARN[name]}", "sklearn")
    return names


class _Selectors:
    """Best subset and forward selection, with the size tuned, and the time that the searches may take."""

    def __init__(self, whole: Problem, request: Request, run: Run, n_searches: int, automatic: bool) -> None:
        self._whole, self._ordered = whole, order_problem(whole)
        self._run, self._searches_left, self._automatic = run, n_searches, automatic
        self._gaps: list[float] = []
        self._criteria = criteria = Criteria.of(whole, self._ordered.full)
        smallest = self._ordered.full.smallest
        self._capped = request.max_size is None and criteria.wide
        largest = criteria.size_cap() if request.max_size is None else request.max_size
        if request.max_size is not None and largest < smallest:
            raise ValueError(f"max_size={largest} is less than the {smallest} columns that include forces.")
        self._sizes = np.arange(smallest, max(min(largest, self._ordered.full.rank), smallest) + 1)
        self._request = replace(request, max_size=int(self._sizes[-1]))

    @cached_property
    def _budgeted(self) -> bool:
        return (
            self._automatic
            and count_by_size(self._whole.schema, self._whole.rules, int(self._sizes[-1])).sum()
            > _FEW_SUBSETS
        )

    @property
    def gap(self) -> float:
        return max(self._gaps, default=0.0)

    def forward(self, trial: Trial) -> Score:
        return tuning.tune(trial, self._sizes, lambda fold: self._errors(fold, "forward", self._run)[0])

    def best_subset(self, trial: Trial) -> Score:
        if (
            not self._gaps
        ):  # Loading or compiling the kernels must not use up a search's time, or ignore Ctrl-C.
            outcome = find_best(
                self._whole, self._ordered, self._request, replace(self._run, progress=False, time_limit=0.0)
            )
            if outcome.stopped_by == "interrupt":
                raise Interrupted
        folds = [*trial.inner, trial.outer]
        if self._budgeted:  # such a search keeps to one thread, so several run side by side
            run = replace(self._run, progress=False, work_limit=_WORK_A_SEARCH)
            with ThreadPoolExecutor(self._run.n_jobs, thread_name_prefix="fastsubset") as threads:
                found = list(threads.map(lambda fold: self._errors(fold, "best_subset", run), folds))
        else:
            found = list(map(self._search_in_time, folds))
        self._gaps += [gap for _, gap in found]
        errors = {id(fold): squares for fold, (squares, _) in zip(folds, found, strict=True)}
        return tuning.tune(trial, self._sizes, lambda fold: errors[id(fold)])

    def remarks(self, names: tuple[str, ...]) -> tuple[str, ...]:
        remarks = []
        n_columns = self._ordered.n_columns - len(self._whole.schema.spare)
        if self._ordered.full.rank < n_columns and "least squares" in names:
            remarks.append("Many least-squares fits are equally good here; that of least norm was taken.")
        if self._capped and _SELECTORS.intersection(names):
            remarks.append(f"Subsets had at most {self._sizes[-1]} columns (n/log n); max_size changes that.")
        if self.gap:
            remarks.append(
                f"Not exact: {np.count_nonzero(self._gaps)} of the {len(self._gaps)} best-subset searches "
                "ran out of time and gave the best models found by then. Raise time_limit or lower max_size."
            )
        return tuple(remarks)

    def _search_in_time(self, fold: Fold) -> tuple[Floats, float]:
        self._searches_left -= 1
        return self._errors(fold, "best_subset", share_of(self._run, self._searches_left + 1))

    def _errors(self, fold: Fold, selector: str, run: Run) -> tuple[Floats, float]:
        return score_fold(fold, self._sizes, selector, self._request, run)
