"""From the inputs of a table to the fitted columns and their names: once for the fit, and again for new rows."""

from __future__ import annotations

from collections.abc import Callable, Collection, Hashable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Protocol, TypeAlias

import numpy as np

from fastsubset.arrays import Floats, Ints
from fastsubset.checks import check_choice, nearest_match
from fastsubset.data.columns import Encoded, Factor, Input, Numbers, check_unique, known_labels
from fastsubset.data.factors import dummies, indicators, refuse_text, with_gap_level
from fastsubset.data.response import Coding, Response, Vector, read_vectors
from fastsubset.data.rows import Blame, blame, blaming, choose_rows, find_incomplete
from fastsubset.data.tables import SparseTable, Table, read_table
from fastsubset.stored import Frozen

_BLOCK_CELLS = 1 << 22

Companions: TypeAlias = Callable[[Hashable], set[Hashable]]
"""For an input or a formula's term, those that are in every admissible model which has it."""


class Encoder(Protocol):
    """What a fit remembers in order to build its columns for new rows. It is a dataclass."""

    @property
    def levels(self) -> Mapping[Hashable, tuple[Hashable, ...]]:
        """Those of each factor."""

    def read(self, X: Any) -> Table: ...

    def inputs(self, table: Table, columns: Sequence[int] | None, rows: Ints | None) -> list[Input]:
        """The inputs behind `columns`; for None, every input of the fit that `table` has.

        Whatever is computed from them matters only in `rows`.
        """

    def encode(
        self, table: Table, inputs: Sequence[Input], columns: Sequence[int], kept: Ints | None, average: bool
    ) -> Floats:
        """With `average`, a row with an unseen level gets the training rows' shares of the levels."""

    def response(self, table: Table, label: Hashable, coding: Coding) -> Vector: ...

    def offset(self, table: Table) -> Vector | None:
        """That of a formula."""


class Encoding(NamedTuple):
    """The fitted columns of the training data."""

    parts: Sequence[Encoded]
    sources: tuple[Hashable, ...]
    """For each column, the input or formula term that it comes from."""
    encoder: Encoder
    inputs: Sequence[Input]
    """What `encoder` builds the columns from; it may be empty if none of them is a factor."""


@dataclass(frozen=True)
class TableEncoder(Frozen):
    named: bool
    labels: tuple[Hashable, ...]
    """Every column of X, excluded ones too."""
    set_aside: tuple[int, ...]
    """Positions of the response, the weights and the folds, where they are columns of X."""
    sources: tuple[Hashable, ...]
    levels: Mapping[Hashable, tuple[Hashable, ...]]
    level_of: Mapping[int, Hashable]
    """The level that an indicator column stands for."""
    shares: Mapping[Hashable, Floats]
    """For each factor, the part of the training weight that each of its levels has."""
    gaps_as_level: bool

    def read(self, X: Any) -> Table:
        """Frames are matched to a frame by name; anything else by position."""
        table = read_new_rows(X, self.sources if self.named else ())
        if self.named and table.named:
            return table
        predictors = tuple(label for j, label in enumerate(self.labels) if j not in self.set_aside)
        if not table.named and len(table.labels) == 1 < len(predictors) == table.n_rows and np.ndim(X) == 1:
            table = read_table(X.reshape(1, -1) if isinstance(table, SparseTable) else [X])
        for labels in (self.labels, predictors):
            if len(table.labels) == len(labels):
                table.labels = labels
                return table
        raise ValueError(f"X has {len(table.labels)} columns, but the fit was given {len(predictors)}.")

    def inputs(self, table: Table, columns: Sequence[int] | None, rows: Ints | None) -> list[Input]:
        needed = (
            set(self.sources) & set(table.labels) if columns is None else {self.sources[j] for j in columns}
        )
        inputs = select_inputs(table, needed, self.levels)
        return with_gap_levels(inputs) if self.gaps_as_level else inputs

    def encode(
        self, table: Table, inputs: Sequence[Input], columns: Sequence[int], kept: Ints | None, average: bool
    ) -> Floats:
        rows = slice(None) if kept is None else kept
        only = inputs[0] if len(inputs) == 1 else None
        if isinstance(only, Numbers) and only.labels == tuple([self.sources[j] for j in columns]):
            return np.array(only.read(rows), dtype=np.float64)
        numbers: dict[Hashable, np.ndarray] = {}
        factors: dict[Hashable, dict[Hashable, np.ndarray]] = {}
        for column in inputs:
            if isinstance(column, Factor):
                levels, shares = self.levels[column.label], self.shares.get(column.label)
                marks = indicators(column, levels, shares, table, kept, average)
                factors[column.label] = dict(zip(levels, marks.T, strict=True))
            else:
                numbers.update(zip(column.labels, column.read(rows).T, strict=True))
        out = np.empty((table.n_rows if kept is None else len(kept), len(columns)), order="F")
        for at, j in enumerate(columns):
            if j in self.level_of:
                out[:, at] = factors[self.sources[j]][self.level_of[j]]
            else:
                out[:, at] = numbers[self.sources[j]]
        return out

    def response(self, table: Table, label: Hashable, coding: Coding) -> Vector:
        if label is None or label not in table.labels:
            raise TypeError("y is required: X has no column for the response.")
        return read_vectors(table, coding, y=label)["y"]

    def offset(self, table: Table) -> None:
        return None


def read_new_rows(X: Any, inputs: Collection[Hashable]) -> Table:
    """A pandas series indexed by the names of the fit's inputs is one row; any other is one column."""
    if getattr(X, "ndim", None) == 1 and hasattr(X, "iloc"):
        names = set(inputs)
        if (len(names) > 1 or any(isinstance(name, str) for name in names)) and names.issubset(X.index):
            X = X.to_frame().T
    return read_table(X)


def select_inputs(table: Table, needed: set[Hashable], levels: Collection[Hashable]) -> list[Input]:
    """Inputs of new rows, each of the kind that it had in the fit: a factor if it is in `levels`."""
    for label in sorted(needed.difference(table.labels), key=str):
        raise ValueError(f"X lacks the column {label!r}.{nearest_match(label, table.labels)}")
    positions = [j for j, label in enumerate(table.labels) if label in needed]
    check_unique([table.labels[j] for j in positions])
    inputs = table.select([j for j in positions if table.labels[j] not in levels])
    for column in inputs:
        if isinstance(column, Factor):
            raise refuse_text(column, table, "X")
    return inputs + [table.factor(j) for j in positions if table.labels[j] in levels]


def with_gap_levels(inputs: Sequence[Input]) -> list[Input]:
    return [with_gap_level(column) if isinstance(column, Factor) else column for column in inputs]


def lay_out(
    inputs: Sequence[Input], levels: Mapping[Hashable, tuple[Hashable, ...]], in_full: Collection[Hashable]
) -> tuple[list[Encoded], tuple[Hashable, ...], dict[int, Hashable]]:
    """The fitted columns, with their `sources` and `level_of`. Factors `in_full` keep their baseline."""
    parts: list[Encoded] = []
    sources: list[Hashable] = []
    level_of: dict[int, Hashable] = {}
    for column in inputs:
        if isinstance(column, Numbers):
            parts.append(column)
            sources += column.labels
            continue
        used = levels[column.label]
        # A lone level stays, as a constant column that the result can name.
        coded = used if column.label in in_full or len(used) == 1 else used[1:]
        parts.append(dummies(column, coded))
        level_of.update(enumerate(coded, start=len(sources)))
        sources += [column.label] * len(coded)
    return parts, tuple(sources), level_of


@dataclass(frozen=True, eq=False)
class Schema(Frozen):
    """Picklable, and holds no rows."""

    terms: tuple[Hashable, ...]
    """What enters and leaves as one: a numeric input, a factor, a group or a formula's term."""
    columns: tuple[Hashable, ...]
    term_of: Ints
    """The position in `terms` for each column."""
    response: Hashable
    sources: tuple[Hashable, ...]
    """The input or formula term behind each column, before any grouping."""
    encoder: Encoder
    drop_missing: bool
    weights_column: Hashable
    """The label of the weights, where they were a column of the data."""
    coding: Coding
    dropped_by: Blame
    eps: Floats
    """One rounding of each column's input type, and last of the response's."""
    spare: tuple[int, ...] = ()
    """Columns that the full model has no use for, but a smaller one may: the baseline level of a factor in a
    model with no intercept and no earlier factor, or of `g:x` in one without `x`."""
    has_offset: bool = False
    offset_column: Hashable = None

    @cached_property
    def term_positions(self) -> dict[Hashable, int]:
        """Every name that leads to a term: its own, and those of its inputs and columns."""
        term_of = self.term_of.tolist()
        positions = dict(zip(self.sources, term_of, strict=True))
        positions.update(zip(self.columns, term_of, strict=True))
        positions.update((term, t) for t, term in enumerate(self.terms))
        return positions

    def names(self, positions: Iterable[int]) -> tuple[Hashable, ...]:
        """The labels of these columns."""
        return tuple([self.columns[at] for at in positions])

    def find_terms(self, labels: Any, option: str) -> tuple[int, ...]:
        """Ascending positions in `terms`. A member of a group, or a factor's column, stands for the whole."""
        positions = self.term_positions
        return tuple(sorted({positions[label] for label in known_labels(labels, positions, option)}))

    def blaming(self, n_rows: float) -> AbstractContextManager[None]:
        """Within it, an error of a fit to these few rows names the columns whose gaps dropped the others."""
        return blaming(self.dropped_by, int(n_rows), len(self.columns))

    def encode(
        self,
        X: Any,
        columns: Sequence[int],
        unseen: str = "raise",
        then: Callable[[Floats], Floats] = np.asarray,
    ) -> Floats:
        """Those fitted columns for every row of X. After missing="drop", an incomplete row is all NaN.

        With unseen="average", a row with a level that the fit never saw gets the mean effect of the training
        rows: it holds their weighted shares of the levels in the place of one level's indicator.

        Each block of rows passes through `then`, so that a prediction never holds all of them as dense columns.
        """
        average = _averages(unseen)
        table = self.encoder.read(X)
        inputs = self.encoder.inputs(table, columns, None)
        kept = choose_rows(table, inputs, {}, self.drop_missing).kept
        step = max(_BLOCK_CELLS // max(len(columns), 1), 16)
        if kept is None and table.n_rows <= step:
            return then(self.encoder.encode(table, inputs, columns, None, average))
        kept = np.arange(table.n_rows) if kept is None else kept
        for start in range(0, max(len(kept), 1), step):
            rows = kept[start : start + step]
            block = then(self.encoder.encode(table, inputs, columns, rows, average))
            if not start:
                out = np.full((table.n_rows, *block.shape[1:]), np.nan)
            out[rows] = block
        return out

    def offset_of(self, X: Any, offset: Any) -> Floats | float:
        """That of every row of X, as given or else as the fit found it."""
        table = self.encoder.read(X)
        vectors = self._offset_in(table, offset)
        find_incomplete(table, [], list(vectors.values()), self.drop_missing)
        return vectors["offset"].values if vectors else 0.0

    def _offset_in(self, table: Table, offset: Any) -> dict[str, Vector]:
        if not self.has_offset:
            if offset is not None:
                raise ValueError("offset is given, but the fit had none.")
            return {}
        if offset is None and self.offset_column in table.labels:
            offset = self.offset_column
        if offset is not None:
            return read_vectors(table, offset=offset)
        if (computed := self.encoder.offset(table)) is None:
            column = "" if self.offset_column is None else f", or give X the column {self.offset_column!r}"
            raise ValueError(f"The fit had an offset, so these rows need theirs: pass offset={column}.")
        return {"offset": computed}

    def encode_with_response(
        self,
        X: Any,
        y: Any,
        columns: Sequence[int],
        weights: Any = None,
        unseen: str = "raise",
        offset: Any = None,
    ) -> tuple[Floats, Response, Any]:
        """Fitted columns, response and row labels, for the rows that a fit to this data would use.

        After missing="drop", a gap in any input of the fit drops the row, so that every model is judged
        on the same rows. Weights that the fit took from a column are taken from it again, if X has it.
        """
        average = _averages(unseen)
        table = self.encoder.read(X)
        if weights is None and self.weights_column in table.labels:
            weights = self.weights_column
        own = {"y": self.encoder.response(table, self.response, self.coding)} if y is None else {}
        vectors = (
            own | read_vectors(table, self.coding, y=y, weights=weights) | self._offset_in(table, offset)
        )
        rows = choose_rows(table, [], vectors, self.drop_missing)
        if self.drop_missing:
            rows = choose_rows(table, self.encoder.inputs(table, None, rows.kept), vectors, drop=True)
        if not rows.n_rows:
            raise ValueError(f"X has no complete rows of positive weight.{blame(rows.dropped_by)}")
        inputs = self.encoder.inputs(table, columns, rows.kept)
        if not self.drop_missing:
            find_incomplete(table, inputs, [], drop=False)
        labels = np.arange(table.n_rows) if table.index is None else table.index
        encoded = self.encoder.encode(table, inputs, columns, rows.kept, average)
        return encoded, Response.of(vectors, rows.kept), labels if rows.kept is None else labels[rows.kept]


def _averages(unseen: str) -> bool:
    return check_choice("unseen", unseen, ("raise", "average")) == "average"
