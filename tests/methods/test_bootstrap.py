"""Each resample of the bootstrap is a search on its repeated rows, however the work is shared out."""

import multiprocessing
import pickle
import threading
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import datasets
import numpy as np
import pandas as pd
import pytest
from interrupts import ctrl_c_after
from numpy.testing import assert_allclose, assert_array_equal

import fastsubset as fs
from fastsubset.data.design import read_design
from fastsubset.linear.problem import reduce
from fastsubset.methods import bootstrap as module
from fastsubset.resampling.bootstrap import Selector
from fastsubset.solvers.choice import solver_for
from fastsubset.subsets.request import Request


@pytest.fixture(autouse=True)
def threads_for_any_search(monkeypatch):
    monkeypatch.setattr(module, "_MOSTLY_PYTHON", 0.0)


def draws(n, resamples, seed=0):
    return np.random.default_rng(seed).integers(n, size=(resamples, n))


def assert_is_row(found, at, model):
    assert tuple(np.array(found.terms, object)[found.chosen[at]]) == model.terms
    coef = dict(zip(model.columns, model.coef, strict=True))
    expected = [model.intercept, *(coef.get(column, 0.0) for column in found.columns)]
    assert_allclose([found.intercept[at], *found.coef[at]], expected, rtol=1e-6, atol=1e-9)


def frame(n=60):
    X, y = datasets.simulated(n, 6, noise=2.0)
    data = pd.DataFrame(X, columns=list("abcdef"))
    return data.assign(g=np.resize(list("uvw"), n), y=y + np.resize([0, 1.5, 0], n))


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"criterion": "aic", "weights": "w"},
        {"criterion": "adj_r2", "intercept": False},
        {"criterion": "cp"},
        {"criterion": "ebic", "min_size": 3, "max_size": 4},
        {"include": ["f"], "groups": {"de": ["d", "e"]}, "requires": {"a": ["g"]}, "exclusive": [["b", "c"]]},
        {"include": list("abcdefgw")},
    ],
    ids=str,
)
def test_a_resample_equals_a_search_on_its_rows(options):
    data = frame().assign(w=np.resize([1.0, 2.5, 0.3, 1.0], 60), f=lambda data: data.f + 1e6)
    found = fs.bootstrap(data, "y", resamples=70, seed=3, n_jobs=1, **options)
    for at, rows in list(enumerate(draws(60, 70, 3)))[::2]:
        assert_is_row(found, at, fs.best_subset(data.iloc[rows], "y", **options).best())


@pytest.mark.parametrize("kind", ["rare", "dependent", "wide", "exact"])
def test_so_does_one_with_dependent_columns_or_an_exact_fit(kind):
    X, y = datasets.simulated(*((12, 14) if kind == "wide" else (40, 5)))
    if kind == "rare":
        X[:, 4] = 5.0 * (np.arange(40) == 7)
    elif kind == "dependent":
        X[:, 4] = X[:, 0] - X[:, 1]
    elif kind == "exact":
        y = X[:, 0] + 2 * X[:, 3] + (np.arange(40) == 7)
    found = fs.bootstrap(X, y, resamples=25, n_jobs=1)
    for at, rows in enumerate(draws(len(y), 25)):
        assert_is_row(found, at, fs.best_subset(X[rows], y[rows]).best())


def rough_frame(n):
    """With rare levels, a factor within another, a total, a copy, a constant and a rare indicator."""
    random = np.random.default_rng(n)
    data = frame(n).assign(site=random.choice(list("pqrst"), n, p=[0.5, 0.4, *[2 / n] * 2, 0.1 - 4 / n]))
    data = data.assign(region=data.site.map(dict(zip("pqrst", "xyyzz", strict=True))), flag=data.site == "r")
    data = data.assign(total=data.a + data.b, copy=-data.c, one=1.0, w=random.uniform(0.5, 2, n))
    return data.assign(y=data.y + 9 * data.flag + 4 * (data.region == "z")).drop(columns=["e", "f"])


@pytest.mark.parametrize(
    ("n", "options"),
    [
        (50, {}),
        (300, {"criterion": "aic", "weights": "w"}),
        (60, {"criterion": "aicc", "intercept": False}),
        (60, {"include": ["site"], "exclude": ["region"], "min_size": 5, "max_size": 7}),
        (60, {"requires": {"site": ["region"], "d": ["flag"]}, "groups": {"ab": ["a", "b"]}}),
    ],
    ids=str,
)
def test_rare_levels_and_dependent_columns_need_no_search_of_their_own(n, options, monkeypatch):
    data = rough_frame(n)
    with monkeypatch.context() as patch:
        patch.setattr(Selector, "_choose", None)
        found = fs.bootstrap(data, "y", resamples=30, n_jobs=1, **options)
    matrix = found.selection._basis.schema.encode(data, range(len(found.columns)))
    for at, rows in enumerate(draws(n, 30)):
        model = fs.best_subset(data.iloc[rows], "y", n_jobs=1, **options).best()
        assert tuple(np.array(found.terms)[found.chosen[at]]) == model.terms
        assert_allclose(matrix @ found.coef[at] + found.intercept[at], model.predict(data, unseen="average"))


@pytest.mark.parametrize("selector", ["best_subset", "forward"])
def test_ridge_is_bootstrapped_at_one_size(selector):
    X, y = datasets.simulated(20, 30)
    options = {"ridge": 2.0, "min_size": 3, "max_size": 3}
    with ThreadPoolExecutor(1) as executor:
        found = fs.bootstrap(X, y, resamples=5, selector=selector, executor=executor, **options)
    search = fs.best_subset if selector == "best_subset" else fs.stepwise
    for at, rows in enumerate(draws(20, 5)):
        assert_is_row(found, at, search(X[rows], y[rows], **options).best())
    assert "5 resamples" in found.to_string()


@pytest.mark.parametrize("n_jobs", [1, 2])
def test_a_time_limit_keeps_the_first_resamples(n_jobs):
    X, y = datasets.simulated()
    first = fs.bootstrap(X, y, resamples=1, selector="forward")
    with pytest.warns(UserWarning, match=r"time_limit=0.3 left time for only .* of the 100,000 resamples"):
        found = fs.bootstrap(X, y, resamples=100_000, selector="forward", time_limit=0.3, n_jobs=n_jobs)
    assert_array_equal(found.coef[:1], first.coef)
    with pytest.raises(ValueError, match="ran out before the first resample"):
        fs.bootstrap(*datasets.simulated(200, 150, active=0), criterion="aic", time_limit=0.05, n_jobs=n_jobs)


@pytest.mark.parametrize("family", ["gaussian", "binomial", "poisson"])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"direction": "forward"},
        {"direction": "both", "criterion": "aic"},
        {"direction": "backward", "p_remove": 0.1},
    ],
    ids=str,
)
def test_every_family_and_selector(family, options):
    data = frame(150)
    data["y"] = {"gaussian": data.y, "binomial": data.y > 2, "poisson": data.y.clip(0).round()}[family]
    options = {**options, "family": family, **({"offset": "log_t"} if family == "poisson" else {})}
    if family == "poisson":
        data["log_t"] = np.resize([0.0, 0.2], 150)
    selector = "stepwise" if "direction" in options else "best_subset"
    found = fs.bootstrap(data, "y", resamples=4, selector=selector, n_jobs=1, **options)
    for at, rows in enumerate(draws(150, 4)):
        assert_is_row(found, at, getattr(fs, selector)(data.iloc[rows], "y", **options).best())


@pytest.mark.parametrize("rare", ["a baseline", "z"])
@pytest.mark.parametrize("formula", ["y ~ a + g", "y ~ a * g"])
def test_a_level_that_a_resample_lacks_gets_the_mean_effect(rare, formula):
    data = frame()[["a", "g", "y"]]
    data.loc[[4, 9], "g"] = rare
    found = fs.bootstrap(formula, data, resamples=30, include=["a", "g"], criterion=0, n_jobs=1)
    matrix = found.selection._basis.schema.encode(data, range(len(found.columns)))
    lacking = [(at, rows) for at, rows in enumerate(draws(60, 30)) if not np.isin([4, 9], rows).any()]
    assert lacking
    for at, rows in lacking:
        model = fs.best_subset(formula, data.iloc[rows], include=["a", "g"], criterion=0).best()
        assert_allclose(matrix @ found.coef[at] + found.intercept[at], model.predict(data, unseen="average"))


def test_clusters_are_drawn_whole_and_dropped_rows_never():
    data = frame().assign(subject=np.arange(60) % 13)
    data.loc[5, "a"] = np.nan
    found = fs.bootstrap(data, "y", clusters="subject", resamples=6, missing="drop", n_jobs=1)
    assert "subject" not in found.terms
    assert "6 resamples of 13 clusters" in repr(found)
    for at, subjects in enumerate(draws(13, 6)):
        rows = pd.concat([data[data.subject == subject] for subject in subjects]).dropna()
        assert_is_row(found, at, fs.best_subset(rows, "y", exclude="subject").best())
    labelled = fs.bootstrap(data, "y", clusters=data.pop("subject"), resamples=6, missing="drop")
    assert_array_equal(labelled.coef, found.coef)


@pytest.mark.parametrize("selector", ["best_subset", "forward"])
def test_threads_and_executors_give_the_same_bits(selector):
    data = frame()
    data.loc[4, "g"] = "rare"

    def call(**how):
        def squared(values):  # it cannot be pickled
            return values**2

        return fs.bootstrap("y ~ a + squared(b) + c + g", data, resamples=150, selector=selector, **how).coef

    with ThreadPoolExecutor(2) as executor:
        for how in ({"n_jobs": 3}, {"executor": executor}):
            assert_array_equal(call(**how), call(n_jobs=1))


def test_worker_processes_take_part():
    X, y = datasets.simulated()
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as executor:
        found = fs.bootstrap(X, y, resamples=100, executor=executor)
    assert_array_equal(found.coef, fs.bootstrap(X, y, resamples=100, n_jobs=1).coef)


def test_the_summaries_are_those_of_the_resamples():
    data = frame()
    found = pickle.loads(pickle.dumps(fs.bootstrap(data, "y", resamples=200, n_best=3)))
    sets = pd.Series([tuple(np.array(found.terms)[row]) for row in found.chosen]).value_counts()
    assert found.n_models == len(sets)
    assert_allclose(found.frequency, sets.iloc[:3] / 200)
    assert_allclose(found.frequency, [sets[model.terms] / 200 for model in found.models])
    first = list(found.models[0].terms)
    assert_allclose(found.models[0].coef, fs.best_subset(data[first], data.y, include=first).best().coef)
    assert_allclose(found.conf_int(0.8), np.quantile(found.coef, [0.1, 0.9], axis=0))
    table = found.to_frame()
    assert_allclose(table["inclusion"], (found.coef != 0).mean(axis=0))
    assert table["coef"][table["coef"] != 0].index.tolist() == list(fs.best_subset(data, "y").best().columns)
    assert found.to_dict()["models"][0]["terms"] == first
    assert "The models chosen most often" in found.to_string()


def test_separation_gives_infinite_coefficients():
    x = np.arange(40.0)
    y = (x > 19) ^ np.isin(x, [18, 22])
    found = fs.bootstrap(x, y, family="binomial", resamples=40, n_jobs=1)
    separated = [x[rows][~y[rows]].max() < x[rows][y[rows]].min() for rows in draws(40, 40)]
    assert np.isinf(found.coef[:, 0]).tolist() == separated
    assert found.conf_int()[1][0] == np.inf
    assert "Separation" in " ".join(found.notes)


def test_too_few_distinct_rows_are_refused_until_the_size_is_limited():
    X, y = datasets.simulated(16, 12)
    with pytest.raises(ValueError, match=r"resample.* distinct rows exactly.*max_size"):
        fs.bootstrap(X, y, resamples=5)
    assert fs.bootstrap(X, y, resamples=5, max_size=3).chosen.sum(axis=1).max() <= 3


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"ridge": 1.0}, "Give the same min_size and max_size"),
        ({"resamples": 0}, "resamples must be at least 1"),
        ({"p_enter": 0.1}, "p_enter needs a stepwise search"),
        ({"direction": "both"}, "goes with selector='stepwise'"),
        ({"clusters": [1, 2]}, "clusters must be a label for each row"),
        ({"clusters": "subject"}, "clusters names 'subject'"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        fs.bootstrap(frame(), "y", **options)


def test_a_job_of_over_a_day_is_refused(monkeypatch):
    monkeypatch.setattr(module, "DAY", 0.0)
    with pytest.raises(ValueError, match=r"1,000 resamples would take over a day.* selector='stepwise'"):
        fs.bootstrap(*datasets.simulated(), criterion="cp")


def test_ctrl_c_ends_the_other_threads_and_keeps_what_was_done(monkeypatch):
    small, (X, y) = datasets.simulated(), datasets.simulated(200, 150, active=0)
    fs.bootstrap(*small, resamples=2, criterion="cp")
    choose, endless = Selector._choose, read_design(X, y, {}, caller="bootstrap")

    def slow_after_three(selector, rows, run, out):
        if not any(np.array_equal(rows, first) for first in draws(40, 3)):
            solver_for(endless, reduce(endless)).best(Request("aic"), run)
        choose(selector, rows, run, out)

    monkeypatch.setattr(Selector, "_choose", slow_after_three)
    with ctrl_c_after(1.0), pytest.raises(fs.Interrupted) as stopped:
        fs.bootstrap(*small, criterion="cp", n_jobs=2)
    assert stopped.value.result.resamples == 3
    assert not [thread for thread in threading.enumerate() if thread.name.startswith("fastsubset")]


@pytest.mark.parametrize("include", ["firm", ["firm", "a"]])
def test_the_clusters_may_also_be_forced_as_fixed_effects(include):
    data = frame(60).assign(firm=list("pqrstuvwxy") * 6)
    named = fs.bootstrap(data, "y", clusters="firm", include=include, resamples=5)
    given = fs.bootstrap(data, "y", clusters=data.firm, include=include, resamples=5)
    assert_array_equal(named.coef, given.coef)
