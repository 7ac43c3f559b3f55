"""From a path to named columns, and from their cells to numbers, dates or categories, unless that is in doubt."""

import bz2
import gzip
import io
import lzma
import math
import re
import sys
import unicodedata
import zlib
from collections.abc import Iterable
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd

from fastsubset.cli.files import table as layout
from fastsubset.cli.files.delimited import read_delimited
from fastsubset.cli.files.table import (
    DECIMAL_HINT,
    MISSING,
    ReadOptions,
    Record,
    Table,
    clean_text,
    mentions,
    row_names_note,
)
from fastsubset.data.factors import looks_like_identifier, looks_like_numbers
from fastsubset.optional import require

_COMPRESSIONS = {".gz": gzip, ".bz2": bz2, ".xz": lzma}
_UNSUPPORTED = {".xls", ".ods", ".numbers", ".rds", ".rda", ".rdata", ".sav", ".dta", ".json", ".pkl", ".zip"}
# What R, pandas, readr and Arrow write above row names, also after a file has been read and saved again.
_ROW_NAMES = re.compile(r"row[ ._-]?names?|unnamed: 0(\.\d+)?|\.\.\.1|__index_level_\d+__", re.IGNORECASE)
# These may also head a measurement or a factor, so the values must count the rows.
_ROW_NUMBERS = re.compile(
    r"[._]?(row|obs(ervation)?|case|record)?[ ._-]?(id|idx|index|num(ber)?|n[or]\.?|#)?|level_0",
    re.IGNORECASE,
)


def read_table(path: str, options: ReadOptions) -> Table:
    """Read a file, or standard input for "-", into named columns that `type_columns` has yet to check."""
    suffix = Path(path).suffix.lower()
    if suffix in _UNSUPPORTED:
        raise ValueError(f"{suffix} files are not read; save the table as .csv, .xlsx or .parquet")
    data = sys.stdin.buffer.read() if path == "-" else Path(path).read_bytes()
    if suffix in _COMPRESSIONS:
        try:
            data = _COMPRESSIONS[suffix].decompress(data)
        except (EOFError, OSError, ValueError, lzma.LZMAError, zlib.error) as error:
            raise ValueError(f"the file is not a whole {suffix} archive ({error})") from None
    readers = {".parquet": _read_parquet, ".pq": _read_parquet, ".xlsx": _read_excel, ".xlsm": _read_excel}
    table = readers.get(suffix, read_delimited)(data, options)
    for name in table.frame.columns:
        numbers_rows = _ROW_NUMBERS.fullmatch(name) and _counts_rows(table.frame[name])
        if (numbers_rows or _ROW_NAMES.fullmatch(name)) and not mentions(options.mentioned, name):
            del table.frame[name]
            table.notes.append(row_names_note(name))
    return table


def _counts_rows(column: pd.Series) -> bool:
    """Whether it holds 0, 1, 2, ... or 1, 2, 3, ..., in any order."""
    return any(set(column) == set(range(first, first + len(column))) for first in (0, 1))


def _read_parquet(data: bytes, options: ReadOptions) -> Table:
    pyarrow = require("pyarrow", "parquet")
    try:
        frame = pd.read_parquet(io.BytesIO(data), engine="pyarrow")
    except (pyarrow.ArrowException, OSError) as error:
        raise ValueError(f"the file is not readable as Parquet ({error})") from None
    notes = [row_names_note(name) for name in frame.index.names if name]
    frame = frame.set_axis(range(1, len(frame) + 1)).rename(columns=clean_text)
    return Table(frame.drop(list(options.skip_lines), errors="ignore"), "row", notes=notes)


def _read_excel(data: bytes, options: ReadOptions) -> Table:
    require("openpyxl", "excel")
    try:
        book = pd.ExcelFile(io.BytesIO(data), engine="openpyxl")
    except Exception as error:  # openpyxl passes on whatever its zip and XML parsers raise
        raise ValueError(f"the file is not readable as an Excel workbook ({error})") from None
    with book:
        sheets = book.sheet_names
        sheet = options.sheet or sheets[0]
        if sheet not in sheets:
            raise ValueError(f"--sheet: no sheet is named {sheet!r}; the workbook has {sheets}")
        cells = pd.read_excel(
            book, sheet_name=sheet, header=None, dtype=object, keep_default_na=False, na_values=[""]
        )

    cells = cells.set_axis(range(1, len(cells) + 1)).drop(list(options.skip_lines), errors="ignore")
    rows = cells.loc[options.header_line or 1 :].itertuples(name=None)
    records = (Record(row, ["" if pd.isna(cell) else str(cell) for cell in rest]) for row, *rest in rows)
    header = layout.find_header(
        list(islice(filter(Record.filled, records), layout.HEAD_ROWS)), options, "row"
    )
    body = cells.loc[header.end + 1 :].reindex(cells.loc[header.line + 1 :].index)
    table = layout.name_columns(body if options.empty_rows else body.dropna(how="all"), header, "row")
    table.decimal = options.decimal or "."
    if len(sheets) > 1 and not options.sheet:
        table.notes.append(f"Read the first of {len(sheets)} sheets, {sheet!r}; --sheet names another.")
    return table


_MISSING_NUMBER = MISSING | {"none", ".", "-", "--", "–", "—"}  # among words, these can be levels


def type_columns(table: Table, names: Iterable[str], options: ReadOptions) -> None:
    """Put NaN in the missing cells of these columns, and give each its type. The others stay as they were read."""
    frame = table.frame
    plain = {name for name, dtype in frame.dtypes.items() if dtype.kind in "biufmM"}.difference(
        options.categorical
    )
    codes = [
        code for text in options.na_values or () if not math.isnan(code := _number(text, table, options))
    ]
    for name in names:
        if name in plain and codes:
            frame[name] = frame[name].mask(frame[name].isin(codes))
        elif name not in plain and not isinstance(frame[name].dtype, pd.CategoricalDtype):
            frame[name] = _from_cells(table, name, options)


def _from_cells(table: Table, name: str, options: ReadOptions) -> pd.Series:
    """Each distinct value is looked at once. Whether text is numbers is decided as for a frame."""
    column, declared = table.frame[name], name in options.categorical
    codes, distinct = pd.factorize(column)
    text = pd.Series([clean_text(value) for value in distinct], dtype=object)
    spelt = text.str.casefold() if options.na_values is None else text

    def present(usual_missing: set[str]) -> pd.Series:
        return text[~spelt.isin(["", *(usual_missing if options.na_values is None else options.na_values)])]

    def by_row(values: pd.Series) -> pd.Series:
        return values.reindex(codes).set_axis(column.index)

    def as_numbers(cells: pd.Series) -> pd.Series:
        # A workbook's cell may hold a number already, whatever the decimal mark.
        found = zip(distinct[cells.index].tolist(), cells, strict=True)
        numbers = [
            value if type(value) in (int, float) else _number(cell, table, options) for value, cell in found
        ]
        return pd.Series(numbers, cells.index, float)

    levels, cells = present(MISSING), present(_MISSING_NUMBER)
    counts = np.bincount(codes[codes >= 0])[cells.index]
    if not declared and pd.api.types.infer_dtype(distinct[cells.index]).startswith(("date", "timedelta")):
        return column.where(np.isin(codes, cells.index))
    if not declared and (cells.empty or looks_like_numbers(cells.tolist(), counts)):
        numbers = by_row(as_numbers(cells))
        if len(unread := by_row(cells)[numbers.isna()].dropna()):
            raise ValueError(_not_a_number(unread, table, name, options))
        return numbers

    order = levels.sort_values().drop_duplicates()
    if (numbers := as_numbers(order)).notna().all():
        order = order[numbers.sort_values(kind="stable").index]
    factor = by_row(levels.astype(pd.CategoricalDtype(order.tolist())))
    if not declared:
        _check_levels(factor, table, name)
    return factor


def _number(text: str, table: Table, options: ReadOptions) -> float:
    return _parse_number(text, table.decimal, grouped=options.decimal is not None)


def _parse_number(text: str, decimal: str, *, grouped: bool) -> float:
    """NaN if it is none. Spaces and apostrophes may stand between thousands, and if `grouped` the other mark."""
    other_mark = "," if decimal == "." else "."
    text = text.replace("−", "-").replace("．", ".")
    if whole := re.match(rf"[-+]?[1-9]\d{{0,2}}(?:[\s'’{other_mark * grouped}]\d{{3}})+(?!\d)", text):
        text = re.sub(r"[^-\d]", "", whole[0]) + text[whole.end() :]
    try:  # float() would take 1_2 for 12
        return math.nan if other_mark in text or "_" in text else float(text.replace(decimal, "."))
    except ValueError:
        return math.nan


def _not_a_number(unread: pd.Series, table: Table, name: str, options: ReadOptions) -> str:
    row, text = unread.index[0], unread.iloc[0]
    where = f"{table.place(row, name)}: {text!r}"
    if not options.decimal and any(not math.isnan(_parse_number(text, mark, grouped=True)) for mark in ".,"):
        return f"{where} is not a plain number; {DECIMAL_HINT}"
    if row == table.frame.index[0] and table.header_line and len(unread) == 1:
        advice = f"for units or a second header pass --skip-lines {row}, else correct it"
    else:
        advice = "correct it, list it in --na-values if it means missing"
    return f"{where} is not a number; {advice}, or pass the column to --categorical or --exclude"


def _check_levels(factor: pd.Series, table: Table, name: str) -> None:
    levels = factor.cat.categories
    if looks_like_identifier(len(levels), factor.count()):
        raise ValueError(
            f"column {name!r} has {len(levels)} different values in {len(factor)} rows, such as "
            f"{levels[0]!r}, so it looks like names or dates; pass it to --exclude, or to --categorical "
            "to fit a dummy for each"
        )
    spelling: dict[str, str] = {}
    for level in factor.value_counts().index:  # the commonest first, so that the slip is blamed
        usual = spelling.setdefault(unicodedata.normalize("NFKC", level).casefold().rstrip("."), level)
        if usual != level:
            raise ValueError(
                f"{table.place((factor == level).idxmax(), name)}: {level!r} looks like "
                f"{usual!r}; correct it, or pass the column to --categorical to keep both levels"
            )
