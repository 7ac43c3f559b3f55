"""What every reader shares: its options, finding the header, and the named columns that it hands back."""

import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Hashable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import pandas as pd

_EXCEL_ERRORS = {"#n/a", "#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!"}
MISSING = {"na", "n/a", "<na>", "nan", "null", "?", *_EXCEL_ERRORS}
"""In any column and any letter case, unless the user lists others."""
DECIMAL_HINT = (
    "name the decimal mark with --decimal . or --decimal , (the other may then stand between thousands)"
)
HEAD_ROWS = 200
"""How many rows settle the layout."""

_TOTALS = {"total", "totals", "grand total", "sum"}
_DASHES = re.compile(r"\s*[\[(:]?[-–—=][-–—=+]*[\]):]?\s*")


@dataclass(frozen=True)
class ReadOptions:
    """Each field is the flag of the same name; None means "work it out from the file"."""

    separator: str | None = None
    decimal: str | None = None
    encoding: str = "utf-8-sig"
    header_line: int | None = None
    """0 for a file with no header."""
    skip_lines: Collection[int] = ()
    na_values: Collection[str] | None = None
    categorical: Collection[str] = ()
    sheet: str | None = None
    mentioned: str = ""
    """The text of the flags that name columns. A column in it is never taken for row names."""
    empty_rows: bool = False
    """Whether to keep the rows whose cells are all empty, so that predictions stay in step with their file."""


@dataclass
class Table:
    """Named columns, indexed by where each row stands in the file."""

    frame: pd.DataFrame
    unit: str
    """What the index counts, from 1: "line" or "row"."""
    header_line: int | None = None
    decimal: str = "."
    notes: list[str] = field(default_factory=list)
    """Every choice made in reading that the user did not ask for."""

    @property
    def numbering(self) -> list[str]:
        """What to add to a message of the library that names rows."""
        return ["Rows are numbered by their line in the file."] if self.unit == "line" else []

    def place(self, row: Hashable, column: str) -> str:
        return f"{self.unit} {row}, column {column!r}"


def row_names_note(column: object) -> str:
    return f"Column {column!r} holds row names, and is not a predictor."


def mentions(text: str, column: str) -> bool:
    return bool(re.search(rf"(?<!\w){re.escape(column)}(?!\w)", text))


def clean_text(value: object) -> str:
    """Text without the differences that nobody sees: outer spaces, and how accents are stored."""
    return unicodedata.normalize("NFC", str(value)).replace("\0", " ").strip()


class Record(NamedTuple):
    line: int
    cells: Sequence[str]

    def filled(self) -> list[int]:
        return [position for position, cell in enumerate(self.cells) if cell.strip()]


class Header(NamedTuple):
    line: int
    """0 when the file has none."""
    names: list[str]
    """One for each position in a row; empty where the header gives none."""
    notes: list[str]
    end: int = 0
    """Its last line, which may be a row of dashes."""


def find_header(head: Sequence[Record], options: ReadOptions, unit: str) -> Header:
    """Choose the header among `head`, the first rows that are not blank, from any given header line on."""
    if options.header_line and (not head or head[0].line != options.header_line):
        raise ValueError(f"--header-line {options.header_line}: that {unit} is empty or past the end")
    if not head:
        raise ValueError("the file is empty")
    # The later rows are data, whatever stands above the table.
    data = head[len(head) // 2 :]
    width = Counter(len(record.cells) for record in data).most_common(1)[0][0]
    used = {position for record in data if len(record.cells) == width for position in record.filled()}
    if options.header_line == 0:
        return Header(0, [f"V{position + 1}" if position in used else "" for position in range(width)], [])

    found = head[0]
    # With row names and one column, the header fills only half of its row, as a title would.
    if options.header_line is None and not (len(used) == 2 and found.filled() == [1]):
        found = next((record for record in head if 2 * len(record.filled()) > len(used)), found)

    names = [clean_text(cell) for cell in found.cells]
    if len(names) == width - 1 and width - 1 in used and names[0]:
        names.insert(0, "")  # R's write.table gives no name to its row names
    while names and not names[-1] and len(names) - 1 not in used:
        names.pop()
    repeated = [name for name, count in Counter(names).items() if name and count > 1]
    if repeated:
        raise ValueError(f"two columns are named {repeated[0]!r}; {header_hint(found.line, unit)}")
    notes = [] if found is head[0] else [f"Skipped the text above the header on {unit} {found.line}."]
    last, below = found, head[head.index(found) + 1 :]
    if below and _is_rule(below[0], below[1:]):
        last = below[0]
        notes.append(f"Skipped the dashes under the header, on {unit} {last.line}.")
    return Header(found.line, names, notes, last.line)


def _is_rule(record: Record, later: Sequence[Record]) -> bool:
    """Whether it is an underline, or units of "-". Among factors alone, a dash could be a level."""
    return all(_DASHES.fullmatch(record.cells[position]) for position in record.filled()) and any(
        re.fullmatch(r"\s*[-+]?[\d.,]*\d\s*", cell) for row in later for cell in row.cells
    )


def header_hint(line: int | None, unit: str) -> str:
    if not line:
        return "the file was read without a header"
    return f"the header was read from {unit} {line}, and --header-line N points to another (0 for none)"


def name_columns(body: pd.DataFrame, header: Header, unit: str) -> Table:
    """Label the numbered columns of `body`, leaving out blank columns and unnamed row names."""
    if body.shape[1] > len(body):
        body = body.copy()  # merges pandas' block for each column, which would slow every later step
    if body.empty:
        raise ValueError(f"the file has no rows of data; {header_hint(header.line, unit)}")
    notes, hint = list(header.notes), header_hint(header.line, unit)
    if clean_text(body.iloc[-1, 0]).casefold() in _TOTALS:
        notes.append(
            f"The last {unit} looks like a total, but was read as data; --skip-lines {body.index[-1]} leaves it out."
        )
    kept: dict[int, str] = {}
    for position in range(body.shape[1]):
        if position < len(header.names) and header.names[position]:
            kept[position] = header.names[position]
        elif (cells := body[position].dropna()).empty:
            continue
        elif kept:
            raise ValueError(
                f"column {position + 1} has a value on {unit} {cells.index[0]} but no name; {hint}"
            )
        elif cells.dtype.kind == "f" and (cells % 1 != 0).any():  # fractions are measurements
            raise ValueError(
                f"the header has no name for one column, and the first does not look like row names; {hint}"
            )
        else:
            notes.append(row_names_note(position + 1))
    return Table(body[list(kept)].rename(columns=kept), unit, header.line, notes=notes)
