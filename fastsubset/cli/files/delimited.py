"""CSV, TSV and other delimited text.

The `csv` module reads the first rows, to find the layout; pandas' faster parser reads the body.
"""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

import pandas as pd

from fastsubset.cli.files import table as layout
from fastsubset.cli.files.table import DECIMAL_HINT, HEAD_ROWS, MISSING, Header, ReadOptions, Record, Table

_SEPARATORS = "\t;|,"  # on a tie the rarer wins: a file with semicolons may have a comma on every line
_EXCEL_SEPARATOR_LINE = re.compile(r'"?sep=(.)"?\s*')
_SPACED_NUMBERS = re.compile(r"^(?:.*\t)? *[-+]?[\d.]+(?: {2,}|\.\d+ )[-+]?\.?\d", re.MULTILINE)
_WITH_COMMA = re.compile(r"[-+−]?[\d.\s']*,\d+([eE][-+]?\d+)?")
_WITH_POINT = re.compile(r"[-+−]?[\d,\s']*\.\d+([eE][-+]?\d+)?")
_EITHER_WAY = re.compile(r"[-+−]?[1-9]\d{0,2}[.,]\d{3}")  # 1,234 is a thousand or little more than one
# pandas is far quicker than `type_columns`, which catches the other spellings.
_USUAL_MISSING = ["", "NaN", *MISSING, *map(str.upper, MISSING)]

# Before 3.1, pandas rounds correctly only when asked to; since then it always does, and deprecates asking.
_PANDAS_VERSION = tuple(int(part) for part in pd.__version__.split(".")[:2])
_EXACT_FLOATS: dict[str, Any] = {"float_precision": "round_trip"} if _PANDAS_VERSION < (3, 1) else {}


@dataclass(frozen=True)
class _Text:
    """A file's bytes, read as often as needed without holding a decoded copy."""

    data: bytes
    options: ReadOptions
    separator: str = ","

    def open(self) -> io.TextIOWrapper:
        return io.TextIOWrapper(io.BytesIO(self.data), encoding=self.options.encoding)

    def records(self, start: int = 1) -> Iterator[Record]:
        """The rows from line `start` on, blank ones too, each with the line on which it begins."""
        lines: Iterable[str] = islice(self.open(), start - 1, None)
        if self.separator == " ":
            lines = (line.replace("\t", " ").strip() for line in lines)
        reader = csv.reader(lines, delimiter=self.separator, skipinitialspace=True)
        line = start
        try:
            for cells in reader:
                yield Record(line, cells)
                line = start + reader.line_num
        except csv.Error as error:
            raise ValueError(f"line {line}: {error}; is a quote left open there?") from None

    def is_data(self, record: Record) -> bool:
        return record.line not in self.options.skip_lines and any(cell.strip() for cell in record.cells)

    def head(self) -> list[Record]:
        return list(islice(filter(self.is_data, self.records(self.options.header_line or 1)), HEAD_ROWS))


def read_delimited(data: bytes, options: ReadOptions) -> Table:
    try:
        return _read(_Text(data, options))
    except UnicodeError:
        raise ValueError(
            f"the file is not {options.encoding.removesuffix('-sig')} text; name its encoding, as in "
            "--encoding cp1252 or --encoding utf-16"
        ) from None


def _read(text: _Text) -> Table:
    options = text.options
    text = replace(text, separator=options.separator or _find_separator(text))
    head = text.head()
    if head and "\0" in "".join(head[0].cells):
        raise ValueError("the file begins with NUL bytes; for text in UTF-16, pass --encoding utf-16-le")
    header = layout.find_header(head, options, "line")
    sample = [record for record in head if record.line > header.end]
    decimal = options.decimal or _infer_decimal(sample, text.separator)
    # A quoted name may hold a line break, so the body need not begin on the header's next line.
    body = _read_body(text, header, sample[0].line, decimal) if sample else pd.DataFrame()
    table = layout.name_columns(body, header, "line")
    table.decimal = decimal
    if options.empty_rows:
        table.frame = table.frame.reindex(_lines_of_rows(text, header, body.index[-1]))
    if decimal == "," and not options.decimal:
        table.notes.append("Commas in numbers were read as decimal marks.")
    return table


def _lines_of_rows(text: _Text, header: Header, last: int) -> list[int]:
    """Empty rows too. A blank line is one only in a file of one column, above its `last` value."""
    width = len(header.names)
    return [
        line
        for line, cells in text.records(header.line or 1)
        if line > header.line and (len(cells) >= width or (width == 1 and line < last))
    ]


def _find_separator(text: _Text) -> str:
    """The separator that gives the most rows of one width; runs of spaces when none divides them."""
    if declared := _EXCEL_SEPARATOR_LINE.fullmatch(text.open().readline()):
        return declared[1]
    first_lines = "".join(islice(text.open(), HEAD_ROWS + (text.options.header_line or 0)))
    scores = {
        separator: _rows_of_one_width(replace(text, separator=separator).head())
        for separator in _SEPARATORS
        if separator in first_lines
    }
    best = max(scores, key=scores.__getitem__) if any(scores.values()) else " "
    # Old data files line up their numbers with spaces, and have a tab before a last column of text.
    if best == "\t" and 2 * len(_SPACED_NUMBERS.findall(first_lines)) > scores[best]:
        return " "
    return best


def _rows_of_one_width(head: Sequence[Record]) -> int:
    widths = Counter(len(record.cells) for record in head)
    width = max(widths, key=lambda width: (widths[width], width), default=0)
    return widths[width] if width > 1 else 0


def _infer_decimal(sample: Sequence[Record], separator: str) -> str:
    """The decimal mark of the sampled rows. It is a comma only where the numbers leave no doubt."""
    with_comma = (cell.strip() for record in sample for cell in record.cells if "," in cell)
    commas = list(filter(_WITH_COMMA.fullmatch, with_comma))
    if not commas and separator != ";":
        return "."
    cells = ((record.line, cell.strip()) for record in sample for cell in record.cells)
    points = [(line, cell) for line, cell in cells if _WITH_POINT.fullmatch(cell)]
    # Without semicolons to back it, one mistyped 1,5 must not turn every 1,234 into a fraction.
    certain = sum(not _EITHER_WAY.fullmatch(cell) for cell in commas)
    if len(commas) > len(points) and certain > (0 if separator == ";" else len(commas) / 2):
        return ","
    # Semicolons come from the countries that put points between thousands.
    if separator == ";" and points and all(_EITHER_WAY.fullmatch(cell) for _, cell in points):
        line, cell = points[0]
        raise ValueError(f"line {line}: {cell!r} can be read two ways; {DECIMAL_HINT}")
    return "."


def _read_body(text: _Text, header: Header, start: int, decimal: str) -> pd.DataFrame:
    """The rows from line `start` on, in numbered columns, indexed by line."""
    if not text.options.skip_lines:
        with suppress(pd.errors.ParserError):
            body = _parse(text, header, start, decimal, skipped=None)
            # pandas pads short rows and does not count lines, so trust it only where neither can matter.
            n_lines = sum(1 for _ in islice(text.open(), start - 1, None))
            if body.shape == (n_lines, len(header.names)) and body.iloc[:, -1].notna().all():
                return body.set_axis(range(start, start + n_lines))

    lines, skipped = _check_rows(text, header, start)
    try:
        return _parse(text, header, start, decimal, skipped).set_axis(lines)
    except pd.errors.ParserError:
        raise ValueError(f"line {lines[-1]}: a quote is left open") from None


def _check_rows(text: _Text, header: Header, start: int) -> tuple[list[int], set[int]]:
    """Refuse a row whose cells do not line up; return the line of each data row, and the other rows."""
    width = len(header.names)
    lines, skipped = [], set()
    for row, record in enumerate(text.records(start)):
        if not text.is_data(record):
            skipped.add(row)
        elif len(record.cells) < width or "".join(record.cells[width:]).strip():
            cells = "1 cell" if len(record.cells) == 1 else f"{len(record.cells)} cells"
            raise ValueError(
                f"line {record.line} has {cells} where {width} are expected; look there "
                f"for a stray separator or quote, or pass --skip-lines {record.line} "
                f"({layout.header_hint(header.line, 'line')})"
            )
        else:
            lines.append(record.line)
    return lines, skipped


def _parse(text: _Text, header: Header, start: int, decimal: str, skipped: set[int] | None) -> pd.DataFrame:
    """With `skipped`, the rows have been checked, and whatever lies beyond the header's width is blank."""
    stream = text.open()
    for _ in range(start - 1):
        stream.readline()
    positions = range(len(header.names))
    checked: dict[str, Any] = {"skiprows": skipped, "names": positions, "usecols": positions}
    return pd.read_csv(
        stream,
        sep=r"\s+" if text.separator == " " else text.separator,
        header=None,
        index_col=False,
        skipinitialspace=True,
        decimal=decimal,
        dtype={
            position: object for position in positions if header.names[position] in text.options.categorical
        },
        keep_default_na=False,
        na_values=_USUAL_MISSING if text.options.na_values is None else [""],
        low_memory=False,  # else one stray word leaves a column half numbers and half text
        **({} if skipped is None else checked),
        **_EXACT_FLOATS,
    )
