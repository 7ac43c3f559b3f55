"""Rank-deficient and nearly singular data as they come: empty cells, shared levels, fixed effects, powers."""

import os

import mpmath
import naive
import naive_exact
import near_singular
import numpy as np
import pandas as pd
import pytest
from problems import prepare
from searches import METHODS, numbers, subsets

import fastsubset as fs
from fastsubset.linear.ordering import order_problem

NEARLY_SINGULAR = int(os.environ.get("NEARLY_SINGULAR", 1000))


def rss(y, *columns):
    A = np.column_stack(columns).astype(float)
    return float(np.sum((y - A @ np.linalg.lstsq(A, y, rcond=None)[0]) ** 2))


def test_an_interaction_with_an_empty_cell_can_enter():
    rng = np.random.default_rng(0)
    d = pd.DataFrame(
        {"f": rng.choice(list("abc"), 120), "g": rng.choice(list("uvw"), 120), "x": rng.normal(size=120)}
    )
    d = d[~((d.f == "c") & (d.g == "w"))].reset_index(drop=True)
    d["y"] = d.x + 5 * ((d.f == "b") & (d.g == "v")) + rng.normal(size=len(d))
    best = fs.best_subset("y ~ f*g + x", data=d).best("bic")
    assert "f:g" in best.terms and best.size == 8
    assert best.rss == pytest.approx(rss(d.y, pd.get_dummies(d.f + d.g), d.x))
    assert best.bic == pytest.approx(325.47657)  # R's BIC(lm(...))
    assert "f:g" in fs.stepwise("y ~ f*g + x", data=d, direction="backward", criterion="aic").best().terms
    assert fs.model_average("y ~ f*g + x", data=d).models[0].terms == best.terms


def test_two_factors_that_share_a_level_can_enter_together():
    rng = np.random.default_rng(0)
    has = rng.random(200) < 0.8
    kind = np.where(has, rng.choice(["attached", "detached"], 200), "none")
    finish = np.where(has, rng.choice(["fine", "rough"], 200), "none")
    d = pd.DataFrame({"kind": kind, "finish": finish, "x": rng.normal(size=200)})
    d["y"] = 4 * (d.kind == "attached") + 4 * (d.finish == "fine") + rng.normal(size=200)
    best = fs.best_subset(d, "y").best("bic")
    assert best.terms == ("kind", "finish") and best.size == 3
    assert best.rss == pytest.approx(rss(d.y, pd.get_dummies(d.kind), pd.get_dummies(d.finish)))


@pytest.mark.parametrize("order", ["fg", "gf"])
def test_a_model_fits_as_its_own_formula_would(order):
    rng = np.random.default_rng(0)
    d = pd.DataFrame(
        {"f": rng.choice(list("abc"), 90), "g": rng.choice(list("uv"), 90), "x": rng.normal(size=90)}
    )
    d["y"] = np.where(d.g == "u", 5, 8) + rng.normal(size=90)
    best = fs.best_subset("y ~ {} + {} + x - 1".format(*order), data=d).best("bic")
    assert best.terms == ("g",) and best.rss == pytest.approx(rss(d.y, pd.get_dummies(d.g)))

    found = fs.best_subset("y ~ {}:x + {}:x".format(*order), data=d, n_best=9)
    (slopes,) = [model for model in found.models if model.terms == ("g:x",)]
    assert slopes.rss == pytest.approx(rss(d.y, np.ones(90), d.x * (d.g == "u"), d.x * (d.g == "v")))


@pytest.mark.parametrize(("people", "years"), [(50, 200), (500, 8)])
def test_a_column_constant_within_fixed_effects_never_enters(people, years):
    for seed in range(6):
        rng, who = np.random.default_rng(seed), np.repeat(np.arange(people), years)
        d = pd.DataFrame({"id": pd.Categorical(who), "school": rng.integers(8, 18, people)[who]})
        d = d.assign(x=rng.normal(size=len(d)), y=rng.normal(size=len(d)))
        assert not any("school" in model.terms for model in fs.best_subset(d, "y", include=["id"]).models)


def test_raw_powers_of_a_year_keep_their_winner():
    rng = np.random.default_rng(9247)
    n, powers = int(rng.choice([20, 40, 100])), int(rng.integers(3, 8))
    year = rng.integers(1990, 2021, n) * 1.0
    X = np.c_[year[:, None] ** np.arange(1, powers + 1), rng.normal(size=(n, 6))]
    y = np.sin((year - 1990) / 4) + X[:, -1] + 0.3 * rng.normal(size=n)

    def exact_rss(columns):
        with mpmath.workdps(80):
            A, b = mpmath.matrix(np.c_[np.ones(n), X[:, list(columns)]].tolist()), mpmath.matrix(y.tolist())
            return float(mpmath.norm(A * mpmath.lu_solve(A.T * A, A.T * b) - b) ** 2)

    assert exact_rss(fs.best_subset(X, y).best(size=9).columns) <= exact_rss(
        (1, 2, 3, 4, 5, 7, 8, 10, 11)
    ) * (1 + 1e-5)


def test_float32_coordinates_give_the_answer_of_float64():
    rng = np.random.default_rng(0)
    X = (rng.normal(size=(200, 6)) * [1e-3, 1e-3, 1, 1, 1, 1] + [40.7, -74, 0, 0, 0, 0]).astype("f4")
    wide = X.astype(float)
    y = (
        (wide[:, 0] + wide[:, 1] + 33.3) * 1e5 + wide[:, 2:5] @ [1, 0.8, 0.5] + 0.3 * rng.normal(size=200)
    ).astype("f4")
    got, want = fs.best_subset(X, y).best(), fs.best_subset(wide, y.astype(float)).best()
    assert got.columns == want.columns and got.rss == pytest.approx(want.rss)


def test_wide_data_of_low_rank_get_the_default_for_wide_data():
    rng = np.random.default_rng(0)
    X = (rng.random((100, 500)) < 0.3).astype(float)[np.arange(120) % 100]  # twenty rows occur twice
    assert fs.stepwise(X, rng.normal(size=120)).best().size == 0


@pytest.mark.parametrize("first", range(0, NEARLY_SINGULAR, 250))
def test_the_engines_agree_on_nearly_singular_problems(first):
    for seed in range(first, first + 250):
        X, y, options = near_singular.problem(seed)
        walked, pruned = (fs.best_subset(X, y, method=how, n_jobs=1, **options) for how in METHODS)
        np.testing.assert_allclose(pruned.values("rss"), walked.values("rss"), rtol=1e-9, err_msg=str(seed))


def test_the_engines_agree_where_groups_hold_columns_on_the_edge_of_dependence():
    for seed in [*range(NEARLY_SINGULAR), 1115, 1168, 1286, 1479, 1553, 1661, 1706, 1879, 2016, 2195]:
        X, y, options = near_singular.grouped_near_copies(seed)
        walked, pruned = (fs.best_subset(X, y, method=how, n_jobs=1, **options) for how in METHODS)
        assert numbers(pruned) == numbers(walked), seed


@pytest.mark.parametrize("decimals", [4, 6, 11, 12])
@pytest.mark.parametrize("method", METHODS)
def test_rounded_totals_are_ranked_as_exact_arithmetic_ranks_them(decimals, method):
    for seed in range(4):
        X, y = near_singular.rounded_totals(seed, 9, decimals)
        factor = order_problem(prepare(X, y, {}, caller="best_subset")).space.factor
        exact = naive_exact.every_rss(naive_exact.gram(factor[:, :-1], factor[:, -1], intercept=False))
        least = [float(min(rss for at, rss in exact.items() if len(at) == size)) for size in range(10)]
        found = fs.best_subset(X, y, method=method).values("rss")
        np.testing.assert_allclose(found / found[0], least, rtol=1e-8)


@pytest.mark.parametrize("decimals", [6, 11, 12])
def test_the_engines_agree_where_many_models_lie_within_the_rounding_of_a_total(decimals):
    for seed in range(5):
        X, y = near_singular.rounded_totals(seed, 18, decimals)
        walked, pruned = (fs.best_subset(X, y, method=how, n_best=2) for how in METHODS)
        np.testing.assert_allclose(pruned.values("rss"), walked.values("rss"), rtol=1e-9)


@pytest.mark.parametrize("n_best", [1, 7])
def test_copies_are_searched_once_and_all_reported(n_best):
    rng = np.random.default_rng(0)
    X = (rng.random((30, 9)) < 0.4)[:, rng.integers(9, size=26)] * rng.choice([1.0, -3.0], 26)
    y = X[:, 0] + rng.normal(size=30)
    expected = naive.best_subsets(X, y, max_size=3, n_best=n_best)
    for method in METHODS:
        found = fs.best_subset(X, y, max_size=3, n_best=n_best, method=method)
        assert subsets(found) == [model.columns for model in expected]


@pytest.mark.parametrize("seed", range(6))
def test_the_walk_is_exact_where_the_rows_run_out(seed):
    rng = np.random.default_rng(seed)
    X, y = rng.normal(size=(10 + seed, 19)), rng.normal(size=10 + seed)
    X[:, 7] = X[:, :3].sum(axis=1) + [1, 1e-7, 0][seed % 3] * X[:, 7]
    walked, pruned = (fs.best_subset(X, y, n_best=2, method=method) for method in METHODS)
    assert numbers(walked) == numbers(pruned)


def test_a_forced_term_may_overlap_another_but_must_add_something():
    rng = np.random.default_rng(0)
    d = pd.DataFrame(
        {"state": rng.choice(list("abcd"), 60), "x": rng.normal(size=60), "y": rng.normal(size=60)}
    )
    d = d.assign(
        region=np.where(d.state < "c", "east", "west"),
        coast=np.where(d.state == "a", "p", rng.choice(["q", "r"], 60)),
    )
    for function in (fs.best_subset, fs.stepwise, fs.model_average, fs.cross_validate):
        with pytest.raises(ValueError, match="include forces 'region', which adds nothing"):
            function(d, "y", include=["state", "region"])
    smallest = fs.best_subset(d, "y", include=["state", "coast"]).models[0]
    assert (smallest.terms, smallest.size, smallest.aliased) == (("state", "coast"), 4, ("coast[r]",))


def test_a_walk_that_overlapping_dependencies_slow_down_is_refused():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, 22)) @ rng.normal(size=(22, 42))
    with pytest.raises(ValueError, match="shapley_r2 would visit"):
        fs.shapley_r2(X, X[:, 0] + rng.normal(size=200), n_jobs=1)
