"""From a problem to the space that kernels search: column order, rank, and the level of rounding."""

import math
from dataclasses import dataclass, replace

import numpy as np

from fastsubset.arrays import Bytes, Flags, Floats, Ints
from fastsubset.kernels.aliasing import NONE, dependence_angle, reduce_model
from fastsubset.kernels.incumbents import Incumbents
from fastsubset.kernels.jit.simd import LANES
from fastsubset.kernels.qr import EPS, QRWorkspace, Space, new_qr_workspace, order_columns, qr_workspace_for
from fastsubset.kernels.subsets import ALIASED, IN, OPEN
from fastsubset.linear.dependencies import (
    SAME_SPAN,
    Dependencies,
    avoid_dependencies,
    find_copies,
    find_dependencies,
    with_aliasing,
)
from fastsubset.linear.problem import INPUT_ROUNDINGS, LEAST_FACTOR_ROUNDING, Problem
from fastsubset.resources import check_fits
from fastsubset.subsets.incumbents import new_incumbents
from fastsubset.subsets.request import FullFit
from fastsubset.subsets.rules import rule_table

# For an exact fit, enough for data that were written down with 15 digits.
_FIT_ROUNDINGS = 16.0
# Coefficients beyond this, on unit columns, come from a near dependency and say nothing of other models.
_USUAL_COEFFICIENTS = 1e3
# Multiplications between chances for Ctrl-C.
_WORK_PER_CALL, _GREEDY_CALLS = 10**8, 2
# With fewer columns, ordering them takes no time worth saving.
_QUICKLY_ORDERED = 500
# A pivot of over this share of the largest is not made of rounding.
_CLEAR_PIVOT = 1e-7


@dataclass(frozen=True, eq=False)
class OrderedProblem:
    """A problem in search order."""

    space: Space
    root: Bytes
    """The state with only the forced columns decided."""
    full: FullFit
    relative_tie: float
    absolute_tie: float
    """See `kernels.incumbents.tie_window`."""
    refit_error: float
    dependencies: Dependencies | None = None
    idle_forced: int | None = None
    """A forced term that adds nothing to the other forced ones."""
    penalty: float = 0.0
    """A ridge penalty that the factor does not hold."""

    @property
    def n_columns(self) -> int:
        return len(self.root)

    @property
    def zero(self) -> float:
        return self.space.zero

    def avoiding_dependencies(self, only_first: bool, with_copies: bool = True) -> "OrderedProblem":
        """For a search that reports no redundant model and, with `only_first`, no loser of a tie."""
        if self.dependencies is None:
            return self
        space, root = avoid_dependencies(self.space, self.root, self.dependencies, only_first, with_copies)
        return replace(self, space=space, root=root)

    def new_incumbents(
        self, n_best: int, counts: Floats, ranking: tuple[Floats, Floats] | None
    ) -> Incumbents:
        rounding = self.relative_tie, self.absolute_tie, self.refit_error, self.space.zero
        return new_incumbents(n_best, counts, ranking, rounding, self.space.saturating)

    def check_forced(self, problem: Problem) -> None:
        if self.idle_forced is not None:
            raise ValueError(
                f"include forces {problem.schema.terms[self.idle_forced]!r}, which adds nothing: it is constant "
                "or linearly dependent on the other forced terms."
            )


def order_problem(problem: Problem) -> OrderedProblem:
    source = _penalised(problem) if problem.ridge else problem.factor
    n_columns = source.shape[1] - 1
    height = min(len(source), n_columns + 1)
    order, root, n_forced = forced_first(problem)

    qr = new_qr_workspace(height, n_columns)
    qr.work[:height, : n_columns + 1] = source[:, np.append(order, -1)] if n_forced else source
    if not problem.ridge:
        qr.tolerance[:n_columns] = problem.tolerance[order]
    factor, rank = _order(qr, order, height, n_forced)

    tail = np.zeros(height + 1)
    tail[height - 1 :: -1] = np.hypot.accumulate(np.abs(factor[::-1, -1]))
    # The same for the columns that were not passed over as dependent.
    residuals = (
        tail if rank == n_columns else np.hypot.accumulate(np.abs(qr.work[height::-1, n_columns]))[::-1]
    )
    inverse = qr.inverse[:rank, : min(n_columns, 2 * height)]
    zero, coefficient_norm = _exact_fit_level(problem, order, inverse, qr.work[:rank, n_columns], residuals)
    refit_error = 4 * EPS * math.sqrt(1 + np.einsum("ij,ij", inverse, inverse))
    space = Space(
        rule_table(problem.schema, problem.rules, order),
        factor,
        tail,
        qr.tolerance[:n_columns].copy(),
        alias_order=order[:0],
        loose=order[:0],
        aliasing=False,
        noise=problem.factor_rounding if refit_error <= SAME_SPAN else 0.0,
        independent=rank == n_columns,
        zero=zero,
        saturating=n_columns + 1 if problem.ridge or rank < problem.n - problem.intercept else rank,
    )
    rss, smallest = float(residuals[rank]) ** 2, smallest_size(problem)
    ordered = OrderedProblem(
        space,
        root,
        FullFit(rank, rss if rss > zero else 0.0, (), n_forced, smallest),
        relative_tie=_relative_tie(height),
        absolute_tie=2 * EPS * (1 + coefficient_norm),
        refit_error=refit_error,
    )
    if space.independent:
        return ordered
    spread = np.zeros(n_columns)
    spread[: inverse.shape[1]] = np.linalg.norm(inverse, axis=0)
    float64_tolerance = INPUT_ROUNDINGS * _float64_rounding(problem)[order] + problem.factor_rounding
    found = find_dependencies(space, spread, float64_tolerance)
    return _with_dependencies(problem, ordered, found, int(np.count_nonzero(spread[:n_forced])))


def leave_unordered(problem: Problem) -> OrderedProblem | None:
    """The problem in the order of its input, at the cost of one reading. It serves for fits, but not for proofs.

    There is none where the rank, which the criteria need, is not plain. With a ridge it serves only to go forward.
    """
    factor, (height, width) = problem.factor, problem.factor.shape
    if width < _QUICKLY_ORDERED or not (whole := (width - 1, 0.0) if problem.ridge else _plain_rank(problem)):
        return None
    rank, rss = whole
    order, root, n_forced = forced_first(problem)
    rounding = _float64_rounding(problem)
    moved = rounding[-1] + math.sqrt(height) * np.median(rounding)
    space = Space(
        rule_table(problem.schema, problem.rules, order),
        factor.take(np.append(order, -1), axis=1) if n_forced else factor,
        np.append(np.ones(height), 0.0),
        np.zeros(width - 1) if problem.ridge else problem.tolerance[order],
        alias_order=order[:0],
        loose=order[:0],
        aliasing=False,
        noise=problem.factor_rounding,
        independent=bool(problem.ridge),
        zero=(EPS if problem.ridge else _FIT_ROUNDINGS * float(moved)) ** 2,
        saturating=rank if not problem.ridge and rank == problem.n - problem.intercept else width,
        band=height + 1,
    )
    smallest = smallest_size(problem)
    full = FullFit(rank, rss if rss > space.zero else 0.0, (), n_forced, smallest)
    ties = _relative_tie(height), 2 * EPS * (1 + math.sqrt(height))
    ordered = OrderedProblem(space, root, full, *ties, 0.0, penalty=problem.ridge / problem.total_weight)
    if problem.ridge:
        return ordered
    if n_forced and dependence_angle(space, qr_workspace_for(space), np.arange(n_forced)) >= 0:
        return None
    found = find_copies(space, INPUT_ROUNDINGS * rounding[order] + problem.factor_rounding)
    return _with_dependencies(problem, ordered, found, n_forced)


def _plain_rank(problem: Problem) -> tuple[int, float] | None:
    """The rank of wide data and the RSS of its full model, if a sample of twice as many columns as rows shows them.

    Repeated rows and merged folds leave some rows dependent. That must then hold in every column, to rounding.
    """
    from scipy.linalg.lapack import dpstrf

    factor, (height, width) = problem.factor, problem.factor.shape
    if height >= width:
        return None
    sample = np.ascontiguousarray(factor[:, : -1 : max((width - 1) // (2 * height), 1)])
    gram = sample @ sample.T
    upper, pivots, rank, _ = dpstrf(gram.T, _CLEAR_PIVOT * gram.diagonal().max(), overwrite_a=True)
    if rank == 0:
        return None
    if rank == min(height, problem.n) - problem.intercept:
        return rank, 0.0
    null = np.eye(height)[:, pivots[rank:] - 1]
    null[pivots[:rank] - 1] = -np.linalg.solve(np.triu(upper[:rank, :rank]), upper[:rank, rank:])
    left = np.linalg.norm(np.linalg.qr(null)[0].T @ factor, axis=0)
    tolerance = INPUT_ROUNDINGS * _float64_rounding(problem) + problem.factor_rounding
    return (rank, float(left[-1]) ** 2) if (left <= tolerance)[:-1].all() else None


def forced_first(problem: Problem) -> tuple[Ints, Bytes, int]:
    """An order, the state in it with only the forced columns decided, and their number."""
    n_columns = len(problem.scale) - 1
    order, root, n_forced = np.arange(n_columns), np.full(n_columns, OPEN, np.uint8), 0
    if problem.rules.forced:
        forced = np.isin(problem.schema.term_of, problem.rules.forced)
        order, n_forced = np.argsort(~forced, kind="stable"), int(forced.sum())
        root[:n_forced] = IN
    return order, root, n_forced


def smallest_size(problem: Problem) -> int:
    """The number of columns of the forced terms and all that they require."""
    return int(_in_smallest_model(problem).sum()) if problem.rules.forced else 0


def _in_smallest_model(problem: Problem) -> Flags:
    return np.isin(problem.schema.term_of, list(problem.rules.closure(problem.rules.forced)))


def _relative_tie(height: int) -> float:
    return min(8 * height**2 * EPS, 2e-12)


def _float64_rounding(problem: Problem) -> Floats:
    """The input's type says which columns are dependent, and nothing else."""
    return problem.rounding * (EPS / problem.eps)


def _with_dependencies(
    problem: Problem, ordered: OrderedProblem, found: Dependencies, forced_rank: int
) -> OrderedProblem:
    space = with_aliasing(problem, ordered.space, found, forced_rank < ordered.space.rules.n_forced)
    angle = max((found.angles[columns] for columns in found.interchangeable), default=0.0)
    refit_error = max(ordered.refit_error, angle)
    if found.loose.any():  # an admissible model may then be as ill-conditioned as the tolerance allows
        refit_error = max(refit_error, 4 * EPS / space.tolerance[space.rules.column_at[found.loose]].min())
        space = space._replace(noise=0.0)

    smallest, idle = ordered.full.smallest, None
    if space.aliasing and space.rules.n_forced:
        state, all_free = (
            _in_smallest_model(problem)[space.rules.position].astype(np.uint8),
            space._replace(rules=space.rules._replace(n_forced=0)),
        )
        column = reduce_model(all_free, qr_workspace_for(space), state)
        smallest -= int(np.count_nonzero(state == ALIASED))
        if column != NONE:  # it may be there only because a forced term, which then goes with it, requires it
            term, rules = problem.schema.term_of[space.rules.position[column]], problem.rules
            idle = next(forced for forced in rules.forced[::-1] if term in rules.closure([forced]))
    # That a spare column is dependent is no news.
    named = tuple(filter(set(problem.schema.spare).isdisjoint, found.angles))
    return replace(
        ordered,
        space=space,
        full=replace(ordered.full, dependencies=named, forced_rank=forced_rank, smallest=smallest),
        dependencies=found,
        idle_forced=idle,
        absolute_tie=ordered.absolute_tie + angle,
        refit_error=refit_error,
    )


def _order(qr: QRWorkspace, order: Ints, height: int, n_forced: int) -> tuple[Floats, int]:
    """Put the columns in `qr`, and `order`, in search order. Returns their triangular factor and rank."""
    width = len(order) + 1
    factor, scores = np.empty((height, width)), np.empty((2, width + 2 * LANES))
    rank, step, stride = -1, 0, max(_WORK_PER_CALL // factor.size, 1)
    while rank < 0:
        if step >= max(_GREEDY_CALLS * stride, n_forced) and step < height == width:
            from fastsubset.kernels.tall_qr import tall_triangle

            # The late order hardly matters, and a blocked QR is far faster.
            rest = qr.work[step:height, step:width]
            rest[:], step = tall_triangle(rest), height
        rank = order_columns(qr, order, scores, factor, n_forced, step, min(step + stride, height))
        step += stride
    return factor, rank


def _penalised(problem: Problem) -> Floats:
    """The factor with a row for each coefficient's penalty, so that an RSS is the ridge objective."""
    from scipy.linalg.lapack import dtpqrt

    n_columns = problem.factor.shape[1] - 1
    check_fits(48 * (n_columns + 1) ** 2, f"ridge= on {n_columns:,} columns", "Exclude columns.")
    penalty = np.diag(np.append(np.full(n_columns, math.sqrt(problem.ridge / problem.total_weight)), 0.0))
    # The QR of a triangle on top of a block, which for wide data is far cheaper than that of a square.
    return np.asarray(dtpqrt(0, min(n_columns + 1, 16), penalty.T, problem.factor, overwrite_a=True)[0])


def _exact_fit_level(
    problem: Problem, order: Ints, inverse: Floats, rotated: Floats, residuals: Floats
) -> tuple[float, float]:
    """The RSS that rounding the data could leave in an exact fit, and the 1-norm of that fit's coefficients.

    Both are judged on the first exact fit along the search order, else on the full model.
    """
    if residuals[len(inverse)] >= 1e-2 or not len(inverse):
        return EPS**2, min(sum(np.abs(rotated.dot(inverse)).tolist()), _USUAL_COEFFICIENTS)
    path = np.abs(np.cumsum(inverse * rotated[:, None], axis=0))
    norms = path.sum(axis=1)
    usual = np.minimum(norms, _USUAL_COEFFICIENTS)
    rounding = _float64_rounding(problem)
    moved = rounding[-1] + (path @ rounding[order[: inverse.shape[1]]]) * usual / np.maximum(norms, EPS)
    levels = np.minimum(_FIT_ROUNDINGS * moved, moved + _FIT_ROUNDINGS**3 * EPS)
    length = np.minimum(np.sqrt(np.square(path).sum(axis=1)), usual)
    levels += (problem.factor_rounding - LEAST_FACTOR_ROUNDING) * np.hypot(1.0, length)
    exact = np.flatnonzero(residuals[1 : len(inverse) + 1] <= levels)
    first = exact[0] if len(exact) else -1
    return (float(levels[first]) if len(exact) else EPS) ** 2, float(usual[first])
