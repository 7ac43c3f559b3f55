"""The part of the suite `everything` whose inputs are very tall, very many, very wide, or long to report."""

import multiprocessing
import re
import tempfile
import tracemalloc
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import fastsubset as fs
from benchmarks.baselines import in_r, ridge_cv
from benchmarks.measure import Settings, duration, print_table, timed, times
from benchmarks.problems import DataSet, compile_searches, refit_rss, simulate
from benchmarks.selection import normal_data

_BESIDE_BASELINE = ["Call", "Time", "Baseline", "Its time", "Ratio"]
_STUDY_CALLS, _WORKERS = 10_000, 2


def run(settings: Settings) -> None:
    for name, caption, header, rows in (
        (
            "tall",
            "`best_subset` on 30 columns. Extra memory is the peak of Python's and NumPy's, as a share of X.",
            ["X", "200,000 rows", "2,000,000 rows", "Ratio", "On one thread", "Extra memory"],
            tall,
        ),
        (
            "study",
            f"{_STUDY_CALLS:,} calls of `best_subset(X, y).best()` at n = 100, p = 12.",
            ["Made from", "Wall time a call", "Slowest worker's own time a call"],
            study,
        ),
        ("wide", "200 rows and 5,000 columns.", _BESIDE_BASELINE, wide),
        ("long", "Long answers, and short ones from many columns.", _BESIDE_BASELINE, long_answers),
    ):
        if re.search(settings.only, name):
            compile_searches()
            print_table(caption, header, rows(settings))


def tall(settings: Settings) -> Iterator[list[str]]:
    def forms(X: np.ndarray, path: Path) -> Iterator[tuple[str, Any]]:
        for dtype in ("float64", "float32"):
            for order in ("C", "F"):
                yield f"{dtype}, {order} order", X.astype(dtype, order=order, copy=False)
        np.save(path, X)
        yield "float64, memory-mapped", np.load(path, mmap_mode="r")
        yield "pandas", pd.DataFrame(X)

    _, X, y = normal_data(2_000_000, 30)
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        both = forms(X[:200_000], Path(folder, "short.npy")), forms(X, Path(folder, "tall.npy"))
        for (name, short), (_, whole) in zip(*both, strict=True):
            fs.best_subset(short, y[:200_000])
            few, many = (timed(fs.best_subset, rows, y[: len(rows)]).seconds for rows in (short, whole))
            tracemalloc.start()
            fs.best_subset(whole, y)
            peak = tracemalloc.get_traced_memory()[1]
            tracemalloc.stop()
            yield [
                name,
                duration(few),
                duration(many),
                times(many / few),
                duration(timed(fs.best_subset, whole, y, n_jobs=1).seconds),
                f"{peak / np.asarray(whole).nbytes:.1%}",
            ]


def simulations(count: int) -> float:
    """The seconds that a call takes in this worker, once it has loaded the kernels."""
    samples = [simulate(12, n=100, seed=seed) for seed in range(20)]
    fs.best_subset(*samples[0])

    def calls() -> None:
        for call in range(count):
            fs.best_subset(*samples[call % len(samples)]).best()

    return timed(calls, budget=0).seconds / count


def study(settings: Settings) -> Iterator[list[str]]:
    from joblib import Parallel, delayed

    shares = [_STUDY_CALLS // _WORKERS] * _WORKERS

    def on(pool: Any) -> list[float]:
        with pool:
            return list(pool.map(simulations, shares))

    ways = {
        "One thread": lambda: [simulations(_STUDY_CALLS)],
        f"{_WORKERS} threads": lambda: on(ThreadPoolExecutor(_WORKERS)),
    }
    if "fork" in multiprocessing.get_all_start_methods():
        context = multiprocessing.get_context("fork")
        ways[f"{_WORKERS} forked processes"] = lambda: on(ProcessPoolExecutor(_WORKERS, context))
    ways[f"{_WORKERS} joblib workers"] = lambda: Parallel(_WORKERS)(map(delayed(simulations), shares))
    for name, way in ways.items():
        seconds, own = timed(way, budget=0)
        yield [name, duration(seconds / _STUDY_CALLS), duration(max(own))]


def beside(baseline: tuple[str, float], data: DataSet, function: str, **options: Any) -> list[str]:
    call = getattr(fs, function)
    call(data.X[:, :14], data.y, **options)
    seconds = timed(call, data.X, data.y, **options).seconds
    arguments = "".join(f", {name}={value!r}" for name, value in options.items())
    name, its_time = baseline
    label = f"`{function}(X, y{arguments})`, p = {data.X.shape[1]:,}"
    return [label, duration(seconds), name, duration(its_time), times(its_time / seconds)]


def wide(settings: Settings) -> Iterator[list[str]]:
    from sklearn.linear_model import OrthogonalMatchingPursuit

    data = normal_data(200, 5000)
    gram = "X'X alone, in NumPy", timed(np.matmul, data.X.T, data.X).seconds
    yield beside(gram, data, "best_subset", max_size=2)
    yield beside(gram, data, "best_subset", max_size=2, method="exhaustive")
    for steps in (10, 100):
        pursuit = timed(OrthogonalMatchingPursuit(n_nonzero_coefs=steps).fit, data.X, data.y).seconds
        yield beside(
            ("`OrthogonalMatchingPursuit`, a cruder search", pursuit), data, "stepwise", max_size=steps
        )
    for function in ("ridge", "ridge_path"):
        yield beside(ridge_cv(data, settings), data, function)


def long_answers(settings: Settings) -> Iterator[list[str]]:
    data = DataSet("long", *simulate(24))
    refit = timed(refit_rss, data.X, data.y, range(12), budget=0.05).seconds
    for options in ({"criterion": "bic"}, {}):
        kept = len(fs.best_subset(data.X, data.y, n_best=10_000, **options).sizes)
        baseline = f"`lstsq` on only the {kept:,} models kept", kept * refit
        yield beside(baseline, data, "best_subset", n_best=10_000, **options)

    for p, max_size in ((60, 5), (150, 3)):
        data = DataSet("short", *simulate(p))
        baseline = in_r("lmSubsets", data, settings, max_size)
        yield beside(baseline, data, "best_subset", max_size=max_size, method="exhaustive")
