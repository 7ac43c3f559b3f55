"""The user's data and options, checked, as rows that can be read in pieces."""

from __future__ import annotations

from collections.abc import Callable, Collection, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from fastsubset.arrays import Floats, Ints
from fastsubset.data.columns import (
    Encoded,
    Factor,
    Input,
    Numbers,
    OnDemand,
    Rows,
    check_unique,
    known_labels,
)
from fastsubset.data.encoding import Companions, Encoding, Schema, TableEncoder, lay_out, with_gap_levels
from fastsubset.data.factors import check_text, level_shares, used_levels
from fastsubset.data.options import GLM_OPTIONS, Settings, read_options
from fastsubset.data.response import NUMBERS, Coding, Response, Vector, labels_in_table, read_vectors
from fastsubset.data.rows import RowChoice, blaming, check_enough_rows, choose_rows
from fastsubset.data.rules import Grouping, Rules, assign_terms, companions, read_grouping, read_rules
from fastsubset.data.tables import Table, read_table
from fastsubset.optional import require


class ParsedInput(NamedTuple):
    table: Table
    settings: Settings
    grouping: Grouping
    encoding: Encoding
    vectors: Mapping[str, Vector]
    rows: RowChoice
    add_spares: Callable[[Companions], Encoding | None]
    """Gives the encoding with the spare columns that some admissible model needs; None if there are none."""


def read_columns(
    X: Any, y: Any, settings: Settings, caller: str, aside: Mapping[str, str], coding: Coding
) -> ParsedInput:
    if settings.data is not None:
        raise TypeError(f'data= goes with a formula: {caller}("y ~ a + b", data=frame), or {caller}(X, y).')
    if y is None:
        raise TypeError(f"{caller}() needs y: the response's values, or the name of its column in X.")
    table = read_table(X)
    check_unique(table.labels)
    vectors = read_vectors(table, coding, y=y, weights=settings.weights, offset=settings.offset)
    set_aside = tuple([vector.position for vector in vectors.values() if vector.position is not None])
    for option, label in aside.items():
        set_aside += (table.labels.index(known_labels(label, table.labels, option)[0]),)
    positions, labels = list(range(len(table.labels))), list(table.labels)
    for j in sorted(set(set_aside), reverse=True):
        del positions[j], labels[j]
    grouping = read_grouping(labels, settings)
    if grouping.excluded:
        positions = [j for j in positions if table.labels[j] not in grouping.excluded]
    inputs = table.select(positions)
    gaps_as_level = settings.missing == "level"
    if gaps_as_level:
        inputs = with_gap_levels(inputs)
    rows = choose_rows(table, inputs, vectors, settings.drops)
    check_enough_rows(table, rows, settings.intercept)

    levels: dict[Hashable, tuple[Hashable, ...]] = {}
    shares: dict[Hashable, Floats] = {}
    for column in inputs:
        if isinstance(column, Factor):
            with blaming(rows.dropped_by, rows.n_rows):
                check_text(column, table, rows.kept)
            used = levels[column.label] = used_levels(column, rows.kept)
            weighting = vectors["weights"].at(rows.kept) if "weights" in vectors else None
            shares[column.label] = level_shares(column, used, rows.kept, weighting)

    def encode(in_full: Collection[Hashable]) -> Encoding:
        parts, sources, level_of = lay_out(inputs, levels, in_full)
        encoder = TableEncoder(
            table.named, table.labels, set_aside, sources, levels, level_of, shares, gaps_as_level
        )
        return Encoding(parts, sources, encoder, inputs)

    # Without an intercept, the first factor in a model has all its levels.
    factors = [] if settings.intercept else list(levels)

    def add_spares(companions: Companions) -> Encoding | None:
        may_lead = [label for at, label in enumerate(factors) if companions(label).isdisjoint(factors[:at])]
        return encode(may_lead) if any(len(levels[label]) > 1 for label in may_lead[1:]) else None

    return ParsedInput(table, settings, grouping, encode(factors[:1]), vectors, rows, add_spares)


@dataclass(frozen=True, eq=False)
class Design:
    """The rows in use: those that are complete and have positive weight. It refers to the user's data."""

    schema: Schema
    rules: Rules
    response: Response
    intercept: bool
    dropped_rows: tuple[Hashable, ...]
    kept: Ints | None
    """Positions of the rows in the input; None for all."""
    eps: Floats
    """That of `schema`."""
    frequencies: bool
    ridge: float
    sigma2: float | None
    dispersion: float | str
    parts: Sequence[Encoded]
    table: Table
    inputs: Sequence[Input]
    """As in `Encoding`."""
    of_full_model: tuple[Schema, Sequence[Encoded]] | None = None
    """The schema and the parts without the spare columns, if there are any."""

    @classmethod
    def of_matrix(
        cls, schema: Schema, rules: Rules, matrix: Floats, response: Response, intercept: bool
    ) -> Design:
        """From all the fitted columns, already encoded."""
        parts, table = [Numbers(schema.columns, matrix, schema.eps[:-1])], Table(matrix)
        return cls(
            schema, rules, response, intercept, (), None, schema.eps, False, 0.0, None, 1.0, parts, table, ()
        )

    def detached(self) -> Design:
        """A copy that can be searched and pickled: it refers to no frame or function of the user's."""
        schema, matrix = replace(self.schema, encoder=None), self.matrix()  # type: ignore[arg-type]
        bare = Design.of_matrix(schema, self.rules, matrix, self.response, self.intercept)
        return replace(bare, sigma2=self.sigma2, dispersion=self.dispersion)

    @property
    def n_rows(self) -> int:
        return len(self.y)

    @property
    def y(self) -> Floats:
        return self.response.values

    @property
    def weights(self) -> Floats | None:
        return self.response.weights

    @property
    def factors(self) -> list[Factor]:
        return [column for column in self.inputs if isinstance(column, Factor)]

    def in_input(self, rows: Ints) -> Ints:
        """Where these rows in use are in the input."""
        return rows if self.kept is None else self.kept[rows]

    def take(self, rows: Ints) -> Design:
        """The design on some of its rows, which may repeat, with the same columns."""
        return replace(self, response=self.response.take(rows), kept=self.in_input(rows))

    def without_spares(self) -> Design:
        """The design of the full model, which has no use for the columns in `Schema.spare`."""
        if self.of_full_model is None:
            return self
        schema, parts = self.of_full_model
        return replace(self, schema=schema, parts=parts, eps=schema.eps, of_full_model=None)

    def averaging(self, shares: Mapping[Hashable, Floats]) -> Design:
        """The rows as new ones of a fit with these shares of the levels: one with none gets the mean effect."""
        encoder = replace(self.schema.encoder, shares=shares)  # type: ignore[type-var]
        columns = range(len(self.schema.columns))

        def encode(rows: Rows) -> Floats:
            positions = np.arange(self.table.n_rows)[rows] if isinstance(rows, slice) else rows
            return encoder.encode(self.table, self.inputs, columns, positions, average=True)

        parts = [Numbers(self.schema.columns, OnDemand(encode), self.eps[:-1])]
        return replace(self, parts=parts, of_full_model=None)

    def matrix(self, rows: Rows | None = None) -> Floats:
        """A new array of the fitted columns for `rows`, which count the rows in use."""
        return self.with_response(slice(None) if rows is None else rows)[:, :-1]

    def with_response(self, rows: Rows) -> Floats:
        """A new array [X, y], laid out alike for any input so that results agree to the last bit."""
        y = self.y[rows]
        # The longer side is contiguous. Wide rows then become the factor with no further copy.
        out = np.empty((len(y), len(self.eps)), order="F" if len(y) > len(self.eps) else "C")
        start, rows = 0, rows if self.kept is None else self.kept[rows]
        for part in self.parts:
            out[:, start : start + len(part.labels)] = part.read(rows)
            start += len(part.labels)
        out[:, -1] = y
        return out


def read_design(
    X: Any,
    y: Any,
    options: Mapping[str, Any],
    *,
    caller: str,
    refuse: Collection[str] = (),
    frequencies: bool = False,
    spares: bool = True,
    row_labels: Mapping[str, Any] | None = None,
    any_family: bool = False,
) -> Design:
    """Check the arguments of the public function `caller`, which cannot honour the options in `refuse`.

    A function that fits only the full model needs no `spares`. `row_labels` has options such as `folds`: a column
    that one of them names is no predictor, unless it is forced. Without `any_family` the function is one of least
    squares alone.
    """
    settings, coding = (
        read_options(options, caller, refuse if any_family else (*refuse, *GLM_OPTIONS)),
        NUMBERS,
    )
    if settings.family != coding.name:
        from fastsubset.data.families import FAMILIES

        coding = FAMILIES[settings.family]
    aside = {option: value for option, value in (row_labels or {}).items() if isinstance(value, str)}
    if aside and isinstance(settings.include, Iterable):
        forced = [settings.include] if isinstance(settings.include, str) else list(settings.include)
        settings = settings._replace(include=forced)
        aside = {option: label for option, label in aside.items() if label not in forced}
    if isinstance(X, str):
        require("formulaic", "formula")
        from fastsubset.data.formula.read import read_formula

        hierarchy = "requires" not in refuse
        reading = read_formula(X, y, settings, options.get("intercept"), hierarchy, aside.values(), coding)
    else:
        reading = read_columns(X, y, settings, caller, aside, coding)
    table, settings, grouping, encoding, vectors, rows, add_spares = reading
    response = Response.of(vectors, rows.kept)
    coding = vectors["y"].coding.checked(response)
    schema, of_full_model = _schema_of(reading, encoding, coding), None
    rules = read_rules(schema, settings, grouping.excluded)
    if spares and (completed := add_spares(partial(companions, schema, rules))):
        of_full_model, needed = (schema, encoding.parts), set(schema.columns)
        schema, encoding = _schema_of(reading, completed, coding), completed
        schema = replace(
            schema, spare=tuple(j for j, name in enumerate(schema.columns) if name not in needed)
        )
    return Design(
        schema=schema,
        rules=rules,
        response=response,
        intercept=settings.intercept,
        dropped_rows=rows.dropped,
        kept=rows.kept,
        eps=schema.eps,
        frequencies=frequencies,
        ridge=settings.ridge,
        sigma2=settings.sigma2,
        dispersion=settings.dispersion,
        parts=encoding.parts,
        table=table,
        inputs=encoding.inputs,
        of_full_model=of_full_model,
    )


def _schema_of(reading: ParsedInput, encoding: Encoding, coding: Coding) -> Schema:
    parts, sources, encoder, _ = encoding
    if not sources:
        left = " left after exclude" if reading.grouping.excluded else ""
        raise ValueError(f"There are no columns{left} to choose from.")
    columns: list[Hashable] = []
    eps: list[float] = []
    for part in parts:
        columns += part.labels
        eps.extend(part.eps)
    check_unique(columns)
    terms, term_of = assign_terms(sources, reading.grouping)
    y, in_table = reading.vectors["y"], labels_in_table(reading.vectors)
    drops, dropped_by = reading.settings.drops, reading.rows.dropped_by
    return Schema(
        terms,
        tuple(columns),
        term_of,
        y.label,
        sources,
        encoder,
        drops,
        in_table.get("weights"),
        coding,
        dropped_by,
        np.array([*eps, y.eps]),
        has_offset="offset" in reading.vectors,
        offset_column=in_table.get("offset"),
    )
