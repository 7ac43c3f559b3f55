"""The lasso's path, by the homotopy of Osborne, Presnell and Turlach (IMA Journal of Numerical Analysis 20, 2000).

Between two knots the same columns are in the model, and their coefficients are linear in the penalty. A column in the
span of the model never enters, so dependent columns do no harm.
"""

import numpy as np

from fastsubset.arrays import Floats
from fastsubset.linear.moving_fit import MovingFit
from fastsubset.linear.problem import Problem

_ROUNDING, _SAME_KNOT = 1e-13, 1e-10
_KNOTS_A_COLUMN = 100  # far more than data need, in case rounding should lead round in a circle


def lasso_path(problem: Problem, penalties: Floats) -> Floats:
    """For each of the descending λ, the β that minimises RSS/2 + λ Σ |β| on the factor."""
    n_columns = problem.factor.shape[1] - 1
    largest = min(len(problem.factor), n_columns)
    fit, path = MovingFit(problem.factor, problem.tolerance, largest), np.zeros((len(penalties), n_columns))
    signs, dependent = np.zeros(n_columns), np.zeros(n_columns, bool)
    level, done = np.inf, 0
    for _ in range(_KNOTS_A_COLUMN * largest):
        members, start, slope = fit.pulled_by(signs)
        # A member leaves where its coefficient is 0. Another column enters where its cross product is ±λ.
        side = np.sign(start)
        pace = np.where(signs, -side * slope, 1 - side * slope)
        due = (np.abs(start) > _ROUNDING) & (side != signs) & ~dependent
        knots = np.abs(start) * due / np.maximum(pace, _ROUNDING)
        # Among ties the first moves, which is Murty's rule against cycling.
        knots[knots > level * (1 - _SAME_KNOT)] = level
        column = int(knots.argmax())
        level = knots[column]
        reached = int(np.count_nonzero(penalties >= level))
        if reached > done:
            path[done:reached, members] = start[members] + penalties[done:reached, None] * slope[members]
        if (done := reached) == len(penalties):
            return path
        if signs[column]:
            fit.drop([column])
            signs[column], dependent[:] = 0.0, False
        elif fit.add([column]):
            signs[column] = side[column]
        else:
            dependent[column] = True
    path[done:] = path[done - 1]
    return path
