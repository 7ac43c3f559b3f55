"""Evaluating a formula's factors, the expressions that its terms multiply, on all the rows of a table."""

from __future__ import annotations

import ast
from collections.abc import Callable, Collection, Hashable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from formulaic import FactorValues, ModelSpec, SimpleFormula
from formulaic.materializers.types.factor_values import FactorValuesMetadata
from formulaic.transforms import TRANSFORMS, C
from formulaic.utils.cast import as_columns
from formulaic.utils.stateful_transforms import stateful_eval, stateful_transform
from numpy.typing import NDArray

from fastsubset.arrays import Floats, Ints
from fastsubset.data.columns import EPS, Factor, Input, Numbers
from fastsubset.data.encoding import select_inputs
from fastsubset.data.factors import check_text, codes_among, refuse_text, with_gap_level
from fastsubset.data.formula import names
from fastsubset.data.tables import SeriesTable, Table
from fastsubset.stored import Frozen

Mask = NDArray[np.bool_]


@dataclass(frozen=True)
class Environment(Frozen):
    """What the names in a formula stood for in the fit."""

    scope: names.Scope
    levels: Mapping[Hashable, tuple[Hashable, ...]]
    """Of the categorical columns, and of the others that are a factor by themselves or in C()."""
    numeric: Collection[Hashable]
    """Factors that are numbers wrapped in C(); other terms may do arithmetic on them."""
    text: Collection[Hashable]
    gaps_as_level: bool


class Block:
    """The values of a factor of several columns, such as a spline, and how formulaic names and codes them."""

    def __init__(self, values: Floats, fields: Iterable[Hashable], metadata: FactorValuesMetadata) -> None:
        self.values, self.fields, self.metadata = values, tuple(fields), metadata

    def __getitem__(self, rows: Any) -> Floats:
        return self.values[rows]


class Evaluated(NamedTuple):
    """A factor's value in every row, labelled by its expression."""

    column: Input
    metadata: FactorValuesMetadata


class Variables:
    """The columns of a table that some factors read."""

    def __init__(self, table: Table, factors: Iterable[Any], environment: Environment) -> None:
        self._table, self._environment = table, environment
        self._factors = {factor.expr: factor for factor in factors if factor.eval_method.value != "literal"}
        self._labels = dict.fromkeys(table.labels)
        self._inputs: dict[Hashable, Input] = {}

    def read(self, needed: Iterable[Hashable]) -> list[Input]:
        """Read the columns, and give those whose gaps make their own row incomplete."""
        environment = self._environment
        for column in select_inputs(self._table, set(needed), {*environment.levels, *environment.text}):
            if isinstance(column, Factor):
                self._inputs[column.label] = column
                continue
            values = column.read(slice(None)).astype(np.float64, copy=False)
            for j, label in enumerate(column.labels):
                self._inputs[label] = Numbers((label,), values[:, j : j + 1], [column.eps[j]])
        if environment.gaps_as_level:
            return []  # only the factors' values tell whether a gap is a level
        unlagged = {name for factor in self._factors.values() for name in names.unlagged(factor)}
        return [column for label, column in self._inputs.items() if label in unlagged]

    def eps(self, labels: Iterable[Hashable]) -> float:
        columns = [self._inputs[label] for label in labels]
        return max([column.eps[0] for column in columns if isinstance(column, Numbers)], default=EPS)

    def evaluate(self, state: dict, rows: Ints | None, in_use: Ints | None) -> dict[str, Evaluated]:
        """Every factor, with gaps only in `rows`. Transforms that have no `state` yet learn it from `in_use`."""
        context = {**TRANSFORMS, "offset": TRANSFORMS["I"], **self._environment.scope}
        code = " ".join(
            expr for expr, factor in self._factors.items() if factor.eval_method.value == "python"
        )
        for name, value in context.items():
            if name in code and getattr(value, "__is_stateful_transform__", False):
                context[name] = _learning_from(value, self._mask(in_use))
        wanted, evaluated = self._mask(rows), {}
        for expr, factor in self._factors.items():
            if factor.eval_method.value == "python":
                column, metadata = self._compute(factor, context, state)
            elif expr in self._environment.numeric:
                column, metadata = _input(expr, self._own(expr, factor)), FactorValuesMetadata()
            else:
                column, metadata = self._inputs[expr], FactorValuesMetadata()
            gaps = self._gaps(names.tree_of(factor), context)
            if isinstance(column, Factor):
                column = column._replace(codes=np.where(gaps, -1, column.codes))
                column = with_gap_level(column) if self._environment.gaps_as_level else column
                column = column._replace(codes=np.where(wanted, column.codes, 0))
            elif gaps.any() or rows is not None:
                values = np.where(wanted[:, None], np.where(gaps[:, None], np.nan, column.values[:]), 0.0)
                if isinstance(block := column.values, Block):
                    values = Block(values, block.fields, block.metadata)  # type: ignore[assignment]
                column = column._replace(values=values)
            evaluated[expr] = Evaluated(column, metadata)
        return evaluated

    def _mask(self, rows: Ints | None) -> Mask:
        mask = np.zeros(self._table.n_rows, dtype=bool)
        mask[slice(None) if rows is None else rows] = True
        return mask

    def _gaps(self, node: Any, context: Mapping[str, Any]) -> Mask:
        """The rows whose value rests on a missing cell, which an expression such as `x > 0` would hide."""
        if (column := self._inputs.get(names.name_of(node))) is not None:
            return column.codes < 0 if isinstance(column, Factor) else np.isnan(column.values[:, 0])
        gaps = np.zeros(self._table.n_rows, dtype=bool)
        for operand in names.operands(node):
            gaps |= self._gaps(operand, context)
        if names.is_call_to(node, "lag") and context["lag"] is TRANSFORMS["lag"]:
            shift = ast.Call(node.func, [ast.Name("__gaps__"), *node.args[1:]], node.keywords)
            marks = {"__gaps__": np.where(gaps, np.nan, 0.0)}
            return np.isnan(stateful_eval(ast.unparse(shift), {**context, **marks}, None, None, None))
        return gaps

    def _compute(self, factor: Any, context: Mapping[str, Any], state: dict) -> Evaluated:
        """Booleans and dates serve both as numbers (`flag + other`, `date / 86400`) and as themselves
        (`~flag`, `date.dt.year`), so the expression gets whichever it can be evaluated with."""
        read, called = names.read_and_called(factor, self._labels)
        forms = [set(), {"b"}, {"m", "M"}, {"b", "m", "M"}]
        if names.mentions_objects(factor, self._environment.scope):  # seconds would never equal "2024-05-01"
            forms = forms[2:] + forms[:2]
        own = {name: self._own(name, factor) for name in read}
        kinds = {series.dtype.kind for series in own.values()}
        for kept in dict.fromkeys(frozenset(form & kinds) for form in forms):
            data = {name: _as_kind(series, kept) for name, series in own.items()}
            visible = {name: series for name, series in data.items() if name not in called}
            try:
                with np.errstate(all="ignore"):  # a NaN or infinity is reported later, with its row
                    scope = {**context, "Q": data.__getitem__, **visible}
                    result = stateful_eval(factor.expr, scope, None, state, None)
                return _evaluated(factor.expr, result, self._table.n_rows)
            except Exception as error:  # the expression is the user's code
                fault = error
        for name in read:
            if isinstance(column := self._inputs[name], Factor) and name not in self._environment.numeric:
                check_text(column, self._table, None)
        advice = " For a power, write ** in the place of ^." if "^" in factor.expr else ""
        if factor.expr.startswith(("factor(", "as.factor(")):
            advice += " For a factor, write C(...)."
        if factor.expr.startswith("cbind("):
            advice += " For cases among n trials, write I(cases / n) and pass weights='n'."
        reason = f"{type(fault).__name__}: {str(fault).rstrip('.')}"
        raise ValueError(f"Cannot evaluate {factor.expr!r} in the formula. {reason}.{advice}") from fault

    def _own(self, name: str, factor: Any) -> pd.Series:
        """A column in its own type. Integers are floats wherever they might overflow, as in a power."""
        column, environment = self._inputs[name], self._environment
        if isinstance(column, Factor):
            is_declared = name not in environment.numeric and name not in environment.text
            if is_declared or names.declared_by(factor) == name:
                order = list(dict.fromkeys([*environment.levels.get(name, ()), *column.levels]))
                codes = codes_among(column, order, None)
                return pd.Series(pd.Categorical.from_codes(codes, pd.Index(order), ordered=True))
            if name in environment.text:
                return pd.Series(np.array([*column.levels, None], dtype=object)[column.codes])
        series = _typed(self._table.series(self._table.labels.index(name)))
        if series.dtype.kind in "bmM":
            return series
        if series.dtype.kind in "iu" and not names.may_overflow(factor):
            return series.fillna(0).astype(np.int64)
        if isinstance(column, Numbers):
            return pd.Series(column.values[:, 0])
        if isinstance(numbers := _input(name, series), Factor):
            raise refuse_text(numbers, self._table, "X")
        return pd.Series(numbers.values[:, 0])


def _typed(series: pd.Series) -> pd.Series:
    """Python objects, categories and sparse values in the plain type of what they hold."""
    if isinstance(series.dtype, pd.CategoricalDtype | pd.SparseDtype):
        series = pd.Series(np.asarray(series))
    if series.dtype != object:
        return series
    held = pd.api.types.infer_dtype(series)
    if held in ("boolean", "integer"):
        return series.convert_dtypes()
    return pd.to_datetime(series) if held == "date" else series.infer_objects()


def _as_kind(series: pd.Series, kept: Collection[str]) -> pd.Series:
    """A boolean, date or duration as a float, unless its kind is `kept`."""
    kind = series.dtype.kind
    if kind in "bmM" and kind not in kept:
        return pd.Series(_floats(series))
    return series.fillna(False).astype(bool) if kind == "b" else series


def _input(label: str, series: pd.Series) -> Input:
    (column,) = SeriesTable(series.rename(label)).select([0])
    if isinstance(column, Factor):
        return column
    return Numbers((label,), column.read(slice(None)).astype(np.float64, copy=False), [EPS])


def _floats(series: pd.Series) -> Floats:
    column = _input("", series)
    if isinstance(column, Factor):
        raise TypeError("its columns must be numbers")
    return column.values[:, 0]


def _unwrapped(values: Any) -> Any:
    return values.__wrapped__ if isinstance(values, FactorValues) else values


def _evaluated(expr: str, result: Any, n_rows: int) -> Evaluated:
    def series(values: Any) -> pd.Series:
        values = _unwrapped(values)
        return pd.Series(getattr(values, "array", values), index=pd.RangeIndex(n_rows), name=expr)

    metadata = getattr(result, "__formulaic_metadata__", FactorValuesMetadata())
    if metadata.encoder is not None and metadata.encoder.__module__ != C.__module__:
        # It codes itself, as hashed() does, and so has no levels to learn.
        coded = metadata.encoder(result, False, [], {}, ModelSpec(formula=SimpleFormula(), output="pandas"))
        result = FactorValues(
            coded, kind="numerical", spans_intercept=metadata.spans_intercept, encoded=False
        )
        metadata = result.__formulaic_metadata__
    elif metadata.kind.value == "categorical":
        return Evaluated(SeriesTable(series(result)).factor(0)._replace(declared=True), metadata)
    columns = _unwrapped(as_columns(result))
    if not isinstance(columns, dict):
        return Evaluated(_input(expr, series(columns)), metadata)
    fields = [field for field in columns if not str(field).startswith("__")]
    block = Block(np.array([_floats(series(columns[field])) for field in fields]).T, fields, metadata)
    return Evaluated(Numbers((expr,) * len(fields), block, [EPS] * len(fields)), metadata)


def _learning_from(transform: Callable, rows: Mask) -> Callable:
    """A stateful transform that learns its means or knots from these rows alone."""

    @stateful_transform
    def learner(data: Any, *args: Any, _state: dict, _context: Any, **kwargs: Any) -> Any:
        def on(chosen: Any) -> Any:
            by_row = [a[chosen] if np.shape(a)[:1] == rows.shape else a for a in (data, *args)]
            return transform(*by_row, _state=_state, _context=_context, **kwargs)

        cells = pd.DataFrame(_unwrapped(data))
        infinite = cells.isin([np.inf, -np.inf]).any(axis=1).to_numpy()
        usable = rows & cells.notna().all(axis=1).to_numpy() & ~infinite
        blank = np.where(infinite, np.inf, np.nan)
        if not usable.any():
            return blank
        learnt = on(usable)
        if usable.all():
            return learnt
        if not isinstance(learnt, dict):
            return on(slice(None))  # lag() may move the other rows into use
        # A spline refuses rows beyond its outer knots.
        columns = {field: blank.copy() for field in learnt}
        for field, values in columns.items():
            values[usable] = learnt[field]
        return FactorValues(columns, getattr(learnt, "__formulaic_metadata__", FactorValuesMetadata()))

    return learner
