"""Tuning a method on the training rows of one fold, and scoring it on the held-out ones.

The lasso, PCR and PLS depend on the rows only through their cross products, which the factor shares. So they take
weights and do without an intercept as everything else here does. Each gives a row of coefficients for each setting,
in the units of the factor.
"""

import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from fastsubset.arrays import Floats, Ints
from fastsubset.data.design import Design
from fastsubset.linear.lasso import lasso_path
from fastsubset.linear.problem import Problem, reduce
from fastsubset.linear.ridge import Spectrum, leave_one_out
from fastsubset.resampling.folds import Fold, read_folds, split_rows
from fastsubset.subsets.criteria import first_best

_N_LASSO_PENALTIES = 100
_LASSO_RANGE = 1e-6
_NEGLIGIBLE = 1e-9


def lasso_penalties(problem: Problem) -> Floats:
    """Descending from the least α that gives the empty model, in Σ w r²/(2 Σ w) + α Σ |standardised β|."""
    correlation = np.abs(problem.factor[:, -1] @ problem.factor[:, :-1]).max()
    return correlation * problem.response_spread * np.geomspace(1, _LASSO_RANGE, _N_LASSO_PENALTIES)


def _lasso_path(problem: Problem, penalties: Floats) -> Floats:
    return lasso_path(problem, penalties / problem.response_spread)


def _pcr_path(problem: Problem, components: Ints) -> Floats:
    from sklearn.decomposition import PCA

    rank = min(len(Spectrum(problem, standardize=True).projection), components[-1])
    if not rank:
        return np.zeros((len(components), len(problem.scale) - 1))
    rows = _mirrored(problem.factor)
    pca = PCA(rank, svd_solver="full")
    along = rows[:, -1] @ pca.fit_transform(rows[:, :-1]) / pca.singular_values_**2
    return _accumulate(along[:, None] * pca.components_, components)


def _pls_path(problem: Problem, components: Ints) -> Floats:
    from sklearn.cross_decomposition import PLSRegression

    # PLS reaches least squares after one step for each distinct singular value that the response draws on,
    # and a further step would divide by zero.
    spectrum = Spectrum(problem, standardize=True)
    values = spectrum.svd.values[np.abs(spectrum.projection) > _NEGLIGIBLE]
    steps = min(np.count_nonzero(-np.diff(values, append=0) > _NEGLIGIBLE * values), components[-1])
    if not steps:
        return np.zeros((len(components), len(problem.scale) - 1))
    rows = _mirrored(problem.factor)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "[yY] residual is constant")
        fit = PLSRegression(steps, scale=False).fit(rows[:, :-1], rows[:, -1])
    return _accumulate((fit.x_rotations_ * fit.y_loadings_).T, components)


def _mirrored(factor: Floats) -> Floats:
    """Rows whose means are zero, so that the centring which scikit-learn insists on changes nothing."""
    return np.vstack([factor, -factor])


def _accumulate(steps: Floats, components: Ints) -> Floats:
    """The sum of the first k steps for each k in `components`; of all, where there are fewer."""
    return np.vstack([np.zeros(steps.shape[1]), steps.cumsum(axis=0)])[np.minimum(components, len(steps))]


_MOST_PLS_COMPONENTS = 50


class Trial(NamedTuple):
    """One outer fold, its training rows, and folds of those."""

    outer: Fold
    training: Design
    inner: list[Fold]


class Score(NamedTuple):
    setting: float
    squares: float
    """The held-out sum of squared errors, as a share of the training rows' TSS."""


def trial_of(outer: Fold, training: Design, inner_folds: int, seed: int | None) -> Trial:
    if training.n_rows < 2:
        raise ValueError("One row is too few to tune a method.")
    _, inner = read_folds(training, split_rows(training, min(inner_folds, training.n_rows), seed))
    return Trial(outer, training, list(inner))


def tune(trial: Trial, settings: np.ndarray, errors: Callable[[Fold], Floats]) -> Score:
    """`errors` gives `Score.squares` for each setting, from the simplest, which wins a tie."""
    norm = trial.outer.training.scale[-1]
    pooled = np.sum([errors(fold) * (fold.training.scale[-1] / norm) ** 2 for fold in trial.inner], axis=0)
    best = first_best(pooled)
    return Score(settings[best], errors(trial.outer)[best])


def least_squares(trial: Trial) -> Score:
    return Score(np.nan, _ridge_error(trial.outer, Spectrum(trial.outer.training, standardize=True), 0.0))


def ridge(trial: Trial) -> Score:
    spectrum = Spectrum(reduce(trial.training), standardize=True)
    penalties = spectrum.default_penalties()
    penalty = penalties[::-1][first_best(leave_one_out(spectrum, penalties, trial.training)[::-1])]
    return Score(penalty, _ridge_error(trial.outer, spectrum, penalty))


def _ridge_error(fold: Fold, spectrum: Spectrum, penalty: float) -> float:
    coef = spectrum.svd.combine(spectrum.rotated_coef(np.array([penalty]))) / spectrum.spread
    return _errors(fold, coef * (fold.training.scale[:-1] / fold.training.scale[-1]))[0]


def lasso(trial: Trial) -> Score:
    return _tune_path(trial, lasso_penalties(trial.outer.training), _lasso_path)


def pcr(trial: Trial) -> Score:
    return _tune_path(trial, np.arange(_most_components(trial) + 1), _pcr_path)


def pls(trial: Trial) -> Score:
    return _tune_path(trial, np.arange(min(_most_components(trial), _MOST_PLS_COMPONENTS) + 1), _pls_path)


def _most_components(trial: Trial) -> int:
    return min(len(trial.training.schema.columns), trial.training.n_rows)


def _tune_path(trial: Trial, settings: np.ndarray, fit: Callable[[Problem, Any], Floats]) -> Score:
    return tune(trial, settings, lambda fold: _errors(fold, fit(fold.training, settings)))


def _errors(fold: Fold, coef: Floats) -> Floats:
    rows = fold.rows()
    return np.square(rows[:, -1:] - rows[:, :-1] @ coef.T).sum(axis=0)
