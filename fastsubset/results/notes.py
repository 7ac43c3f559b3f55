"""The sentences that results print under their tables, and the lists of terms within them."""

from __future__ import annotations

import math
from collections.abc import Collection, Hashable, Sequence
from decimal import ROUND_CEILING, Context
from typing import TYPE_CHECKING

from fastsubset.data.rows import Blame, missing_by_column
from fastsubset.linear.criteria import Criteria
from fastsubset.printing import LONGEST_LIST, column_listing, counted, joined, labels, listing
from fastsubset.results.ranking import STEPWISE, Ranking
from fastsubset.subsets.criteria import criterion_label
from fastsubset.subsets.request import Outcome

if TYPE_CHECKING:
    from fastsubset.data.encoding import Schema
    from fastsubset.linear.fit import FitData
    from fastsubset.results.model import Model

TITLES = {
    "exhaustive": "Best subsets",
    "pruned": "Best subsets",
    "forward": "Forward selection",
    "backward": "Backward elimination",
    "both": "Stepwise selection",
}
STOPS = {
    "time_limit": "Stopped by time_limit",
    "tolerance": "Stopped by tolerance",
    "interrupt": "Interrupted",
    None: "Not finished",
}
_MAX_DEPENDENCIES = 4


def variant(basis: FitData) -> str:
    """What a title says of fits other than plain least squares."""
    if basis.criteria.ridge:
        return f" with ridge={basis.criteria.ridge:g}"
    return "" if basis.schema.coding.name == "gaussian" else f" ({basis.schema.coding.name})"


def chosen(ranking: Ranking) -> list[str]:
    """How the default choice was made, and whether a size limit may have decided it."""
    criteria, searched_by, max_size = ranking.criteria, ranking.outcome.criterion, ranking.outcome.max_size
    if ranking.default is None:
        return [ranking.why_none(ranking.default_criterion)]
    if thresholds := ranking.outcome.thresholds:
        rules = zip(("p_enter", "p_remove"), thresholds, ("backward", "forward"), strict=True)
        levels = " and ".join(
            f"{name}={level:g}" for name, level, unused in rules if ranking.outcome.method != unused
        )
        limited = at_max_size(ranking) if ranking.sizes[0] == max_size else []
        return [f"* marks the model at which the tests stopped, with {levels}.", *limited]
    if searched_by is None and len(ranking.leaders) == 1:
        return ["* marks the best of these."]
    notes = [f"* marks the best of these by {criterion_label(ranking.default_criterion)}."]
    size = ranking.sizes[ranking.default]
    if criteria.wide and (searched_by is None or max_size is None):
        limit = ranking.default_max_size
        notes.append(
            f"With so many columns for {counted(criteria.n, 'row')}, the default choice is ebic "
            f"over sizes up to {limit} ({'n/log n' if limit == criteria.size_cap() else 'the smallest here'})"
            f"{', and the winner sits at that limit' if size == limit else ''}."
        )
    # With groups, the largest size that max_size allows may be below it.
    largest = (
        max(ranking.outcome.gaps, default=size)
        if ranking.outcome.method in ("exhaustive", "pruned")
        else max_size
    )
    return notes + (at_max_size(ranking) if size == largest else [])


def within(outcome: Outcome) -> list[str]:
    """Whether the models are all those within the distance asked for."""
    if outcome.within is None:
        return []
    distance = f"within {outcome.within:g} of the best"
    if outcome.capped and outcome.stopped_by in ("time_limit", "interrupt"):
        return [f"{STOPS[outcome.stopped_by]}, so more models than these may be {distance}."]
    if outcome.capped:
        return [f"More models than these are {distance}: n_best={len(outcome.subsets)} cut the list short."]
    return [f"These are all the models {'found ' * any(outcome.gaps.values())}{distance}."]


def at_max_size(ranking: Ranking) -> list[str]:
    """For a winner of the largest size searched: says so if `max_size` kept larger models out."""
    criteria, max_size = ranking.criteria, ranking.outcome.max_size
    if max_size is None or max_size >= criteria.n_free + criteria.n_forced:
        return []
    return [f"The winner sits at max_size={max_size}, so a larger model may be better."]


def path(moves: Sequence[tuple[str, Hashable]], tried: int | None) -> list[str]:
    """What a stepwise search did."""
    if tried is None:
        return []
    return [
        f"Tried {counted(tried, 'model')}. Moves: {listing([f'{s}{term}' for s, term in moves]) or 'none'}."
    ]


def rounded_up(bound: float) -> float:
    """To three digits, so that the printed bound is still true."""
    return float(Context(prec=3, rounding=ROUND_CEILING).create_decimal(f"{bound:.12g}"))


def percent(gap: float) -> str:
    """A gap, as tables and sentences both give it."""
    return f"{rounded_up(100 * gap):g}%"


def proof(outcome: Outcome, gap: float, criteria: Criteria) -> str:
    """What a search proved."""
    if outcome.method in STEPWISE:
        return "Not exact: a stepwise search proves nothing, and other subsets may fit better."
    if gap == 0:
        among = "of each size" if outcome.criterion is None else "over the sizes searched"
        return f"Exact: these are proved to be the best admissible models {among}."

    def sizes_with(size_gap: float) -> list[int]:
        return sorted(size for size, value in outcome.gaps.items() if value == size_gap)

    sentence = f"{STOPS[outcome.stopped_by]}, so not exact: the largest gap is {percent(gap)}"
    if (widest := sizes_with(gap)) and outcome.criterion is None:
        sentence += f", among the models of size {listing(widest, 40)}"
    if gap >= 1:
        sentence += ". Other models may be better by any amount."
    else:
        loss = criteria.loss.replace("rss", "RSS")
        sentence += f". No other model beats these by more than that share of the {loss}."
    if (proved := sizes_with(0)) and outcome.criterion is None:
        sentence += f" Sizes proved exactly: {listing(proved, 40)}."
    return sentence


def forced(terms: Sequence[Hashable]) -> list[str]:
    """The line that stands for the forced terms, which tables leave out."""
    return [f"Forced into every model, and not listed above: {listing(terms)}."] if terms else []


def aliased(columns: Sequence[Hashable], where: str = "") -> list[str]:
    """The columns of a model's terms that its fit leaves out."""
    if not columns:
        return []
    return [f"Left out{where} as aliased, since earlier columns determine them: {column_listing(columns)}."]


def dependencies(named: Sequence[Sequence[Hashable]], criteria: Criteria) -> list[str]:
    """The constant columns, and the first few sets of dependent ones."""
    constant = [columns[0] for columns in named if len(columns) == 1]
    sets = [columns for columns in named if len(columns) > 1]
    notes = []
    if constant:
        notes.append(f"{'Constant' if criteria.intercept else 'Zero'} columns: {listing(constant)}.")
    notes += [f"Linearly dependent: {column_listing(columns)}." for columns in sets[:_MAX_DEPENDENCIES]]
    if len(sets) > _MAX_DEPENDENCIES:
        notes.append(f"There are {len(sets):,} such sets in all; see `dependencies`.")
    return notes


def full_width(schema: Schema) -> int:
    """The columns that a title counts: those of the model with every term."""
    return len(schema.columns) - len(schema.spare)


def dropped(rows: Sequence[Hashable], dropped_by: Blame) -> list[str]:
    """The rows that `missing="drop"` left out, and the columns to blame."""
    blame = f" Values are missing in {missing_by_column(dropped_by)}." if dropped_by else ""
    return (
        [f"Dropped {counted(len(rows), 'row')} with missing values: {listing(rows, 40)}.{blame}"]
        if rows
        else []
    )


_WIDTH, _FEW_ROWS = 50, 20


def term_lists(
    models: Sequence[Model], marked: Collection[int] = (), *, ranked: bool = False, whole: bool = False
) -> list[str]:
    """Each model's terms but the forced ones.

    Long lists share their start, so cutting them would make them look alike. Such a model is written as a change
    to the one above, or to the first if they are `ranked`. The `marked` ones get more room.
    """
    if not models:
        return []
    basis = models[0]._basis
    names, forced = labels(basis.schema.terms), basis.rules.forced
    free = [model._term_positions.difference(forced) for model in models]
    longest = math.inf if whole else LONGEST_LIST

    def written(terms: set[int]) -> str:
        return joined([names[term] for term in sorted(terms)], longest)

    lists = []
    for row, terms in enumerate(free):
        text = written(terms) or ("(forced only)" if forced else "(none)")
        room = longest if whole or row in marked else _WIDTH * (2 if len(models) <= _FEW_ROWS else 1)
        if row and len(text) > room:
            other, words = (free[0], "as the first") if ranked else (free[row - 1], "as above")
            changes = (("+", terms - other), ("-", other - terms))
            change = " ".join([words, *(f"{sign} {written(some)}" for sign, some in changes if some)])
            text = min(text, change, key=len)
        lists.append(text)
    return lists
