"""Every visitor of the walk, on terms wide enough to reach each fused step, unrolled carry and loop."""

import datasets
import naive
import naive_sums
import numpy as np
import pytest
from numpy.testing import assert_allclose

import fastsubset as fs

WIDTHS = {
    "pairs": [2] * 10,
    "every width": [3, 1, 7, 2, 5, 4, 6, 1, 9],
    "fours": [4] * 9,
    "fewer than a twig": [3, 2, 5, 4, 2],
    "too many columns for one walk": [45, 2, 50, 3, 40, 1],
}


@pytest.fixture(params=[(name, dependent) for name in WIDTHS for dependent in (False, True)], ids=str)
def problem(request):
    name, dependent = request.param
    ends = np.cumsum(WIDTHS[name])
    X, y = datasets.simulated(3 * ends[-1], ends[-1], active=2)
    members = np.split(np.random.default_rng(0).permutation(ends[-1]), ends[:-1])
    if dependent:
        X[:, members[2][0]] = X[:, members[0][1]] + X[:, members[3][0]]
    return X, y, {f"term {at}": columns.tolist() for at, columns in enumerate(members)}


def test_every_rss_and_the_shares(problem):
    X, y, groups = problem
    assert_allclose(fs.all_subsets(X, y, groups=groups), naive.all_subsets(X, y, groups=groups), rtol=1e-11)
    expected = naive_sums.dominance(X, y, groups=groups)
    assert_allclose(fs.shapley_r2(X, y, groups=groups).dominance, expected, atol=1e-11)


def test_the_best_models(problem):
    X, y, groups = problem
    found = fs.best_subset(X, y, groups=groups, n_best=2, method="exhaustive")
    expected = naive.best_subsets(X, y, groups=groups, n_best=2)
    assert [model.columns for model in found.models] == [fit.columns for fit in expected]


@pytest.mark.parametrize("prior", [{"g": 0.5}, {"prior": "hyper-g"}], ids=str)
def test_the_moments_of_an_average(problem, prior):
    X, y, groups = problem
    options = {"groups": groups, "model_prior": (2.0, 3.0), **prior}
    found, expected = fs.model_average(X, y, **options), naive_sums.average(X, y, **options)
    for name in ("inclusion", "coef", "coef_sd"):
        assert_allclose(getattr(found, name), getattr(expected, name), rtol=1e-7, atol=1e-10)
