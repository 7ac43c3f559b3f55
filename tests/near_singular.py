"""Random problems with columns that only just meet, or miss, the limit for dependence."""

import numpy as np


def powers_of_a_year(rng, n):
    year, powers = rng.integers(1990, 2021, n) * 1.0, int(rng.integers(3, 9))
    X = np.c_[year[:, None] ** np.arange(1, powers + 1), rng.normal(size=(n, 6))]
    return X, np.sin((year - 1990) / 4) + X[:, -1] + 0.3 * rng.normal(size=n), {}


def powers_beside_dummies(rng, n):
    X, y, _ = powers_of_a_year(rng, n)
    X = np.c_[X, np.eye(3)[rng.integers(3, size=n)]]
    return X[:, rng.permutation(X.shape[1])], y, {}


def powers_under_rules(rng, n):
    X, y, _ = powers_of_a_year(rng, n)
    powers = X.shape[1] - 6
    rules = [
        {"groups": {"g": list(range(1, powers))}},
        {"groups": {"g": [0, 2], "h": [1, powers]}},
        {"requires": {k: [k - 1] for k in range(1, powers)}},
    ]
    return X, y, rules[rng.integers(3)]


def noisy_totals(rng, n):
    parts = rng.normal(size=(n, 8))
    totals = parts @ (rng.normal(size=(8, 5)) * (rng.random((8, 5)) < 0.35))
    X = np.c_[parts, totals + 10 ** rng.uniform(-15.5, -11, 5) * rng.normal(size=(n, 5))]
    return X, X @ rng.normal(size=13) + 3 * rng.normal(size=n), {}


def single_precision_powers(rng, n):
    x = rng.uniform(1, 2, n)
    X = np.c_[x[:, None] ** np.arange(1, rng.integers(4, 9)), rng.normal(size=(n, 5))].astype("f4")
    return X, np.sin(9 * x) + X[:, -1] + 0.2 * rng.normal(size=n), {}


def grouped_near_copies(seed):
    """Copies and sums with noise of about the tolerance, or a few orders more, spread over three groups."""
    rng = np.random.default_rng(seed)
    n, p = int(rng.choice([15, 40, 100])), int(rng.integers(10, 13))
    X = rng.normal(size=(n, p))
    for _ in range(rng.integers(1, 6)):
        a, b, c = rng.choice(p, 3, replace=False)
        noise = 10 ** (rng.uniform(-16, -7) if seed % 2 else rng.uniform(-14.5, -13))
        X[:, a] = X[:, b] + rng.integers(2) * X[:, c] + noise * rng.normal(size=n)
    groups = dict(
        zip("abc", (part.tolist() for part in np.split(rng.permutation(p), [3, 5, 8])), strict=False)
    )
    return X, X[:, -3:].sum(axis=1) + rng.normal(size=n), {"groups": groups, "n_best": 3, "max_size": 9}


def rounded_totals(seed, p, decimals):
    """Two columns are sums of three others, and then all are rounded, as in a file."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(60, p))
    X[:, -2], X[:, -1] = X[:, :3].sum(axis=1), X[:, 3:6].sum(axis=1)
    return X.round(decimals), X @ rng.normal(size=p) + 3 * rng.normal(size=60)


KINDS = (powers_of_a_year, powers_beside_dummies, powers_under_rules, noisy_totals, single_precision_powers)


def problem(seed):
    rng = np.random.default_rng(seed)
    X, y, options = KINDS[seed % len(KINDS)](rng, int(rng.choice([20, 40, 100])))
    return X, y, options | [{}, {"criterion": "aic"}, {"n_best": 3}][rng.integers(3)]
