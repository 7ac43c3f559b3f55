"""The coefficient table of one model, and its refit by statsmodels."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from fastsubset.arrays import Floats
from fastsubset.optional import pd, require, special
from fastsubset.printing import Printed, Table, attributes, labels
from fastsubset.stored import Frozen, read_only

INTERCEPT = "(Intercept)"


@dataclass(frozen=True, eq=False, repr=False)
class Summary(Printed, Frozen):
    """Coefficients with their classical tests, the intercept first. Ridge fits have NaN for the tests."""

    title: str
    names: tuple[Hashable, ...]
    coef: Floats
    std_error: Floats
    t_value: Floats
    p_value: Floats
    notes: tuple[str, ...]

    @classmethod
    def of(
        cls,
        title: str,
        names: tuple[Hashable, ...],
        coef: Floats,
        std_error: Floats,
        df: float,
        notes: Sequence[str],
    ) -> Summary:
        """Add two-sided t tests on `df` degrees of freedom."""
        with np.errstate(divide="ignore", invalid="ignore"):  # an exact fit has standard errors of 0
            t_value = coef / std_error
        p_value = 2 * special.stdtr(df, -np.abs(t_value))
        coef, std_error, t_value, p_value = map(read_only, (coef, std_error, t_value, p_value))
        return cls(title, names, coef, std_error, t_value, p_value, tuple(notes))

    def to_frame(self) -> pd.DataFrame:
        """The table as a pandas frame, indexed by `names`."""
        return pd.DataFrame(self._columns(), index=pd.Index(self.names, tupleize_cols=False))

    def to_dict(self) -> dict[str, Any]:
        """The table's columns as lists, and the notes."""
        return attributes(self, "notes names coef std_error t_value p_value")

    def _columns(self) -> dict[str, Floats]:
        return {name: getattr(self, name) for name in ("coef", "std_error", "t_value", "p_value")}

    def _table(self) -> Table:
        columns = self._columns()
        rows = list(zip(labels(self.names), *columns.values(), strict=True))
        return Table(self.title, ["", *columns], rows, self.notes)


def refit(endog: pd.Series, exog: pd.DataFrame, weights: Floats | None, has_intercept: bool) -> Any:
    """What `OLS(...).fit()` or `WLS(...).fit()` returns, but solved on columns of equal norm.

    statsmodels judges the rank in the data's units, where a timestamp makes the other columns look like zeros.
    """
    linear_model = require("statsmodels.regression.linear_model", "statsmodels")
    if weights is None:
        model, results = linear_model.OLS(endog, exog, hasconst=has_intercept), linear_model.OLSResults
    else:
        model = linear_model.WLS(endog, exog, weights, hasconst=has_intercept)
        results = linear_model.RegressionResults
    norms = np.linalg.norm(model.wexog, axis=0)
    norms[norms == 0] = 1
    left, values, right = np.linalg.svd(model.wexog / norms, full_matrices=False)
    kept = values > np.finfo(np.float64).eps * len(values) * values.max(initial=0)
    left, root = left[:, kept], right[kept].T / values[kept] / norms[:, None]
    model.rank, model.pinv_wexog, model.normalized_cov_params = int(kept.sum()), root @ left.T, root @ root.T
    model.df_model, model.df_resid = float(model.rank - has_intercept), model.nobs - model.rank
    coef = root @ (left.T @ model.wendog)
    fitted = results(model, coef, model.normalized_cov_params)
    fitted._abat_diagonal = partial(_leverages, model)
    return linear_model.RegressionResultsWrapper(fitted)


def _leverages(model: Any, *_: Any) -> Floats:
    """For HC2 and HC3. Those of statsmodels, from the inverse of X'X, lose twice the digits. Its pickles name this."""
    return np.einsum("ij,ji->i", model.wexog, model.pinv_wexog)
