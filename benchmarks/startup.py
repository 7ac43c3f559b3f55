"""Starting a process."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import fastsubset as fs
from benchmarks.measure import Settings, duration, print_table, timed, times

# Numba caches only functions that have a source file.
_ONE_LINER = """
import numba, numpy as np
@numba.njit(cache=True)
def first(values): return values[0] + 1
first(np.ones(3))
"""
_SEARCH = """
import fastsubset as fs, numpy as np
rng = np.random.default_rng(0)
X = rng.normal(size=(100, {p}))
y = X[:, :3].sum(axis=1) + rng.normal(size=100)
fs.{call}
"""
_OTHER_CALLS = (
    "all_subsets(X, y)",
    "stepwise(X, y)",
    "cross_validate(X, y)",
    "bootstrap(X, y)",
    "ridge_path(X, y)",
    "model_average(X, y)",
    "shapley_r2(X, y)",
    "extreme_bounds(X, y, focus=0)",
    "posi(X, y)",
    'best_subset(X, y > 0, family="binomial")',
    'model_average(X, y > 0, family="binomial", prior="bic")',
)


def run(settings: Settings) -> None:
    with tempfile.TemporaryDirectory() as folder:
        print_table(
            "Whole processes, beside one that calls a cached one-line Numba function. "
            "A first run compiles into an empty cache.",
            ["Process", "Later runs", "Ratio", "First run", "Ratio"],
            processes(Path(folder), settings),
        )


def processes(folder: Path, settings: Settings) -> Iterator[list[str]]:
    def python(*arguments: object, cache: str = "") -> None:
        search_path = os.pathsep.join([str(Path(fs.__file__).parents[1]), os.environ.get("PYTHONPATH", "")])
        environment = os.environ | {
            "NUMBA_CACHE_DIR": str(folder / "cache" / cache),
            "PYTHONPATH": search_path,
            "PYTHONDONTWRITEBYTECODE": "",  # an installed package has its bytecode
        }
        subprocess.run(
            [sys.executable, *map(str, arguments)], env=environment, check=True, capture_output=True
        )

    def later(*arguments: object, cache: str = "") -> float:
        return timed(python, *arguments, cache=cache, budget=4.0 if settings.full else 1.5).seconds

    script = folder / "script.py"
    script.write_text(_ONE_LINER)
    python(script)
    baseline = later(script)
    yield ["The one-line function", duration(baseline), times(1), "", ""]
    for name, arguments in (
        ("`import fastsubset`", ["-c", "import fastsubset"]),
        ("`fastsubset --help`", ["-m", "fastsubset", "--help"]),
    ):
        seconds = later(*arguments)
        yield [name, duration(seconds), times(seconds / baseline), "", ""]

    calls = [("best_subset(X, y)", 30)]
    if settings.full:
        calls.append(('best_subset(X, y, method="exhaustive")', 30))
        calls += [(call, 12) for call in _OTHER_CALLS]
    for index, (call, p) in enumerate(calls):
        script.write_text(_SEARCH.format(call=call, p=p))
        first = timed(python, script, cache=str(index), budget=0).seconds
        warm = later(script, cache=str(index))
        yield [
            f"`{call}`, p = {p}",
            duration(warm),
            times(warm / baseline),
            duration(first),
            times(first / baseline),
        ]
