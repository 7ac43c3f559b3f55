"""Summing over every model."""

import math
import subprocess
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

import fastsubset as fs
from benchmarks.measure import Settings, Timed, duration, figure, print_table, rate, timed, times
from benchmarks.peers import installed_peers
from benchmarks.problems import compile_searches, simulate
from fastsubset.arrays import Floats
from fastsubset.running.options import usable_cores

ALONE = {"n_jobs": 1, "progress": False}


def run(settings: Settings) -> None:
    compile_searches()
    fs.model_average(*simulate(14))
    fs.shapley_r2(*simulate(14))
    version = installed_peers(("BMS",)).get("BMS")
    if version is None:
        print("\nThe R package BMS is not installed, and is left out.")
    if settings.growth:
        growth_regressions(settings.growth, version)
        return
    p = 31 if settings.full else 28
    print_table(
        f'One thread at p = {p}, beside `best_subset(X, y, method="exhaustive")`.',
        ["Truth", "Rows", "Plain walk", "`shapley_r2`", "Ratio", "`model_average`", "Ratio"],
        (beside_the_walk(p, truth, n) for truth, n in (("noise", 500), ("noise", 100_000), ("sparse", 500))),
    )
    print_table(
        "Nanoseconds a subset on one thread and 500 rows of noise, and the ratio to plain columns.",
        ["Terms", "The exhaustive search", "`shapley_r2`", "`model_average`"],
        over_factors(26 if settings.full else 22),
    )
    fs.model_average(*simulate(14), prior="hyper-g")
    print_table(
        f"The mixtures of g-priors on one thread at p = {p - 1}.",
        ["Truth", "Rows", '`"g"`', '`"hyper-g"`', "Ratio", '`"zellner-siow"`', "Ratio"],
        (beside_the_g_prior(p - 1, truth, n) for truth, n in (("noise", 100_000), ("sparse", 500))),
    )
    print_table(
        "`model_average` with a small `max_size`, on one thread and 200 rows of noise.",
        ["p", "`max_size`", "Models", "Time", "Models/s"],
        small_models([(60, 6), (200, 4), (1000, 2), *([(1000, 3)] if settings.full else [])]),
    )
    print_table(
        "`model_average` with `max_error`, on one thread: six effects, 10,000 rows, and a beta-binomial(1, 1) prior.",
        ["p", "`max_error`", "Error proved", "Time"],
        skipping(
            [(55, 1e-3), (55, 1e-6), (100, 1e-3), *([(55, 1e-9), (100, 1e-6)] if settings.full else [])]
        ),
    )
    if version:
        print_table(
            f"Enumeration by BMS {version} and by one thread of `model_average`, on 500 rows of noise.",
            ["p", "BMS", "Models/s", "fastsubset", "Models/s", "Ratio", "Largest difference"],
            (beside_bms(p) for p in ((15, 18, 22) if settings.full else (15, 17))),
        )


def beside_the_g_prior(p: int, truth: str, n: int) -> list[object]:
    X, y = simulate(p, truth=truth, n=n)
    fixed, *mixed = (
        timed(fs.model_average, X, y, prior=prior, budget=1.0, **ALONE).seconds
        for prior in ("g", "hyper-g", "zellner-siow")
    )
    cells = (cell for seconds in mixed for cell in (duration(seconds), times(seconds / fixed)))
    return [truth, f"{n:,}", duration(fixed), *cells]


def beside_the_walk(p: int, truth: str, n: int) -> list[object]:
    X, y = simulate(p, truth=truth, n=n)
    walk = timed(fs.best_subset, X, y, method="exhaustive", budget=1.0, **ALONE).seconds
    row: list[object] = [truth, f"{n:,}", duration(walk)]
    for function in (fs.shapley_r2, fs.model_average):
        seconds = timed(function, X, y, budget=1.0, **ALONE).seconds
        row += [duration(seconds), times(seconds / walk)]
    return row


def over_factors(n_terms: int) -> Iterator[list[str]]:
    widths = {
        "Plain columns": [1] * (n_terms + 4),
        "Half plain, half factors of three levels": [1, 2] * (n_terms // 2 + 1),
        "A quarter each of one to four columns": [1, 2, 3, 4] * (n_terms // 4),
        "Factors of three levels": [2] * n_terms,
        "Factors of five levels": [4] * (n_terms - 2),
    }
    calls = partial(fs.best_subset, method="exhaustive"), fs.shapley_r2, fs.model_average
    rng, plain = np.random.default_rng(0), []
    for name, terms in widths.items():
        columns = (
            rng.normal(size=500) if width == 1 else pd.Categorical(rng.integers(width + 1, size=500))
            for width in terms
        )
        X, y = pd.DataFrame({f"x{at}": column for at, column in enumerate(columns)}), rng.normal(size=500)
        for call in calls:
            call(X, y, **ALONE)  # a long search may compile more
        each = [timed(call, X, y, **ALONE).seconds / 2 ** len(terms) for call in calls]
        plain = plain or each
        yield [
            name,
            *(f"{1e9 * own:.2g} ({times(own / base)})" for own, base in zip(each, plain, strict=True)),
        ]


def small_models(cases: list[tuple[int, int]]) -> Iterator[list[object]]:
    for p, max_size in cases:
        seconds = timed(fs.model_average, *simulate(p, truth="noise"), max_size=max_size, **ALONE).seconds
        count = sum(math.comb(p, size) for size in range(max_size + 1))
        yield [p, max_size, figure(count), duration(seconds), rate(count / seconds)]


def skipping(cases: list[tuple[int, float]]) -> Iterator[list[object]]:
    for p, max_error in cases:
        seconds, found = timed(
            fs.model_average, *simulate(p, n=10_000), model_prior=(1, 1), max_error=max_error, **ALONE
        )
        yield [p, f"{max_error:.0e}", f"{found.error:.1e}", duration(seconds)]


def beside_bms(p: int) -> list[object]:
    X, y = simulate(p, truth="noise", n=500)
    theirs, ours = ask_bms(X, y, len(y)), timed(fs.model_average, X, y, **ALONE)
    speeds = [text for seconds, _ in (theirs, ours) for text in (duration(seconds), rate(2**p / seconds))]
    difference = np.abs(theirs.result - ours.result.inclusion).max()
    return [p, *speeds, times(theirs.seconds / ours.seconds), f"{difference:.0e}"]


def growth_regressions(path: Path, version: str | None, draws: int = 2_000_000) -> None:
    """The priors of Fernández, Ley and Steel: g = p² and all models equally likely."""
    frame = pd.read_csv(path)
    X, y, p = frame.iloc[:, 1:], frame.iloc[:, 0], frame.shape[1] - 1
    seconds, found = timed(fs.model_average, X, y, g=p * p)
    caption = (
        f"All 2^{p} models of {path.name} with g = {p}², in {duration(seconds)} on {usable_cores()} threads."
    )
    columns = {"Inclusion": found.inclusion, "Mean": found.coef, "SD": found.coef_sd}
    styles = [".9f", ".4g", ".4g"]
    if version:
        seconds, sampled = ask_bms(X.to_numpy(), y.to_numpy(), p * p, draws)
        caption += (
            f" BMS {version} took {duration(seconds)} for {draws:,} draws after {draws // 2:,} of burn-in, and is off"
            f" by up to {np.abs(sampled - found.inclusion).max():.4f}."
        )
        columns["Inclusion by BMS's sampler"], styles = sampled, [*styles, ".4f"]
    rows = (
        [
            found.columns[at],
            *(format(values[at], style) for values, style in zip(columns.values(), styles, strict=True)),
        ]
        for at in np.argsort(-found.inclusion)
    )
    print_table(caption, ["Column", *columns], rows)


def ask_bms(X: Floats, y: Floats, g: float, draws: int = 0) -> Timed:
    """Its inclusion probabilities, from the sampler or else by enumeration. The time is taken inside R."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "data.csv"
        np.savetxt(path, np.column_stack([y, X]), "%.17g", ",")
        command = ["Rscript", str(Path(__file__).with_name("bms.R")), str(path), str(g), str(draws)]
        seconds, *inclusion = map(float, subprocess.check_output(command, text=True).splitlines()[-1].split())
    return Timed(seconds, np.array(inclusion))
