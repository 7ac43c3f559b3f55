import numpy as np
import pytest

from fastsubset.data.design import read_design
from fastsubset.linear.lasso import lasso_path
from fastsubset.linear.problem import reduce


def correlated(random):
    X = random.normal(size=(60, 25)).cumsum(axis=1)
    return X, X[:, 3] - X[:, 5] + random.normal(size=60)


def wide(random):
    return random.normal(size=(15, 80)), random.normal(size=15)


def tied(random):
    """Few distinct values, copies, complements and a constant."""
    X = random.integers(2, size=(12, 9))
    return np.c_[X, X[:, :3], 1 - X[:, :2], np.ones(12)], random.permutation(12) % 5


def nested_dummies(random):
    levels = random.integers(12, size=80)
    X = np.c_[np.eye(12)[levels], np.eye(4)[levels // 3], levels].astype(np.float32)
    return X, levels % 5 + random.normal(size=80)


@pytest.mark.parametrize("data", [correlated, wide, tied, nested_dummies])
def test_every_fit_meets_the_conditions_for_a_minimum(data):
    for seed in range(20):
        X, y = data(np.random.default_rng(seed))
        penalties = np.geomspace(1, 1e-6, 50)[:, None]
        path = lasso_path(reduce(read_design(X, y, {}, caller="test")), penalties[:, 0])
        centred = np.c_[X, y] - np.c_[X, y].mean(axis=0)
        unit = centred / np.maximum(np.linalg.norm(centred, axis=0), 1e-300)
        pull = (unit[:, -1] - path @ unit[:, :-1].T) @ unit[:, :-1] / penalties
        assert np.abs(pull).max() < 1 + 1e-6
        assert np.abs(pull - np.sign(path))[np.abs(path) > 1e-12].max() < 1e-6
