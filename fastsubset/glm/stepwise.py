"""Stepwise paths of logistic and Poisson models. The moves are those of least squares, scored by other fits."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from fastsubset.arrays import Bytes, Flags, Floats, Ints
from fastsubset.glm.problem import GLMProblem
from fastsubset.linear import stepwise
from fastsubset.linear.moving_fit import MovingFit
from fastsubset.subsets.request import Outcome, Request
from fastsubset.subsets.rules import MoveGroups

_NO_TIE = 1e-8  # in the loss


class MovingGLM(MovingFit):
    """Least squares still says which columns are aliased. Each `rss` is a share of the null deviance.

    A move that is proved worse than an allowed one to the same size cannot be chosen, and gets only a lower bound.
    """

    def __init__(self, problem: GLMProblem, factor: Floats, tolerance: Floats, largest: int) -> None:
        super().__init__(factor, tolerance, largest)
        self._problem, self._units = problem, MoveGroups(problem.linear.schema, problem.linear.rules)
        self._known: dict[frozenset[int], float] = {}
        self._single = self._units.widths[self._units.of_column] == 1

    @property
    def rss(self) -> float:
        return self._loss(frozenset(self.members))

    def take_untied_steps(
        self, target: int, movable: Bytes, rounding: tuple[float, float, float]
    ) -> list[tuple[int, float]]:
        return []

    def after_single_moves(self, adding: bool, dropping: bool) -> Floats:
        self._known = {frozenset(self.members): self.rss}
        held, after = np.zeros(len(self._single), bool), np.full(len(self._single), np.inf)
        held[list(self.members)] = True
        if adding:
            columns = np.flatnonzero(
                ~held & self._single & (super().after_single_moves(True, False) < np.inf)
            )
            after[columns] = self._after_adding(columns[:, None], True)
        if dropping:
            columns = np.flatnonzero(held & self._single)
            after[columns] = self.after_dropping(columns[:, None])
        return after

    def after_adding(self, groups: Ints) -> tuple[Floats, Flags]:
        clear = super().after_adding(groups)[1]
        return self._after_adding(groups, clear), clear

    def _after_adding(self, groups: Ints, clear: Flags | bool) -> Floats:
        if self.rss == 0:
            return np.zeros(len(groups))
        units, problem = self._units, self._problem
        # A term that has left for adding nothing may still bar its rivals.
        sure = not (problem.ordered.space.aliasing and problem.linear.rules.exclusive)
        return self._after_toggling(
            groups, units.addable(self._held())[units.of_column[groups[:, 0]]] & clear & sure
        )

    def after_dropping(self, groups: Ints) -> Floats:
        units, rules = self._units, self._problem.ordered.space.rules
        # An aliased column may take the place of a flexible one, and then the size is another.
        rigid = ~rules.flexible[rules.column_at[groups]].any(axis=1)
        return self._after_toggling(
            groups, units.droppable(self._held())[units.of_column[groups[:, 0]]] & rigid
        )

    def _held(self) -> Flags:
        linear = self._problem.linear
        terms = linear.schema.term_of[list(self.members)].tolist()
        return self._units.holding(linear.rules.closure([*terms, *linear.rules.forced]))

    def _after_toggling(self, groups: Ints, allowed: Flags) -> Floats:
        members, least = frozenset(self.members), np.inf
        losses = self._problem.bound_moves(members, groups) if len(groups) > 1 else np.zeros(len(groups))
        for at in np.argsort(losses):
            if losses[at] > least + _NO_TIE:
                break
            losses[at] = self._loss(members.symmetric_difference(groups[at].tolist()))
            least = min(least, losses[at]) if allowed[at] else least
        return losses

    def _loss(self, model: frozenset[int]) -> float:
        if model not in self._known:
            self._known[model] = float(self._problem.fit([list(model)]).loss[0])
        return self._known[model]


def find_path(problem: GLMProblem, request: Request, direction: str, start: Any = None) -> Outcome:
    """As `linear.stepwise.find_path`."""
    ordered = problem.ordered
    full = 0.0 if problem.criteria.saturated else float(problem.fit_full().loss[0])
    ordered = replace(ordered, full=replace(ordered.full, rss=full))
    new_fit = partial(MovingGLM, problem)
    return stepwise.find_path(problem.linear, ordered, request, direction, start, problem.criteria, new_fit)
