"""Logistic and Poisson models, and a search's result of them."""

from __future__ import annotations

import math
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, NoReturn, cast

import numpy as np

from fastsubset.arrays import Floats
from fastsubset.data.design import Design
from fastsubset.data.families import Family
from fastsubset.data.response import Response
from fastsubset.glm.criteria import GLMCriteria
from fastsubset.linear.fit import FitData
from fastsubset.optional import require, special
from fastsubset.printing import attributes, column_listing, counted, number
from fastsubset.results import notes as wording
from fastsubset.results.model import OPTIMISTIC, Model
from fastsubset.results.selection import Selection
from fastsubset.results.summary import Summary
from fastsubset.stored import Frozen, read_only

if TYPE_CHECKING:
    from fastsubset.glm.problem import GLMProblem
    from fastsubset.linear.ordering import OrderedProblem
    from fastsubset.linear.problem import Problem
    from fastsubset.results.term_tests import Losses

# Overdispersion is noted where Pearson's statistic is both this many times its degrees of freedom, and significant.
_OVERDISPERSED, _SIGNIFICANT = 1.2, 0.01
_MODELS_AT_ONCE = 1024


def refuse_interval(interval: object, family: Family) -> None:
    if interval is not None:
        raise ValueError(
            f"interval gives the range of a normal response, and this one is {family.name}. For a confidence "
            "interval of one model's mean, call get_prediction on its to_statsmodels."
        )


@dataclass(frozen=True, eq=False)
class GLMFit(Frozen):
    """One model's estimates, in the data's units."""

    objective: float
    """The deviance as a share of the empty model's."""
    pearson: float
    coef: Floats
    intercept: float
    std_error: Floats
    """Of the intercept, if any, and `coef`."""


@dataclass(frozen=True, eq=False)
class GLMFitData(FitData):
    """A fit needs the rows, which a result does not keep, so all its models are fitted at once. `factor` is empty."""

    criteria: GLMCriteria
    fits: Mapping[tuple[int, ...], GLMFit]
    binary: bool
    """Whether every response is 0 or 1, so that there is no telling overdispersion."""

    @classmethod
    def fitted(cls, problem: GLMProblem, subsets: Sequence[tuple[int, ...]]) -> GLMFitData:
        linear, criteria, fits = problem.linear, problem.criteria, {}
        for start in range(0, len(subsets), _MODELS_AT_ONCE):
            some = subsets[start : start + _MODELS_AT_ONCE]
            for subset, loss, pearson, coef, variance in zip(some, *problem.fit(some), strict=True):
                fits[subset] = GLMFit(
                    float(loss),
                    float(pearson) * criteria.null_deviance,
                    read_only(coef[list(subset)]),
                    float(coef[-1]),
                    read_only(np.sqrt(variance[[*[-1] * linear.intercept, *subset]])),
                )
        used, y = np.array(sorted({len(linear.scale) - 1}.union(*subsets)), np.int64), problem.sample.y
        binary = bool(((y == 0) | (y == 1)).all())
        summaries = np.zeros((0, len(used))), linear.mean[used], linear.scale[used], linear.total_weight
        return cls(linear.schema, criteria, used, *summaries, linear.rules, fits, binary)


@dataclass(frozen=True, eq=False, repr=False)
class GLMModel(Model):
    """A logistic or Poisson fit on some of the columns. It holds no rows.

    It is a `Model` whose `deviance` takes the place of `rss`, and whose `r2` is the share of the empty model's
    deviance that it explains. `adj_r2`, `cp` and `mallows_cp` are NaN.

    Examples
    --------
    >>> import fastsubset as fs
    >>> X = [[1, 4], [2, 1], [3, 5], [4, 2], [5, 3], [6, 6]]
    >>> model = fs.best_subset(X, [1, 2, 4, 8, 16, 32], family="poisson").best()
    >>> model.columns, model.predict([[7, 0]]).round(3)
    ((0,), array([64.]))
    """

    _basis: GLMFitData

    @property
    def family(self) -> str:
        """Either "binomial" or "poisson"."""
        return self._family.name

    @property
    def deviance(self) -> float:
        """Twice the log-likelihood ratio against a perfect fit. Under separation it is the infimum."""
        return self.objective

    @property
    def rss(self) -> NoReturn:
        """Not defined: see `deviance`."""
        raise AttributeError(f"A {self.family} model has a deviance, and no rss.")

    @property
    def loglik(self) -> float:
        """The log-likelihood, as R's `logLik` gives it."""
        return float(self._basis.criteria.loglik(self._objective_share))

    @property
    def dispersion(self) -> float:
        """What the criteria divide the deviance by, and the variances are multiplied by."""
        return self._basis.criteria.dispersion

    @property
    def separated(self) -> bool:
        """Whether some rows can be fitted ever better by coefficients that grow without end."""
        return bool(np.isinf(self._fit.std_error).any())

    @property
    def separating(self) -> tuple[Hashable, ...]:
        """The columns that then have no finite estimate. Their `coef` is only large enough to reach the infimum."""
        errors = self._fit.std_error[self._basis.criteria.intercept :]
        return tuple(column for column, error in zip(self.columns, errors, strict=True) if error == math.inf)

    def predict(  # type: ignore[override]
        self, X: Any, *, offset: Any = None, link: bool = False, unseen: str = "raise", interval: None = None
    ) -> Floats:
        """Predict the probability of the event, or the mean count, of new rows.

        Parameters
        ----------
        X, unseen
            As in `Model.predict`.
        offset : array or column name, optional
            That of the new rows. If the fit took its offset from a column or a formula, so does the default.
        link : bool
            Give the linear predictor instead: the log of the odds, or of the mean.
        interval
            Only a least-squares model has one. Use `to_statsmodels` for a confidence interval of the mean.
        """
        refuse_interval(interval, self._family)
        schema = self._basis.schema
        predictor = schema.encode(X, self.positions, unseen, self.predict_encoded) + schema.offset_of(
            X, offset
        )
        return predictor if link else self._family.mean(predictor)

    def predict_encoded(self, design: Floats) -> Floats:
        """The linear predictor, less any offset, for a float matrix that holds exactly `columns`."""
        return design @ self.coef + self.intercept

    def residuals(self, X: Any, y: Any = None, *, offset: Any = None, unseen: str = "raise") -> Floats:
        """The response less its prediction, unweighted. Under `missing="drop"`, of the complete rows."""
        design, response, _ = self._basis.schema.encode_with_response(
            X, y, self.positions, None, unseen, offset
        )
        return response.values - self._family.mean(self.predict_encoded(design) + response.offsets)

    def press(self, X: Any, y: Any = None, *, weights: Any = None) -> NoReturn:
        """Not defined: use `cross_validate`."""
        raise ValueError(
            f"press needs a least-squares fit, and this is a {self.family} one. Use cross_validate."
        )

    def to_statsmodels(self, X: Any, y: Any = None, *, weights: Any = None, offset: Any = None) -> Any:
        """These columns refitted by statsmodels' `GLM`, for its diagnostics. A weighted fit needs its `weights`."""
        models = require("statsmodels.genmod.generalized_linear_model", "statsmodels")
        design, response, rows = self._rows("to_statsmodels", X, y, weights, offset)
        family = getattr(models.families, type(self._family).__name__)()
        (endog, exog), weights = self._frames(design, response, rows), response.weights
        if self.family == "binomial" and not endog.isin((0, 1)).all():
            # Only from the counts does statsmodels find the binomial likelihood.
            endog, weights = (endog * weights).to_frame().assign(failures=(1 - endog) * weights), None
        model = models.GLM(endog, exog, family, offset=response.offset, var_weights=weights)
        refit = model.fit(start_params=self._parameters()[1], scale=self.dispersion)
        refit._results.scale = self.dispersion  # it is left as an array, on which `get_prediction` fails
        return refit

    def summary(self) -> Summary:
        """The coefficients with standard errors and Wald's tests, which are optimistic after selection."""
        names, coef = self._parameters()
        criteria = self._basis.criteria
        notes = [
            *wording.aliased(self.aliased),
            *self._notes,
            f"Deviance {number(self.deviance)} on {counted(self._df, 'degree')} of freedom, from "
            f"{number(criteria.null_deviance)} for the empty model. t_value is Wald's z.",
            ", ".join(f"{name} {number(self.value(name))}" for name in criteria.names),
            f"{OPTIMISTIC} bootstrap shows how stable the choice is.",
        ]
        return Summary.of(self._title(), names, coef, self._fit.std_error, self._test_df, notes)

    def to_dict(self) -> dict[str, Any]:
        """The model's terms, columns, fit, criteria and coefficients."""
        fit = f"deviance loglik r2 {' '.join(self._basis.criteria.names)} dispersion separated"
        return attributes(self, f"family size terms columns aliased {fit} intercept coef")

    @property
    def _family(self) -> Family:
        return cast(Family, self._basis.schema.coding)

    @cached_property
    def _fit(self) -> GLMFit:  # type: ignore[override]
        return self._basis.fits[self.positions]

    @property
    def _test_df(self) -> float:
        return math.inf

    def _refitting(
        self, design: Design, problem: Problem, ordered: OrderedProblem
    ) -> tuple[GLMCriteria, Losses]:
        from fastsubset.glm.problem import GLMProblem

        refit = GLMProblem.of(replace(design, dispersion=self.dispersion), problem, ordered)
        return refit.criteria, lambda subsets: refit.fit(subsets).loss

    def _mean_error(self, design: Floats, response: Response) -> float:
        return self._family.mean_error(response, self.predict_encoded(design))

    @property
    def _notes(self) -> list[str]:
        notes, pearson, df = [], self._fit.pearson, self._df
        if levels := getattr(self._family, "levels", ()):
            notes.append(f"The event is {levels[1]!r}, against {levels[0]!r}.")
        if self.separated:
            notes.append(
                f"Separation: the model of size {self.size} fits some rows perfectly, so there is no finite estimate "
                f"for {column_listing(self.separating)}. Its deviance is the infimum."
            )
        if self.dispersion != 1:
            notes.append(
                f"The criteria and standard errors allow for a dispersion of {number(self.dispersion)}."
            )
        elif (
            not self._basis.binary
            and pearson > _OVERDISPERSED * df > 0
            and special.chdtrc(df, pearson) < _SIGNIFICANT
        ):
            notes.append(
                f"The data are overdispersed: Pearson's statistic is {pearson / df:.3g} times its degrees of freedom, "
                'so the criteria choose too many columns. Pass dispersion="estimate".'
            )
        return notes

    def _title(self) -> str:
        rows = counted(self._basis.criteria.n, "row")
        fit = f"deviance {number(self.deviance)}, r2 {number(self.r2)}"
        return f"{self.family.capitalize()} model of {counted(self.size, 'column')} on {rows}: {fit}"


@dataclass(frozen=True, eq=False, repr=False)
class GLMSelection(Selection):
    """A `Selection` whose models are logistic or Poisson fits. Its `score` is their mean deviance."""

    _basis: GLMFitData

    def _model(self, at: int) -> GLMModel:
        return GLMModel(self._basis, self._outcome.subsets[at], self._outcome.objectives[at])
