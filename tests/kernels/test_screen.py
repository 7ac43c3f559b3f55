"""The walk's float32 screen must never rule out a subset that is under its limit, however narrowly."""

from types import SimpleNamespace

import numpy as np
import pytest
from searches import numbers

import fastsubset as fs
from fastsubset.kernels.cholesky import descendants, packed
from fastsubset.kernels.conditioning import SQUARES, VARIANCES
from fastsubset.kernels.gray.screen import (
    LEVELS,
    MARGIN,
    is_over_limits,
    is_worth_trying,
    new_float32_screen,
    start_screen,
)
from fastsubset.kernels.gray.walk import DEPTH, EDGE, SUBTREE_LEVELS, new_walker
from fastsubset.kernels.jit.compile import kernel
from fastsubset.kernels.jit.simd import LANES

P = SUBTREE_LEVELS
RULES = SimpleNamespace(sibling=np.arange(P))


@kernel
def start(screen, walker):
    start_screen(screen, walker)
    return is_worth_trying(screen)


@kernel
def rules_out(screen, nodes, limits):
    return is_over_limits(screen, nodes, 0, limits, 0)


def prepared(seed, apart=1.0, noise=1.0, decades=0):
    """A screen, whether it is on, a node for it, and the least RSS of each size, good to about 1e-12."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(40, 1)) + apart * rng.normal(size=(40, P))
    y = X @ rng.normal(size=P) + noise * rng.normal(size=40)
    columns = np.column_stack([y, X]) * 10.0 ** rng.uniform(-decades, 0, P + 1)
    gram, walker, screen = columns.T @ columns, new_walker(RULES), new_float32_screen()
    walker.gram[: P + 1, : P + 1] = gram
    walker.sources[:] = walker.levels[EDGE, : P + 1] = np.arange(P + 1)
    walker.shape[DEPTH] = P
    walker.scores[SQUARES, 1 : P + 1] = np.diag(gram)[1:]
    walker.scores[VARIANCES, 1 : P + 1] = np.diag(np.linalg.inv(gram[1:, 1:]))
    node, least = gram[np.tril_indices(P + 1)], np.full(P + 1, np.inf)
    for mask, leaf in descendants(node.astype(np.longdouble), P):
        least[mask.bit_count()] = min(least[mask.bit_count()], leaf[0])
    return screen, start(screen, walker), np.repeat(node[:, None], LANES, axis=1), least


def count_missed(screen, nodes, least):
    """For how many sizes the best subset is ruled out, though one lane's limit is just above it."""
    missed = 0
    for size in range(P + 1):
        limits = np.full((P + 1, LANES), -1.0)
        limits[size, size % LANES] = least[size] * (1 + 1e-10)
        missed += rules_out(screen, nodes, limits)
    return missed


@pytest.mark.parametrize("decades", [0, 15])
@pytest.mark.parametrize(("apart", "noise"), [(1.0, 1.0), (1.0, 0.1), (0.04, 1.0), (30.0, 1e4)])
def test_a_subset_just_under_its_limit_is_never_ruled_out(apart, noise, decades):
    for seed in range(20):
        screen, is_on, nodes, least = prepared(seed, apart, noise, decades)
        assert is_on
        assert count_missed(screen, nodes, least) == 0
        # It is not for want of ruling out anything.
        assert rules_out(screen, nodes, np.repeat(0.5 * least[:, None] - 0.01 * least[0], LANES, axis=1))


def test_without_the_margin_it_is():
    screen, _, nodes, least = prepared(0)
    screen.scales[[packed(row, row) for row in range(LEVELS + 1)]] /= 1 - MARGIN
    assert count_missed(screen, nodes, least) > 0


def test_a_limit_a_thousandth_under_the_least_rss_is_proved_out_of_reach():
    screen, _, nodes, least = prepared(0, apart=30.0, noise=300.0)
    assert rules_out(screen, nodes, np.repeat(0.999 * least[:, None], LANES, axis=1))


def test_the_screen_is_off_where_the_margin_could_use_up_a_pivot():
    assert not prepared(0, apart=0.003)[1]


@pytest.mark.parametrize("seed", range(10))
def test_the_walk_tells_apart_models_that_float32_cannot(seed):
    """Each column has a rival that fits better or worse by about 1e-9."""
    rng = np.random.default_rng(seed)
    X = np.linalg.qr(rng.normal(size=(40, 21)))[0]
    effects = rng.permutation(np.repeat(np.arange(1.0, 11), 2)) * (1 + 1e-8 * rng.normal(size=20))
    y = X @ np.r_[effects, 10]
    walked, pruned = (
        fs.best_subset(X[:, :20], y, intercept=False, n_best=2, method=how)
        for how in ("exhaustive", "pruned")
    )
    assert numbers(walked) == numbers(pruned)
