"""Every logistic or Poisson model: their table and their average, against statsmodels."""

import math
import pickle
import signal
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import naive
import naive_glm
import numpy as np
import pandas as pd
import pytest
from interrupts import heeding_ctrl_c
from matplotlib.figure import Figure
from pytest import approx
from scipy.special import betaln, softmax

import fastsubset as fs
from fastsubset.glm.averaging import Averaging
from fastsubset.running import runner
from fastsubset.running.checkpoint_file import read_document


@pytest.mark.parametrize(("family", "kind"), [("binomial", "separated"), ("poisson", "dependent")])
def test_all_subsets_has_the_deviance_of_each_span(family, kind, monkeypatch):
    monkeypatch.setattr("fastsubset.glm.every_model._MOST_CELLS", 12)
    X, y = naive_glm.simulated(family, kind, p=6)
    rules, fitting = (
        {"groups": {"g": [2, 3]}, "include": [4], "requires": {1: [5]}},
        {"offset": X[:, 0] ** 2 / 9},
    )
    terms, forced = naive.free_terms(6, groups=rules["groups"], include=[4])
    expected = np.full(16, np.nan)
    for mask in range(16):
        held = sorted([*forced, *(j for bit, term in enumerate(terms) if mask >> bit & 1 for j in term)])
        if naive.obeys(held, requires=rules["requires"]):
            expected[mask] = naive_glm.fit(
                X, y, naive.fit_as_lm(X, y, held).columns, family=family, **fitting
            ).deviance
    options = {"family": family, **rules, **fitting}
    assert fs.all_subsets(X, y, **options) == approx(expected, nan_ok=True)
    ((masks, deviances),) = fs.iter_subsets(X, y, **options)
    assert deviances == approx(expected[masks], nan_ok=True)
    ax = fs.plot_all_subsets(X, y, ax=Figure().subplots(), **options)
    assert (ax.get_ylabel(), ax.lines[0].get_ydata().min()) == ("Deviance", approx(np.nanmin(expected)))


def test_a_table_that_would_take_days_is_refused():
    with pytest.raises(ValueError, match="would visit"):
        fs.plot_all_subsets(*naive_glm.simulated("poisson", n=2000, p=34), family="poisson", n_jobs=1)


@pytest.mark.parametrize(
    ("family", "kind", "rules"),
    [
        ("binomial", "plain", {"requires": {0: [1]}, "max_size": 3}),
        ("poisson", "dependent", {"include": [2]}),
        ("poisson", "dependent", {"groups": {"g": [1, 2, 3]}}),
    ],
)
def test_the_average_is_that_of_every_fit(family, kind, rules):
    X, y = naive_glm.simulated(family, kind)
    fits = {
        key: naive_glm.fit(X, y, key, family=family)
        for key in naive_glm.deviances(X, y, family=family, **rules)
    }
    weights = np.array([math.exp(-fit.aic / 2) for fit in fits.values()])
    weights /= weights.sum()
    coef, variance = np.zeros((2, len(fits), 6))
    for row, (key, fit) in enumerate(fits.items()):
        coef[row, [5, *key]], variance[row, [5, *key]] = fit.params, fit.bse**2
    mean = weights @ coef

    average = fs.model_average(X, y, family=family, prior="aic", cover=0.9, n_jobs=2, **rules)
    average = pickle.loads(pickle.dumps(average))
    assert [*average.coef, average.intercept] == approx(mean)
    assert average.coef_sd == approx(np.sqrt(weights @ (variance + (coef - mean) ** 2))[:-1], rel=1e-5)
    assert average.inclusion == approx(weights @ (coef[:, :-1] != 0))
    assert average.predict(X) == approx(naive_glm.FAMILIES[family]().fitted(X @ mean[:-1] + mean[-1]))
    held = average.model_probability
    assert held == approx(np.sort(weights)[::-1][: len(held)])
    assert held[:-1].sum() < 0.9 <= held.sum()
    assert average.to_dict()["models"][0]["deviance"] == approx(fits[average.models[0].columns].deviance)
    assert "Exact" in average.to_string()
    assert average.prior_inclusion == approx(fs.model_average(X, y, prior="aic", **rules).prior_inclusion)


@pytest.mark.parametrize("family", naive_glm.FAMILIES)
def test_under_separation_an_average_predicts_by_averaging_predictions(family):
    X, y = naive_glm.simulated(family, "separated", p=7)
    options = {"family": family, "offset": X[:, 0] / 9}
    fits = [naive_glm.fit(X, y, key, **options) for key in naive_glm.deviances(X, y, **options)]
    expected = softmax([-fit.aic / 2 for fit in fits]) @ [fit.mu for fit in fits]
    average = pickle.loads(pickle.dumps(fs.model_average(X, y, prior="aic", n_best=1, **options)))
    predicted = average.predict(X, offset=options["offset"])
    assert predicted == approx(expected, rel=2e-3, abs=2e-3)
    link = average.predict(X, offset=options["offset"], link=True)
    assert naive_glm.FAMILIES[family]().fitted(link) == approx(predicted)


def test_an_average_is_by_bic_unless_another_criterion_is_named():
    average = partial(fs.model_average, *naive_glm.simulated("binomial"), family="binomial")
    assert average().to_dict() == average(prior="bic").to_dict()
    for options in ({"prior": "hyper-g"}, {"g": 10}):
        with pytest.raises(ValueError, match="needs prior='bic'"):
            average(**options)


@pytest.mark.parametrize("kind", ["strong", "separated", "rare dummies", "nearly dependent"])
@pytest.mark.parametrize("family", naive_glm.FAMILIES)
def test_the_models_that_are_skipped_weigh_no_more_than_the_error(family, kind, monkeypatch):
    monkeypatch.setattr("fastsubset.glm.averaging.fit_seconds", lambda *_: 1.0)  # so that skipping pays
    X, y = naive_glm.simulated(family, kind, n=500, p=12)
    options = {"family": family, "groups": {"g": [8, 9, 10]}, "requires": {0: [5]}}
    deviances = fs.all_subsets(X, y, **options)
    held = np.arange(len(deviances))[:, None] >> np.arange(10) & 1
    n_terms, sizes = held.sum(axis=1), held.sum(axis=1) + 2 * held[:, 8]
    log_weights = betaln(1 + n_terms, 13 - n_terms) - (deviances + sizes * math.log(500)) / 2
    weights = np.nan_to_num(np.exp(log_weights - np.nanmax(log_weights)))
    weights /= weights.sum()
    for max_error in (0.0, 0.05):
        average = fs.model_average(X, y, model_prior=(1, 3), max_error=max_error, **options)
        assert 0 < average.error <= max_error or average.error == max_error == 0
        assert average.term_inclusion == approx(weights @ held, abs=average.error + 1e-7)
        assert average.model_probability == approx(np.sort(weights)[:-11:-1], abs=average.error + 1e-7)


def test_an_average_has_the_same_bits_however_it_is_shared_out_or_resumed(tmp_path, monkeypatch):
    monkeypatch.setattr(runner, "_FIRST_SLICE", 300_000)
    monkeypatch.setattr(runner, "_SLICE", 300_000)
    average = partial(
        fs.model_average, *naive_glm.simulated("binomial", "separated", 200, 11), family="binomial"
    )
    alone = average(n_jobs=1).to_dict()
    assert average(n_jobs=3).to_dict() == alone
    with ThreadPoolExecutor(2) as executor:
        assert average(executor=executor).to_dict() == alone

    def stop_half_way(job, *arguments, add_up=Averaging.add_up):
        add_up(job, *arguments)
        if job.spent > 3_000_000:
            signal.raise_signal(signal.SIGINT)

    with monkeypatch.context() as patch, heeding_ctrl_c(), pytest.raises(fs.Interrupted):
        patch.setattr(Averaging, "add_up", stop_half_way)
        average(n_jobs=1, checkpoint=tmp_path / "run")
    assert read_document(tmp_path / "run")["stages"]["pass 1"]["sums"]["work"] != [[0, 0]]
    assert average(checkpoint=tmp_path / "run").to_dict() == alone


def test_only_an_average_with_too_many_likely_models_is_refused():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(3000, 45))
    assert fs.model_average(X, rng.poisson(np.exp(X[:, 4:].sum(axis=1) / 5)), family="poisson").exact
    X = rng.normal(size=(3000, 120))  # so many that the likeliest model could not be proved first
    with pytest.raises(ValueError, match="Give a max_error"):
        fs.model_average(X, rng.poisson(np.exp(X[:, 0])), family="poisson", prior="aic", n_jobs=1)


@pytest.mark.parametrize("family", ["poisson", "gaussian"])
@pytest.mark.parametrize("levels", [12, 20, 28, 40, 70])
def test_the_conditional_mean_of_an_unlikely_factor_is_right_or_missing(family, levels):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(4000, 6)), columns=list("abcdef"))
    X["idle"] = pd.Categorical(rng.integers(levels, size=4000))
    y = rng.poisson(np.exp(0.3 * X["a"] + 0.05 * X["b"]))
    found = fs.model_average(X, y, family=family, prior="bic").conditional_coef[6:]
    expected = fs.model_average(X, y, family=family, prior="bic", include="idle").coef[6:]
    assert found == approx(expected, abs=1e-6) or (levels > 20 and np.isnan(found).all())
