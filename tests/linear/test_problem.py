import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pytest
from naive_data import exact_moments, frame, numbers
from numpy.testing import assert_allclose, assert_array_equal
from problems import prepare

from fastsubset.data.design import read_design
from fastsubset.linear.problem import reduce
from fastsubset.resampling.folds import Partition, read_folds

EPS = np.finfo(float).eps


def problem_of(X, y, **options):
    return prepare(X, y, options, caller="fit")


def assert_exact(problem, X, y, weights=None, intercept=True):
    means, norms, cosines = exact_moments(X, y, weights, intercept)
    assert_allclose(problem.factor.T @ problem.factor, cosines, rtol=0, atol=20 * EPS)
    assert_allclose(problem.scale, norms, rtol=20 * EPS)
    spread = norms / np.sqrt(problem.total_weight)
    assert (abs(problem.mean - means) <= 20 * EPS * (abs(means) + spread)).all()


def hard_data(n):
    X, y = numbers(n)
    X[:, 0] *= 1e150
    X[:, 1] *= 1e-170
    X[:, 2] = 1e9 + 1e-3 * np.sort(X[:, 2])
    return X, y + 1e12


@pytest.mark.parametrize("n", [3, 5, 6, 200])
@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("orders", [0, 6])
def test_factor_is_exact_at_any_scale_offset_and_weight(n, intercept, orders):
    X, y = hard_data(n)
    weights = 2e5 * np.logspace(0, orders, n) if orders else None
    problem = problem_of(X, y, weights=weights, intercept=intercept)
    assert len(problem.factor) <= 5
    assert_exact(problem, X, y, weights, intercept)


@pytest.mark.parametrize("intercept", [True, False])
def test_factor_stays_exact_across_chunks_blocks_and_merges(monkeypatch, intercept):
    monkeypatch.setattr("fastsubset.linear.problem._CHUNK_CELLS", 250)
    monkeypatch.setattr("fastsubset.linear.problem._SMALL_CELLS", 60)
    X, y = hard_data(2001)
    weights = np.logspace(-12, 12, len(y))
    assert_exact(problem_of(X, y, weights=weights, intercept=intercept), X, y, weights, intercept)


@pytest.mark.parametrize("rows", [None, slice(None, None, 2)])
def test_threads_change_no_bit_of_the_factor(monkeypatch, rows):
    monkeypatch.setattr("fastsubset.linear.problem._CHUNK_CELLS", 250)
    design = read_design(*hard_data(4001), {"weights": np.arange(1.0, 4002)}, caller="fit")
    alone, shared = reduce(design, rows), reduce(design, rows, n_jobs=3)
    for name in ("factor", "mean", "scale"):
        assert_array_equal(getattr(shared, name), getattr(alone, name))


def test_integer_weights_equal_repeated_rows():
    X, y = numbers()
    weights = np.arange(40) % 4
    weighted = problem_of(X, y, weights=weights)
    assert_exact(weighted, X.repeat(weights, axis=0), y.repeat(weights))
    assert (weighted.n, weighted.total_weight, weighted.dropped_rows) == (30, 60, ())
    assert weighted.sum_log_weights == pytest.approx(10 * np.log(6))
    counted = prepare(X, y, {"weights": weights}, caller="fit", frequencies=True)
    assert (counted.n, counted.sum_log_weights) == (60, 0)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_column_constant_to_rounding_is_exactly_zero(dtype):
    X, y = numbers()
    X = X.astype(dtype)
    X[:, 0], X[:, 1] = 0, 1e30
    X[:, 2] = np.resize([dtype(0.3), np.nextafter(dtype(0.3), dtype(1))], 40)
    X[:, 3] = np.resize([1, 1 + 64 * np.finfo(dtype).eps], 40)
    problem = problem_of(X, y)
    assert problem.factor.any(axis=0).tolist() == [False, False, False, True, True]
    assert_array_equal(problem.scale[:3], 1)
    assert problem_of(X, y, intercept=False).factor.any(axis=0).tolist() == [False, True, True, True, True]


@pytest.mark.parametrize("convert", [lambda d: d, pl.from_pandas, lambda d: d.convert_dtypes()])
@pytest.mark.parametrize("all_numeric", [True, False])
def test_rounding_follows_each_columns_own_type(convert, all_numeric):
    data = frame().assign(a=lambda d: (d.a + 100).astype("float32"))
    problem = problem_of(convert(data.drop(columns="g") if all_numeric else data), "y")
    values = data[["a", "b"]].to_numpy(float)
    ratio = np.linalg.norm(values, axis=0) / np.linalg.norm(values - values.mean(axis=0), axis=0)
    assert_allclose(problem.rounding[:2], ratio * [np.finfo("float32").eps, EPS], rtol=1e-6)


@pytest.mark.parametrize("y", [np.full(40, 0.1), np.resize([0.3, 0.1 + 0.2], 40)])
def test_constant_response_is_refused(y):
    X, _ = numbers()
    with pytest.raises(ValueError, match="response y is constant"):
        problem_of(X, y)
    assert problem_of(X, y, intercept=False).factor[:, -1].any()


@pytest.mark.filterwarnings("ignore:overflow")
def test_overflowing_column_is_named():
    X, y = numbers()
    X[:, 2] = np.resize([1e308, 0.9e308], 40)
    with pytest.raises(ValueError, match="column 2 overflows"):
        problem_of(X, y)


@pytest.mark.parametrize("n", [50, 70_000])
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_every_container_gives_the_same_bits(n, dtype, tmp_path):
    X, y = numbers(n, 6)
    X, weights = X.astype(dtype), np.arange(n) % 3
    np.save(tmp_path / "X.npy", X)
    chunked = pl.concat([pl.DataFrame(X[:7]), pl.DataFrame(X[7:])], rechunk=False)
    containers = [
        np.asfortranarray(X),
        X.repeat(2, axis=1)[:, ::2],
        np.load(tmp_path / "X.npy", mmap_mode="r"),
        pd.DataFrame(X),
        pd.DataFrame(X).astype(dtype.title()),
        chunked,
        chunked.to_arrow(),
    ]
    for options in ({}, {"weights": weights}):
        expected = problem_of(X, y, **options)
        for container in containers:
            problem = problem_of(container, y, **options)
            for field in ("factor", "mean", "scale", "rounding"):
                assert_array_equal(getattr(problem, field), getattr(expected, field))


@pytest.mark.parametrize("convert", [np.asarray, np.asfortranarray, pd.DataFrame, pl.DataFrame])
def test_tall_data_is_not_copied(convert):
    rng = np.random.default_rng(0)
    values, y = rng.random((400_000, 30), dtype=np.float32), rng.random(400_000)
    X = convert(values)
    problem_of(X[:50], y[:50])  # imports are not the data's memory
    tracemalloc.start()
    problem_of(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < values.nbytes / 4


def test_input_is_left_untouched():
    X, y = numbers()
    X = np.asfortranarray(X)
    X.flags.writeable = y.flags.writeable = False
    problem_of(X, y, weights=np.arange(1.0, 41))
    assert_array_equal(X, numbers()[0])


@pytest.mark.parametrize("n_folds", [2, 5, 23])
@pytest.mark.parametrize("intercept", [True, False])
def test_training_problems_are_those_of_the_training_rows(n_folds, intercept):
    X, y = hard_data(23)
    X[0, 3] = 1e15  # would swamp the other folds if it were subtracted out
    weights = np.logspace(0, 3, 23)
    design = read_design(X, y, {"weights": weights, "intercept": intercept}, caller="fit")
    folds = [np.arange(k, 23, n_folds) for k in range(n_folds)]
    whole, held_out = read_folds(design, Partition(folds))
    assert_exact(whole, X, y, weights, intercept)
    for fold, (merged, _) in zip(folds, held_out, strict=True):
        rows = np.setdiff1d(np.arange(23), fold)
        for problem in (merged, reduce(design, rows)):
            assert_exact(problem, X[rows], y[rows], weights[rows], intercept)
            assert problem.n == len(rows)
            assert problem.sum_log_weights == pytest.approx(np.log(weights[rows]).sum())


def test_level_lacking_from_the_training_rows_is_a_zero_column():
    data = frame().assign(g=["u"] * 10 + ["v"] * 20)
    design = read_design(data, "y", {}, caller="fit")
    folds = np.split(np.arange(30), 3)
    merged = [fold.training for fold in read_folds(design, Partition(folds))[1]]
    assert [problem.factor[:, 3].any() for problem in merged] == [False, True, True]
    assert not reduce(design, folds[0]).factor[:, 3].any()
