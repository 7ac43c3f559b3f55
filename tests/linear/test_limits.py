"""What is refused, and how much memory the rest takes."""

import tracemalloc
from functools import partial

import datasets
import pytest
from searches import both_engines

import fastsubset as fs
from fastsubset import resources as memory


def peak_memory(X, y, **options):
    fs.best_subset(X[:, :12], y, method=options["method"])  # compiling allocates too
    tracemalloc.start()
    try:
        fs.best_subset(X, y, n_jobs=1, **options)
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@both_engines
def test_the_memory_for_the_ten_best_does_not_grow_with_the_subsets(method):
    def peak(p):
        return peak_memory(*datasets.simulated(n=60, p=p), n_best=10, method=method, time_limit=0.5)

    allowed = peak(16) + 2**21
    # A long search also does side work, and each try may compile one more of its kernels.
    assert any(peak(34) < allowed for _ in range(8))


def test_an_endless_search_keeps_its_memory_small():
    assert peak_memory(*datasets.simulated(n=150, p=100, active=0), method="pruned", time_limit=1) < 2**26


def test_single_columns_of_wide_data_need_no_square_matrix():
    X, y = datasets.simulated(n=20, p=10_000)
    assert peak_memory(X, y, method="auto", max_size=1) < 20 * X.nbytes


def test_a_hopeless_walk_is_refused_with_its_size_its_time_and_the_way_out():
    with pytest.raises(ValueError, match=r"7\.56e\+22 subsets.*years.*pruned"):
        fs.best_subset(*datasets.simulated(n=100, p=76), method="exhaustive")


@pytest.mark.parametrize("walk", [partial(fs.best_subset, method="exhaustive"), fs.shapley_r2])
def test_a_walk_that_only_wide_terms_make_hopeless_is_refused(walk):
    groups = {j: range(j, j + 12) for j in range(0, 456, 12)}
    with pytest.raises(ValueError, match=r"2\.75e\+11 subsets"):
        walk(*datasets.simulated(n=600, p=456), groups=groups, n_jobs=1)


@pytest.mark.parametrize(
    "options",
    [
        {"max_size": 3},
        {"min_size": 74},
        {"include": range(60)},
        {"exclude": range(60)},
        {"groups": {j: range(j, j + 19) for j in range(0, 76, 19)}},
        {"requires": {j: [j - 1] for j in range(1, 76)}},
        {"exclusive": [range(38), range(38, 76)]},
    ],
    ids=lambda options: next(iter(options)),
)
def test_a_walk_is_judged_by_its_admissible_subsets(options):
    X, y = datasets.simulated(n=100, p=76)
    walked = fs.best_subset(X, y, method="exhaustive", **options)
    assert [m.columns for m in walked.models] == [m.columns for m in fs.best_subset(X, y, **options).models]


def test_more_models_than_memory_holds_are_refused():
    with pytest.raises(MemoryError, match="n_best"):
        fs.best_subset(*datasets.simulated(n=100, p=60), n_best=10**12)


@both_engines
@pytest.mark.parametrize("criterion", [None, "bic"])
def test_a_huge_n_best_gives_every_model_of_a_small_problem(criterion, method):
    found = fs.best_subset(*datasets.simulated(p=6), n_best=10**30, criterion=criterion, method=method)
    assert len({model.columns for model in found.models}) == len(found.models) == 64


def test_more_columns_than_memory_holds_are_refused(monkeypatch):
    monkeypatch.setattr(memory, "free_bytes", lambda: 10**8)
    with pytest.raises(MemoryError, match="6,000 columns"):
        fs.best_subset(*datasets.simulated(n=10, p=6000), max_size=3, time_limit=1)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "prune"}, "method.*pruned"),
        ({"criterion": "bci"}, "criterion.*bic"),
        ({"criterion": -1}, "criterion"),
        ({"n_best": 0}, "n_best"),
        ({"n_best": 1.5}, "n_best"),
        ({"min_size": -1}, "min_size"),
        ({"min_size": 7}, "min_size=7"),
        ({"min_size": 3, "max_size": 2}, "min_size=3.*max_size=2"),
        ({"include": [0, 1, 2], "max_size": 2}, "max_size=2.*include"),
        ({"groups": {"all": range(6)}, "min_size": 1, "max_size": 5}, "admissible"),
        ({"n_jobs": 0}, "n_jobs"),
        ({"progress": "yes"}, "progress"),
        ({"time_limit": -1}, "time_limit"),
        ({"time_limit": float("nan")}, "time_limit"),
        ({"tolerance": 1.5}, "tolerance"),
        ({"ridge": 1.0, "criterion": "bic"}, "cross_validate"),
        ({"maxsize": 2}, "maxsize.*max_size"),
    ],
    ids=str,
)
def test_a_bad_option_is_named(options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        fs.best_subset(*datasets.simulated(), **options)


@both_engines
def test_forcing_dependent_columns_is_refused_by_name(method):
    X, y = datasets.simulated()
    X[:, 4] = X[:, 1] - X[:, 2]
    with pytest.raises(ValueError, match="include forces 4, which adds nothing"):
        fs.best_subset(X, y, include=[1, 2, 4], method=method)
