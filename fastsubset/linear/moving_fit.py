"""The current model of a stepwise search, and the RSS of its neighbours."""

import copy
import math
from collections.abc import Iterable, Sequence

import numpy as np

from fastsubset.arrays import Bytes, Flags, Floats, Ints
from fastsubset.kernels.stepwise import enter, leave, new_tableau, score_moves, take_clear_moves
from fastsubset.linear.fit import r_factor
from fastsubset.linear.problem import Problem

_CLEAR_PIVOT = 1e-4


class MovingFit:
    """A fit of the last column of `factor` on up to `largest` of the others, at first on none."""

    def __init__(self, factor: Floats, tolerance: Floats, largest: int, penalty: float = 0.0) -> None:
        self._factor, self._largest = factor, largest
        self._tableau = new_tableau(len(factor), tolerance, largest, penalty)
        self._work = self._tableau.work[:, 1 : factor.shape[1] + 1]
        self._work[: len(factor)] = factor
        self._after = np.zeros(len(tolerance))
        self.size = 0

    @property
    def rss(self) -> float:
        residual = self._work[self.size :, -1]
        return float(residual @ residual)

    def add(self, columns: Sequence[int]) -> bool:
        """Add all the columns, or none if the model would be dependent."""
        for size, column in enumerate(columns, self.size):
            if not enter(self._tableau, size, column):
                return False
        self.size += len(columns)
        return True

    def add_independent(self, columns: Iterable[int]) -> None:
        """Add those of the columns that are not aliased."""
        for column in columns:
            self.size += self.size < self._largest and enter(self._tableau, self.size, column)

    def trial(self) -> "MovingFit":
        """A copy to make one move on. It scores none, so it needs no rebuild for the sake of its inverse."""
        other = copy.copy(self)
        other._tableau = copy.deepcopy(self._tableau)
        other._tableau.peak.fill(0.0)
        other._work = other._tableau.work[:, 1 : self._factor.shape[1] + 1]
        return other

    @property
    def members(self) -> set[int]:
        return set(self._tableau.members[: self.size].tolist())

    def drop(self, columns: Sequence[int]) -> None:
        for column in columns:
            sound = leave(self._tableau, self.size, column)
            self.size -= 1
            if not sound:
                self._rebuild()

    def take_untied_steps(
        self, target: int, movable: Bytes, rounding: tuple[float, float, float]
    ) -> list[tuple[int, float]]:
        """Make the moves of `take_clear_moves`, and return the column and the RSS of each."""
        log = np.empty((3, len(movable)))
        count, sound = take_clear_moves(self._tableau, self.size, target, movable, rounding, log)
        self.size += count if target > self.size else -count
        if not sound:
            self._rebuild()
        return [(int(column), rss) for column, rss in log[:2, :count].T.tolist()]

    def after_single_moves(self, adding: bool, dropping: bool) -> Floats:
        """The RSS once each column has entered, or left if it is in the model. Valid for the moves asked."""
        score_moves(self._tableau, self.size, adding, dropping, self._after)
        return self._after

    def after_adding(self, groups: Ints) -> tuple[Floats, Flags]:
        """The RSS with each row of `groups` added; and whether it is clear that none of its columns is aliased."""
        width = groups.shape[1]
        upper = _rotate(self._work[self.size :], groups, self._work[self.size :, -1], self._tableau.penalty)
        clear = (
            np.count_nonzero(np.abs(np.diagonal(upper[:, :, :-1], 0, 1, 2)) > _CLEAR_PIVOT, axis=1) == width
        )
        return np.sum(upper[:, width:, -1] ** 2, axis=1), clear

    def after_dropping(self, groups: Ints) -> Floats:
        """The RSS with each row of `groups` dropped."""
        slot_of = np.empty(len(self._after), np.int64)
        slot_of[self._tableau.members[: self.size]] = np.arange(self.size)
        inverse = self._tableau.inverse[: self.size, 1:]
        rotated = _rotate(inverse, slot_of[groups], self._work[: self.size, -1])
        return self.rss + np.sum(rotated[:, : groups.shape[1], -1] ** 2, axis=1)

    def pulled_by(self, signs: Floats) -> tuple[Ints, Floats, Floats]:
        """The members, and a `start + λ * slope` for each column when `2λ * signs @ coef` is added to the RSS.

        That is a member's coefficient, and any other column's cross product with the residual.
        """
        size, work = self.size, self._work
        members, inverse = self._tableau.members[:size], self._tableau.inverse[:size, 1 : size + 1]
        pull = inverse @ signs[members]
        start, slope = work[size:, -1] @ work[size:, :-1], pull @ work[:size, :-1]
        start[members], slope[members] = work[:size, -1] @ inverse, -pull @ inverse
        return members, start, slope

    def _rebuild(self) -> None:
        self._work[:] = self._factor
        # The members are known to be independent, and rounding must not say otherwise now.
        trusting = self._tableau._replace(tolerance=np.zeros(len(self._after)))
        for size, column in enumerate(self._tableau.members[: self.size].tolist()):
            enter(trusting, size, column)


def fitted_columns(problem: Problem, terms: Iterable[int]) -> tuple[int, ...]:
    """The columns of the model of these terms that are not aliased."""
    columns = np.flatnonzero(np.isin(problem.schema.term_of, list(terms)))
    largest = min(len(columns), len(problem.factor), int(problem.n) - problem.intercept)
    fit = MovingFit(problem.factor[:, [*columns, -1]], problem.tolerance[columns], largest)
    fit.add_independent(range(len(columns)))
    return tuple(columns[sorted(fit.members)].tolist())


def _rotate(matrix: Floats, groups: Ints, target: Floats, penalty: float = 0.0) -> Floats:
    """The triangular factor of each group of columns, followed by `target`."""
    stack = np.empty((len(groups), len(matrix), groups.shape[1] + 1))
    stack[:, :, :-1] = matrix[:, groups].transpose(1, 0, 2)
    stack[:, :, -1] = target
    if penalty:
        rows = math.sqrt(penalty) * np.eye(groups.shape[1], stack.shape[2])
        stack = np.concatenate([stack, np.broadcast_to(rows, (len(groups), *rows.shape))], axis=1)
    return r_factor(stack)
