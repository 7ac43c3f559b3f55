import itertools
import math
import pickle
import subprocess
import sys

import datasets
import naive_ridge
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.cross_decomposition import PLSRegression
from sklearn.decomposition import PCA
from sklearn.linear_model import Lasso, LinearRegression
from sklearn.model_selection import TimeSeriesSplit
from sklearn.pipeline import make_pipeline

import fastsubset as fs

METHODS = ("least squares", "best subset", "stepwise", "ridge", "lasso", "PCR", "PLS")


def rss(X, y, columns):
    design = np.column_stack([np.ones(len(y)), X[:, list(columns)]])
    return np.sum((y - design @ np.linalg.lstsq(design, y)[0]) ** 2)


def naive_predictions(method, setting, X, y, new):
    """Fitted to rows, as a user of scikit-learn would."""
    mean, spread = X.mean(axis=0), X.std(axis=0)
    X, new, every = (X - mean) / spread, (new - mean) / spread, range(X.shape[1])
    if setting == 0:
        return np.full(len(new), y.mean())
    columns, model = list(every), LinearRegression()
    if method == "best subset":
        columns = list(min(itertools.combinations(every, int(setting)), key=lambda held: rss(X, y, held)))
    elif method == "stepwise":
        columns = []
        while len(columns) < setting:
            columns.append(min(set(every) - set(columns), key=lambda j: rss(X, y, [*columns, j])))
    elif method == "ridge":
        constant, coef = naive_ridge.fit(X, y, setting, np.ones(len(y)), np.ones(len(every)))
        return constant + new @ coef
    elif method == "lasso":
        model = Lasso(setting, tol=1e-13, max_iter=10**6)
    elif method == "PCR":
        model = make_pipeline(PCA(int(setting), svd_solver="full"), model)
    elif method == "PLS":
        model = PLSRegression(int(setting))
    return model.fit(X[:, columns], y).predict(new[:, columns])


def naive_errors(method, settings, X, y, labels):
    """The squared error of each row, with a setting for each fold."""
    errors = np.empty(len(y))
    for label, setting in enumerate(settings):
        test = labels == label
        errors[test] = (y[test] - naive_predictions(method, setting, X[~test], y[~test], X[test])) ** 2
    return errors


@pytest.mark.parametrize(("n", "p", "max_size"), [(43, 6, None), (20, 24, 2)])
def test_errors_equal_those_of_refits_on_the_rows(n, p, max_size):
    X, y = datasets.simulated(n, p)
    labels = np.arange(n) % 3
    compared = fs.compare(X, y, folds=labels, max_size=max_size)
    assert compared.methods == METHODS and compared.exact
    for at, method in enumerate(METHODS):
        errors = naive_errors(method, compared.tuning.get(method, [None] * 3), X, y, labels)
        by_fold = [errors[labels == label].mean() for label in range(3)]
        assert_allclose(compared.mse[at], errors.mean(), rtol=1e-6, err_msg=method)
        assert_allclose(compared.se[at], np.std(by_fold, ddof=1) / np.sqrt(3), rtol=1e-5, err_msg=method)


def test_each_setting_has_the_least_error_within_its_training_rows():
    X, y = datasets.simulated(24, 4, noise=2)
    train, test = np.arange(18), np.arange(18, 24)
    compared = fs.compare(X, y, folds=[(train, test)], inner_folds=18)
    X, y = X[train], y[train]
    largest = np.abs(np.corrcoef(X.T, y)[-1, :-1]).max() * y.std()
    grids = {method: np.arange(5) for method in ("best subset", "stepwise", "PCR", "PLS")}
    for method, grid in (grids | {"lasso": largest * np.geomspace(1, 1e-6, 100)[:35]}).items():
        errors = [naive_errors(method, [setting] * 18, X, y, np.arange(18)).sum() for setting in grid]
        assert_allclose(compared.tuning[method], grid[np.argmin(errors)], err_msg=method)
    assert_allclose(compared.tuning["ridge"], fs.ridge(X, y).penalty)
    assert np.isnan(compared.se).all()


def test_held_out_rows_play_no_part_in_tuning():
    X, y = datasets.simulated(60, 6)
    spoiled = np.where(np.arange(60) < 45, y, 100 * X[:, 5])
    first, second = (fs.compare(X, response, folds=TimeSeriesSplit(3)) for response in (y, spoiled))
    assert_allclose(list(first.tuning.values()), list(second.tuning.values()))
    assert_allclose(first.fold_mse[:2], second.fold_mse[:2])


def test_the_folds_are_those_of_cross_validate():
    X, y = datasets.simulated()
    compared, checked = fs.compare(X, y, seed=3, methods="least squares"), fs.cross_validate(X, y, seed=3)
    assert_allclose([compared.mse[0], compared.se[0]], [checked.mse[-1], checked.se[-1]])


@pytest.mark.parametrize("intercept", [True, False])
def test_weights_apply_to_fits_and_errors(intercept):
    X, y = datasets.simulated(45, 4)
    w, labels = np.geomspace(2e5, 2e11, 45), np.arange(45) % 3
    compared = fs.compare(X, y, weights=w, folds=labels, intercept=intercept)
    errors = np.empty((2, 45))
    for label, penalty in enumerate(compared.tuning["lasso"]):
        train, test = labels != label, labels == label
        scaled = X / naive_ridge.spread(X[train], w[train], intercept)
        lasso = Lasso(penalty, fit_intercept=intercept, tol=1e-13, max_iter=10**6)
        for at, model in enumerate([LinearRegression(fit_intercept=intercept), lasso]):
            errors[at, test] = (y - model.fit(scaled[train], y[train], w[train]).predict(scaled))[test] ** 2
    assert_allclose(compared.mse[[0, 4]], np.average(errors, axis=1, weights=w), rtol=1e-6)


def test_factors_missing_rows_and_a_level_that_one_fold_lacks():
    X, y = datasets.hitters()
    X = X[["Hits", "CRBI", "Division"]].copy()
    X.loc[1, "Division"] = "Central"
    compared = fs.compare(X, y, missing="drop", include="Division", folds=3)
    assert (compared.n, len(compared.dropped_rows)) == (263, 59)
    assert (compared.tuning["best subset"] >= 2).all() and (compared.mse < 0.8 * y.var()).all()


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("case", ["copies", "orthogonal", "exact", "one column", "constant", "scaled"])
def test_degenerate_designs_give_sensible_errors(case):
    X, y = datasets.simulated(32, 4, noise=0.3)
    grid = np.array(list(itertools.product([-1.0, 1], repeat=3)) * 4)
    X, y, ceiling = {
        "copies": (np.column_stack([X, X[:, :2], np.ones(32)]), y, 0.1),
        "orthogonal": (grid, grid.sum(axis=1), 1e-5),
        "exact": (X, X[:, 0], 1e-6),
        "one column": (X[:, 0], y, 1),
        "constant": (np.ones((32, 2)), y, 1.5),
        "scaled": (X * [1e150, 1e-150, 1, 1], y * 1e100, 0.1),
    }[case]
    assert (fs.compare(X, y, folds=np.arange(32) // 8).mse < ceiling * y.var()).all()


def test_wide_data_says_how_the_methods_were_limited():
    compared = fs.compare(*datasets.simulated(14, 20), folds=3)
    assert "at most 5 columns" in repr(compared) and "least norm" in repr(compared)
    assert compared.tuning["stepwise"].max() <= 5


def test_a_search_cut_short_warns_and_is_not_exact():
    X, y = datasets.simulated(200, 70, active=0, correlation=0.8)
    with pytest.warns(UserWarning, match="Not exact: .* ran out of time"):
        compared = fs.compare(X, y, folds=2, inner_folds=2, methods=["best subset"], time_limit=0)
    assert not compared.exact and "Not exact" in repr(compared) and compared.mse[0] < 1.5 * y.var()
    assert fs.compare(X[:, :20], y, folds=2, methods=["best subset"], time_limit=math.inf).exact


def test_few_subsets_are_searched_to_the_end_however_slow_the_machine(monkeypatch):
    monkeypatch.setattr("fastsubset.methods.compare._WORK_A_SEARCH", 0.0)
    X, y = datasets.simulated(80, 250, active=0, correlation=0.8)
    assert fs.compare(X, y, folds=2, inner_folds=2, methods=["best subset"], max_size=4).exact
    with pytest.warns(UserWarning, match="ran out of time"):
        fs.compare(X, y, folds=2, inner_folds=2, methods=["best subset"])


def test_searches_cut_short_by_default_give_the_same_result_for_any_threads_and_clock(monkeypatch):
    def compared(n_jobs):
        with pytest.warns(UserWarning, match="Not exact"):
            found = fs.compare(X, y, folds=2, inner_folds=2, methods=["best subset"], n_jobs=n_jobs)
        return found.fold_mse.tolist(), found.tuning["best subset"].tolist(), found.gap

    monkeypatch.setattr("fastsubset.methods.compare._WORK_A_SEARCH", 1e8)
    X, y = datasets.simulated(240, 70, active=30, noise=3, correlation=0.8)
    first = compared(1)
    ticks = itertools.count()
    monkeypatch.setattr("fastsubset.running.options.Run.elapsed", property(lambda run: 7.0 * next(ticks)))
    assert compared(3) == first


def test_folds_can_name_a_column():
    X, y = datasets.simulated()
    frame, sites = pd.DataFrame(X).add_prefix("x"), np.resize(list("abc"), len(y))
    assert_allclose(
        fs.compare(frame.assign(site=sites), y, folds="site").mse, fs.compare(X, y, folds=sites).mse
    )


def test_the_methods_that_use_every_column_get_those_of_the_full_model():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"g": rng.choice(list("ab"), 90), "h": rng.choice(list("uvw"), 90)})
    coded = pd.get_dummies(frame, dtype=float).drop(columns="h_u")
    y = coded @ [1, 2, -1, 3] + rng.normal(size=90)
    options = {"intercept": False, "folds": 3, "methods": ["least squares", "ridge", "lasso", "PCR", "PLS"]}
    compared = fs.compare(frame, y, **options)
    assert_allclose(compared.mse, fs.compare(coded, y, **options).mse)
    assert "least norm" not in repr(compared)


def test_the_result_is_repeatable_picklable_and_names_the_best_method():
    X, y = datasets.simulated(50, 12, active=1, correlation=0)
    compared = fs.compare(X, y, folds=4, methods=["PCR", "best subset"])
    copy = pickle.loads(pickle.dumps(compared))
    assert_array_equal(copy.mse, fs.compare(X, y, folds=4).mse[[5, 1]])
    assert copy.best_method == "best subset" and copy.to_frame()["method"].tolist() == ["PCR", "best subset"]
    excess = copy.fold_mse[:, 0] - copy.fold_mse[:, 1]
    assert_allclose(copy.difference_se, [excess.std(ddof=1) / 2, 0])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"methods": ["laso"]}, "Did you mean 'lasso'"),
        ({"methods": []}, "methods is empty"),
        ({"inner_folds": 1}, "inner_folds must be at least 2"),
        ({"ridge": 1.0}, "'ridge'"),
        ({"sigma2": 1.0}, "'sigma2'"),
        ({"include": [0, 1], "max_size": 1}, "max_size=1"),
        ({"folds": [([0], [1, 2])]}, "fold 1 of 1"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        fs.compare(*datasets.simulated(), **options)


def test_only_two_methods_need_scikit_learn():
    script = (
        "import sys; sys.modules['sklearn'] = None; import fastsubset as fs;"
        "data = [1, 2, 4, 5, 7, 8], [1, 3, 2, 6, 5, 9];"
        "print(fs.compare(*data, folds=2, methods='lasso').methods); fs.compare(*data, folds=2)"
    )
    run = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert "lasso" in run.stdout and "pip install scikit-learn" in run.stderr
