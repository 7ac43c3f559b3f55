"""One fitted subset of the columns."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple, overload

import numpy as np
from numpy.typing import ArrayLike

from fastsubset.arrays import Floats
from fastsubset.checks import check_probability, check_weights
from fastsubset.data.design import Design
from fastsubset.data.response import Response
from fastsubset.linear.criteria import Criteria
from fastsubset.linear.fit import Fit, FitData
from fastsubset.linear.problem import Problem
from fastsubset.optional import pd, special
from fastsubset.printing import (
    MAX_ROWS,
    Printed,
    Table,
    attributes,
    counted,
    labels,
    listing,
    number,
    rows_to_show,
)
from fastsubset.results import notes as wording
from fastsubset.results.summary import INTERCEPT, Summary, refit
from fastsubset.stored import Frozen, reduced
from fastsubset.subsets.criteria import NAMES, Criterion, parse_measure
from fastsubset.subsets.request import FullFit

if TYPE_CHECKING:
    from fastsubset.linear.ordering import OrderedProblem
    from fastsubset.results.term_tests import Losses, TermTests

OPTIMISTIC = "Standard errors and p values after selection are optimistic: the same data chose the model."
_MOST_LEVELS_SHOWN = 5


class Prediction(NamedTuple):
    """Predicted responses, and the ends of their prediction intervals."""

    fit: Floats
    lower: Floats
    upper: Floats

    def __reduce__(self) -> tuple[Any, ...]:
        return reduced(self, self._asdict())


def models_of(
    problem: Problem,
    full: FullFit,
    subsets: Sequence[tuple[int, ...]],
    objectives: Sequence[float] | None = None,
) -> tuple[Model, ...]:
    """Models of independent subsets (ascending positions in `Schema.columns`), each fitted on first use.

    `objectives` are shares of TSS, as in `Outcome`; without them each comes from its model's own fit.
    """
    basis = FitData.of(problem, full, subsets)
    known = [None] * len(subsets) if objectives is None else objectives
    return tuple(Model(basis, subset, share) for subset, share in zip(subsets, known, strict=True))


def _criterion(name: str, doc: str) -> Any:
    return property(lambda model: model.value(name), doc=doc)


@dataclass(frozen=True, eq=False, repr=False)
class Model(Printed, Frozen):
    """A least-squares fit (a ridge fit under `ridge=`) on some of the columns. It holds no rows.

    The criteria are attributes. Each is NaN where it is undefined, and under `ridge=`.

    Examples
    --------
    >>> import fastsubset as fs
    >>> X = [[1, 4], [2, 1], [3, 5], [4, 2], [5, 3]]
    >>> model = fs.best_subset(X, [3.1, 4.9, 7.0, 8.9, 11.1]).best(size=1)
    >>> model.columns, model.coef.round(2), round(model.intercept, 2)
    ((0,), array([2.]), 1.0)
    >>> model.predict([[10, 0]]).round(2)
    array([21.])
    """

    _basis: FitData
    positions: tuple[int, ...]
    """Where `columns` are among all the fitted columns, excluded ones not counted."""
    _known_objective: float | None

    r2 = _criterion("r2", "1 - RSS/TSS.")
    adj_r2 = _criterion("adj_r2", "R² adjusted for the model's degrees of freedom.")
    cp = _criterion("cp", "(RSS + 2 d s²)/n, for d columns.")
    mallows_cp = _criterion("mallows_cp", "RSS/s² - n + 2(d + 1), for d columns and an intercept.")
    aic = _criterion("aic", "Akaike's criterion, as R's `AIC` gives it.")
    aicc = _criterion("aicc", "`aic` corrected for small samples.")
    bic = _criterion("bic", "Schwarz's criterion, as R's `BIC` gives it.")
    ebic = _criterion("ebic", "`bic` + 2 log C(p, d), over the free columns.")

    @property
    def size(self) -> int:
        """The number of fitted columns, which is the rank. The intercept and aliased columns do not count."""
        return len(self.positions)

    @property
    def columns(self) -> tuple[Hashable, ...]:
        """The fitted columns in input order, such as `Ethnicity[Asian]`."""
        return self._basis.schema.names(self.positions)

    @property
    def terms(self) -> tuple[Hashable, ...]:
        """The chosen inputs in input order; a factor or group appears once."""
        return tuple(self._basis.schema.terms[term] for term in sorted(self._term_positions))

    @property
    def aliased(self) -> tuple[Hashable, ...]:
        """The columns of `terms` that are left out because they depend on the intercept and earlier columns."""
        schema = self._basis.schema
        of_terms = np.flatnonzero(np.isin(schema.term_of, list(self._term_positions))).tolist()
        return schema.names(sorted(set(of_terms).difference(self.positions, schema.spare)))

    @property
    def coef(self) -> Floats:
        """One coefficient for each of `columns`, in the data's units."""
        return self._fit.coef

    @property
    def intercept(self) -> float:
        """The constant term; 0 for a fit without one."""
        return self._fit.intercept

    @property
    def rss(self) -> float:
        """The weighted residual sum of squares, without any ridge penalty."""
        return self._basis.sum_of_squares(self._rss_share)

    @property
    def objective(self) -> float:
        """`rss` plus any ridge penalty: what orders the models of one size."""
        return self._basis.sum_of_squares(self._objective_share)

    def value(self, criterion: Criterion) -> float:
        """A criterion given by its name, or by its penalty per parameter."""
        return float(
            self._basis.criteria.value_of_share(parse_measure(criterion), self._rss_share, self.size)
        )

    @overload
    def predict(self, X: Any, *, unseen: str = "raise") -> Floats: ...
    @overload
    def predict(
        self, X: Any, *, interval: float, weights: ArrayLike = 1.0, unseen: str = "raise"
    ) -> Prediction: ...
    def predict(
        self, X: Any, *, interval: float | None = None, weights: ArrayLike = 1.0, unseen: str = "raise"
    ) -> Any:
        """Predict the response of new rows.

        Parameters
        ----------
        X : array or frame
            Laid out as in the search. A frame is matched by name and needs only this model's inputs.
        interval : float, optional
            The coverage of prediction intervals, such as 0.95. They take the model as given, so they are
            too narrow after selection.
        weights : float or array, default 1
            The new rows' weights, which set the variance of their errors in the intervals.
        unseen : {"raise", "average"}
            A level that the fit never saw is an error, or gets the mean effect of the training rows.

        Returns
        -------
        ndarray, or with `interval` the named tuple `(fit, lower, upper)` of arrays
        """
        if interval is None:
            return self._basis.schema.encode(X, self.positions, unseen, self.predict_encoded)
        self._refuse_ridge("interval")
        share = (1 + check_probability("interval", interval)) / 2
        if self._df <= 0:
            raise ValueError("interval needs residual degrees of freedom, and this model leaves none.")

        def with_spread(design: Floats) -> Floats:
            return np.column_stack([self.predict_encoded(design), self._fit.fitted_spread(design)])

        fit, of_fit = self._basis.schema.encode(X, self.positions, unseen, with_spread).T.copy()
        spread = np.hypot(of_fit, 1 / np.sqrt(check_weights(weights, len(fit))))
        half_width = special.stdtrit(self._df, share) * self._sigma * spread
        return Prediction(fit, fit - half_width, fit + half_width)

    def predict_encoded(self, design: Floats) -> Floats:
        """`predict` for a float matrix that holds exactly `columns`."""
        return self._fit.predict(design)

    def residuals(self, X: Any, y: Any = None, *, unseen: str = "raise") -> Floats:
        """The response less its prediction, unweighted. Under `missing="drop"`, of the complete rows."""
        design, response, _ = self._basis.schema.encode_with_response(X, y, self.positions, None, unseen)
        return response.values - self.predict_encoded(design)

    def press(self, X: Any, y: Any = None, *, weights: Any = None) -> float:
        """The weighted sum of squared leave-one-out errors of these columns, refitted on the rows given.

        It is infinite if some row cannot be predicted from the others. A weighted fit needs its `weights`.
        """
        design, response, _ = self._rows("press", X, y, weights)
        return self._basis.sum_of_squares(self._fit.press(design, response.values, response.weights))

    def to_statsmodels(self, X: Any, y: Any = None, *, weights: Any = None) -> Any:
        """These columns refitted by statsmodels, for its diagnostics. A weighted fit needs its `weights`."""
        self._refuse_ridge("to_statsmodels")
        design, response, rows = self._rows("to_statsmodels", X, y, weights)
        return refit(*self._frames(design, response, rows), response.weights, self._basis.criteria.intercept)

    def _frames(self, design: Floats, response: Response, rows: Any) -> tuple[pd.Series, pd.DataFrame]:
        """What statsmodels calls endog and exog."""
        schema, has_intercept = self._basis.schema, self._basis.criteria.intercept
        exog = pd.DataFrame(design, rows, [str(name) for name in self.columns])
        if has_intercept:
            exog.insert(0, "const", 1.0, allow_duplicates=True)
        endog = pd.Series(
            response.values, rows, name="y" if schema.response is None else str(schema.response)
        )
        return endog, exog

    def summary(self) -> Summary:
        """The coefficients with standard errors, t and p values, which are optimistic after selection."""
        names, coef = self._parameters()
        if ridge := self._basis.criteria.ridge:
            std_error = np.full(len(coef), math.nan)
            notes = [f"A ridge fit (ridge={ridge:g}) is biased, so it has no classical standard errors."]
        else:
            std_error = self._sigma * self._fit.coef_spread()
            notes = [
                f"Residual standard error {number(self._sigma)} on {counted(self._df, 'degree')} of freedom.",
                ", ".join(f"{name} {number(self.value(name))}" for name in NAMES),
                f"{OPTIMISTIC} posi gives intervals that allow for that, and bootstrap shows how stable the choice is.",
            ]
        return Summary.of(
            self._title(), names, coef, std_error, self._df, [*wording.aliased(self.aliased), *notes]
        )

    def conf_int(self, level: float = 0.95) -> tuple[Floats, Floats]:
        """Classical intervals `(lower, upper)`, in the order of `summary().names`. After selection, see `posi`."""
        self._refuse_ridge("conf_int")
        summary, share = self.summary(), (1 + check_probability("level", level)) / 2
        half_width = special.stdtrit(self._test_df, share) * summary.std_error
        return summary.coef - half_width, summary.coef + half_width

    def term_tests(self, X: Any, y: Any = None, *, weights: Any = None, offset: Any = None) -> TermTests:
        """Test dropping each term and adding each other one, as R's `drop1` and `add1` do.

        X needs every input of the search. A weighted fit needs its `weights`, and one with an offset may need that.
        """
        from fastsubset.results.term_tests import TermTests  # it loads Numba, which predictions do without

        self._refuse_ridge("term_tests")
        basis, every = self._basis, range(len(self._basis.schema.columns))
        matrix, response, _ = self._rows("term_tests", X, y, weights, offset, every)
        design = Design.of_matrix(basis.schema, basis.rules, matrix, response, basis.criteria.intercept)
        return TermTests.of(design, self._term_positions, self._refitting)

    def to_dict(self) -> dict[str, Any]:
        """The model's terms, columns, fit, criteria and coefficients."""
        fit = "rss objective" if self._basis.criteria.ridge else "rss"
        return attributes(self, f"size terms columns aliased {fit} r2 {' '.join(NAMES)} intercept coef")

    def _tables(self) -> list[Table]:
        return [self.summary()._table()]

    @property
    def _term_positions(self) -> set[int]:
        """A term with no column of its own is in the model only if a rule puts it there."""
        rules, term_of = self._basis.rules, self._basis.schema.term_of
        return rules.closure([*term_of[list(self.positions)].tolist(), *rules.forced])

    @cached_property
    def _fit(self) -> Fit:
        return Fit(self._basis, self._basis.locate(self.positions))

    @property
    def _objective_share(self) -> float:
        return self._fit.objective if self._known_objective is None else float(self._known_objective)

    @property
    def _rss_share(self) -> float:
        return self._fit.rss if self._basis.criteria.ridge else self._objective_share

    @property
    def _df(self) -> float:
        return self._basis.criteria.n - self._basis.criteria.intercept - self.size

    @property
    def _sigma(self) -> float:
        if self._df <= 0:
            return math.nan
        return math.sqrt(self._rss_share / self._df) * self._basis.criteria.response_norm

    @property
    def _test_df(self) -> float:
        return self._df

    def _refitting(
        self, design: Design, problem: Problem, ordered: OrderedProblem
    ) -> tuple[Criteria, Losses]:
        """The criteria of this family on other rows, and what fits sets of columns to them."""

        def losses(subsets: Sequence[tuple[int, ...]]) -> Floats:
            shares = np.array([model._rss_share for model in models_of(problem, ordered.full, subsets)])
            return np.where(shares > ordered.space.zero, shares, 0.0)

        return Criteria.of(problem, ordered.full), losses

    @property
    def _notes(self) -> list[str]:
        """What the response, or its fit, calls for."""
        return list(self._basis.schema.coding.notes)

    def _mean_error(self, design: Floats, response: Response) -> float:
        return response.mean_squared_error(self.predict_encoded(design))

    def _rows(
        self,
        caller: str,
        X: Any,
        y: Any,
        weights: Any,
        offset: Any = None,
        columns: Sequence[int] | None = None,
    ) -> tuple[Floats, Response, Any]:
        rows = self._basis.schema.encode_with_response(
            X, y, columns or self.positions, weights, offset=offset
        )
        if rows[1].weights is None and self._basis.weighted:
            raise ValueError(f"This fit is weighted and holds no rows: call {caller}(X, y, weights=...).")
        return rows

    def _refuse_ridge(self, what: str) -> None:
        if self._basis.criteria.ridge:
            raise ValueError(f"{what} needs a least-squares fit, and this is a ridge fit.")

    def _parameters(self) -> tuple[tuple[Hashable, ...], Floats]:
        if not self._basis.criteria.intercept:
            return self.columns, self.coef
        return (INTERCEPT, *self.columns), np.concatenate([[self.intercept], self.coef])

    def _title(self) -> str:
        rows = counted(self._basis.criteria.n, "row")
        fit = f"rss {number(self.rss)}, r2 {number(self.r2)}"
        return f"Model of {counted(self.size, 'column')} on {rows}: {fit}"

    def _table(self) -> Table:
        schema, forced = self._basis.schema, self._basis.rules.forced
        names, notes = labels(schema.columns), [*wording.aliased(self.aliased), *self._notes]
        fitted = list(zip(self.positions, self.coef, strict=True))
        width = Counter(schema.term_of[at] for at in self.positions)
        # Fixed effects and other large factors would crowd out the columns that the search chose.
        folded = [term for term in width if term not in forced and width[term] > _MOST_LEVELS_SHOWN]
        folded += [term for term in width if term in forced]
        if self.size >= MAX_ROWS and 0 < len(folded) < len(width):
            fitted = [(at, coef) for at, coef in fitted if schema.term_of[at] not in folded]
            terms = listing([schema.terms[term] for term in folded])
            notes.insert(0, f"summary() also has {counted(self.size - len(fitted), 'column')} of {terms}.")
        rows = [(names[at], coef) for at, coef in fitted]
        if self._basis.criteria.intercept:
            rows.insert(0, (INTERCEPT, self.intercept))
        shown = [None if at is None else rows[at] for at in rows_to_show(len(rows))]
        return Table(self._title(), ["", "coef"], shown, notes)
