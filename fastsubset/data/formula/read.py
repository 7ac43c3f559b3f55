"""A formula and its data, read into terms, columns and the rule of hierarchy."""

from __future__ import annotations

import warnings
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import groupby
from typing import Any

import numpy as np
import pandas as pd
from formulaic import Formula, ModelSpec, SimpleFormula
from formulaic.errors import DataMismatchWarning, FormulaicError
from formulaic.parser import types
from formulaic.parser.algos.tokenize import tokenize
from formulaic.transforms import C

from fastsubset.arrays import Floats, Ints
from fastsubset.data.columns import Factor, Numbers, check_unique
from fastsubset.data.design import ParsedInput
from fastsubset.data.encoding import Companions, Encoding
from fastsubset.data.factors import check_text, codes_among, level_shares, used_levels
from fastsubset.data.formula.encoding import (
    Column,
    FormulaEncoder,
    by_lookup,
    categorical_values,
    factor_values,
    factors_of,
    multiply,
    pick,
    spans_intercept,
    with_spares,
)
from fastsubset.data.formula.factors import Environment, Evaluated, Variables
from fastsubset.data.formula.names import (
    capture_scope,
    check_powers,
    declared_by,
    is_call_to,
    label_of,
    tree_of,
    variables_of,
)
from fastsubset.data.options import Settings
from fastsubset.data.response import NUMBERS, Coding, Vector, labels_in_table, read_vectors, vector_of
from fastsubset.data.rows import RowChoice, blaming, check_enough_rows, choose_rows
from fastsubset.data.rules import Grouping, read_grouping
from fastsubset.data.tables import Table, read_table


def read_formula(
    text: str,
    y: Any,
    settings: Settings,
    intercept: bool | None,
    hierarchy: bool,
    aside: Iterable[str],
    coding: Coding,
) -> ParsedInput:
    """`intercept` is the option as given. The data may come second, in the place of y."""
    table = _read_data(y, settings.data)
    beside = read_vectors(table, weights=settings.weights, offset=settings.offset)
    response, terms, constant = _parse(text, table, [*aside, *labels_in_table(beside).values()])
    offsets = _take_offset(terms, settings)
    if intercept and not constant:
        raise ValueError("The formula has no intercept, but intercept=True was given.")
    settings = settings._replace(intercept=bool(constant) and settings.intercept)
    grouping = read_grouping(list(terms), settings)
    if hierarchy:
        settings, grouping = _with_hierarchy(terms, settings, grouping)
    predictors = [term for label, term in terms.items() if label not in grouping.excluded]

    reads = {term: variables_of(term, table.labels) for term in (response, *offsets, *predictors)}
    environment = _environment(table, reads, settings)
    variables = Variables(table, factors_of(reads), environment)
    screened = variables.read(name for names in reads.values() for name in names)
    eps = {term: variables.eps(names) for term, names in reads.items()}

    def choose(factors: Mapping[str, Evaluated]) -> tuple[dict[str, Vector], RowChoice]:
        vectors = {"y": _vector("y", response, factors, table, coding)._replace(eps=eps[response]), **beside}
        if offsets:
            vectors["offset"] = _vector("offset", offsets[0], factors, table, NUMBERS)
        computed = [factors[f.expr].column for f in factors_of(predictors) if f.expr in factors]
        choice = choose_rows(table, [*screened, *computed], vectors, settings.drops)
        check_enough_rows(table, choice, settings.intercept)
        return vectors, choice

    first = choose_rows(table, screened, beside, settings.drops)
    check_enough_rows(table, first, settings.intercept)
    state: dict[str, Any] = {}
    with blaming(first.dropped_by, first.n_rows):
        factors = variables.evaluate(state, first.kept, first.kept)
    vectors, rows = choose(factors)
    if state and rows.dropped_by != first.dropped_by:  # the transforms learnt from rows that then left
        state = {}
        factors = variables.evaluate(state, first.kept, rows.kept)
        vectors, again = choose(factors)
        rows = again._replace(dropped_by=rows.dropped_by)

    factors = {f.expr: factors[f.expr] for f in factors_of(predictors) if f.expr in factors}
    spec = _blank_spec([*(constant if settings.intercept else []), *map(by_lookup, predictors)], state)
    weighting = beside["weights"].at(rows.kept) if "weights" in beside else None
    with blaming(rows.dropped_by, rows.n_rows):
        values, shares = _code(spec, factors, table, rows.kept, weighting)
    matrix, spec = multiply(spec, values, table.n_rows)
    columns = _columns(spec, {term: reads[term] for term in predictors})
    matrix = pick(matrix, spec.column_names, columns, values)
    encoder = FormulaEncoder(
        environment, spec, columns, _blank_spec([response], state), reads[response], shares
    )
    for term in offsets:
        encoder = replace(encoder, offset_spec=_blank_spec([term], state), offset_variables=reads[term])
    inputs = [factor.column for factor in factors.values()] if shares else []

    def encoding_of(chosen: Sequence[Column]) -> Encoding:
        parts, start = [], 0
        for is_spare, found in groupby(chosen, lambda column: bool(column.cell)):
            run = list(found)
            block = pick(matrix, (), run, values) if is_spare else matrix[:, start : start + len(run)]
            start += 0 if is_spare else len(run)
            parts.append(Numbers(tuple(c.label for c in run), block, [eps[c.term] for c in run]))
        sources = tuple(label_of(column.term) for column in chosen)
        return Encoding(parts, sources, replace(encoder, columns=tuple(chosen)), inputs)

    def add_spares(companions: Companions) -> Encoding | None:
        completed = with_spares(columns, factors, spec, settings.intercept, companions)
        return encoding_of(completed) if len(completed) > len(columns) else None

    return ParsedInput(table, settings, grouping, encoding_of(columns), vectors, rows, add_spares)


def _read_data(y: Any, data: Any) -> Table:
    if y is not None and data is not None:
        raise TypeError("A formula names its response: pass data= and leave y out.")
    table = None if data is None and y is None else read_table(y if data is None else data, "data")
    if table is None or not table.named:
        raise TypeError('A formula needs a data frame with named columns, as in ("y ~ a + b", data=frame).')
    check_unique(table.labels)
    return table


def _parse(text: str, table: Table, set_aside: list[Hashable]) -> tuple[Any, dict[Hashable, Any], list[Any]]:
    """The response, the other terms by label, and the intercept's term if there is one."""
    # "." stands for the other columns. formulaic misses some that the response uses, so they are found first.
    left, right = _sides(text, [label for label in table.labels if isinstance(label, str)])
    check_powers(text)
    if any(token.token == "." for token in tokenize(text)):
        taken = [*variables_of(left[0], table.labels), *set_aside]
        left, right = _sides(text, [k for k in table.labels if isinstance(k, str) and k not in taken])
    terms: dict[Hashable, Any] = {label_of(term): term for term in right if term.degree}
    if label_of(left[0]) in terms:
        raise ValueError(f"The response {label_of(left[0])!r} is on both sides of the formula.")
    return left[0], terms, [term for term in right if not term.degree]


def _take_offset(terms: dict[Hashable, Any], settings: Settings) -> list[Any]:
    """Remove the term `offset(...)` from `terms`, and return it; none if there is none."""
    found = [term for term in terms.values() if any(is_call_to(tree_of(f), "offset") for f in term.factors)]
    if found and settings.family == "gaussian":
        raise ValueError("family='gaussian' does not take offset(...). Subtract it from the response.")
    if found and (len(found) > 1 or settings.offset is not None or len(found[0].factors) > 1):
        raise ValueError("There can be one offset, as a term of its own. Add the parts within offset(...).")
    return [terms.pop(label_of(term)) for term in found]


def _sides(text: str, for_dot: list[str]) -> tuple[Any, Any]:
    try:
        formula = Formula(text, _context={"__formulaic_variables_available__": for_dot})
    except (FormulaicError, SyntaxError) as error:
        raise ValueError(f"Cannot read the formula {text!r}: {str(error).splitlines()[0]}") from error
    left, right = getattr(formula, "lhs", None), getattr(formula, "rhs", None)
    if not (isinstance(left, SimpleFormula) and len(left) == 1 and isinstance(right, SimpleFormula)):
        advice = " For fixed effects, add C(name) as a term and name it in include." if "|" in text else ""
        raise ValueError(
            f"The formula {text!r} must have the form 'response ~ terms', with one response.{advice}"
        )
    return left, right


def _with_hierarchy(
    terms: Mapping[Hashable, Any], settings: Settings, grouping: Grouping
) -> tuple[Settings, Grouping]:
    """An interaction requires the terms within it, and is excluded with them, unless `requires` overrides."""
    if settings.requires is not None and not settings.requires:
        return settings, grouping
    given = settings.requires or {}
    factors = {label: frozenset(term.factors) for label, term in terms.items()}
    defaults = {
        label: [other for other, part in factors.items() if part < whole]
        for label, whole in factors.items()
        if len(whole) > 1 and label not in given
    }
    barred = {label for label, needs in defaults.items() if any(need in grouping.excluded for need in needs)}
    grouping = grouping._replace(excluded={*grouping.excluded, *barred})
    return settings._replace(requires={**defaults, **given}), grouping


def _environment(table: Table, reads: Mapping[Any, tuple[str, ...]], settings: Settings) -> Environment:
    scope, factors = capture_scope(reads, table), factors_of(reads)
    needed = {name for names in reads.values() for name in names}
    inputs = table.select([j for j, label in enumerate(table.labels) if label in needed])
    categorical = {column.label: column for column in inputs if isinstance(column, Factor)}
    wrapped = {name for factor in factors if (name := declared_by(factor))}
    numeric = {
        k: table.factor(j) for j, k in enumerate(table.labels) if k in wrapped and k not in categorical
    }
    whole = wrapped | {factor.expr for factor in factors}
    levels = {
        label: used_levels(column, None)
        for label, column in (categorical | numeric).items()
        if column.declared or label in whole
    }
    text = {label for label, column in categorical.items() if not column.declared}
    return Environment(scope, levels, set(numeric), text, settings.missing == "level")


def _vector(role: str, term: Any, factors: Mapping[str, Evaluated], table: Table, coding: Coding) -> Vector:
    label = label_of(term)
    column = factors[label].column if label in factors else None
    if column is None or (isinstance(column, Numbers) and len(column.labels) != 1):
        subject = "The response" if role == "y" else "The offset"
        raise ValueError(f"{subject} {label!r} must be one numeric column. Put arithmetic in I(...).")
    return vector_of(column, table, role, coding)


def _blank_spec(terms: Sequence[Any], state: dict[str, Any]) -> ModelSpec:
    return ModelSpec(formula=SimpleFormula(terms), na_action="ignore", output="pandas", transform_state=state)


def _code(
    spec: ModelSpec,
    factors: Mapping[str, Evaluated],
    table: Table,
    kept: Ints | None,
    weights: Floats | None,
) -> tuple[dict[str, Any], dict[Hashable, Floats]]:
    """The factors as formulaic takes them, and the shares of the levels. `spec` learns levels and contrasts."""
    values: dict[str, Any] = {}
    shares: dict[Hashable, Floats] = {}
    for expr, factor in factors.items():
        column = factor.column
        if isinstance(column, Numbers):
            values[expr] = factor_values(column, slice(None))
            continue
        if f"C({expr})" not in factors:
            check_text(column, table, kept)
        state = _contrasts(factor, used_levels(column, kept), spec)
        spec.encoder_state[expr] = (types.Factor.Kind.CATEGORICAL, state)
        levels = state["categories"]
        shares[expr] = level_shares(column, levels, kept, weights)
        marks = (np.arange(len(levels))[:, None] == codes_among(column, levels, None)).T
        values[expr] = categorical_values(marks, spans_intercept(factor))
    return values, shares


def _contrasts(factor: Evaluated, levels: Sequence[Hashable], spec: ModelSpec) -> dict[str, Any]:
    """What formulaic learns from one row of each level, given the options of `C(...)`."""
    encoder: Any = factor.metadata.encoder or C(None).__formulaic_metadata__.encoder
    index = pd.Index(list[Any](levels), tupleize_cols=False)
    rows = pd.Categorical(index, categories=index)
    state: dict[str, Any] = {}
    spec = spec.update(output="numpy")  # only the state is wanted, and a frame takes twice as long
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("error", DataMismatchWarning)
            encoder(pd.Series(rows), reduced_rank=True, drop_rows=[], encoder_state=state, model_spec=spec)
    except DataMismatchWarning as error:
        reason = str(error).partition(" They are being")[0]  # formulaic's remedy is not applied here
        raise ValueError(f"Cannot evaluate the formula. {reason}") from error
    return state


def _columns(spec: Any, variables: Mapping[Any, tuple[str, ...]]) -> tuple[Column, ...]:
    levels = {str(level) for _, state in spec.encoder_state.values() for level in state.get("categories", ())}
    columns, found = [], {term: names for term, _, names in spec.structure}
    for term in variables:
        for name in found[term] or [None]:
            label, *rests = (name or label_of(term)).split("[T.")
            for rest in rests:  # named as a frame's factors are; a level may itself hold a bracket
                is_level = any(rest[:at] in levels for at, char in enumerate(rest) if char == "]")
                label += ("[" if is_level else "[T.") + rest
            columns.append(Column(label, term, name, variables[term]))
    return tuple(columns)
