"""Ridge fits: one, a path of them, and the expected error along a path."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from operator import attrgetter
from typing import TYPE_CHECKING, Any

import numpy as np

from fastsubset.arrays import Floats
from fastsubset.checks import check_choice
from fastsubset.data.design import Design
from fastsubset.data.encoding import Schema
from fastsubset.data.rows import Blame
from fastsubset.linear.ridge import Spectrum, leave_one_out
from fastsubset.optional import pd
from fastsubset.printing import Printed, Table, attributes, counted, labels, number, records, rows_to_show
from fastsubset.resources import check_fits
from fastsubset.results import notes as wording
from fastsubset.results.summary import INTERCEPT
from fastsubset.stored import Frozen, read_only

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MEASURES = ("df", "rss", "r2", "gcv", "loo")
_ABOUT = "notes n columns dropped_rows"
_OF_A_FIT = f"penalty {' '.join(_MEASURES)} intercept coef standardized_coef"


@dataclass(frozen=True, eq=False)
class RidgeBasis(Frozen):
    """What the fits of one path share."""

    schema: Schema
    mean: Floats
    """Of the columns and, last, the response."""
    spread: Floats
    """What each column was divided by before it was penalised."""
    response_norm: float
    n: int
    intercept: bool
    default_grid: bool

    def predict(self, X: Any, coef: Floats, unseen: str) -> Floats:
        def fitted(design: Floats) -> Floats:
            # Centring first keeps the digits that a large offset would cancel.
            return (design - self.mean[:-1]) @ coef.T + self.mean[-1]

        return self.schema.encode(X, range(len(self.spread)), unseen, fitted)

    def describe(self) -> str:
        return f"{counted(wording.full_width(self.schema), 'column')} and {counted(self.n, 'row')}"


def spaced_rows(count: int, keep: int, limit: int = 12) -> list[int]:
    """The positions of about `limit` evenly spaced rows of a smooth curve, `keep` among them."""
    return sorted({keep, *(round(step * (count - 1) / (limit - 1)) for step in range(limit))})


def _in_squared_units(share: str, doc: str) -> Any:
    def value(path: RidgePath) -> Floats:
        return getattr(path, share) * path._basis.response_norm * path._basis.response_norm

    return property(value, doc=doc)


@dataclass(frozen=True, eq=False, repr=False)
class RidgePath(Printed, Frozen):
    """Ridge fits at several penalties. Each array has one entry, or one row, a penalty. It holds no rows.

    Examples
    --------
    >>> import fastsubset as fs
    >>> path = fs.ridge_path([[1], [2], [3], [4]], [1, 3, 2, 4], penalties=[0, 4, 12])
    >>> path.coef.round(2).tolist(), path.df.round(2).tolist()
    ([[0.8], [0.4], [0.2]], [1.0, 0.5, 0.25])
    """

    _basis: RidgeBasis
    penalties: Floats
    _coef_factors: tuple[Floats, ...]
    """Their product is `standardized_coef`, which is formed only when asked for."""
    df: Floats
    """Effective degrees of freedom, without the intercept."""
    norm_ratio: Floats
    """The norm of `standardized_coef` over its norm with no penalty."""
    # Shares of TSS, which neither overflow nor underflow.
    _rss: Floats
    _gcv: Floats
    _loo: Floats
    dropped_rows: tuple[Hashable, ...]

    rss = _in_squared_units("_rss", "The weighted residual sum of squares, without the penalty.")
    gcv = _in_squared_units("_gcv", "Generalised cross-validation: n RSS/(n - df - 1)².")
    loo = _in_squared_units("_loo", "The weighted mean squared leave-one-out error, the scaling held fixed.")

    @property
    def columns(self) -> tuple[Hashable, ...]:
        """The fitted columns in input order."""
        return self._basis.schema.columns

    @property
    def n(self) -> int:
        """The rows used: those of positive weight."""
        return self._basis.n

    @cached_property
    def standardized_coef(self) -> Floats:
        """The coefficients that the penalty acts on; equal to `coef` under `standardize=False`."""
        return read_only(reduce(np.matmul, self._coef_factors))

    @cached_property
    def coef(self) -> Floats:
        """In the data's units."""
        return read_only(self.standardized_coef / self._basis.spread)

    @property
    def intercept(self) -> Floats:
        """The constant terms; 0 for fits without one."""
        return self._basis.mean[-1] - self.coef @ self._basis.mean[:-1]

    @property
    def r2(self) -> Floats:
        """1 - RSS/TSS."""
        return 1 - self._rss

    @cached_property
    def fits(self) -> tuple[RidgeFit, ...]:
        """The fit at each penalty."""
        return tuple(self._fit(at) for at in range(len(self.penalties)))

    @property
    def notes(self) -> tuple[str, ...]:
        """The sentences printed under the table."""
        penalties, notes = self.penalties, ["* marks the least leave-one-out error."]
        chosen = penalties[self._winner("loo")]
        if len(penalties) > 2 and chosen in (penalties.min() or None, penalties.max()):
            beyond = "" if self._basis.default_grid else ", so one beyond it may be better"
            end = "largest" if chosen == penalties.max() else "smallest"
            notes.append(f"It is at the {end} penalty tried{beyond}.")
        return (*notes, *wording.dropped(self.dropped_rows, self._basis.schema.dropped_by))

    def best(self, criterion: str = "loo") -> RidgeFit:
        """The fit with the least "loo" or "gcv". The larger penalty wins a tie."""
        return self._fit(self._winner(check_choice("criterion", criterion, ("loo", "gcv"))))

    def predict(self, X: Any, *, unseen: str = "raise") -> Floats:
        """Predictions with a row for each row of X, and a column for each penalty."""
        return self._basis.predict(X, self.coef, unseen)

    def score(self, X: Any, y: Any = None, *, weights: Any = None, unseen: str = "raise") -> Floats:
        """The (weighted) mean squared error of each fit on these rows."""
        schema, mean = self._basis.schema, self._basis.mean
        design, response, _ = schema.encode_with_response(X, y, range(len(self.columns)), weights, unseen)
        design = design - mean[:-1]
        return np.array([response.mean_squared_error(design @ row + mean[-1]) for row in self.coef])

    def to_frame(self) -> pd.DataFrame:
        """One row a penalty, with df, rss, r2, gcv and loo, as a pandas frame."""
        return pd.DataFrame({"penalty": self.penalties, **{name: getattr(self, name) for name in _MEASURES}})

    def to_dict(self) -> dict[str, Any]:
        """The `fits`, one for each penalty, and the `best` of them by leave-one-out error."""
        fits = [attributes(fit, _OF_A_FIT) for fit in self.fits]
        return {**attributes(self, _ABOUT), "best": fits[self._winner("loo")], "fits": fits}

    def plot(self, kind: str = "coef", ax: Axes | None = None, *, against: str = "penalty") -> Axes:
        """Draw the path, and return the matplotlib axes.

        Parameters
        ----------
        kind : {"coef", "error"}
            The standardised coefficients, or the leave-one-out error and GCV.
        ax : matplotlib axes, optional
            Where to draw; by default in a new figure.
        against : {"penalty", "norm_ratio", "df"}
            The horizontal axis.
        """
        from fastsubset.plots.ridge import plot_path

        return plot_path(self, kind, against, ax)

    def _winner(self, criterion: str) -> int:
        return int(np.lexsort((-self.penalties, getattr(self, f"_{criterion}")))[0])

    def _fit(self, at: int) -> RidgeFit:
        arrays = {
            name: v for name in self.__dataclass_fields__ if isinstance(v := getattr(self, name), np.ndarray)
        }
        row: dict[str, Any] = {name: read_only(value[[at]]) for name, value in arrays.items()}
        first, *others = self._coef_factors
        return RidgeFit(replace(self, _coef_factors=(reduce(np.matmul, others, first[[at]]),), **row))

    def _tables(self) -> list[Table]:
        return [self._table(), *self.best()._tables()]

    def _table(self) -> Table:
        winner = self._winner("loo")
        values = np.column_stack([self.penalties, *(getattr(self, name) for name in _MEASURES)])
        shown = spaced_rows(len(values), winner)
        notes = list(self.notes)
        if len(shown) < len(values):
            notes.append(f"Only {len(shown)} penalties are shown; `to_frame()` has them all.")
        return Table(
            f"Ridge path: {counted(len(values), 'fit')} from {self._basis.describe()}",
            ["", "penalty", *_MEASURES],
            [["*" if at == winner else "", *values[at]] for at in shown],
            notes,
        )


def fit_path(spectrum: Spectrum, penalties: Floats | None, design: Design) -> RidgePath:
    """The fits to the design from which the spectrum was made."""
    problem = spectrum.problem
    default_grid = penalties is None
    penalties = spectrum.default_penalties() if penalties is None else penalties
    needed = 32 * len(penalties) * len(problem.scale)
    check_fits(needed, f"A path of {len(penalties):,} penalties", "Give fewer penalties.")

    lost, norm = spectrum.lost(penalties), float(problem.scale[-1])
    rss = spectrum.least_rss + np.square(lost) @ np.square(spectrum.projection)
    residual_df = spectrum.spare_df + lost.sum(axis=1)
    norms = spectrum.coef_norm(np.append(penalties, 0.0))
    basis = RidgeBasis(
        problem.schema, problem.mean, spectrum.spread, norm, int(problem.n), problem.intercept, default_grid
    )
    return RidgePath(
        basis,
        penalties=read_only(penalties),
        _coef_factors=spectrum.svd.combine_in_factors(spectrum.rotated_coef(penalties)),
        df=read_only(spectrum.kept(penalties).sum(axis=1)),
        norm_ratio=read_only(norms[:-1] / (norms[-1] or 1.0)),
        _rss=np.where(penalties > 0, rss, spectrum.least_rss).clip(max=1.0),
        _gcv=problem.n * rss / residual_df**2,
        _loo=leave_one_out(spectrum, penalties, design) / problem.total_weight,
        dropped_rows=problem.dropped_rows,
    )


def _only(name: str, doc: str, kind: Any = float) -> Any:
    return property(lambda fit: kind(getattr(fit._path, name)[0]), doc=doc)


@dataclass(frozen=True, eq=False, repr=False)
class RidgeFit(Printed, Frozen):
    """A ridge fit at one penalty. It holds no rows.

    Examples
    --------
    >>> import fastsubset as fs
    >>> fit = fs.ridge([[1], [2], [3], [4]], [1, 3, 2, 4], penalty=4)
    >>> fit.coef.round(2), round(fit.intercept, 2), fit.predict([[10]]).round(2)
    (array([0.4]), 1.5, array([5.5]))
    """

    _path: RidgePath

    columns = property(attrgetter("_path.columns"), doc="The fitted columns in input order.")
    n = property(attrgetter("_path.n"), doc="The rows used: those of positive weight.")
    dropped_rows = property(attrgetter("_path.dropped_rows"), doc="The rows left out for missing values.")
    penalty = _only("penalties", "λ.")
    coef = _only("coef", "One coefficient for each of `columns`, in the data's units.", np.asarray)
    standardized_coef = _only("standardized_coef", "The coefficients that the penalty acts on.", np.asarray)
    intercept = _only("intercept", "The constant term; 0 for a fit without one.")
    df = _only("df", "Effective degrees of freedom, without the intercept.")
    rss = _only("rss", "The weighted residual sum of squares, without the penalty.")
    r2 = _only("r2", "1 - RSS/TSS.")
    gcv = _only("gcv", "Generalised cross-validation: n RSS/(n - df - 1)².")
    loo = _only("loo", "The weighted mean squared leave-one-out error, the scaling held fixed.")

    @property
    def notes(self) -> tuple[str, ...]:
        """The sentences printed under the table."""
        return tuple(wording.dropped(self.dropped_rows, self._path._basis.schema.dropped_by))

    def predict(self, X: Any, *, unseen: str = "raise") -> Floats:
        """Predict the response of new rows. A frame is matched by name."""
        return self._path._basis.predict(X, self.coef, unseen)

    def score(self, X: Any, y: Any = None, *, weights: Any = None, unseen: str = "raise") -> float:
        """The (weighted) mean squared error on these rows."""
        return float(self._path.score(X, y, weights=weights, unseen=unseen)[0])

    def to_dict(self) -> dict[str, Any]:
        """The attributes by name."""
        return attributes(self, f"{_ABOUT} {_OF_A_FIT}")

    def _tables(self) -> list[Table]:
        return [self._table(whole=True)]

    def _table(self, whole: bool = False) -> Table:
        basis, coef, names = self._path._basis, self.coef, labels(self.columns)
        rows: list[list[object] | None] = [[INTERCEPT, self.intercept, None]] if basis.intercept else []
        for at in range(len(coef)) if whole else rows_to_show(len(coef)):
            rows.append(None if at is None else [names[at], coef[at], self.standardized_coef[at]])
        measures = ", ".join(f"{name} {number(getattr(self, name))}" for name in _MEASURES)
        title = f"Ridge fit with penalty {number(self.penalty)}, from {basis.describe()}"
        return Table(title, ["", "coef", "standardized"], rows, [measures, *self.notes])


_ERROR_PARTS = ("df", "squared_bias", "variance", "test_error")


@dataclass(frozen=True, eq=False, repr=False)
class BiasVariance(Printed, Frozen):
    """Expectations over the training noise, averaged over the test rows. Arrays have one entry a penalty."""

    penalties: Floats
    df: Floats
    squared_bias: Floats
    variance: Floats
    noise: float
    """The error that no fit can avoid."""
    dropped_rows: tuple[Hashable, ...]
    _dropped_by: Blame

    @property
    def test_error(self) -> Floats:
        """The expected squared error of a prediction: `squared_bias + variance + noise`."""
        return self.squared_bias + self.variance + self.noise

    @property
    def best_penalty(self) -> float:
        """The penalty with the least `test_error`."""
        return float(self.penalties[np.argmin(self.test_error)])

    @property
    def notes(self) -> tuple[str, ...]:
        """The sentences printed under the table."""
        note = f"* marks the least test error. Noise accounts for {number(self.noise)} of each."
        return (note, *wording.dropped(self.dropped_rows, self._dropped_by))

    def to_frame(self) -> pd.DataFrame:
        """One row a penalty, as a pandas frame."""
        return pd.DataFrame(self._columns())

    def to_dict(self) -> dict[str, Any]:
        """The `fits`, one for each penalty, and the `best` of them."""
        fits = records(self._columns())
        return {
            **attributes(self, "notes noise dropped_rows"),
            "best": fits[self.test_error.argmin()],
            "fits": fits,
        }

    def plot(self, ax: Axes | None = None, *, against: str = "penalty") -> Axes:
        """Draw squared bias, variance and test error against "penalty" or "df", and return the axes."""
        from fastsubset.plots.ridge import plot_bias_variance

        return plot_bias_variance(self, against, ax)

    def _columns(self) -> dict[str, Floats]:
        return {"penalty": self.penalties, **{name: getattr(self, name) for name in _ERROR_PARTS}}

    def _table(self) -> Table:
        winner, columns = int(np.argmin(self.test_error)), self._columns()
        values = np.column_stack(list(columns.values()))
        rows = [["*" if at == winner else "", *values[at]] for at in spaced_rows(len(values), winner)]
        return Table("Bias and variance of ridge", ["", *columns], rows, self.notes)
