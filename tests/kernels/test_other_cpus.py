"""The kernels are shaped for the host, and must be right on any CPU."""

import json
import os
import subprocess
import sys

import datasets
import numpy as np
import pytest
from numpy.testing import assert_allclose
from problems import prepare

import fastsubset as fs
from fastsubset.kernels.jit.simd import LANES
from fastsubset.kernels.subsets import OPEN
from fastsubset.linear.local_search import LocalSearch
from fastsubset.subsets.rules import rule_table

X, y = datasets.simulated(p=15, active=6, correlation=0.8)
X[:, 14] = X[:, 0] + X[:, 1]
WIDE, TALL = datasets.simulated(n=30, p=45), datasets.simulated(n=1000, p=20)
WIDER = datasets.simulated(n=30, p=205)
PAIRS = {f"pair {at}": [at, at + 1] for at in range(0, 20, 2)}


def models(selection):
    return [number for model in selection.models for number in (*model.columns, model.rss)]


def table(result):
    return result.to_frame().select_dtypes("number").to_numpy(float)


def local_search(X, y):
    problem, p = prepare(X, y, {}, caller="test"), X.shape[1]
    rules = rule_table(problem.schema, problem.rules, np.arange(p))
    search = LocalSearch(problem.factor, rules, np.full(p, OPEN, np.uint8), 6)
    return [
        rss
        for _, rss in search.run(np.zeros(p, bool), *search.aim_at_size(5, np.ones(6)), np.full(6, 2.0), 0)
    ]


# One entry for each way into a kernel. Each returns numbers, which must not depend on the CPU.
CALLS = {
    "the walk": lambda: models(fs.best_subset(X, y, n_best=3, method="exhaustive")),
    "the pruned search": lambda: models(fs.best_subset(X, y, n_best=3, method="pruned")),
    "wide data": lambda: models(fs.best_subset(*WIDE, max_size=4)),
    "wide data with a penalty": lambda: models(fs.best_subset(*WIDER, ridge=9.0, max_size=4, n_best=2)),
    "the local search": lambda: local_search(*TALL),
    "tall data": lambda: fs.ridge(*TALL, penalty=1.0).coef,
    "a logistic search": lambda: table(fs.best_subset(X, y > y.mean(), family="binomial", max_size=3)),
    "a Poisson search": lambda: table(fs.best_subset(X, abs(y).round(), family="poisson")),
    "a logistic path": lambda: table(fs.stepwise(X, y > y.mean(), family="binomial")),
    "a Poisson average": lambda: table(fs.model_average(X[:, :10], abs(y).round(), family="poisson")),
    "all_subsets": lambda: fs.all_subsets(X, y),
    "iter_subsets": lambda: np.concatenate([rss for _, rss in fs.iter_subsets(X, y)]),
    "stepwise": lambda: models(fs.stepwise(X, y, direction="both")),
    "shapley_r2": lambda: table(fs.shapley_r2(X, y)),
    "model_average": lambda: table(fs.model_average(X[:, :14], y)),
    "model_average of small models": lambda: table(fs.model_average(*WIDE, max_size=3)),
    "a mixture of g-priors": lambda: table(fs.model_average(X, y, prior="hyper-g")),
    "an average of groups": lambda: table(fs.model_average(*TALL, groups=PAIRS)),
    "extreme_bounds": lambda: table(fs.extreme_bounds(X, y, focus=3)),
    "posi": lambda: table(fs.posi(X[:, :12], y, draws=300)),
    "cross_validate": lambda: table(fs.cross_validate(X, y, folds=3)),
    "compare": lambda: table(fs.compare(X, y, folds=3, inner_folds=2, methods=["best subset", "ridge"])),
}


@pytest.fixture(scope="module")
def on_four_lanes():
    """What `CALLS` give on a CPU without wide vectors or FMA."""
    generic = {"NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": "", "PYTHONPATH": os.pathsep.join(sys.path)}
    lanes, results = json.loads(subprocess.check_output([sys.executable, __file__], env=os.environ | generic))
    assert lanes == 4
    return results


@pytest.mark.parametrize("name", CALLS)
def test_four_lanes_give_the_same_numbers(on_four_lanes, name):
    expected = CALLS[name]()
    assert np.isfinite(expected).any()
    assert_allclose(on_four_lanes[name], expected, rtol=1e-10, atol=1e-13)


if __name__ == "__main__":
    print(json.dumps([LANES, {name: np.asarray(call()).tolist() for name, call in CALLS.items()}]))
