"""What a search that cannot be finished has to show. Work is counted, so no test depends on a clock."""

from dataclasses import replace

import datasets
import naive
import numpy as np
import pytest
from problems import prepare

import fastsubset as fs
from fastsubset.kernels.subsets import OPEN
from fastsubset.linear import best
from fastsubset.linear.local_search import LocalSearch
from fastsubset.results.selection import Selection
from fastsubset.running.options import read_run
from fastsubset.subsets.request import read_request
from fastsubset.subsets.rules import rule_table


def stopped(X, y, work, options=None, **request):
    problem, request = prepare(X, y, options or {}, caller="test"), read_request(**request)
    ordered = best.prepare_search(problem, request)
    outcome = best.find_best(problem, ordered, request, replace(read_run(n_jobs=1), work_limit=work))
    return Selection.of(problem, ordered.full, outcome)


def suggestions(X, y, options, largest):
    """The models of three rounds aimed at each size, with their RSS as a share of the total."""
    problem, p = prepare(X, y, options, caller="test"), X.shape[1]
    rules = rule_table(problem.schema, problem.rules, np.arange(p))
    search = LocalSearch(problem.factor, rules, np.full(p, OPEN, np.uint8), largest + 1)
    for size, round_ in np.ndindex(largest + 1, 3):
        aim = search.aim_at_size(size, np.linspace(1, 0.2, largest + 1))
        for state, rss in search.run(np.zeros(p, bool), *aim, np.full(largest + 1, 2.0), round_):
            yield tuple(np.flatnonzero(state).tolist()), rss


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(
    "options", [{}, {"groups": {"a": [0, 5, 6], "b": [2, 3]}}, {"requires": {1: [8]}, "exclusive": [[0, 2]]}]
)
def test_suggestions_obey_the_rules_have_their_true_rss_and_include_the_best(options, seed):
    X, y = datasets.simulated(n=30, p=10, active=5, correlation=0.8, seed=seed)
    found, total = dict(suggestions(X, y, options, 7)), naive.rss(X, y, ())
    assert set(found) <= {model.columns for model in naive.admissible(X, y, **options)}
    np.testing.assert_allclose(list(found.values()), [naive.rss(X, y, at) / total for at in found], rtol=1e-8)
    wanted = fs.best_subset(X, y, min_size=3, max_size=6, **options)
    missed = {model.columns for model in wanted.models} - set(found)
    assert len(missed) <= ("groups" in options)  # two groups change places only by way of another size


@pytest.mark.parametrize("decimals", [5, 6, 7])
def test_nearly_dependent_columns_do_not_derail_it(decimals):
    X, y = datasets.simulated(n=300, p=40, active=4)
    X[:, 30:] = X[:, :10] + X[:, 10:20] + X[:, 20:30]
    found = dict(suggestions(X.round(decimals), y, {"groups": {"a": [0, 1, 5]}}, 40))
    assert max(map(len, found)) >= 30 and all(0 <= rss <= 1 + 1e-9 for rss in found.values())


def test_a_planted_model_that_forward_selection_misses_is_found():
    rng = np.random.default_rng(1)
    X, planted = rng.normal(size=(90, 600)), np.sort(rng.choice(600, 14, replace=False))
    y = X[:, planted] @ rng.choice([-1, 1], 14) + 0.3 * rng.normal(size=90)
    assert fs.stepwise(X, y, max_size=14).best(size=14).rss > 3 * naive.rss(X, y, planted)
    assert stopped(X, y, 1e9, min_size=14, max_size=14).best().columns == tuple(planted)


@pytest.mark.parametrize("options", [{}, {"groups": {"a": [0, 1, 2], "b": [50, 70]}, "requires": {3: [4]}}])
def test_a_stopped_search_is_never_worse_than_stepwise(options):
    X, y = map(np.asarray, datasets.meats())
    by_size, by_bic = stopped(X, y, 5e8, options), stopped(X, y, 5e8, options, criterion="bic")
    assert not by_size.exact and not by_bic.exact
    for direction in ("forward", "backward"):
        for model in fs.stepwise(X, y, direction=direction, **options).models:
            assert by_size.best(size=model.size).rss <= model.rss * (1 + 1e-8)
    for start in ("empty", "full"):
        path = fs.stepwise(X, y, direction="both", criterion="bic", start=start, **options)
        assert by_bic.best().bic <= path.best().bic + 1e-6


@pytest.mark.parametrize("options", [{}, {"groups": {"a": [0, 1, 9], "b": [7, 8]}, "include": [40]}])
def test_columns_too_many_for_a_proof_still_get_good_models_within_a_limit(options, monkeypatch):
    X, y = datasets.simulated(n=60, p=6000, active=4, noise=0.1, correlation=0)
    X[:, 9] = X[:, 0] + X[:, 1]
    monkeypatch.setattr(best, "free_bytes", lambda: 10**8)
    monkeypatch.setattr("fastsubset.resources.free_bytes", lambda: 10**8)
    with pytest.raises(MemoryError, match=r"6,000 columns.*time_limit"):
        fs.best_subset(X, y, max_size=6, **options)
    found = stopped(X, y, 2e8, options, max_size=6)
    assert found.gap == 1 and found.best().rss <= fs.stepwise(X, y, max_size=6, **options).best().rss * (
        1 + 1e-9
    )
    assert {2, 3} <= set(found.best(size=6).columns)
    for model in found.models:
        assert model.rss == pytest.approx(naive.rss(X, y, model.columns), rel=1e-9)


@pytest.fixture
def unordered(monkeypatch):
    """Searches of 500 columns or more go as they do where no proof is in reach."""
    monkeypatch.setattr(best, "_A_MOMENT", 0.0)
    monkeypatch.setattr(best, "_no_proof_in_reach", lambda *_: True)
    monkeypatch.setattr(best, "order_problem", None)


@pytest.mark.parametrize("options", [{}, {"include": [7], "requires": {7: [9]}, "groups": {"a": [9, 11]}}])
def test_the_smallest_size_is_proved_where_no_other_is(options, unordered):
    X, y = datasets.simulated(n=12, p=600, active=3)
    found = stopped(X, y, 3e8, options, max_size=6)
    assert list(found.gaps.values()) == [0] + [1] * (len(found.models) - 1)
    assert found.models[0].columns == ((7, 9, 11) if options else ())


def test_a_short_search_of_unordered_rows_reaches_min_size(unordered, monkeypatch):
    monkeypatch.setattr("fastsubset.linear.heuristics._LONGEST_PATH", 1e-4)
    monkeypatch.setattr("fastsubset.linear.local_search._LONGEST_RUN", 0.0)
    X, y = datasets.simulated(n=60, p=600, active=3)
    found = stopped(X, y, 1e8, min_size=20, max_size=20)
    assert found.best(size=20).rss <= fs.stepwise(X, y, max_size=20).best(size=20).rss * (1 + 1e-9)


@pytest.mark.parametrize("n", [40, 350])
@pytest.mark.parametrize("intercept", [False, True])
def test_repeated_rows_and_folds_need_no_ordering(n, intercept, monkeypatch):
    X, y = datasets.simulated(n=n, p=600, active=3)
    X[1:4] = X[0]
    expected = fs.stepwise(X, y, max_size=5, intercept=intercept, start="empty")
    monkeypatch.setattr("fastsubset.solvers.choice.order_problem", None)
    found = fs.stepwise(X, y, max_size=5, intercept=intercept)
    assert found.moves == expected.moves
    np.testing.assert_allclose(found.values("cp"), expected.values("cp"), rtol=1e-8)
    validation = fs.cross_validate(X, y, selector="stepwise", folds=3, max_size=5, intercept=intercept)
    assert validation.best().columns in {model.columns for model in found.models}


def test_rows_that_differ_only_outside_the_sample_are_not_taken_for_repeats():
    X, y = datasets.simulated(n=10, p=600, active=3)
    X[1] = X[0]
    X[1, 7] += 1e-6
    assert len(fs.stepwise(X, y).models) == 10


def test_forward_steps_with_a_ridge_need_no_square_matrix_at_any_size(monkeypatch):
    X, y = datasets.simulated(n=20, p=600, active=3)
    expected = fs.stepwise(X, y, ridge=2, start="empty")
    monkeypatch.setattr("fastsubset.solvers.choice.order_problem", None)
    assert fs.stepwise(X, y, ridge=2).moves == expected.moves


def test_no_path_starts_from_a_full_model_with_a_thousand_redundant_terms(monkeypatch):
    X, y = datasets.simulated(n=40, p=1000, active=3)
    X[1], X[:, 5] = X[0], X[:, 3] + X[:, 4]
    monkeypatch.setattr("fastsubset.linear.stepwise._fill", None)
    found = stopped(X, y, 6e8, {"groups": {"a": [3, 4, 5]}}, max_size=4, criterion="bic")
    assert found.best().bic <= fs.stepwise(X, y, max_size=4, groups={"a": [3, 4, 5]}).best().bic + 1e-9


def test_few_free_columns_beside_many_forced_ones_get_no_side_work(monkeypatch):
    X, y = datasets.simulated(600, 500)
    monkeypatch.setattr(best, "find_path", None)
    assert fs.best_subset(X, y, include=range(10, 500), n_jobs=1).exact
