"""The bounds of the pruned search against exact arithmetic on the factor that it is given."""

import hard_data
import naive_exact
import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from problems import prepare
from searches import seeded

from fastsubset.kernels.branch_bound.bounds import least_costs
from fastsubset.kernels.branch_bound.diagonal import find_diagonal
from fastsubset.kernels.branch_bound.last_picks import has_shrunk
from fastsubset.kernels.branch_bound.node import (
    BOTH_SIDES,
    COSTS,
    PRIORITY,
    new_branch_workspace,
    start_root,
    step,
)
from fastsubset.kernels.jit.compile import kernel
from fastsubset.kernels.qr import EPS, new_qr_workspace
from fastsubset.kernels.subsets import OPEN, new_tasks
from fastsubset.linear.ordering import order_problem

P = 8


def ordinary(rng, p):
    return rng.normal(size=(40, p)), rng.normal(size=40)


def rounded_total(rng, p):
    X = rng.normal(size=(40, p))
    X[:, 0] = X[:, 1:4].sum(axis=1)
    return X.round(rng.integers(2, 9)), X @ rng.normal(size=p) + rng.normal(size=40)


@kernel
def descend(space, tasks, qr, tree, added, dropped, out):
    """Fill `out` with bounds on the node's own RSS, then on those with 0, 1, ... open columns left out."""
    if start_root(space, tasks, qr, tree, P, 0.0)[0] != BOTH_SIDES:
        return
    has_slack, n_open = find_diagonal(tree, P, qr.stop) > 0, P - len(added) - len(dropped)
    for taken in range(len(added)):
        step(tree.forward, taken, added[taken], P)
        tree.vectors[PRIORITY, added[taken]] = np.nan
        if has_shrunk(tree, taken + 1, P):  # the search starts such a node afresh
            return
    for taken in range(len(dropped)):
        step(tree.backward, taken, dropped[taken], P)
        tree.vectors[PRIORITY, dropped[taken]] = np.nan
    out[0] = tree.forward.value[len(added)]
    for picks in range(n_open + 1):
        cost = 0.0
        for _ in range(4 * has_slack):  # each round moves the multipliers, and each must give a bound
            least_costs(tree, len(dropped), 0, P, picks, 0.0)
            cost = max(cost, tree.vectors[COSTS, picks])
        out[1 + n_open - picks] = cost - tree.backward.value[len(dropped)]


def bounds_and_truth(make, seed, n_added, n_dropped):
    rng = np.random.default_rng(seed)
    space = order_problem(prepare(*make(rng, P), {}, caller="best_subset")).space
    added, dropped, undecided = np.split(rng.permutation(P), [n_added, n_added + n_dropped])
    tasks, bounds = new_tasks(2, P, P + 1), np.zeros(len(undecided) + 2)
    tasks.state[:] = OPEN
    descend(
        space,
        tasks,
        new_qr_workspace(len(space.factor), P),
        new_branch_workspace(P, P, P),
        added,
        dropped,
        bounds,
    )

    exact = naive_exact.every_rss(naive_exact.gram(space.factor[:, :P], space.factor[:, P], intercept=False))
    within = {
        at: float(rss) for at, rss in exact.items() if set(added) <= set(at) and set(dropped).isdisjoint(at)
    }
    sizes = [n_added, *range(P - n_dropped, n_added - 1, -1)]
    return bounds, np.array([min(rss for at, rss in within.items() if len(at) == size) for size in sizes])


nodes = (st.integers(0, 2**32), st.integers(0, 4), st.integers(0, 4))


@seeded(150)
@given(
    st.sampled_from(
        [
            ordinary,
            rounded_total,
            hard_data.balanced_ties,
            *hard_data.ILL_CONDITIONED,
            *hard_data.NEARLY_EXACT,
        ]
    ),
    *nodes,
)
def test_no_bound_exceeds_the_least_rss_below_its_node(make, seed, n_added, n_dropped):
    bounds, truth = bounds_and_truth(make, seed, n_added, n_dropped)
    assert np.all(bounds <= truth * (1 + 8 * EPS))


@seeded(20)
@given(*nodes)
def test_on_ordinary_data_the_margins_cost_nothing_and_dropping_has_a_cost(seed, n_added, n_dropped):
    bounds, truth = bounds_and_truth(ordinary, seed, n_added, n_dropped)
    assert np.all(bounds[:2] > truth[:2] * (1 - 1e-11))
    assert len(bounds) == 2 or bounds[-1] > bounds[1]
