"""The stepwise search: where it starts, its next move, when it stops, and what it reports."""

import math
from bisect import insort
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from fastsubset.arrays import Flags, Floats, Ints
from fastsubset.checks import check_choice
from fastsubset.data.columns import listing
from fastsubset.kernels.aliasing import NONE, reduce_model
from fastsubset.kernels.incumbents import tie_window
from fastsubset.kernels.qr import qr_workspace_for
from fastsubset.kernels.subsets import IN
from fastsubset.linear.criteria import Criteria
from fastsubset.linear.moving_fit import MovingFit
from fastsubset.linear.ordering import OrderedProblem
from fastsubset.linear.problem import Problem
from fastsubset.subsets.criteria import Criterion, first_best
from fastsubset.subsets.request import Outcome, Request
from fastsubset.subsets.rules import MoveGroups

NewFit: TypeAlias = Callable[[Floats, Floats, int], MovingFit]

_P_ROUNDING = 1e-10  # of a log p value


class Move(NamedTuple):
    unit: int
    size: int
    rss: float
    """Both are those of the model that the move leads to."""


class Stepper:
    """Starts at the empty model. No model that it records is redundant, or has a size over `largest`.

    As in R's `step`, a term that adds nothing never enters, and one that has come to add nothing leaves at once.
    """

    def __init__(
        self,
        ordered: OrderedProblem,
        units: MoveGroups,
        criteria: Criteria,
        by: Criterion,
        largest: int,
        new_fit: NewFit,
    ) -> None:
        space = ordered.space
        self.ordered, self.units, self.largest = ordered, units, largest
        factor, column_at = space.factor, space.rules.column_at
        if (np.diff(column_at) < 0).any():
            factor = factor.take(np.append(column_at, -1), axis=1)
        self.fit = new_fit(factor, space.tolerance[column_at], largest)
        self.held = np.zeros(len(units.widths), dtype=bool)
        self.tried = 0
        self.moves: list[tuple[bool, int]] = []
        self.visited: dict[tuple[int, ...], float] = {}
        self._columns: list[int] = []
        """Those of the held units, aliased ones too."""
        self._fitted: tuple[int, ...] = ()
        self._dependent, self._flexible = self.held.copy(), self.held.copy()
        self._absorbed = self.held.copy()
        """Units that left for adding nothing. While the span only grows, one returns for a unit that requires it."""
        if space.aliasing:
            self._flexible[units.of_column[space.rules.position[space.rules.flexible > 0]]] = True
        self._least = np.where(self._flexible, 1, units.widths)
        self._criteria = criteria
        self._scale, self._shift = criteria.ranking(by, np.arange(largest + 1))

    @property
    def rss(self) -> float:
        full = self.ordered.full
        rss = full.rss if self.fit.size == full.rank else self.fit.rss
        return rss if rss > self.ordered.space.zero else 0.0

    def begin(self) -> None:
        """Count the present model as the start of the path."""
        self._settle()
        self._absorbed.fill(False)
        self.tried, self.moves, self.visited = 1, [], {self._fitted: self.rss}

    def put(self, unit: int) -> bool:
        """Add a unit to the start. Returns False if it makes every model redundant."""
        if self.ordered.space.aliasing:
            before, units = self.fit.size, self.units
            self.fit.add_independent(units.columns[unit])
            is_last = not (units.forced[unit] or (self.held > units.forced)[unit:].any())
            if self.fit.size == before and is_last and not units.needs.size:
                return True  # it would be the first to leave
        elif not self._move(self.fit, unit):
            self._dependent[unit] = True
            return False
        self._toggle(unit)
        return True

    def take(self, unit: int) -> bool:
        """Drop a unit that is held, or add one that is not. Returns False if it adds nothing or does not fit in."""
        if not self._move(self.fit, unit):
            self._dependent[unit] = True
            return False
        if self.ordered.space.aliasing:
            for needed in np.flatnonzero(self.units.needed_by(unit) & self._absorbed).tolist():
                self._toggle(needed)
        self._toggle(unit)
        self._settle()
        self.visited.pop(self._fitted, None)  # the present model comes last
        self.visited[self._fitted] = self.rss
        return True

    def _move(self, fit: MovingFit, unit: int) -> bool:
        columns, before = self.units.columns[unit], fit.size
        if self.held[unit] and before < len(self._columns):  # what was aliased may now be needed
            members = fit.members
            fit.drop([column for column in columns if column in members])
            fit.add_independent(sorted(set(self._columns).difference(members, columns)))
        elif self.held[unit]:
            fit.drop(columns)
        elif self._flexible[unit]:
            fit.add_independent(columns)
            return fit.size > before
        else:
            return before + len(columns) <= self.largest and fit.add(columns)
        return True

    def _settle(self) -> None:
        """Drop redundant units, the last first, and find which columns are not aliased."""
        space, self._fitted = self.ordered.space, tuple(self._columns)
        while self.fit.size < len(self._columns):
            state = np.zeros(len(space.rules.position), np.uint8)
            state[space.rules.column_at[self._columns]] = IN
            column = reduce_model(space, qr_workspace_for(space), state)
            if column == NONE:
                self._fitted = tuple(np.flatnonzero(state[space.rules.column_at] == IN).tolist())
                return
            redundant = self.units.of_column[space.rules.position[column]]
            for unit in reversed(np.union1d(self.units.needs[0], redundant).tolist()):
                if self.held[unit] and self.units.needed_by(unit)[redundant]:
                    self._move(self.fit, unit)
                    self._toggle(unit)
                    self._absorbed[unit] = True
            self._fitted = tuple(self._columns)

    def take_untied_steps(self, target: int) -> None:
        """Do in compiled code what `step` would towards `target`, until a move needs judgement.

        Only for a path with no criterion, whose units are single columns under no rules.
        """
        size, ordered = self.fit.size, self.ordered
        movable = ~(self.held | self._dependent) if target > size else self.units.droppable(self.held)
        n_movable = int(np.count_nonzero(movable))
        rounding = ordered.relative_tie, ordered.absolute_tie, ordered.space.zero
        for count, (column, rss) in enumerate(
            self.fit.take_untied_steps(target, movable.view(np.uint8), rounding)
        ):
            self.tried += n_movable - count
            self._toggle(column)
            self.visited[tuple(self._columns)] = rss

    def _toggle(self, unit: int) -> None:
        entered = self.held[unit] = not self.held[unit]
        for column in self.units.columns[unit]:
            if entered:
                insort(self._columns, column)
            else:
                self._columns.remove(column)
        if not entered:
            self._dependent.fill(False)
        self._absorbed[unit] = False
        self.moves += [(entered, term) for term in self.units.terms[unit]]

    def addable(self, ceiling: int) -> Ints:
        allowed = self.units.addable(self.held | self._absorbed) & ~self._dependent
        return (allowed & (self._least <= ceiling - self.fit.size)).nonzero()[0]

    def step(self, floor: int, ceiling: int, only_better: bool) -> bool:
        """Make the best move that drops to no less than `floor` columns or adds up to `ceiling`.

        Returns whether that led to a new model. Only ties within rounding could lead back to an old one.
        """
        candidates, sizes, rss = self._neighbours(floor, ceiling)
        self.tried += len(candidates)
        while (move := self._best(candidates, sizes, rss)) and (not only_better or self._improves(move)):
            known = len(self.visited)
            if self.take(move.unit):
                return len(self.visited) > known
            rss[candidates == move.unit] = math.inf
        return False

    def step_by_test(self, floor: int, ceiling: int, level: float) -> bool:
        """Drop the least significant term if its p value is above `level`, or add the most if below.

        One of the limits is the present size. Returns whether there was such a move.
        """
        size, sign = self.fit.size, -1 if floor < self.fit.size else 1
        candidates, sizes, rss = self._neighbours(floor, ceiling)
        self.tried += len(candidates)
        log_p = self._criteria.test_moves(self.rss, size, rss, sizes)[1]
        if np.isnan(log_p[sizes < size]).any():
            raise ValueError("start leaves no residual degrees of freedom for the tests. Give a smaller one.")
        scores = sign * log_p.clip(-1e300)
        while (scores < sign * math.log(level)).any():
            at = first_best(scores, _P_ROUNDING * np.abs(scores))
            if self.take(int(candidates[at])):
                return True
            scores[at] = math.nan
        return False

    def _neighbours(self, floor: int, ceiling: int) -> tuple[Ints, Ints, Floats]:
        """The moves with their sizes and RSS. Models of one size come in the order of their columns."""
        units, fit = self.units, self.fit
        adding, dropping = ceiling > fit.size, floor < fit.size
        if dropping:
            self._absorbed.fill(False)
        candidates = self.addable(ceiling) if adding else np.empty(0, np.int64)
        change = units.widths[candidates]
        if dropping:
            drops = (units.droppable(self.held) & (self._least <= fit.size - floor)).nonzero()[0][::-1]
            candidates = np.concatenate([drops, candidates])
            change = np.concatenate([-units.widths[drops], change])
        rss, sizes = (
            fit.after_single_moves(adding, dropping)[units.first_columns[candidates]],
            fit.size + change,
        )
        unclear = self._flexible[candidates]
        if self.ordered.space.aliasing:
            unclear &= (change > 1) | ((change < 0) & (fit.size < len(self._columns)))
        for width in set(change.tolist()) - {-1, 1} if units.group_widths else ():
            at = (change == width if width > 0 else (change == width) & ~unclear).nonzero()[0]
            groups = units.columns.order[units.columns.starts[candidates[at], None] + np.arange(abs(width))]
            if width > 0:
                rss[at], clear = fit.after_adding(groups)
                unclear[at] &= ~clear
            elif len(at):
                rss[at] = fit.after_dropping(groups)
        if self.ordered.space.aliasing:
            for index in unclear.nonzero()[0]:
                sizes[index], rss[index] = self._try(candidates[index])
            within = np.where(change > 0, sizes <= ceiling, sizes >= floor)
            candidates, sizes, rss = candidates[within], sizes[within], rss[within]
        # Models that span all columns tie, whatever their conditioning does to the computed RSS.
        if ceiling >= (full := self.ordered.full).rank:
            rss[(sizes == full.rank) & (rss < math.inf)] = full.rss
        rss[rss <= self.ordered.space.zero] = 0.0
        return candidates, sizes, rss

    def _try(self, unit: int) -> tuple[int, float]:
        """The size and RSS after a move in which aliasing may come or go."""
        fit = self.fit
        if not self.held[unit] and (kept := fit.unaliased(self.units.columns[unit])) is not None:
            return fit.size + len(kept), fit.after_adding(np.array([kept]))[0][0] if kept else math.inf
        moved = self._move(trial := fit.trial(), unit)
        return trial.size, trial.rss if moved else math.inf

    def _best(self, candidates: Ints, sizes: Ints, rss: Floats) -> Move | None:
        """Among ties the smallest model, then the first. Where the criterion is undefined, RSS decides."""
        if not len(candidates):
            return None
        keys = rss * self._scale[sizes] + self._shift[sizes]
        lowest = float(np.fmin.reduce(keys))
        if not lowest < math.inf:
            keys, lowest = rss, float(rss.min())
            if lowest == math.inf:
                return None
        tied = (keys <= lowest + self._window(lowest)).nonzero()[0]
        at = tied[0] if len(tied) == 1 else tied[sizes[tied].argmin()]
        return Move(int(candidates[at]), int(sizes[at]), float(rss[at]))

    def _key(self, rss: float, size: int) -> float:
        """Lower is better by the criterion; infinite where that is undefined."""
        key = float(rss * self._scale[size] + self._shift[size])
        return math.inf if math.isnan(key) else key

    def _improves(self, move: Move) -> bool:
        now, then = self._key(self.rss, self.fit.size), self._key(move.rss, move.size)
        if move.size < self.fit.size:  # a tie goes to the smaller model
            return now == math.inf or then <= now + self._window(now)
        return then + self._window(then) < now

    def _window(self, key: float) -> float:
        return tie_window(key, self.ordered.relative_tie, self.ordered.absolute_tie)


def find_path(
    problem: Problem,
    ordered: OrderedProblem,
    request: Request,
    direction: str,
    start: Any = None,
    criteria: Criteria | None = None,
    new_fit: NewFit = MovingFit,
) -> Outcome:
    """The models along a path. Of `request`, the criterion and the size limits apply.

    Another family than least squares passes its `criteria` and its fit.
    """
    criteria, units = (
        criteria or Criteria.of(problem, ordered.full),
        MoveGroups(problem.schema, problem.rules),
    )
    criterion, floor, max_size = request.criterion, request.min_size, request.max_size
    criteria.check(criterion, max_size)
    possible = min(ordered.full.rank, criteria.largest_size)
    ceiling = possible if max_size is None else min(max_size, possible)
    ordered.check_forced(problem)
    request.check_room(n_forced := ordered.full.smallest)
    if request.thresholds and problem.ridge:
        raise ValueError("p_enter and p_remove need tests, and a ridge fit has none.")
    if criterion is None and direction == "both" and not request.thresholds:
        if problem.ridge:
            raise ValueError(
                "direction='both' needs a criterion, and none is defined with ridge. "
                "Go forward or backward, and choose the size with cross_validate."
            )
        criterion = criteria.default
        if (limit := criteria.size_cap(max(floor, n_forced))) < ceiling:
            ceiling, max_size = limit, None

    start = ("full" if direction == "backward" else "empty") if start is None else start
    if ordered.penalty:  # each column that may enter costs a row
        possible, new_fit = max(ceiling, n_forced), partial(MovingFit, penalty=ordered.penalty)
    by = criteria.default if criterion is None else criterion
    stepper = Stepper(ordered, units, criteria, by, possible, new_fit)
    _go_to_start(stepper, problem, criteria, start)

    stepper.begin()
    if request.thresholds:
        _follow_tests(stepper, direction, floor, ceiling, *request.thresholds)
    else:
        _follow_fit(stepper, direction, floor, ceiling, criterion is not None)

    visited, size = stepper.visited, stepper.fit.size
    subsets = [subset for subset in visited if floor <= len(subset) <= ceiling]
    if not subsets:
        limits = f"max_size={ceiling}" if size > ceiling else f"min_size={floor}"
        raise ValueError(f"The stepwise path ends at size {size}, and no admissible move reaches {limits}.")
    # Under a criterion or tests each move improved on the one before.
    subsets = sorted(subsets, key=len) if criterion is None and not request.thresholds else subsets[::-1]
    objectives = [visited[subset] for subset in subsets]
    gaps = dict.fromkeys(sorted(map(len, subsets)), 1.0)
    return Outcome(
        direction,
        subsets,
        objectives,
        criterion,
        floor,
        max_size,
        gaps,
        tried=stepper.tried,
        moves=tuple(stepper.moves),
        thresholds=request.thresholds,
    )


def _follow_fit(stepper: Stepper, direction: str, floor: int, ceiling: int, by_criterion: bool) -> None:
    ordered = stepper.ordered
    while True:
        if not by_criterion and stepper.units.plain and not ordered.space.aliasing:
            size, last_clear = stepper.fit.size, min(ceiling, ordered.full.rank - 1)
            stepper.take_untied_steps(max(size, last_clear) if direction == "forward" else min(size, floor))
        size = stepper.fit.size
        # Outside the size limits every move leads towards them, whatever the criterion says.
        if not stepper.step(
            size if direction == "forward" else floor,
            size if direction == "backward" else ceiling,
            only_better=by_criterion and floor <= size <= ceiling,
        ):
            break


def _follow_tests(
    stepper: Stepper, direction: str, floor: int, ceiling: int, p_enter: float, p_remove: float
) -> None:
    """Until no test calls for a move, or one leads back to an earlier model, as terms of unequal widths can."""
    known = 0
    while known < len(stepper.visited):
        known, size = len(stepper.visited), stepper.fit.size
        lowest, highest = (
            size if direction == "forward" else floor,
            size if direction == "backward" else ceiling,
        )
        if not floor <= size <= ceiling:
            stepper.step(lowest, highest, only_better=False)
        elif not (lowest < size and stepper.step_by_test(lowest, size, p_remove)):
            stepper.step_by_test(size, highest, p_enter)


def _go_to_start(stepper: Stepper, problem: Problem, criteria: Criteria, start: Any) -> None:
    schema, units = problem.schema, stepper.units
    _add_all(stepper, problem, units.forced)
    if isinstance(start, str) and (start in ("empty", "full") or start not in schema.term_positions):
        if check_choice("start", start, ("empty", "full")) == "full":
            _fill(stepper, problem, criteria)
        return
    wanted = units.holding(schema.find_terms(start, "start")) | units.forced
    for a, b in problem.rules.requires:
        if wanted[units.of_term[a]] and not wanted[units.of_term[b]]:
            raise ValueError(f"start has {schema.terms[a]!r} but not {schema.terms[b]!r}, which it requires.")
    for a, b in problem.rules.exclusive:
        if wanted[units.of_term[[a, b]]].all():
            fault = "which requires an excluded term" if a == b else f"and its rival {schema.terms[b]!r}"
            raise ValueError(f"start has {schema.terms[a]!r}, {fault}.")
    _add_all(stepper, problem, wanted & ~units.forced)


def _add_all(stepper: Stepper, problem: Problem, wanted: Flags) -> None:
    for unit in np.flatnonzero(wanted).tolist():
        if not stepper.put(unit):
            names = listing([problem.schema.columns[column] for column in stepper.units.columns[unit]])
            raise ValueError(
                f"start has columns that are constant or linearly dependent on the others: {names}."
            )


def _fill(stepper: Stepper, problem: Problem, criteria: Criteria) -> None:
    """Go to the full model, or as near as dependent columns and exclusive terms allow."""
    n_columns = len(problem.schema.columns) - len(problem.schema.spare)
    if criteria.saturated and n_columns > criteria.largest_size:
        raise ValueError(
            f"The search cannot start from the full model: {problem.n:g} rows allow at most "
            f"{criteria.largest_size} coefficients, and there are {n_columns} columns. "
            "Use forward selection, or give stepwise a smaller model as start."
        )
    if any(a != b for a, b in problem.rules.exclusive):
        # Rivals do not fit alike, as dependent columns do, so their order must not decide between them.
        while stepper.step(stepper.largest, stepper.largest, only_better=False):
            pass
    tried = np.zeros_like(stepper.held)
    while (addable := stepper.units.addable(stepper.held) & ~tried).any():
        for unit in np.flatnonzero(addable).tolist():
            tried[unit] = True
            if stepper.units.addable(stepper.held)[unit] if problem.rules.exclusive else True:
                stepper.put(unit)
