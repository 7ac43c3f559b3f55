"""What results do with the rows that they are given."""

import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import statsmodels.api as sm

import fastsubset as fs

rng = np.random.default_rng(0)
DATA = pd.DataFrame({"a": rng.normal(size=60), "kind": rng.choice(list("uvw"), 60, p=[0.6, 0.3, 0.1])})
DATA["y"] = DATA.a + 3 * (DATA.kind == "v") + rng.normal(size=60)
NEW = pd.DataFrame({"a": [0.5], "kind": ["never seen"], "y": [2.0]})


def full_model(data, target, **options):
    return fs.best_subset(data, target, **options).models[-1]


@pytest.mark.parametrize("fit", [full_model, fs.model_average, fs.ridge, fs.ridge_path])
def test_an_unseen_level_gets_the_mean_prediction_over_the_training_levels(fit):
    result = fit(DATA, "y")
    expected = result.predict(DATA.assign(a=0.5)).mean(axis=0)
    assert result.predict(NEW, unseen="average")[0] == pytest.approx(expected)
    with pytest.raises(ValueError, match="unseen level 'never seen'"):
        result.predict(NEW)
    if hasattr(result, "score"):
        assert result.score(NEW, unseen="average") == pytest.approx((2 - expected) ** 2)


def test_scores_residuals_and_intervals_take_unseen_too():
    found = fs.best_subset(DATA, "y")
    errors = np.array([2 - model.predict(DATA.assign(a=0.5)).mean() for model in found.models])
    assert found.score(NEW, unseen="average") == pytest.approx(errors**2)
    assert found.models[-1].residuals(NEW, unseen="average") == pytest.approx(errors[-1:])
    assert found.models[-1].predict(NEW, interval=0.9, unseen="average").fit == pytest.approx(2 - errors[-1:])


@pytest.mark.parametrize("step", ["s", "min", "D"])
@pytest.mark.parametrize("weighted", [False, True])
def test_statsmodels_keeps_the_row_labels_and_the_rank_of_a_timestamp(step, weighted):
    elapsed = pd.to_timedelta(np.arange(60), unit=step)
    data = DATA[["a", "y"]].assign(when=pd.Timestamp("2024-01-01") + elapsed).rename(index="r{}".format)
    data.loc["r3", "a"] = np.nan
    weights = np.arange(60) % 3 + 1.0 if weighted else None
    fit = full_model(data, "y", missing="drop", weights=weights).to_statsmodels(data, weights=weights)

    kept = data.assign(when=elapsed.total_seconds(), w=1.0 if weights is None else weights).dropna()
    expected = sm.WLS(kept.y, sm.add_constant(kept[["a", "when"]]), kept.w).fit()
    pd.testing.assert_series_equal(fit.resid, expected.resid, atol=1e-5)
    assert (fit.df_model, fit.df_resid) == (2, 56)
    for name in ("params", "bse", "HC1_se", "HC2_se", "HC3_se"):
        assert getattr(fit, name).iloc[1:].tolist() == pytest.approx(
            getattr(expected, name).iloc[1:].tolist(), rel=1e-5
        )
    assert "when" in str(fit.summary())
    robust = pickle.loads(pickle.dumps(fit)).get_robustcov_results("HC3")
    assert robust.bse[1:] == pytest.approx(expected.HC3_se.iloc[1:].to_numpy(), rel=1e-5)


@pytest.mark.parametrize("fit", [full_model, fs.model_average, fs.ridge, fs.ridge_path])
@pytest.mark.parametrize("formula", [False, True])
def test_predictions_are_the_same_in_blocks_of_rows(fit, formula, monkeypatch):
    data = DATA.assign(a=DATA.a.where(DATA.index % 7 > 0))
    result = fit(*(("y ~ center(a) * kind", data) if formula else (data, "y")), missing="drop")
    options = {} if fit in (fs.ridge, fs.ridge_path) else {"interval": 0.9, "weights": np.arange(1.0, 61)}
    whole = result.predict(DATA, **options), result.predict(data, **options)
    monkeypatch.setattr("fastsubset.data.encoding._BLOCK_CELLS", 1)
    np.testing.assert_allclose((result.predict(DATA, **options), result.predict(data, **options)), whole)
    assert np.isnan(result.predict(data.iloc[::7])).all()
    with pytest.raises(ValueError, match="'never seen' in row 60"):
        result.predict(pd.concat([DATA, NEW], ignore_index=True))


def test_sparse_rows_are_never_dense_all_at_once(monkeypatch):
    X = scipy.sparse.random(20_000, 200, density=0.02, format="csr", random_state=0)
    fit = fs.ridge(X[:500], rng.normal(size=500))
    monkeypatch.setattr("fastsubset.data.encoding._BLOCK_CELLS", 1 << 16)
    tracemalloc.start()
    predicted = fit.predict(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert predicted == pytest.approx(X @ fit.coef + fit.intercept)
    assert peak < 8 * 20_000 * 200 / 4
