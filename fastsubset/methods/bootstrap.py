"""How stable the choice of a model is."""

import math
import warnings
from collections import Counter
from collections.abc import Generator, Sequence
from concurrent.futures import Executor
from contextlib import closing
from dataclasses import replace
from functools import partial
from itertools import tee
from typing import Any, Unpack

import numpy as np

from fastsubset.arrays import Ints
from fastsubset.checks import check_count
from fastsubset.data.design import read_design
from fastsubset.data.options import ProblemOptions
from fastsubset.resampling.bootstrap import Choices, Selector, UnseenLevels, draw_rows
from fastsubset.resampling.folds import rows_by_label
from fastsubset.resampling.loop import each_resample
from fastsubset.resampling.selection import read_selector
from fastsubset.resources import check_fits
from fastsubset.results.bootstrap import Bootstrap
from fastsubset.results.selection import Selection
from fastsubset.running.job import Interrupted
from fastsubset.running.options import Run, read_run
from fastsubset.running.progress import DAY, counting
from fastsubset.stored import read_only
from fastsubset.subsets.request import read_request

_SMALL_AT_ONCE, _BATCHES_FOR_AN_EXECUTOR, _MOST_DRAWS = 128, 100, 1 << 18
_CLUSTERS = "a label for each row, or the name of a column of such labels"
# Seconds. Shorter searches are mostly Python, so threads would only wait for each other.
_MOSTLY_PYTHON = 1e-3
_COMPILING = 60.0  # seconds that the first search may take for that


def bootstrap(
    X: Any,
    y: Any = None,
    *,
    resamples: int = 1000,
    seed: int | None = 0,
    clusters: Any = None,
    selector: str = "best_subset",
    criterion: str | float | None = None,
    direction: str | None = None,
    p_enter: float | None = None,
    p_remove: float | None = None,
    min_size: int = 0,
    max_size: int | None = None,
    n_best: int = 10,
    n_jobs: int | None = None,
    progress: bool | None = None,
    time_limit: float | None = None,
    executor: Executor | None = None,
    **options: Unpack[ProblemOptions],
) -> Bootstrap:
    """Repeat the whole selection on resamples of the rows, to see how much the choice and the coefficients vary.

    Each resample gets the model that a search of its rows, repeated as drawn, would give as `best()`.

    Parameters
    ----------
    X, y
        As in `best_subset`.
    resamples, seed : int
        Of the n rows in use, resample b has `default_rng(seed).integers(n, size=(resamples, n))[b]`.
    clusters : array or column name, optional
        A label for each row, such as its subject. Whole clusters are then drawn, in the place of rows. A column of
        labels is no predictor, unless `include` or a formula names it.
    selector : {"best_subset", "stepwise", "forward", "backward"}
        How each resample picks its model. The last two are "stepwise" with that `direction`.
    criterion, min_size, max_size
        As in `best_subset` and `stepwise`. The default criterion is that of `Selection.best`.
    direction, p_enter, p_remove
        As in `stepwise`.
    n_best : int
        How many of the most frequent models to report.
    n_jobs, progress, executor
        As in `best_subset`. They share out the resamples, and the result does not depend on them.
    time_limit : float, optional
        Return after this many seconds with the resamples done so far, and a warning.
    **options
        `data`, `intercept`, `weights`, `include`, `exclude`, `groups`, `requires`, `exclusive`, `missing`, `sigma2`,
        `ridge`, `family`, `offset` and `dispersion`, which describe the problem. See docs/data.md. A row keeps its
        weight. `ridge` has no criterion, so it needs `min_size` and `max_size` to be equal.

    Returns
    -------
    Bootstrap
        The `inclusion` of each term, the `models` with their `frequency`, and `coef` with percentile `conf_int()`.

    Raises
    ------
    Interrupted
        On Ctrl-C: a `KeyboardInterrupt` whose `result` holds the resamples done so far, or is None.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(200, 5))
    >>> y = X[:, 1] - 2 * X[:, 3] + rng.normal(size=200)
    >>> stable = bootstrap(X, y, resamples=200)
    >>> stable.models[0].columns, stable.inclusion[[1, 3]]
    ((1, 3), array([1., 1.]))
    """
    run = read_run(n_jobs, progress, time_limit, executor=executor)
    resamples, n_best = check_count("resamples", resamples, 1), check_count("n_best", n_best, 1)
    seed = None if seed is None else check_count("seed", seed)
    name = read_selector(selector, direction)
    request = read_request(criterion, 1, min_size, max_size).with_thresholds(name, p_enter, p_remove)
    design = read_design(
        X, y, options, caller="bootstrap", row_labels={"clusters": clusters}, any_family=True
    )
    if design.ridge and request.min_size != request.max_size:
        raise ValueError(
            "No criterion is defined with ridge, so each resample needs one size. "
            "Give the same min_size and max_size; cross_validate can choose that size."
        )
    groups = None if clusters is None else rows_by_label(design, clusters, "clusters", _CLUSTERS)
    check_fits(24 * resamples * len(design.eps), f"Keeping {resamples:,} resamples", "Lower resamples.")

    chooser, parts = Selector(design, name, request), list[Choices]()
    with counting(resamples, "resamples", run) as count, design.schema.blaming(design.n_rows):
        selection = _search_all_rows(chooser, resamples, run)
        coding = UnseenLevels(design, chooser.whole)
        report = partial(_report, chooser, coding, selection, parts, groups, n_best)
        try:
            with closing(_choices(chooser, coding, groups, resamples, seed, run)) as batches:
                for part in batches:
                    parts.append(part)
                    count(len(part.size))
        except KeyboardInterrupt:
            raise Interrupted(report() if parts else None) from None
        except TimeoutError:
            if not parts:
                raise _too_long(resamples, run) from None
    if (found := report()).resamples < resamples:
        warnings.warn(
            f"time_limit={run.time_limit:g} left time for only {found.resamples:,} of the {resamples:,} resamples.",
            stacklevel=2,
        )
    return found


def _seconds_for_each(resamples: int, run: Run) -> float:
    """How long a resample may take one thread, for the job not to be refused."""
    return math.inf if run.open_ended else DAY * run.n_jobs / resamples


def _too_long(resamples: int, run: Run) -> ValueError:
    if run.time_limit < math.inf:
        return ValueError(
            f"time_limit={run.time_limit:g} ran out before the first resample was done. "
            "Raise it, lower max_size, or use selector='stepwise'."
        )
    return ValueError(
        f"{resamples:,} resamples would take over a day. "
        "Lower resamples or max_size, use selector='stepwise', or give an executor."
    )


def _search_all_rows(chooser: Selector, resamples: int, run: Run) -> Selection:
    limit = min(run.time_limit, max(_seconds_for_each(resamples, run) / run.n_jobs, _COMPILING))
    try:
        outcome = chooser.search(chooser.whole, replace(run, progress=False, time_limit=limit, executor=None))
    except TimeoutError:
        raise _too_long(resamples, run) from None
    return chooser.whole.report(outcome)


def _choices(
    chooser: Selector,
    coding: UnseenLevels,
    groups: Sequence[Ints] | None,
    resamples: int,
    seed: int | None,
    run: Run,
) -> Generator[Choices, None, None]:
    design = chooser.design
    if chooser.small:
        batch = min(_SMALL_AT_ONCE, -(-resamples // (4 * run.n_jobs)))
    else:
        batch = -(-resamples // _BATCHES_FOR_AN_EXECUTOR) if run.executor else 1
    batch = min(batch, _MOST_DRAWS // design.n_rows + 1)
    to_search, searched = tee(draw_rows(design.n_rows, groups, resamples, seed, batch))

    def place(at: int) -> str:
        last = min(at * batch + batch, resamples)
        return f"resample {last}" if batch == 1 else f"one of the resamples {at * batch + 1} to {last}"

    side_by_side = (
        chooser.small is not None or run.executor is not None or _worth_threads(chooser, resamples, run)
    )
    parts = each_resample(
        chooser, to_search, -(-resamples // batch), run, place, side_by_side=side_by_side, share_time=False
    )
    with closing(parts):
        for part, draws in zip(parts, searched, strict=True):
            coding.recode(draws, part)
            yield part


def _worth_threads(chooser: Selector, resamples: int, run: Run) -> bool:
    """Whether a search is long enough to gain from a thread of its own. Refuses a job of over a day."""
    allowed = _seconds_for_each(resamples, run)
    if (seconds := chooser.seconds_alone(_MOSTLY_PYTHON if run.open_ended else allowed)) > allowed:
        raise _too_long(resamples, run)
    return seconds > _MOSTLY_PYTHON


def _report(
    chooser: Selector,
    coding: UnseenLevels,
    selection: Selection,
    parts: list[Choices],
    groups: Sequence[Ints] | None,
    n_best: int,
) -> Bootstrap:
    chosen, coef, unbounded, _ = map(np.concatenate, zip(*parts, strict=True))
    coef[unbounded] = np.copysign(np.inf, coef[unbounded])
    tally = Counter(chosen.view(f"V{chosen.shape[1]}").ravel().tolist())
    commonest, whole = tally.most_common(n_best), chooser.whole
    subsets = [tuple(coding.columns(terms)) for terms, _ in commonest]
    unfitted: Any = [None] * len(subsets)
    return Bootstrap(
        selection=selection,
        chosen=read_only(chosen),
        coef=read_only(coef[:, :-1]),
        intercept=read_only(coef[:, -1]),
        models=whole.report(replace(selection._outcome, subsets=subsets, objectives=unfitted)).models,
        frequency=read_only(np.array([count for _, count in commonest]) / len(chosen)),
        n_models=len(tally),
        n_clusters=None if groups is None else len(groups),
    )
