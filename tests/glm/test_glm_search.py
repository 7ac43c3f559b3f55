"""The search for logistic and Poisson models finds what brute force finds, however it is run."""

import math
import pickle
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from functools import partial

import naive_glm
import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from interrupts import ctrl_c_after
from naive_glm import FAMILIES, KINDS, simulated
from pytest import approx

import fastsubset as fs
from fastsubset.running import runner

RULES = [
    {},
    {"include": [4]},
    {"groups": {"g": [0, 1, 2]}},
    {"groups": {"g": [2, 3, 4]}, "exclusive": [[0, 1]]},
    {"requires": {0: [1], 4: [2, 3]}},
    {"min_size": 1, "max_size": 2},
    {"intercept": False},
]


def found_in(selection):
    return [(model.columns, model.deviance) for model in selection.models]


@settings(max_examples=120, deadline=None, derandomize=True)
@given(
    family=st.sampled_from(list(FAMILIES)),
    kind=st.sampled_from([kind for kind in KINDS if kind != "heavy tails"]),  # on which statsmodels diverges
    rules=st.sampled_from(RULES),
    criterion=st.sampled_from([None, "aic", "bic", 0.5]),
    n_best=st.sampled_from([1, 3]),
    vectors=st.sets(st.sampled_from(["weights", "offset"])),
    seed=st.integers(0, 10**6),
)
def test_the_models_are_those_of_statsmodels_by_brute_force(
    family, kind, rules, criterion, n_best, vectors, seed
):
    X, y = simulated(family, kind, seed=seed)
    assume(X[:, 4].std())
    options = {
        "family": family,
        **rules,
        **{name: 1 + np.cos(np.arange(60) + len(name)) / 2 for name in vectors},
    }
    deviances = naive_glm.deviances(X, y, **options)
    penalty = {None: 0, "aic": 2, "bic": math.log(60)}.get(criterion, criterion)
    ranked = sorted(deviances, key=lambda key: (round(deviances[key] + penalty * len(key), 7), len(key), key))
    shelves = [ranked] if criterion else [[key for key in ranked if len(key) == size] for size in range(6)]
    expected = [(key, approx(deviances[key], abs=1e-5)) for shelf in shelves for key in shelf[:n_best]]
    assert found_in(fs.best_subset(X, y, criterion=criterion, n_best=n_best, n_jobs=1, **options)) == expected


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("family", FAMILIES)
def test_bounds_lose_no_model_and_change_no_bit(family, kind):
    for seed, (n, options) in enumerate(
        [
            (25, {}),
            (40, {"criterion": "aic", "n_best": 4}),
            (300, {"n_best": 2}),
            (100, {"criterion": "bic", "groups": {"a": [0, 1, 5], "b": [2, 3, 10]}, "requires": {6: [7]}}),
            (8, {"max_size": 4}),
            (3000, {"criterion": "aic", "n_best": 3, "exclude": [8]}),
        ]
    ):
        search = partial(
            fs.best_subset, *simulated(family, kind, n, 11, seed), family=family, n_jobs=1, **options
        )
        pruned = search()
        assert pruned.exact
        assert found_in(pruned) == found_in(search(method="exhaustive"))


@pytest.fixture
def search(monkeypatch):
    """One of many slices."""
    monkeypatch.setattr(runner, "_FIRST_SLICE", 100_000)
    monkeypatch.setattr(runner, "_SLICE", 300_000)
    return partial(fs.best_subset, *simulated("binomial", n=500, p=28), family="binomial", n_best=2, n_jobs=1)


def test_threads_give_the_same_bits(search):
    assert found_in(search(n_jobs=3)) == found_in(search())


@pytest.mark.parametrize("limit", [{"time_limit": 1e-9}, {"tolerance": 0.02}])
def test_the_gap_of_a_search_cut_short_holds(search, limit):
    cut, exact = search(**limit), search()
    assert not cut.exact
    assert "share of the deviance" in " ".join(cut.notes) or cut.gap == 1
    for size in set(cut.sizes):
        worst = cut.values("deviance")[cut.sizes == size].max()
        unseen = [
            m.deviance
            for m in exact.models
            if m.size == size and (m.columns, m.deviance) not in found_in(cut)
        ]
        assert min(unseen, default=worst) >= worst * (1 - cut.gaps[size]) * (1 - 1e-9)


def test_a_checkpoint_resumes_and_knows_its_family_and_offset(search, tmp_path):
    saved = partial(search, checkpoint=tmp_path / "run")
    assert not saved(time_limit=1e-9).exact
    for other, fault in [
        ({"family": "poisson"}, "family"),
        ({"offset": np.ones(500)}, "other data"),
        ({"dispersion": 2}, "dispersion"),
    ]:
        with pytest.raises(ValueError, match=fault):
            saved(**other)
    assert found_in(saved()) == found_in(search())


class Relieved(Executor):
    """One worker takes the first slices, and a new one the rest."""

    def __init__(self, *workers):
        self.workers, self.orders = workers, []

    def submit(self, function, /, *arguments):
        self.orders.append(pickle.loads(arguments[-1]))
        future = Future()
        future.set_result(self.workers[len(self.orders) > 10].submit(function, *arguments).result())
        return future


def test_each_worker_of_an_executor_gets_the_rows_once(search, monkeypatch):
    monkeypatch.setattr("fastsubset.running.executor._SHORTEST", 1e-4)
    monkeypatch.setattr("fastsubset.running.executor._LONGEST", 1e-3)
    with ThreadPoolExecutor(1) as first, ThreadPoolExecutor(1) as second:
        executor = Relieved(first, second)
        assert found_in(search(executor=executor)) == found_in(search())
    assert sum(order.job is not None for order in executor.orders) == 2


@pytest.mark.parametrize("family", FAMILIES)
def test_wide_data_give_the_planted_columns(family):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(80, 120))
    predictor = X[:, 7] - X[:, 90]
    y = rng.poisson(np.exp(predictor)) if family == "poisson" else 3 * predictor > rng.logistic(size=80)
    found = fs.best_subset(X, y, family=family, max_size=2, n_jobs=1)
    assert found.exact
    assert found.best().columns == (7, 90)


def test_a_search_that_is_interrupted_has_models():
    X, y = simulated("binomial", n=400, p=160)
    fs.best_subset(X[:, :5], y, family="binomial")
    with pytest.raises(fs.Interrupted) as caught, ctrl_c_after(1.0):
        fs.best_subset(X, y, family="binomial", criterion="bic", n_jobs=2)
    found = caught.value.result
    assert (found.stopped_by, found.exact) == ("interrupt", False)
    assert found.best().size > 0


def test_copies_of_columns_add_little_work(monkeypatch):
    X, y = simulated("binomial", "strong", n=200, p=16)
    jobs = []

    def noting(job, *arguments):
        jobs.append(job)
        return runner.run_job(job, *arguments)

    monkeypatch.setattr("fastsubset.glm.best.run_job", noting)
    for columns in (X, np.column_stack([X, -X])):
        fs.best_subset(columns, y, family="binomial", criterion="aic", n_jobs=1)
    assert jobs[1].spent < 2 * jobs[0].spent
