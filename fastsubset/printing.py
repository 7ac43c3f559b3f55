"""One short table, drawn as text for a terminal and as HTML for a notebook."""

from __future__ import annotations

import math
import re
from abc import ABC, abstractmethod
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from html import escape
from textwrap import fill, wrap
from typing import Any

MAX_ROWS = 30
LINE_WIDTH = 110
_LABEL_WIDTH = 32
_GAP = "..."
_CONTEXT = 3
LONGEST_LIST = 400
"""Characters, for a list that matters enough to take several lines."""
_KEYS_FOR_MARKS = {
    "* marks": "`best` marks",
    "* and coef show": "`coef` shows",
    "min marks the least error, and 1se": "`best` marks the least error, and `best_1se`",
    "first and last are the gains": "A term's first and last gains are those",
}


def labels(names: Iterable[object], width: int = _LABEL_WIDTH) -> list[str]:
    """A user's names, each on one line. A long one keeps its ends, and any middle that tells it from another.

    >>> labels(f"mean summer rainfall in {year} at the nearest weather station" for year in (2019, 2020))
    ['mean summer rai... 2019 at...eather station', 'mean summer rai... 2020 at...eather station']
    """
    texts = ["".join(char if char.isprintable() else " " for char in str(name)) for name in names]
    short = _shortened(set(texts), width)
    return [short[text] for text in texts]


def _shortened(texts: set[str], width: int) -> dict[str, str]:
    tail = (width - len(_GAP)) // 2
    head = width - len(_GAP) - tail
    short = {text: text for text in texts}
    with_same_ends = defaultdict(list)
    for text in texts:
        if len(text) > width:
            with_same_ends[text[:head], text[-tail:]].append(text)
    for (start, end), alike in with_same_ends.items():
        if len(alike) == 1:
            short[alike[0]] = start + _GAP + end
            continue
        first = _shared_start(alike) - _CONTEXT
        last = _shared_start([text[first:][::-1] for text in alike]) - _CONTEXT
        middles = [text[first : len(text) - max(last, 0)] for text in alike]
        inner = _shortened(set(middles), width)
        for text, middle in zip(alike, middles, strict=True):
            short[text] = min(text, _GAP.join([start, inner[middle], end]), key=len)
    return short


def _shared_start(texts: Sequence[str]) -> int:
    """How many characters they all begin with."""
    places = enumerate(zip(*texts, strict=False))
    return next((at for at, chars in places if len(set(chars)) > 1), min(map(len, texts)))


def joined(texts: Sequence[str], width: float, total: int | None = None) -> str:
    """As many of the texts as fit in `width` characters, and a count of the rest of `total`."""
    shown, length = 0, -2
    while shown < len(texts) and ((length := length + 2 + len(texts[shown])) <= width or not shown):
        shown += 1
    rest = (len(texts) if total is None else total) - shown
    return ", ".join(texts[:shown]) + (f" and {rest:,} more" if rest else "")


def listing(names: Sequence[object], width: int = 72) -> str:
    """As many of a user's names as fit in `width` characters, and a count of the rest."""
    return joined(labels(names[:width]), width, len(names))


def column_listing(columns: Sequence[object]) -> str:
    """`listing`, with a factor's many columns as one entry, so that they do not crowd out the others."""
    stems = [re.sub(r"\[[^]]*\]", "", str(column)) for column in columns]
    count = Counter(stems)
    entries = (
        f"{count[stem]:,} columns of {short_stem}" if count[stem] > 4 else name
        for stem, short_stem, name in zip(stems, labels(stems), labels(columns), strict=True)
    )
    return joined(list(dict.fromkeys(entries)), LONGEST_LIST)


def counted(count: float, noun: str) -> str:
    """Such as "1 row" or "2,000 rows"."""
    return f"{count:,.12g} {noun}{'' if count == 1 else 's'}"


def rows_to_show(count: int, keep: Iterable[int] = (), limit: int = MAX_ROWS) -> list[int | None]:
    """The positions of the rows to print, `keep` among them, with None for each run left out."""
    if count <= limit:
        return list(range(count))
    tail = limit // 6
    rows: list[int | None] = []
    following = 0
    for position in sorted({*range(limit - 2 * tail), *keep, *range(count - tail, count)}):
        rows += [position] if position == following else [None, position]
        following = position + 1
    return rows


def number(value: float) -> str:
    """Six digits, or more where that saves an exponent."""
    if math.isnan(value):
        return "NaN"
    return f"{value:.0f}" if 1e5 <= abs(value) < 1e10 else f"{value:.6g}"


def _cell(value: object) -> str:
    if isinstance(value, float):
        return number(value)
    return "" if value is None else str(value)


def _html(text: str) -> str:
    # Notebooks typeset what lies between dollar signs, unless the signs are in separate elements.
    return escape(text).replace("$", "<span>$</span>")


@dataclass(frozen=True)
class Table:
    """A title, columns and notes. Columns of text align left, and wrap if they come last.

    A cell is a string (pass users' names through `labels` or `listing`), a number, or None for a blank.
    A row of None stands for rows left out (see `rows_to_show`).
    """

    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[object] | None]
    notes: Sequence[str] = ()

    def text(self) -> str:
        grid, is_text = self._grid()
        widths = [max(map(len, column)) for column in zip(*grid, strict=True)]
        indent = sum(widths[:-1]) + 2 * (len(widths) - 1)
        lines = [self.title]
        for row in grid if self.rows else ():
            *cells, last = (
                cell.ljust(width) if left else cell.rjust(width)
                for cell, width, left in zip(row, widths, is_text, strict=True)
            )
            if is_text[-1]:
                pieces = wrap(last, max(LINE_WIDTH - indent, _LABEL_WIDTH + 1), break_on_hyphens=False)
                last = ("\n" + " " * indent).join(pieces)
            lines.append("  ".join([*cells, last]).rstrip())
        return "\n".join([*lines, *(fill(note, LINE_WIDTH, break_on_hyphens=False) for note in self.notes)])

    def html(self) -> str:
        grid, is_text = self._grid()

        def line(tag: str, row: Sequence[str]) -> str:
            cells = (
                f'<{tag} style="text-align:{"left" if left else "right"}">{_html(cell)}</{tag}>'
                for cell, left in zip(row, is_text, strict=True)
            )
            return f"<tr>{''.join(cells)}</tr>"

        body = "".join(line("td", row) for row in grid[1:])
        table = f"<table><thead>{line('th', grid[0])}</thead><tbody>{body}</tbody></table>" if body else ""
        notes = "".join(f"<p>{_html(note)}</p>" for note in self.notes)
        return (
            '<div class="tex2jax_ignore mathjax_ignore">'
            f"<p><strong>{_html(self.title)}</strong></p>{table}{notes}</div>"
        )

    def _grid(self) -> tuple[list[list[str]], list[bool]]:
        """The header and rows as strings, and which columns hold text."""
        columns = range(len(self.header))
        is_text = [any(row and isinstance(row[column], str) for row in self.rows) for column in columns]
        left_out = [_GAP if name else "" for name in self.header]
        rows = [left_out if row is None else [_cell(value) for value in row] for row in self.rows]
        return [list(self.header), *rows], is_text


def plain(value: Any) -> Any:
    """Python's own numbers, lists and dicts in place of NumPy's numbers, arrays and tuples."""
    if hasattr(value, "tolist"):
        return value.tolist()
    if isinstance(value, Mapping):
        return {key: plain(item) for key, item in value.items()}
    return [plain(item) for item in value] if isinstance(value, list | tuple) else value


def without_table(notes: Iterable[str]) -> list[str]:
    """The notes for JSON and CSV, which have keys in the place of a printed table's marks."""
    notes = list(notes)
    for mark, key in _KEYS_FOR_MARKS.items():
        notes = [key + note.removeprefix(mark) if note.startswith(mark) else note for note in notes]
    return notes


def attributes(result: object, names: str) -> dict[str, Any]:
    """These attributes of a result, for its `to_dict`."""
    return {
        name: (without_table if name == "notes" else plain)(getattr(result, name)) for name in names.split()
    }


def records(columns: Mapping[str, Any]) -> list[dict[str, Any]]:
    """The rows of these columns, for `to_dict`."""
    return [dict(zip(columns, row, strict=True)) for row in zip(*map(plain, columns.values()), strict=True)]


class Printed(ABC):
    """Base of the results: prints `_table()` in a terminal and in a notebook.

    Declare a dataclass that inherits from it with `repr=False`.
    """

    @abstractmethod
    def to_dict(self) -> dict[str, Any]:
        """The result in Python's own types, as the command line writes it to JSON."""

    def to_string(self) -> str:
        """The result at length, as the command line prints it."""
        return "\n\n".join(table.text() for table in self._tables())

    @abstractmethod
    def _table(self) -> Table: ...

    def _tables(self) -> list[Table]:
        return [self._table()]

    def __repr__(self) -> str:
        return self._table().text()

    def _repr_html_(self) -> str:
        return self._table().html()
