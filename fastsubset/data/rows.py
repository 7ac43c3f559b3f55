"""Which rows are used, and which columns are to blame for those that are not."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from fastsubset.arrays import Ints
from fastsubset.data.columns import Factor, Input, Numbers
from fastsubset.data.response import Vector
from fastsubset.data.tables import Table
from fastsubset.printing import joined

_SCAN_CELLS = 1 << 18
Blame: TypeAlias = tuple[tuple[Hashable, int], ...]
"""The columns with gaps and how many each has, from the most."""

DROP_ADVICE = 'Fill it in, or drop incomplete rows with missing="drop".'


class RowChoice(NamedTuple):
    """The rows in use."""

    n_rows: int
    kept: Ints | None
    """Their positions; None for all."""
    dropped: tuple[Hashable, ...]
    """The labels of the incomplete ones."""
    dropped_by: Blame


def choose_rows(
    table: Table, inputs: Sequence[Input], vectors: Mapping[str, Vector], drop: bool
) -> RowChoice:
    """The rows that are complete and have positive weight."""
    incomplete, dropped_by = find_incomplete(table, inputs, list(vectors.values()), drop)
    unused, weights = incomplete, vectors.get("weights")
    if weights is not None and not (weights.values > 0).all():
        for row in np.flatnonzero(weights.values < 0)[:1]:
            holds = f"the negative value {weights.values[row]:g}"
            raise table.cell_error(weights.label, row, holds, "Weights must be 0 or more.", weights.title)
        unused = weights.values == 0 if incomplete is None else incomplete | (weights.values == 0)
    kept = None if unused is None else (~unused).nonzero()[0]
    dropped = () if incomplete is None else tuple(table.row_labels(np.flatnonzero(incomplete)))
    return RowChoice(table.n_rows if kept is None else len(kept), kept, dropped, dropped_by)


def find_incomplete(
    table: Table, inputs: Sequence[Input], vectors: Sequence[Vector], drop: bool
) -> tuple[NDArray[np.bool_] | None, Blame]:
    """Marks the rows with a missing value, if any, and counts them by column.

    Infinity is an error; unless `drop`, so is NaN.
    """
    incomplete = None
    missing: dict[Hashable, int] = {}
    checked: list[Input | Vector] = [*inputs, *vectors]
    for column in checked:
        labels = column.labels if isinstance(column, Numbers) else (column.label,)
        step = 1 + _SCAN_CELLS // max(len(labels), 1)
        for start in range(0, table.n_rows, step):
            rows = slice(start, start + step)
            if isinstance(column, Factor):
                block = np.where(column.codes[rows, None] < 0, np.nan, 0.0)
            else:
                block = column.read(rows) if isinstance(column, Numbers) else column.values[rows, None]
            finite = np.isfinite(block)
            if np.count_nonzero(finite) == finite.size:
                continue
            role = column.title if isinstance(column, Vector) else ""
            for row, j in np.argwhere(np.isinf(block) if drop else ~finite)[:1]:
                if np.isinf(block[row, j]):
                    fault = "an infinite value", "Every value must be finite."
                else:
                    fault = "a missing value (NaN)", DROP_ADVICE
                raise table.cell_error(labels[j], start + row, *fault, role)
            if incomplete is None:
                incomplete = np.zeros(table.n_rows, dtype=bool)
            incomplete[rows] |= ~finite.all(axis=1)
            for label, count in zip(labels, np.sum(~finite, axis=0).tolist(), strict=True):
                if count:
                    name = role if label is None else label
                    missing[name] = missing.get(name, 0) + count
    return incomplete, tuple(sorted(missing.items(), key=lambda item: -item[1]))


def check_enough_rows(table: Table, rows: RowChoice, intercept: bool) -> None:
    n_rows = rows.n_rows
    if n_rows < 1 + intercept:
        left = (
            "" if rows.kept is None else f" left of {table.n_rows}, without incomplete rows and zero weights"
        )
        found = "1 sample" if n_rows == 1 else "no samples"
        raise ValueError(
            f"Too few rows: the data has {found}{left}, and a fit needs {1 + intercept} or more."
            + blame(rows.dropped_by)
        )


def missing_by_column(dropped_by: Blame) -> str:
    return joined([f"{label!r} ({count:,})" for label, count in dropped_by], 100)


def blame(dropped_by: Blame) -> str:
    """Sentences to append to an error that too few rows may have caused; empty if none were dropped."""
    if not dropped_by:
        return ""
    return (
        f" Rows were dropped for missing values in {missing_by_column(dropped_by)}. Fill those in or exclude the "
        'columns; missing="level" keeps those of a factor as a level.'
    )


def blaming(dropped_by: Blame, n_rows: int, n_columns: int = 0) -> AbstractContextManager[None]:
    """Name the columns to blame in any ValueError, if their gaps left so few rows that it may be the cause."""
    too_few = dropped_by and n_rows < max(dropped_by[0][1], n_columns + 3)
    return _appending(blame(dropped_by)) if too_few else nullcontext()


@contextmanager
def _appending(sentences: str) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        error.args = (f"{error}{sentences}",)
        raise
