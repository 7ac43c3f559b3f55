"""The binomial and Poisson families: which responses each takes, and its link and likelihood."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Hashable
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np
from scipy.special import expit, gammaln, log_expit, logit, xlogy

from fastsubset.arrays import Floats
from fastsubset.data.columns import EPS, Factor, Input, Numbers
from fastsubset.data.factors import codes_among, used_levels
from fastsubset.data.response import Coding, Response
from fastsubset.data.tables import Table, read_table
from fastsubset.optional import pd
from fastsubset.printing import listing

_WIDEST_OFFSET = 100.0  # no exposures differ by a factor of e^100, so these were not logged


@dataclass(frozen=True)
class Family(Coding, ABC):
    """With its canonical link. A `predictor` is the linear one, offset included."""

    largest: ClassVar[float]
    advice: ClassVar[str]

    def read(self, column: Input, table: Table, role: str) -> tuple[Numbers, Coding]:
        numbers, _ = super().read(column, table, role)
        values = numbers.read(slice(None))[:, 0]
        for row in np.flatnonzero((values < 0) | (values > self.largest))[:1]:
            raise table.cell_error(numbers.labels[0], row, f"the value {values[row]:g}", self.advice, role)
        return numbers, self

    def mean_error(self, response: Response, predictor: Floats) -> float:
        """The weighted mean deviance of a predictor that lacks the offset."""
        deviances = self.deviances(response.values, predictor + response.offsets)
        return float(np.average(deviances, weights=response.weights))

    @abstractmethod
    def mean(self, predictor: Floats) -> Floats: ...

    @abstractmethod
    def link(self, mean: Floats) -> Floats: ...

    @abstractmethod
    def deviances(self, y: Floats, predictor: Floats) -> Floats: ...

    @abstractmethod
    def conjugate(self, y: Floats) -> Floats:
        """What half a row's deviance has beside the terms in the predictor."""

    @abstractmethod
    def saturated_loglik(self, y: Floats, weights: Floats) -> float: ...

    @abstractmethod
    def null_intercept(self, y: Floats, weights: Floats, offset: Floats) -> float: ...


@dataclass(frozen=True)
class Binomial(Family):
    levels: tuple[Hashable, ...] = ()
    """Those of a response that was a factor. The second is the event."""

    name = "binomial"
    largest = 1.0
    advice = "A binomial response is 0 or 1, or a proportion with the number of trials as its weight."

    def table_of(self, values: Any, role: str) -> Table:
        """Classes may also come as a list or an array, where only numbers are read elsewhere."""
        table = read_table(values, role)
        if type(table) is Table and len(table.labels) == 1 and table.values.dtype.kind in "OU":
            cells = values if isinstance(values, pd.Categorical) else table.values[:, 0]
            table = read_table(pd.Series(cells), role)
            table.index = None  # the rows pair by position
        return table

    def read(self, column: Input, table: Table, role: str) -> tuple[Numbers, Coding]:
        if not isinstance(column, Factor):
            return super().read(column, table, role)
        levels = self.levels or used_levels(column, None)
        if len(levels) != 2:
            raise ValueError(
                f"A binomial response needs two classes, and {role} (column {column.label!r}) has "
                f"{len(levels)}: {listing(levels)}."
            )
        codes = codes_among(column, levels, None)
        for row in np.flatnonzero((codes < 0) & (column.codes >= 0))[:1]:
            holds, advice = (
                f"the class {column.levels[column.codes[row]]!r}",
                f"The fit had {listing(levels)}.",
            )
            raise table.cell_error(column.label, row, holds, advice, role)
        values = np.where(codes < 0, np.nan, codes)
        return Numbers((column.label,), values[:, None], [EPS]), replace(self, levels=levels)

    def checked(self, response: Response) -> Coding:
        y, name = response.values, response.title
        if y.max() == 0 or y.min() == 1:
            only = self.levels[int(y[0])] if self.levels else int(y[0])
            raise ValueError(
                f"The response {name} has only the class {only!r}, so there is nothing to explain."
            )
        if response.weights is None and (fractions := y[(y > 0) & (y < 1)]).size:
            raise ValueError(
                f"The response {name} has the proportion {fractions[0]:g}. Give the numbers of trials as weights."
            )
        return self

    def mean(self, predictor: Floats) -> Floats:
        return np.asarray(expit(predictor))

    def link(self, mean: Floats) -> Floats:
        return np.asarray(logit(mean))

    def deviances(self, y: Floats, predictor: Floats) -> Floats:
        return np.asarray(
            2 * (self.conjugate(y) - y * log_expit(predictor) - (1 - y) * log_expit(-predictor))
        )

    def conjugate(self, y: Floats) -> Floats:
        return np.asarray(xlogy(y, y) + xlogy(1 - y, 1 - y))

    def saturated_loglik(self, y: Floats, weights: Floats) -> float:
        mixed = (y > 0) & (y < 1)
        y, trials = y[mixed], weights[mixed]
        ways = gammaln(trials + 1) - gammaln(trials * y + 1) - gammaln(trials * (1 - y) + 1)
        return float(np.sum(ways + trials * self.conjugate(y)))

    def null_intercept(self, y: Floats, weights: Floats, offset: Floats) -> float:
        plain, spread = float(logit(np.average(y, weights=weights))), float(np.abs(offset).max())
        if not spread:
            return plain
        from scipy.optimize import brentq

        def score(intercept: float) -> float:
            return float(np.sum(weights * (y - expit(intercept + offset))))

        return float(brentq(score, plain - spread - 1, plain + spread + 1))


@dataclass(frozen=True)
class Poisson(Family):
    name = "poisson"
    largest = math.inf
    advice = "A Poisson response is a count, or a rate with its exposure as its weight."

    def checked(self, response: Response) -> Coding:
        if not response.values.any():
            raise ValueError(f"The response {response.title} is always 0, so there is nothing to explain.")
        if (span := response.offsets.max() - response.offsets[response.values > 0].min()) > _WIDEST_OFFSET:
            raise ValueError(
                f"offset spans {span:g}, but it is added to the log of the mean: pass log(exposure)."
            )
        return self

    def mean(self, predictor: Floats) -> Floats:
        with np.errstate(over="ignore"):
            return np.exp(predictor)

    def link(self, mean: Floats) -> Floats:
        with np.errstate(divide="ignore"):
            return np.log(mean)

    def deviances(self, y: Floats, predictor: Floats) -> Floats:
        return 2 * (self.conjugate(y) + self.mean(predictor) - y * predictor)

    def conjugate(self, y: Floats) -> Floats:
        return np.asarray(xlogy(y, y) - y)

    def saturated_loglik(self, y: Floats, weights: Floats) -> float:
        return float(np.sum(weights * (self.conjugate(y) - gammaln(y + 1))))

    def null_intercept(self, y: Floats, weights: Floats, offset: Floats) -> float:
        highest = float(offset.max())
        return math.log(np.sum(weights * y)) - math.log(np.sum(weights * np.exp(offset - highest))) - highest


FAMILIES: dict[str, Family] = {"binomial": Binomial(), "poisson": Poisson()}
