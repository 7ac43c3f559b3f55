"""Threads, Ctrl-C, progress and the warning for an endless search."""

import pickle
import threading
import time
import warnings
from concurrent.futures import ThreadPoolExecutor

import datasets
import hard_data
import numpy as np
import pytest
from interrupts import ctrl_c_after
from searches import METHODS, both_engines, numbers

import fastsubset as fs
from fastsubset.running import progress

LONG_ENOUGH_TO_SHARE = {
    "walk": (datasets.simulated(p=28), {"method": "exhaustive", "n_best": 5}),
    "every size": (datasets.simulated(n=70, p=46, active=0), {"n_best": 3}),
    "criterion": (datasets.simulated(n=80, p=56, active=20, noise=4), {"criterion": "aic", "n_best": 50}),
    "wide triples": (datasets.simulated(n=30, p=500), {"max_size": 3, "n_best": 20}),
    "wide pairs": (datasets.simulated(n=30, p=2500), {"max_size": 2, "n_best": 20}),
    "many kept": (datasets.simulated(p=18), {"n_best": 300}),
    "spectra": (hard_data.spectra(np.random.default_rng(0), 36), {}),
    "ties": (hard_data.few_rows(np.random.default_rng(0), 26), {"n_best": 30}),
    "rules": (
        datasets.simulated(n=70, p=52, active=0),
        {"groups": {"g": [1, 7, 9]}, "requires": {j: [j - 30] for j in range(40, 52)}, "exclusive": [[2, 3]]},
    ),
}


@pytest.fixture(scope="module", autouse=True)
def compiled():
    for method in METHODS:
        fs.best_subset(*datasets.simulated(p=12), method=method)
    fs.all_subsets(*datasets.simulated())


def endless(**options):
    return fs.best_subset(*datasets.simulated(n=200, p=150, active=0), **options)


@pytest.mark.parametrize("name", LONG_ENOUGH_TO_SHARE)
def test_any_number_of_threads_gives_the_same_bits(name):
    data, options = LONG_ENOUGH_TO_SHARE[name]
    alone = fs.best_subset(*data, n_jobs=1, **options)
    assert alone.exact
    for n_jobs in (2, 7):
        assert numbers(fs.best_subset(*data, n_jobs=n_jobs, **options)) == numbers(alone)


def test_searches_in_the_users_own_threads_do_not_disturb_one_another():
    def search(seed):
        return numbers(
            fs.best_subset(*datasets.simulated(p=25, seed=seed), method=METHODS[seed % 2], n_jobs=2)
        )

    with ThreadPoolExecutor(4) as threads:
        assert list(threads.map(search, range(8))) == list(map(search, range(8)))


@both_engines
@pytest.mark.parametrize("n_jobs", [1, 3])
def test_ctrl_c_gives_the_result_so_far_and_leaves_no_thread(method, n_jobs):
    threads, started = set(threading.enumerate()), time.monotonic()
    with ctrl_c_after(0.3), pytest.raises(KeyboardInterrupt) as caught:
        endless(method=method, n_jobs=n_jobs, time_limit=20)
    assert time.monotonic() - started < 5
    assert set(threading.enumerate()) <= threads
    found = caught.value.result
    assert found.stopped_by == "interrupt" and 0 < found.gap <= 1
    assert found.sizes.tolist() == list(range(151))
    assert "Interrupted" in str(found)
    assert numbers(pickle.loads(pickle.dumps(caught.value)).result) == numbers(found)


@pytest.mark.parametrize("function", [fs.best_subset, fs.model_average])
def test_ctrl_c_while_the_columns_are_ordered_has_no_result(function, monkeypatch):
    def press(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr("fastsubset.linear.ordering.order_columns", press)
    with pytest.raises(fs.Interrupted) as caught:
        function([[1, 4], [2, 1], [3, 5], [4, 2], [5, 3]], [3, 5, 7, 8, 12])
    assert caught.value.result is None


def test_ctrl_c_never_returns_half_a_table():
    with ctrl_c_after(0.1), pytest.raises(KeyboardInterrupt):
        for _ in fs.iter_subsets(*datasets.simulated(n=60, p=34)):
            pass


def test_the_bar_shows_the_time_left_the_incumbent_and_the_gap(capsys):
    endless(criterion="bic", progress=True, time_limit=0.4)
    shown = capsys.readouterr()
    assert not shown.out
    assert "left" in shown.err and "gap" in shown.err and "best" in shown.err


def test_a_walk_shows_the_time_left(capsys):
    fs.best_subset(*datasets.simulated(n=60, p=42), method="exhaustive", progress=True, time_limit=0.4)
    assert "s left" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("asked", "terminal", "delay", "shown"),
    [
        (None, True, 0.0, True),
        (None, False, 0.0, False),
        (False, True, 0.0, False),
        (None, True, 60.0, False),
    ],
)
def test_by_default_the_bar_waits_and_needs_a_terminal(asked, terminal, delay, shown, capsys, monkeypatch):
    monkeypatch.setattr(progress, "QUIET_SECONDS", delay)
    monkeypatch.setattr("sys.stderr.isatty", lambda: terminal)
    endless(progress=asked, time_limit=0.2)
    assert bool(capsys.readouterr().err) == shown


def test_an_endless_search_warns_once_and_says_what_would_shorten_it(monkeypatch):
    monkeypatch.setattr(progress, "_ENDLESS_AFTER", 0.1)
    with pytest.warns(UserWarning) as caught, ctrl_c_after(1.2), pytest.raises(KeyboardInterrupt):
        endless(progress=False)
    (warning,) = caught
    assert all(option in str(warning.message) for option in ("criterion", "max_size", "time_limit"))
    assert warning.filename == __file__


def test_a_search_with_a_time_limit_does_not_warn(monkeypatch):
    monkeypatch.setattr(progress, "_ENDLESS_AFTER", 0.05)
    with warnings.catch_warnings(action="error"):
        assert not endless(time_limit=0.4).exact
