"""The user's X, y and weights behind one interface: arrays, and any library's frames through narwhals."""

from __future__ import annotations

import sys
from collections.abc import Hashable, Mapping, Sequence
from functools import cached_property, partial
from itertools import groupby
from numbers import Complex, Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastsubset.arrays import Ints
from fastsubset.data.columns import EPS, Factor, Input, Numbers, OnDemand, Rows, eps_of, plain
from fastsubset.data.errors import CellError
from fastsubset.optional import nw, pd


class Table:
    """Labelled columns of equal length. This class serves arrays; subclasses serve frames."""

    named = False
    index: Any = None
    """The row labels of a pandas object."""
    role = ""
    """What errors call the only column of a table that is no predictor."""

    def __init__(self, values: Any) -> None:
        self.values = values
        self.n_rows, width = values.shape
        self.labels: tuple[Hashable, ...] = tuple(range(width))

    def select(self, positions: Sequence[int]) -> list[Input]:
        """The columns at `positions`, ascending. No other column is looked at."""
        values, picks = self.values, None if len(positions) == len(self.labels) else positions
        labels = self.labels if picks is None else tuple([self.labels[j] for j in picks])
        if values.dtype.kind not in "fiub" or type(values) is not np.ndarray:
            values, picks = self.as_numbers(values if picks is None else values[:, picks], labels), None
        return [Numbers(labels, values, [eps_of(values.dtype)] * len(labels), picks)]

    def factor(self, position: int) -> Factor:
        """The column at `position` as categories, whatever its type."""
        return factor_of(self.labels[position], self.values[:, position])

    def series(self, position: int) -> Any:
        """The column at `position` of a frame, as a pandas series of its own type with the default index."""
        raise NotImplementedError

    def row_labels(self, rows: Ints | Sequence[int]) -> list[Hashable]:
        return np.asarray(rows).tolist() if self.index is None else self.index[rows].tolist()

    def cell_error(self, column: Hashable, row: int, holds: str, advice: str, role: str = "") -> CellError:
        (label,) = self.row_labels([row])
        subject = role or self.role or f"Column {column!r}"
        return CellError(f"{subject} has {holds} in row {label!r}. {advice}", column, label)

    def as_numbers(self, values: NDArray, labels: Sequence[Hashable]) -> NDArray:
        """A plain real array, with NaN for whatever marks a missing value."""
        if type(values) is not np.ndarray:  # masked
            hidden = np.ma.getmaskarray(values)
            return np.where(hidden, np.nan, self.as_numbers(np.ma.filled(values, 0), labels))
        kind = values.dtype.kind
        if kind in "fiub":
            return values
        if kind in "mM":
            elapsed = values if kind == "m" else values - np.datetime64(0, "s")
            return elapsed / np.timedelta64(1, "s")
        if kind == "c":
            raise _complex_error(labels[0])
        return self._parse_objects(values.astype(object, copy=False), labels)

    def _parse_objects(self, cells: NDArray, labels: Sequence[Hashable]) -> NDArray:
        if pandas := sys.modules.get("pandas"):
            cells = np.where(pandas.isna(cells), np.nan, cells)
        if foreign := {kind for kind in set(map(type, cells.flat)) if not _is_real(kind)}:
            row, j = next(at for at, cell in np.ndenumerate(cells) if type(cell) in foreign)
            advice = "Numbers are needed here; categories go in a text column of a pandas or Polars frame."
            raise self.cell_error(
                labels[j], row, f"the {type(cells[row, j]).__name__} {cells[row, j]!r}", advice
            )
        return cells.astype(np.float64)


class SparseTable(Table):
    """A SciPy sparse matrix or array. Only the rows that are being read are ever dense."""

    def select(self, positions: Sequence[int]) -> list[Input]:
        labels = tuple([self.labels[j] for j in positions])
        matrix: Any = self.values if len(positions) == len(self.labels) else self.values[:, positions]
        if matrix.dtype.kind == "c":
            raise _complex_error(labels[0])
        dense = OnDemand(lambda rows: matrix[rows].toarray())
        return [Numbers(labels, dense, [eps_of(matrix.dtype)] * len(labels))]

    def factor(self, position: int) -> Factor:
        return factor_of(self.labels[position], self.values[:, [position]].toarray()[:, 0])


def _complex_error(label: Hashable) -> TypeError:
    return TypeError(f"Complex data not supported: column {label!r} must hold real numbers.")


def _check_dimensions(values: Any, name: str) -> None:
    if values.ndim > 2:
        raise ValueError(f"{name} must have one or two dimensions, but its shape is {values.shape}.")


def _is_real(kind: type) -> bool:
    if issubclass(kind, Real | None):
        return True
    return hasattr(kind, "__float__") and not issubclass(kind, Complex | np.flexible | np.ndarray)


def read_table(X: Any, name: str = "X") -> Table:
    """A vector becomes one column."""
    if not isinstance(X, np.ndarray | list | tuple) or (isinstance(X, np.ndarray) and X.dtype.names):
        if (sparse := sys.modules.get("scipy.sparse")) and sparse.issparse(X):
            _check_dimensions(X, name)
            matrix: Any = X.reshape(X.shape[0], -1) if X.ndim == 1 else X
            return SparseTable(matrix.tocsr())
        if X is None or np.isscalar(X):
            raise TypeError(f"{name} must be an array, a list or a data frame, not {X!r}.")
        signs = ("collect", "columns", "dtype", "num_chunks")
        if (isinstance(X, Mapping) or any(hasattr(X, sign) for sign in signs)) and (
            table := read_frame(X, name)
        ):
            return table
    values = _as_array(X, name)
    if values.ndim == 0:
        found = f"the single value {X}" if isinstance(X, np.ndarray) else f"a {type(X).__name__}"
        raise TypeError(f"{name} must be an array, a list or a data frame, not {found}.")
    _check_dimensions(values, name)
    return Table(values if values.ndim == 2 else values[:, None])


def _as_array(X: Any, name: str) -> NDArray:
    if isinstance(X, np.ndarray):
        return X if hasattr(X, "mask") else np.asarray(X)
    try:
        values = np.asarray(X)
    except ValueError as error:
        raise ValueError(f"The rows of {name} must all have the same length.") from error
    # One string turns a whole list into text, which would hide the cell at fault.
    return np.asarray(X, dtype=object) if values.dtype.kind in "US" else values


# For a frame this small, or a wide one, one conversion of all its numbers beats a call for each column.
_SMALL_CELLS = 1 << 18
_FEW_COLUMNS = 50


def read_frame(X: Any, name: str) -> Table | None:
    """None for an object that is neither a frame nor a series."""
    if isinstance(X, Mapping | np.ndarray):
        return _from_fields(X)
    pandas = sys.modules.get("pandas")
    if pandas and isinstance(X, pandas.DataFrame):
        return PandasTable(X)
    if pandas and isinstance(X, pandas.Series):
        return SeriesTable(X)
    if (arrow := sys.modules.get("pyarrow")) and isinstance(X, arrow.Table | arrow.RecordBatch):
        # pandas saves its index among the columns, but it is no more a predictor than it was.
        saved = (X.schema.pandas_metadata or {}).get("index_columns", ())
        X = arrow.table(X).drop_columns([name for name in X.schema.names if name in saved])
    frame = nw.from_native(X, pass_through=True, allow_series=True)
    if isinstance(frame, nw.LazyFrame):
        raise TypeError(f"{name} is a lazy frame: collect it first.")
    if isinstance(frame, nw.Series):
        table = FrameTable(frame.to_frame())
        table.named = bool(frame.name)
        table.labels = table.labels if table.named else (0,)
        return table
    return FrameTable(frame) if isinstance(frame, nw.DataFrame) else None


def _from_fields(X: Any) -> Table:
    """A structured array, a dict of columns, or a dict of values for one row."""
    is_row = isinstance(X, Mapping) and all(map(pd.api.types.is_scalar, X.values()))
    table = PandasTable(pd.DataFrame([X] if is_row else X))
    if isinstance(X, np.ndarray) or not any(isinstance(column, pd.Series) for column in X.values()):
        table.index = None  # pandas made it up, so y need not match it
    return table


class FrameTable(Table):
    """A narwhals frame."""

    named = True

    def __init__(self, frame: Any) -> None:
        self.frame = frame
        self.n_rows = len(frame)
        self.labels = self._names = tuple(frame.columns)  # `labels` may be replaced, to match by position

    def select(self, positions: Sequence[int]) -> list[Input]:
        if self._is_tall or not self.n_rows:
            return [self._column(j) for j in positions]
        eps = self._plain_eps
        numeric = [j for j in positions if eps[j]]
        values = self._block(numeric) if numeric else np.empty((0, 0))
        inputs: list[Input] = []
        for is_numeric, run in groupby(positions, [bool(rounding) for rounding in eps].__getitem__):
            if not is_numeric:
                inputs += map(self._column, run)
                continue
            at = list(run)
            labels = tuple([self.labels[j] for j in at])
            inputs.append(Numbers(labels, values[:, : len(at)], [eps[j] for j in at]))
            values = values[:, len(at) :]
        return inputs

    def _block(self, positions: list[int]) -> NDArray:
        """These columns of plain numbers. Picking from the frame pays only if it leaves out much."""
        if all(self._plain_eps) and len(self.labels) < 2 * len(positions) + _FEW_COLUMNS:
            return self._whole[:, positions]
        return self._to_numpy(positions)

    @cached_property
    def _whole(self) -> NDArray:
        return self._to_numpy(None)

    @property
    def _is_tall(self) -> bool:
        width = len(self.labels)
        return self.n_rows * width > _SMALL_CELLS and self.n_rows > 8 * width

    def factor(self, position: int, series: Any = None) -> Factor:
        """`series` is the column, if the caller has it. A formula asks twice for each factor."""
        if position not in self._factors:
            series = self._series(position) if series is None else series
            self._factors[position] = self._factor_of(self.labels[position], series)
        return self._factors[position]

    @cached_property
    def _factors(self) -> dict[int, Factor]:
        return {}

    def _factor_of(self, label: Hashable, series: Any) -> Factor:
        dtype = series.dtype
        if dtype not in (nw.String, nw.Categorical, nw.Enum):
            return factor_of(label, series.to_list())
        text = series if dtype == nw.String else series.cast(nw.String)
        levels = list(dtype.categories) if dtype == nw.Enum else sorted(set(text.unique().to_list()) - {None})
        codes = text.replace_strict(levels, range(len(levels)), return_dtype=nw.Int32)
        codes = codes.fill_null(-1) if codes.null_count() else codes
        return Factor(label, codes.to_numpy(), tuple(levels), dtype != nw.String)

    def series(self, position: int) -> Any:
        series = self._series(position)
        is_plain = self._plain_eps[position] or series.dtype == nw.Boolean
        if series.dtype.is_float() or (is_plain and not series.null_count()):
            return pd.Series(series.to_numpy())
        return pd.Series(series.to_list(), dtype=object)

    def _series(self, position: int) -> Any:
        return self.frame.get_column(self._names[position])

    @cached_property
    def _plain_eps(self) -> list[float]:
        """The rounding of each column of plain numbers; 0 for the others."""
        return [
            _eps_of_series(dtype)
            if dtype.is_float() or (dtype.is_integer() and "128" not in str(dtype))
            else 0.0
            for dtype in self.frame.schema.dtypes()
        ]

    def _to_numpy(self, positions: list[int] | None) -> NDArray:
        return (self.frame if positions is None else self.frame[:, positions]).to_numpy()

    def _column(self, position: int) -> Input:
        return self._from_series(position, self._series(position))

    def _from_series(self, position: int, series: Any) -> Input:
        native = series.to_native()
        native_type = native.type if series.implementation.is_pyarrow() else native.dtype
        if series.dtype == nw.Unknown and not series.implementation.is_polars():
            series = _in_usual_type(series, getattr(native_type, "pyarrow_dtype", native_type))
        label, dtype = self.labels[position], series.dtype
        if dtype in (nw.String, nw.Categorical, nw.Enum):
            return self.factor(position)
        if dtype.is_numeric() or dtype == nw.Boolean:
            copies = self._is_tall and not _is_one_buffer(series)
            values = OnDemand(lambda rows: _floats(series[rows])) if copies else _floats(series)
            return Numbers((label,), values, [_eps_of_series(dtype)])
        if dtype in (nw.Datetime, nw.Date, nw.Duration):
            if dtype == nw.Date:
                series = series.cast(nw.Datetime("ms"))
            elif getattr(dtype, "time_zone", None):
                series = series.dt.convert_time_zone("UTC").dt.replace_time_zone(None)
            return self._from_array(label, series.to_numpy())
        if dtype == nw.Object or series.is_null().all():
            return self._from_array(label, np.fromiter(series, dtype=object))
        raise TypeError(
            f"Column {label!r} has the type {native_type}, which is neither numbers nor "
            "categories. Convert it, or leave it out with exclude."
        )

    def _from_array(self, label: Hashable, values: NDArray) -> Numbers:
        values = self.as_numbers(values[:, None], [label])
        return Numbers((label,), values, [eps_of(values.dtype)])


class PandasTable(FrameTable):
    """Adds what only pandas has: an index, labels of any type, and columns of Python objects."""

    def __init__(self, frame: Any) -> None:
        self.frame = frame
        self.index = frame.index
        self.n_rows = len(self.index)
        self.labels = tuple(map(plain, frame.columns.tolist()))

    def _factor_of(self, label: Hashable, series: Any) -> Factor:
        is_mixed = series.dtype == object and _mixes_text(series)
        return factor_of(label, series.map(str, na_action="ignore") if is_mixed else series)

    def series(self, position: int) -> Any:
        return self._series(position).reset_index(drop=True)

    def _series(self, position: int) -> Any:
        return self.frame.iloc[:, position]

    @cached_property
    def _plain_eps(self) -> list[float]:
        return [_plain_eps_of(dtype) for dtype in self.frame.dtypes.tolist()]

    def _to_numpy(self, positions: list[int] | None) -> NDArray:
        return (self.frame if positions is None else self.frame.take(positions, axis=1)).to_numpy(np.float64)

    def _column(self, position: int) -> Input:
        label, series = self.labels[position], self._series(position)
        if isinstance(series.dtype, pd.CategoricalDtype | pd.StringDtype):
            return self.factor(position, series)
        if series.dtype == object:
            held = pd.api.types.infer_dtype(series)
            if held == "string" or _mixes_text(series):
                return self.factor(position, series)
            if held in ("date", "datetime"):
                series = pd.to_datetime(series, utc=True)
            elif held == "timedelta":
                series = pd.to_timedelta(series)
        if isinstance(series.dtype, pd.SparseDtype) and (eps := _plain_eps_of(series.dtype.subtype)):
            return Numbers((label,), OnDemand(partial(_dense, series.array)), [eps])
        if isinstance(series.dtype, np.dtype | pd.SparseDtype):
            return self._from_array(label, series.to_numpy())
        return self._from_series(position, nw.from_native(series, series_only=True))


class SeriesTable(PandasTable):
    """A pandas series, without the cost of making it a frame."""

    def __init__(self, series: Any) -> None:
        self._only = series
        self.index = series.index
        self.n_rows = len(self.index)
        self.named = series.name is not None
        self.labels = (plain(series.name) if self.named else 0,)

    def _series(self, position: int) -> Any:
        return self._only

    @cached_property
    def _plain_eps(self) -> list[float]:
        return [_plain_eps_of(self._only.dtype)]

    def _to_numpy(self, positions: list[int] | None) -> NDArray:
        return self._only.to_numpy()[:, None]


def _plain_eps_of(dtype: Any) -> float:
    return eps_of(dtype) if isinstance(dtype, np.dtype) and dtype.kind in "fiub" else 0.0


def _mixes_text(series: Any) -> bool:
    return pd.api.types.infer_dtype(series).startswith("mixed") and any(isinstance(v, str) for v in series)


def factor_of(label: Hashable, values: Any) -> Factor:
    """Levels keep the order of a categorical type, and are otherwise sorted."""
    dtype = getattr(values, "dtype", None)
    is_objects = isinstance(values, pd.Series) and values.dtype == object
    is_text = is_objects and pd.api.types.infer_dtype(values) == "string"
    if is_text or isinstance(dtype, pd.StringDtype):  # a Categorical takes four times as long to make
        codes, found = pd.factorize(values.to_numpy() if is_text else values.array)
        levels: list[Any] = list(map(plain, found.tolist()))
        ranks = np.append(np.argsort(np.argsort(np.array(levels, object))), -1)
        return Factor(
            label, ranks.astype(np.min_scalar_type(-len(ranks)))[codes], tuple(sorted(levels)), False
        )
    categorical = pd.Categorical(values)
    declared = isinstance(dtype, pd.CategoricalDtype)
    return Factor(label, categorical.codes, tuple(categorical.categories.tolist()), declared)


def _eps_of_series(dtype: Any) -> float:
    name = type(dtype).__name__.lower()
    return eps_of(np.dtype(name)) if name in ("float16", "float32") else EPS


def _dense(sparse: Any, rows: Rows) -> NDArray:
    """Some rows of a pandas sparse array, whose own indexing scans all its values."""
    stored = sparse.sp_index.indices
    wanted = np.arange(*rows.indices(len(sparse))) if isinstance(rows, slice) else rows
    out = np.full(len(wanted), sparse.fill_value, dtype=np.float64)
    if len(stored):
        at = np.searchsorted(stored[:-1], wanted.astype(stored.dtype))
        np.copyto(out, sparse.sp_values[at], where=stored[at] == wanted)
    return out[:, None]


def _in_usual_type(series: Any, arrow_type: Any) -> Any:
    """Arrow's date64 and its decimals of other widths than 128, which narwhals does not know."""
    if str(arrow_type).startswith("date64"):
        return series.cast(nw.Datetime("ms"))
    return series.cast(nw.Float64) if str(arrow_type).startswith("decimal") else series


def _is_one_buffer(series: Any) -> bool:
    """Whether `_floats` gives a view."""
    is_whole = series.implementation.is_polars() and series.to_native().n_chunks() == 1
    return is_whole and series.dtype == nw.Float64 and not series.null_count()


def _floats(series: Any) -> NDArray:
    return series.cast(nw.Float64).to_numpy()[:, None]
