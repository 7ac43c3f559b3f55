"""Run the command, and turn whatever goes wrong into one line and an exit status."""

from __future__ import annotations

import contextlib
import io
import os
import sys
import warnings
from argparse import Namespace
from collections.abc import Iterator, Sequence
from functools import partial
from textwrap import fill
from typing import Any

import fastsubset
from fastsubset.cli.commands import ANALYSES, Analysis
from fastsubset.cli.output import Rows, as_csv, as_json, check_can_save, save_plot
from fastsubset.cli.parser import UsageError, parse_arguments
from fastsubset.optional import require
from fastsubset.printing import LINE_WIDTH, Table, without_table

_FAILED, _MISUSED = 1, 2
_INTERRUPTED, _PIPE_CLOSED = 130, 141  # 128 plus the signal, as shells report them
_PATIENCE = 10  # seconds for a scheduler to answer


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command line on `argv`, by default the process's own, and return its exit status."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A label that the terminal lacks must not cost the result.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_: _say("warning", str(message))
            return _run(*parse_arguments(sys.argv[1:] if argv is None else argv))
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or Python's last flush fails again
        return _PIPE_CLOSED
    except KeyboardInterrupt:
        _say("error", "interrupted before any result")
        return _INTERRUPTED
    except OSError as error:
        _say("error", f"{error.filename}: {error.strerror}" if error.filename else str(error))
    except (ValueError, ImportError, MemoryError) as error:
        _say("error", str(error) or "out of memory")
        return _MISUSED if isinstance(error, UsageError) else _FAILED
    return _FAILED


def _run(command: str, arguments: Namespace) -> int:
    from fastsubset.cli.inputs import build_call, load_new_rows, load_table, predict_rows

    analysis, given = ANALYSES[command], vars(arguments)
    if "plot" in given:
        check_can_save(arguments.plot)
    keywords = {name: given[name] for flags in analysis.flags.values() for name in flags if name in given}
    if arguments.example and "criterion" not in keywords:
        keywords = {**analysis.example, **keywords}
    table = load_table(arguments, analysis.quadratic_example)
    call, predictors = build_call(table, arguments, keywords, analysis.needs_response)
    new = None
    if "predict" in given:  # read now, not after a long search
        with _explained("--predict: "):
            new = load_new_rows(arguments, table, predictors)

    status = 0
    try:
        with _explained(numbering=table.numbering), _connected(call) as call:
            result = (analysis.compute or getattr(fastsubset, command.replace("-", "_")))(**call)
    except KeyboardInterrupt as interrupt:
        result, status = getattr(interrupt, "result", None), _INTERRUPTED
        if result is None:
            raise

    notes, predictions = table.notes + (table.numbering if result.dropped_rows else []), None
    if new is not None:
        with _explained("--predict: ", new.numbering):
            predictions = predict_rows(result.best() if hasattr(result, "best") else result, new, arguments)
        notes += [f"--predict: {note}" for note in new.notes]
    try:
        if "plot" in given:
            style = {name.removeprefix("plot_"): given[name] for name in analysis.plot or () if name in given}
            with _explained("--plot failed: "):
                save_plot(partial(result.plot, **style), arguments.plot)
    finally:  # a picture that fails must not cost the result
        _report(analysis, result, arguments.format, notes, predictions)
    return status


def _report(analysis: Analysis, result: Any, form: str, reading: list[str], predictions: Rows | None) -> None:
    notes = [*reading, *without_table(result.notes)]
    if form == "table":
        blocks = ["\n".join(fill(note, LINE_WIDTH) for note in reading), result.to_string()]
        if predictions:
            blocks.append(
                Table("Predictions", [*predictions[0]], [[*row.values()] for row in predictions]).text()
            )
        text = "\n\n".join(filter(None, blocks)) + "\n"
    elif form == "json":
        extra = {"predictions": predictions} if predictions else {}
        text = as_json({**result.to_dict(), "notes": notes, **extra})
    else:
        text = as_csv(predictions or analysis.rows(result))
        for note in notes:  # the file itself has no place for them
            _say("note", note)
    sys.stdout.write(text)
    sys.stdout.flush()


@contextlib.contextmanager
def _explained(lead: str = "", numbering: Sequence[str] = ()) -> Iterator[None]:
    """Make the library's refusals errors of the command, which say where they arose."""
    from concurrent.futures import BrokenExecutor

    try:
        yield
    except (ValueError, TypeError, BrokenExecutor) as error:
        words = [f"{lead}{error}", *(numbering if isinstance(error, fastsubset.CellError) else ())]
        raise ValueError(" ".join(words)) from error


@contextlib.contextmanager
def _connected(call: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """`call`, with an executor of the Dask scheduler in place of its address, if it has one."""
    if "executor" not in call:
        yield call
        return
    distributed, address = require("distributed", "dask"), call["executor"]
    try:
        client = distributed.Client(address, timeout=_PATIENCE, set_as_default=False)
    except (OSError, ValueError, TypeError) as error:
        raise ValueError(f"No Dask scheduler answers at {address!r}: {error}") from error
    with contextlib.closing(client):
        yield {**call, "executor": client.get_executor()}


def _say(kind: str, message: str) -> None:
    print(f"fastsubset: {kind}: {' '.join(message.splitlines())}", file=sys.stderr)
