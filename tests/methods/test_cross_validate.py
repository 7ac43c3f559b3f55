import pickle
import time

import datasets
import naive_stepwise
import numpy as np
import pandas as pd
import pytest
from interrupts import ctrl_c_after
from sklearn.model_selection import GroupKFold, KFold, ShuffleSplit, TimeSeriesSplit

import fastsubset as fs
from fastsubset.data.design import Design

SELECTORS = ("best_subset", "forward", "backward")


def splits_of(labels):
    return [(np.flatnonzero(labels != label), np.flatnonzero(labels == label)) for label in np.unique(labels)]


def assert_equals_refits(checked, X, y, splits, selector="best_subset", **options):
    mse, se = naive_stepwise.cross_validate(X, y, splits, checked.sizes, selector, **options)
    np.testing.assert_allclose(checked.mse, mse, rtol=1e-9)
    np.testing.assert_allclose(checked.se, se, rtol=1e-8)


OPTIONS = {
    "plain": {},
    "groups": {"groups": {"g": [1, 4, 5]}},
    "rules": {"include": [3], "requires": {0: [5]}},
    "weights": {"weights": np.geomspace(2e5, 2e11, 43)},
    "zero weights": {"weights": np.resize([1.0, 0.0, 3.0], 43)},
    "no intercept": {"intercept": False},
    "ridge": {"ridge": 4.0},
    "limits": {"min_size": 2, "max_size": 4},
}


@pytest.mark.parametrize("selector", SELECTORS)
@pytest.mark.parametrize("options", OPTIONS.values(), ids=OPTIONS)
def test_errors_equal_those_of_refitting_each_fold(options, selector):
    X, y = datasets.simulated(43, 6, noise=2.0)
    labels = np.arange(43) % 5
    checked = fs.cross_validate(X, y, selector=selector, folds=labels, **options)
    first = options.get("min_size", len(options.get("include", ())))
    assert checked.sizes.tolist() == list(range(first, options.get("max_size", 6) + 1))
    assert_equals_refits(checked, X, y, splits_of(labels), selector, **options)


@pytest.mark.parametrize(
    "splitter", [KFold(4, shuffle=True, random_state=1), TimeSeriesSplit(3), ShuffleSplit(3, random_state=0)]
)
def test_a_splitters_training_rows_are_used_as_given(splitter):
    X, y = datasets.simulated(50, 5)
    assert_equals_refits(fs.cross_validate(X, y, folds=splitter), X, y, list(splitter.split(X)))


def test_pairs_of_positions_serve_splitters_that_need_groups():
    X, y = datasets.simulated(40, 4)
    groups = np.arange(40) // 4
    checked = fs.cross_validate(X, y, folds=GroupKFold(3).split(X, y, groups))
    assert_equals_refits(checked, X, y, list(GroupKFold(3).split(X, y, groups)))


def test_leave_one_out_of_the_full_model_is_press():
    X, y = datasets.simulated(25, 3)
    checked = fs.cross_validate(X, y, folds=25)
    assert checked.mse[-1] == pytest.approx(checked.selection.best(size=3).press(X, y) / 25)


def test_the_seed_decides_the_folds():
    X, y = datasets.simulated(43, 4)
    first, again, other = (fs.cross_validate(X, y, seed=seed) for seed in (1, 1, 2))
    assert first.mse.tolist() == again.mse.tolist() != other.mse.tolist()
    assert sorted(first.fold_weights) == [4] * 7 + [5] * 3


@pytest.mark.parametrize("folds", [np.resize(list("abc"), 322), KFold(3)], ids=["labels", "splitter"])
def test_folds_refer_to_the_rows_before_any_are_dropped(folds):
    X, y = datasets.hitters()
    labels = folds if isinstance(folds, np.ndarray) else np.repeat([0, 1, 2], [108, 107, 107])
    checked = fs.cross_validate(X, y, folds=folds, missing="drop", max_size=3)
    clean = fs.cross_validate(*datasets.hitters_num(), folds=labels[y.notna()], max_size=3)
    np.testing.assert_allclose(checked.mse, clean.mse)
    assert (checked.n, len(checked.dropped_rows)) == (263, 59)


def test_a_partition_reads_each_row_once(monkeypatch):
    read, with_response = [], Design.with_response
    monkeypatch.setattr(
        Design, "with_response", lambda self, rows: read.extend(rows) or with_response(self, rows)
    )
    fs.cross_validate(*datasets.simulated(50, 4), folds=KFold(5))
    assert sorted(read) == list(range(50))


def test_the_rules_pick_their_sizes_and_refit_on_all_rows():
    X, y = datasets.credit()
    checked = pickle.loads(pickle.dumps(fs.cross_validate(X, y)))
    least = checked.mse.argmin()
    within = np.flatnonzero(checked.mse <= checked.mse[least] + checked.se[least])[0]
    assert checked.best_size("1se") == within < least == checked.best_size()
    np.testing.assert_allclose(checked.best("1se").coef, fs.best_subset(X, y).best(size=within).coef, 1e-12)
    assert checked.exact
    assert not checked.mse.flags.writeable
    assert checked.to_frame().terms[within] == checked.best("1se").terms
    assert f"1se     {within}" in repr(checked)
    with pytest.raises(ValueError, match="rule must be one of"):
        checked.best("2se")


def test_a_single_split_has_no_standard_error():
    checked = fs.cross_validate(*datasets.simulated(), folds=ShuffleSplit(1, random_state=0))
    assert np.isnan(checked.se).all()
    assert "NaN" in repr(checked)
    with pytest.raises(ValueError, match="one split"):
        checked.best("1se")


@pytest.mark.parametrize("selector", SELECTORS)
@pytest.mark.parametrize("forced", [False, True])
@pytest.mark.parametrize("rare", ["a", "z"], ids=["baseline", "last"])
def test_a_fold_that_lacks_a_level_still_uses_the_factor(rare, forced, selector):
    x, noise = np.random.default_rng(0).normal(size=(2, 40))
    X = pd.DataFrame({"g": [rare, *np.resize(["m", "n"], 39)], "x": x})
    y, labels = 50.0 * (X.g == "n").to_numpy() + x + noise, np.arange(40) // 10
    checked = fs.cross_validate(X, y, folds=labels, selector=selector, include=["g"] * forced)
    design = np.column_stack([np.ones(40), X.g == "n", x])
    design[0, 1] = design[10:, 1].mean()  # the absent level gets the mean effect of the training rows
    coef = np.linalg.lstsq(design[10:], y[10:])[0]
    assert checked.fold_mse[0, -1] == pytest.approx(np.mean((y[:10] - design[:10] @ coef) ** 2))


@pytest.mark.parametrize("selector", SELECTORS)
def test_a_fold_without_a_size_uses_its_largest_smaller_model(selector):
    X, y = datasets.simulated(30, 4)
    X[1:, 3] = 0.0
    labels = np.arange(30) % 3
    checked = fs.cross_validate(X, y, folds=labels, selector=selector)
    assert checked.fold_mse[0, 4] == checked.fold_mse[0, 3]
    largest = fs.cross_validate(X, y, folds=labels, selector=selector, min_size=4)
    np.testing.assert_allclose(largest.mse, checked.mse[4:])


def test_wide_data_is_validated_by_forward_selection():
    X, y = datasets.simulated(20, 50, noise=0.1)
    checked = fs.cross_validate(X, y, selector="stepwise", folds=4)
    assert checked.sizes[-1] == 19
    assert len(set(checked.mse[14:])) == 1


def test_a_training_set_with_a_constant_response_predicts_that_constant():
    X, _ = datasets.simulated(20, 3)
    checked = fs.cross_validate(X, np.r_[np.ones(5), np.zeros(15)], folds=np.arange(20) // 5)
    np.testing.assert_allclose(checked.fold_mse[0], 1.0)


@pytest.mark.parametrize("selector", SELECTORS)
def test_an_exact_fit_gets_the_smallest_size_that_is_exact(selector):
    X, y = datasets.simulated(50, 12, active=4, noise=0.0, correlation=0.0)
    assert fs.cross_validate(X, y, selector=selector).best().columns == (0, 1, 2, 3)


@pytest.mark.parametrize("scale", [1e-150, 1e150])
def test_errors_scale_with_the_response(scale):
    X, y = datasets.simulated()
    plain, scaled = fs.cross_validate(X, y), fs.cross_validate(X / scale, y * scale)
    np.testing.assert_allclose([scaled.mse, scaled.se], [plain.mse * scale**2, plain.se * scale**2])


def endless():
    fs.cross_validate(*datasets.simulated())  # loads the kernels
    return datasets.simulated(120, 100, active=0)


def test_a_time_limit_that_cuts_a_fold_short_is_not_silent():
    X, y = endless()
    with pytest.warns(UserWarning, match="4 of the 4 searches stopped"):
        checked = fs.cross_validate(X, y, folds=3, time_limit=0.2)
    assert not checked.exact
    assert "Not exact" in repr(checked)
    assert np.isfinite(checked.mse).all()


def test_ctrl_c_stops_the_whole_call():
    X, y = endless()
    started = time.monotonic()
    with ctrl_c_after(0.3), pytest.raises(KeyboardInterrupt):
        fs.cross_validate(X, y, time_limit=60)
    assert time.monotonic() - started < 30


def test_one_bar_counts_the_searches(capsys):
    X, y = datasets.simulated()
    fs.cross_validate(X, y, folds=4)
    assert not capsys.readouterr().err
    fs.cross_validate(X, y, folds=4, progress=True)
    assert "of 5 searches" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"folds": 1}, "folds must be at least 2"),
        ({"folds": 13}, "more than the 12 rows"),
        ({"folds": 2.5}, "folds must be a whole number"),
        ({"folds": object()}, "folds must be a number of folds"),
        ({"folds": "site"}, "folds names 'site', which is not a column"),
        ({"folds": KFold}, "Call it to make a splitter"),
        ({"folds": (np.arange(8), np.arange(8, 12))}, r"a list of \(train, test\) pairs"),
        ({"folds": [0, 1]}, "X has 12 rows"),
        ({"folds": [0] * 12}, "the same label"),
        ({"folds": [0, 1] * 5 + [None, 1]}, "no label at position 10"),
        ({"folds": [([0, 1, 2], [12])]}, "positions among the 12 rows"),
        ({"folds": [([], [1])]}, "no rows to train on"),
        ({"folds": GroupKFold(2)}, r"splitter.split\(X, y, groups\)"),
        ({"seed": -1}, "seed must be at least 0"),
        ({"selector": "lasso"}, "selector must be one of"),
        ({"selector": "stepwise", "direction": "both"}, "picks its own size"),
        ({"direction": "backward"}, "goes with selector='stepwise'"),
        ({"selector": "forward", "time_limit": 5}, "time_limit goes with"),
        ({"selector": "backward", "folds": 2}, "fold 1 of 2: The search cannot start"),
        ({"folds": [([0, 1], [2], [3])]}, "folds must be a number of folds"),
        ({"criterion": "bic"}, "no option 'criterion'"),
        ({"sigma2": 1.0}, "does not take the option 'sigma2'"),
    ],
)
def test_what_cannot_be_done_is_refused_by_name(options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        fs.cross_validate(*datasets.simulated(12, 8), **options)


def rare_level_data():
    x, noise = np.random.default_rng(0).normal(size=(2, 40))
    X = pd.DataFrame({"g": ["z", "z", *np.resize(["k", "m", "n"], 38)], "x": x})
    return X, 50.0 * (X.g == "n").to_numpy() * (1 + x) + noise, np.arange(40) // 10


@pytest.mark.parametrize("selector", SELECTORS)
def test_a_group_of_dummies_outlasts_a_missing_level(selector):
    X, y, labels = rare_level_data()
    dummies, groups = pd.get_dummies(X, drop_first=True), {"g": ["g_m", "g_n", "g_z"]}
    grouped = fs.cross_validate(dummies, y, folds=labels, selector=selector, groups=groups)
    design = np.column_stack([np.ones(40), dummies[["x", "g_m", "g_n"]]]).astype(float)
    coef = np.linalg.lstsq(design[10:], y[10:])[0]
    assert grouped.fold_mse[0, -1] == pytest.approx(np.mean((y[:10] - design[:10] @ coef) ** 2))
    as_factor = fs.cross_validate(X, y, folds=labels, selector=selector)
    np.testing.assert_allclose(grouped.fold_mse[1:], as_factor.fold_mse[1:])


@pytest.mark.parametrize("selector", SELECTORS)
def test_an_interaction_stays_usable_where_one_row_of_a_level_is_left(selector):
    X, y, labels = rare_level_data()
    labels[1] = 1
    checked = fs.cross_validate("y ~ g * x", data=X.assign(y=y), folds=labels, selector=selector)
    levels = pd.get_dummies(X.g).to_numpy(float)
    design = np.column_stack([levels, X.x, levels[:, 1:3] * X[["x"]].to_numpy()])
    held = labels == 0
    coef = np.linalg.lstsq(design[~held], y[~held])[0]
    assert checked.fold_mse[0, -1] == pytest.approx(np.mean((y[held] - design[held] @ coef) ** 2))


def test_a_series_of_labels_must_have_the_index_of_the_data():
    X, y, labels = rare_level_data()
    with pytest.raises(ValueError, match="The index of folds differs"):
        fs.cross_validate(X, y, folds=pd.Series(labels).sample(frac=1, random_state=0))
    assert len(fs.cross_validate(X, y, folds=pd.Series(labels)).fold_mse) == 4


@pytest.mark.parametrize("selector", SELECTORS)
def test_printing_says_when_the_least_error_sits_at_max_size(selector):
    X, y = datasets.simulated(60, 6, active=3, noise=0.1)
    assert "sits at max_size=2" in repr(fs.cross_validate(X, y, selector=selector, max_size=2))
    assert "max_size" not in repr(fs.cross_validate(X[:, :3], y, selector=selector, max_size=3))
