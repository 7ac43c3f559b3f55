"""For each public function, the best other way to its answer, and the seconds that this takes."""

import math
from collections.abc import Callable
from functools import cache

import numpy as np

from benchmarks.measure import Settings, timed
from benchmarks.peers import ask_peer, installed_peers
from benchmarks.problems import DataSet, refit_rss
from benchmarks.selection import PENALTIES

Baseline = tuple[str, float]
RESAMPLES, POSI_SIZE = 100, 5
_peers = cache(installed_peers)


def every_subset(data: DataSet, settings: Settings) -> Baseline:
    """Scaled up from a sample of the subsets. The rows are reduced once, as any careful loop would."""
    p = data.X.shape[1]
    sample = [np.flatnonzero(row) for row in np.random.default_rng(0).random((200, p)) < 0.5]
    reduction, gram = timed(np.cov, np.column_stack([data.X, data.y]), rowvar=False, budget=0.05)

    def refits() -> list[float]:
        return [gram[-1, s] @ np.linalg.solve(gram[np.ix_(s, s)], gram[s, -1]) for s in sample]

    return "A NumPy solve for each subset", reduction + timed(refits, budget=0.05).seconds * 2**p / len(
        sample
    )


def scatter(data: DataSet, settings: Settings) -> Baseline:
    import matplotlib.pyplot as plt

    def draw() -> None:
        plt.subplots(layout="constrained")[1].scatter(*points)
        plt.close()

    points = np.random.default_rng(0).random((2, 1 << data.X.shape[1]))
    name, seconds = every_subset(data, settings)
    return f"{name}, and `scatter`", seconds + timed(draw, budget=0.1).seconds


def in_r(peer: str, data: DataSet, settings: Settings, max_size: int | None = None) -> Baseline:
    answer = peer.split()[0] in _peers() and ask_peer(peer, data, max_size or data.X.shape[1], settings)
    if not answer:
        return every_subset(data, settings)
    return peer + (", stopped" if answer.models is None else ""), answer.seconds


def searches_and_refits(data: DataSet, settings: Settings) -> Baseline:
    """Eleven searches, and in each of ten folds a fit of every size for its predictions."""
    name, search = in_r("lmSubsets", data, settings)
    sizes, rows = range(data.X.shape[1] + 1), len(data.y) * 9 // 10
    refits = timed(
        lambda: [refit_rss(data.X[:rows], data.y[:rows], range(size)) for size in sizes], budget=0.05
    )
    return f"{name} and `lstsq` in each fold", 11 * search + 10 * refits.seconds


def ridge_cv(data: DataSet, settings: Settings) -> Baseline:
    from sklearn.linear_model import RidgeCV

    return "`RidgeCV`", timed(RidgeCV(PENALTIES).fit, data.X, data.y, budget=0.1).seconds


def ridge_moments(data: DataSet, settings: Settings) -> Baseline:
    def solves() -> None:
        gram = np.cov(data.X, rowvar=False)
        for penalty in PENALTIES:
            kept = np.linalg.solve(gram + penalty * np.eye(len(gram)), gram)
            np.sum(kept * kept.T), (kept[:, 0] @ gram @ kept[:, 0])

    return "A NumPy solve for each penalty", timed(solves, budget=0.1).seconds


def nested_folds(data: DataSet, settings: Settings) -> Baseline:
    """One outer fold, times ten. The two subset methods are left out, in the baseline's favour."""
    from sklearn.cross_decomposition import PLSRegression
    from sklearn.decomposition import PCA
    from sklearn.linear_model import LassoCV, LinearRegression, RidgeCV
    from sklearn.model_selection import GridSearchCV
    from sklearn.pipeline import make_pipeline

    components, rows = range(1, data.X.shape[1] + 1), len(data.y) * 9 // 10
    methods = [
        LinearRegression(),
        RidgeCV(PENALTIES),
        LassoCV(),
        GridSearchCV(make_pipeline(PCA(), LinearRegression()), {"pca__n_components": components}),
        GridSearchCV(PLSRegression(), {"n_components": components}),
    ]
    seconds = sum(timed(method.fit, data.X[:rows], data.y[:rows], budget=0).seconds for method in methods)
    return "Five of the methods in scikit-learn", 10 * seconds


def search_for_each_resample(data: DataSet, settings: Settings) -> Baseline:
    name, search = in_r("lmSubsets", data, settings)
    return f"{name} on each resample", RESAMPLES * search


def statistics_of_draws(data: DataSet, settings: Settings) -> Baseline:
    """Scaled up from one of the largest models, which are most of them."""
    p, reduction = data.X.shape[1], timed(np.linalg.qr, data.X, "r", budget=0.05)
    draws = np.random.default_rng(0).normal(size=(p, 1000))

    def largest() -> None:
        contrasts = np.linalg.pinv(reduction.result[:, :POSI_SIZE])
        np.abs(contrasts / np.linalg.norm(contrasts, axis=1, keepdims=True) @ draws).max(axis=0)

    models = sum(math.comb(p, size + 1) for size in range(POSI_SIZE))
    return "NumPy's `pinv` for each subset", reduction.seconds + models * timed(largest, budget=0.05).seconds


def subsets_with_focus(data: DataSet, settings: Settings) -> Baseline:
    name, seconds = every_subset(data, settings)
    return name, seconds / 2


BASELINES: dict[str, Callable[[DataSet, Settings], Baseline]] = {
    "best_subset": lambda data, settings: in_r("lmSubsets", data, settings),
    "all_subsets": every_subset,
    "iter_subsets": every_subset,
    "stepwise": lambda data, settings: in_r("leaps forward", data, settings),
    "cross_validate": searches_and_refits,
    "ridge": ridge_cv,
    "ridge_path": ridge_cv,
    "ridge_bias_variance": ridge_moments,
    "compare": nested_folds,
    "model_average": every_subset,
    "shapley_r2": every_subset,
    "plot_all_subsets": scatter,
    "bootstrap": search_for_each_resample,
    "extreme_bounds": subsets_with_focus,
    "posi": statistics_of_draws,
}
