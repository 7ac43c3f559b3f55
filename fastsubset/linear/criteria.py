"""The criteria of least squares: their values, and the order that they imply."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike

from fastsubset.arrays import Floats, Ints
from fastsubset.linear.problem import Problem
from fastsubset.subsets.criteria import LARGEST_EXPONENT, NAMES, Criterion, Penalties, if_positive
from fastsubset.subsets.request import FullFit
from fastsubset.subsets.significance import f_test

_CP = ("cp", "mallows_cp")


@dataclass(frozen=True)
class Criteria(Penalties):
    """A `share` is RSS/TSS."""

    response_norm: float
    """The square root of TSS, which itself may overflow."""
    sum_log_weights: float
    full_df: float
    """Residual degrees of freedom of the model with all columns."""
    variance: float
    """s²/TSS; NaN where there is no s²."""
    ridge: float

    names: ClassVar[tuple[str, ...]] = NAMES
    loss: ClassVar[str] = "rss"
    """The attribute of a model that a search by size makes least."""
    statistic: ClassVar[str] = "f_value"

    @classmethod
    def of(cls, problem: Problem, full: FullFit) -> Criteria:
        norm = float(problem.scale[-1])
        full_df = problem.n - full.rank - problem.intercept
        if problem.sigma2 is not None:
            variance = problem.sigma2 / norm / norm
        else:
            variance = full.rss / full_df if full_df > 0 else math.nan
        term_of, spare, forced = problem.schema.term_of, problem.schema.spare, problem.rules.forced
        n_free = len(term_of) - full.forced_rank
        if spare or full.rank < len(term_of):
            free = np.delete(~np.isin(term_of, forced), np.array(spare, np.int64))
            n_free = max(int(free.sum()), full.rank - full.forced_rank)
        return cls(
            n=problem.n,
            intercept=problem.intercept,
            response_norm=norm,
            sum_log_weights=problem.sum_log_weights,
            full_df=full_df,
            variance=variance,
            n_forced=full.forced_rank,
            n_free=n_free,
            ridge=problem.ridge,
        )

    @property
    def saturated(self) -> bool:
        """Whether the model with all columns leaves no residual degrees of freedom."""
        return self.full_df <= 0

    def check(self, criterion: Criterion | None, max_size: int | None) -> None:
        if criterion is None:
            return
        if self.ridge:
            raise ValueError(
                f"criterion={criterion!r} is not defined with ridge={self.ridge:g}. "
                "Choose the size with cross_validate, or ask for one with best(size=...)."
            )
        if criterion in _CP and math.isnan(self.variance):
            raise ValueError(
                f"criterion={criterion!r} needs the error variance s², but the model with all columns "
                "leaves no residual degrees of freedom to estimate it. Give sigma2 and max_size."
            )
        if self.saturated and max_size is None:
            raise ValueError(
                f"criterion={criterion!r} needs max_size here: the columns can fit all {self.n:g} rows "
                f"exactly, which favours the largest models. Try max_size={self.size_cap()} (n/log n)."
            )

    def value(self, criterion: Criterion, rss: ArrayLike, size: ArrayLike) -> Floats:
        """The criterion (or "r2") of models with these RSS, in the data's units; NaN where undefined."""
        return self.value_of_share(criterion, np.divide(rss, self.response_norm) / self.response_norm, size)

    def value_of_share(self, criterion: Criterion, share: ArrayLike, size: ArrayLike) -> Floats:
        share, size, n = np.asarray(share, dtype=np.float64), np.asarray(size), self.n
        if criterion in ("r2", "adj_r2"):
            share = np.where(size == 0, 1.0, share)  # by definition, whatever the rounding
        if criterion == "r2":
            return 1 - share
        if self.ridge:
            return share * size * math.nan
        if criterion == "adj_r2":
            return 1 - share * self._adjustment(size)
        with np.errstate(all="ignore"):
            if criterion == "cp":
                return (share + 2 * size * self.variance) / n * self.response_norm * self.response_norm
            if criterion == "mallows_cp":
                ratio = share / self.variance
                if self.variance == 0:  # an exact model fits as the full one does, whose ratio is its df
                    ratio = np.where(share == 0, self.full_df, ratio)
                return ratio - n + 2 * (size + self.intercept)
            log_rss = np.log(share) + 2 * math.log(self.response_norm)
        deviance = n * (math.log(2 * math.pi / n) + log_rss + 1) - self.sum_log_weights
        return deviance + self._penalty(criterion, size)

    def ranking(self, criterion: Criterion, sizes: Ints) -> tuple[Floats, Floats]:
        if criterion in _CP:
            return np.ones(len(sizes)), 2 * self.variance * sizes.astype(np.float64)
        if criterion == "adj_r2":
            return self._adjustment(sizes), np.zeros(len(sizes))
        exponent = self._penalty(criterion, sizes) / self.n
        if np.count_nonzero(exponent > LARGEST_EXPONENT):
            exponent = np.minimum(exponent - np.nanmin(exponent), LARGEST_EXPONENT)
        return np.exp(exponent), np.zeros(len(sizes))

    def test_moves(self, share: float, size: int, shares: Floats, sizes: Ints) -> tuple[Floats, Floats]:
        """The statistics and log p values of the tests between a model and others that hold it or lie within it."""
        smaller, larger = np.where(sizes > size, share, shares), np.where(sizes > size, shares, share)
        return self._test(smaller, larger, np.abs(sizes - size), np.maximum(sizes, size))

    def _test(self, smaller: Floats, larger: Floats, df: Ints, size: Ints) -> tuple[Floats, Floats]:
        return f_test(smaller, larger, df, self.n - self.intercept - size)

    def _adjustment(self, size: Ints) -> Floats:
        total_df = self.n - self.intercept
        return total_df / if_positive(total_df - size)

    def _penalty(self, criterion: Criterion, size: Ints) -> Floats:
        """The variance is a parameter too. A model that leaves it no degree of freedom has no useful likelihood."""
        k = np.where(size < self.n - self.intercept, size + (self.intercept + 1.0), math.nan)
        return self.penalty(criterion, size, k)
