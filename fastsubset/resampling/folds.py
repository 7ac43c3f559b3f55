"""The `folds` option: which rows train and which are held out, and each training set as a problem."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from fastsubset.arrays import Floats, Ints
from fastsubset.checks import check_count
from fastsubset.data.columns import known_labels
from fastsubset.data.design import Design, read_design
from fastsubset.data.factors import level_counts, level_shares
from fastsubset.data.response import check_same_index
from fastsubset.linear.problem import (
    Moments,
    Problem,
    merge,
    problem_of,
    read_moments,
    reduce,
    sum_of_logs,
    whole_problem,
)
from fastsubset.optional import pd

Split: TypeAlias = tuple[Ints, Ints]
"""Positions of the training rows and of the held-out rows, among the rows that a design uses."""

_FORMS = (
    "a number of folds, a fold label for each row, the name of a column of such labels, a scikit-learn "
    "splitter, or a list of (train, test) pairs"
)


class Partition(Sequence[Split]):
    """Folds that each train on all the others. Training rows are listed on demand, to keep memory linear."""

    def __init__(self, held_out: list[Ints]) -> None:
        self.held_out = held_out

    def __len__(self) -> int:
        return len(self.held_out)

    def __getitem__(self, fold: int) -> Split:  # type: ignore[override]
        test = self.held_out[fold]
        return np.sort(np.concatenate([rows for rows in self.held_out if rows is not test])), test


def read_split_design(
    X: Any,
    y: Any,
    options: Mapping[str, Any],
    folds: Any,
    seed: int | None,
    *,
    caller: str,
    refuse: Collection[str],
    any_family: bool = False,
) -> tuple[Design, Sequence[Split]]:
    """`read_design` and `split_rows`, where `folds` may also name a column, which is then no predictor."""
    design = read_design(
        X, y, options, caller=caller, refuse=refuse, row_labels={"folds": folds}, any_family=any_family
    )
    with design.schema.blaming(design.n_rows):
        return design, split_rows(design, folds, seed)


def split_rows(design: Design, folds: Any, seed: int | None) -> Sequence[Split]:
    """The splits that `folds` describes: a count, labels, a splitter, or (train, test) pairs.

    Labels, splitters and pairs refer to the rows as the user gave them, dropped ones included.
    """
    seed = None if seed is None else check_count("seed", seed)
    if isinstance(folds, type):
        raise TypeError(f"folds must be {_FORMS}, not {folds!r}. Call it to make a splitter.")
    if folds is None or (np.isscalar(folds) and not isinstance(folds, str)):
        return _deal(design, folds, seed)
    in_input = design.in_input(np.arange(design.n_rows))
    if hasattr(folds, "get_n_splits"):
        folds = _ask_splitter(folds, design)
    elif not isinstance(folds, Iterable):
        raise TypeError(f"folds must be {_FORMS}, not {folds!r}.")
    if isinstance(folds, Iterator | list | tuple):
        folds = list(folds)
        if folds and isinstance(folds[0], tuple | list) and list(map(np.ndim, folds[0])) == [1, 1]:
            return _from_pairs(folds, in_input, design.table.n_rows)
    return Partition(rows_by_label(design, folds, "folds", _FORMS))


def _deal(design: Design, folds: Any, seed: int | None) -> Partition:
    count, n_rows = check_count("folds", folds, 2), design.n_rows
    if count > n_rows:
        raise ValueError(f"folds={count} is more than the {n_rows} rows to split.")
    shuffled = np.random.default_rng(seed).permutation(n_rows)
    if design.schema.coding.name == "gaussian":
        return Partition([np.sort(fold) for fold in np.array_split(shuffled, count)])
    # Dealt in the order of the response, or one fold could take every event and leave nothing to fit.
    ordered = shuffled[np.argsort(design.y[shuffled], kind="stable")]
    return Partition([np.sort(ordered[fold::count]) for fold in range(count)])


def rows_by_label(design: Design, labels: Any, option: str, forms: str) -> list[Ints]:
    """The rows in use that have each label. `option` gives a label for each row of the input, or names their column."""
    table, in_input = design.table, design.in_input(np.arange(design.n_rows))
    if isinstance(labels, str):
        column = known_labels(labels, table.labels, option)[0]
        labels = table.factor(table.labels.index(column)).codes
        for row in in_input[labels[in_input] < 0][:1]:
            raise table.cell_error(
                column, row, "a missing value", f"Every row needs a {option.removesuffix('s')}."
            )
    values = np.asarray(labels, dtype=object if isinstance(labels, list) else None)
    if values.shape != (table.n_rows,):
        raise ValueError(
            f"{option} must be {forms}. X has {table.n_rows} rows, but {option} has shape {values.shape}."
        )
    if isinstance(labels, pd.Series):
        check_same_index(labels.index, table.index, option)
    codes, distinct = pd.factorize(values[in_input], sort=True)
    if codes.min() < 0:
        raise ValueError(f"{option} has no label at position {in_input[codes.argmin()]}.")
    if len(distinct) < 2:
        raise ValueError(f"{option} gives every row the same label, and two or more are needed.")
    return np.split(np.argsort(codes, kind="stable"), np.bincount(codes).cumsum()[:-1])


def _ask_splitter(splitter: Any, design: Design) -> list[Any]:
    response = design.y
    if design.kept is not None:  # a dropped row gets a value that occurs, so that it starts no stratum
        response = np.full(design.table.n_rows, design.y[0])
        response[design.kept] = design.y
    try:
        return list(splitter.split(np.zeros((design.table.n_rows, 1)), response))
    except ValueError as error:
        hint = " Pass folds=splitter.split(X, y, groups)." if "'groups'" in str(error) else ""
        raise ValueError(f"folds={splitter!r} cannot split these rows: {error}{hint}") from error


def _from_pairs(pairs: list[Any], in_input: Ints, n_given: int) -> Sequence[Split]:
    position = np.full(n_given, -1)
    everything = position[in_input] = np.arange(len(in_input))

    def among_used(given: Any) -> Ints:
        try:
            found = position[np.asarray(given)] if len(given) else position[:0]
        except IndexError as error:
            raise ValueError(f"folds must hold positions among the {n_given} rows of X: {error}.") from error
        return found[found >= 0]

    splits = [(among_used(train), among_used(test)) for train, test in pairs]
    splits = [(train, test) for train, test in splits if len(test)]
    if not splits or not all(len(train) for train, _ in splits):
        raise ValueError(f"folds leaves no rows to {'train on in one split' if splits else 'hold out'}.")
    held_out = [test for _, test in splits]
    covers = (np.concatenate(parts) for parts in (held_out, *splits))
    return Partition(held_out) if all(np.array_equal(np.sort(c), everything) for c in covers) else splits


class Fold(NamedTuple):
    training: Problem
    held_out: Moments

    def rows(self) -> Floats:
        """Rows with the weighted cross products of the held-out ones, in the units of the training factor."""
        moments = self.held_out
        between = math.sqrt(moments.weight) * (moments.shift - self.training.mean + moments.offset)
        return np.vstack([moments.root, between]) / self.training.scale

    def mean_error(self, squares: Floats | float, unit: float) -> Floats | float:
        """From a sum of squares of `rows` to their weighted mean, with the response in that unit."""
        return squares * (self.training.scale[-1] / unit / math.sqrt(self.held_out.weight)) ** 2


def read_folds(design: Design, splits: Sequence[Split]) -> tuple[Problem, Iterator[Fold]]:
    """The problem on all rows, and the folds. Those of a partition come from one reading of the rows.

    Held-out rows of a level that the training rows lack get the mean effect of those rows.
    """
    if not isinstance(splits, Partition):
        return reduce(design), (
            Fold(reduce(design, train), read_moments(after_training(design, train), test))
            for train, test in splits
        )
    tests = [read_moments(design, rows) for rows in splits.held_out]
    whole = whole_problem(design, merge(tests, design.intercept).copy())

    def folds() -> Iterator[Fold]:
        trainings = _all_but_one(tests, [], design.intercept)
        totals = _counts(design, np.arange(design.n_rows))
        for at, (rows, training, test) in enumerate(zip(splits.held_out, trainings, tests, strict=True)):
            if np.any((_counts(design, rows) == totals) & (totals > 0)):
                test = read_moments(after_training(design, splits[at][0]), rows)
            logs = whole.sum_log_weights - sum_of_logs(
                None if design.weights is None else design.weights[rows]
            )
            yield Fold(problem_of(design, training.copy(), design.n_rows - len(rows), logs), test)

    return whole, folds()


def _counts(design: Design, rows: Ints) -> Ints:
    """How many of these rows have each level of each factor."""
    positions = design.in_input(rows)
    return np.concatenate([[0], *(level_counts(factor, positions) for factor in design.factors)])


def after_training(design: Design, train: Ints) -> Design:
    """The design as a fit to the rows `train` would encode it."""
    levels, positions = design.schema.encoder.levels, design.in_input(train)
    weights = None if design.weights is None else design.weights[train]
    shares = {f.label: level_shares(f, levels[f.label], positions, weights) for f in design.factors}
    return design if all(each.all() for each in shares.values()) else design.averaging(shares)


def rows_of_unseen_levels(design: Design, train: Ints) -> Ints:
    """Those that have a level which the rows `train` lack."""
    positions, every = design.in_input(train), design.in_input(np.arange(design.n_rows))
    return np.flatnonzero(
        np.any([level_counts(f, positions)[f.codes[every]] == 0 for f in design.factors], axis=0)
    )


def _all_but_one(folds: Sequence[Moments], outside: list[Moments], centre: bool) -> Iterator[Moments]:
    """Halving keeps leave-one-out at n log n merged sets, not n²."""
    if len(folds) == 1:
        yield outside[0]
        return
    left, right = folds[: len(folds) // 2], folds[len(folds) // 2 :]
    yield from _all_but_one(left, [merge([*outside, *right], centre)], centre)
    yield from _all_but_one(right, [merge([*outside, *left], centre)], centre)
