"""The current model of a stepwise search, and the RSS of its neighbours."""

import copy
from collections.abc import Iterable, Sequence

import numpy as np

from fastsubset.arrays import Bytes, Flags, Floats, Ints
from fastsubset.kernels.jit.simd import padded
from fastsubset.kernels.stepwise import (
    Tableau,
    enter,
    leave,
    new_tableau,
    score_groups,
    score_moves,
    take_clear_moves,
)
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
        other._tableau = Tableau._make(map(copy.copy, self._tableau))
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
        scores = self._score(groups, True)
        return scores[:, 0], scores[:, 1:].min(axis=1) > _CLEAR_PIVOT

    def after_dropping(self, groups: Ints) -> Floats:
        """The RSS with each row of `groups` dropped."""
        return self._score(groups, False)[:, 0]

    def unaliased(self, columns: list[int]) -> list[int] | None:
        """Those that `add_independent` would add, or None if only trying can tell."""
        pivots = self._score(np.array([columns]), True)[0, 1:].tolist()
        kept = [column for column, pivot in zip(columns, pivots, strict=True) if pivot]
        clear = all(pivot > _CLEAR_PIVOT for pivot in pivots if pivot)
        return kept if clear and self.size + len(kept) <= self._largest else None

    def _score(self, groups: Ints, adding: bool) -> Floats:
        count, width = groups.shape
        height, scores = len(self._work) + width, np.empty((count, width + 1))
        block, reflector = np.zeros((height, padded(width + 1))), np.empty(height)
        score_groups(self._tableau, self.size, groups, adding, block, reflector, scores)
        return scores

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
