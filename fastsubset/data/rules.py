"""From `exclude`, `groups`, `include`, `requires` and `exclusive` to terms and rules about them."""

from __future__ import annotations

from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from fastsubset.arrays import Ints
from fastsubset.data.columns import known_labels, plain
from fastsubset.data.encoding import Schema
from fastsubset.data.options import Settings
from fastsubset.stored import Frozen

Decision: TypeAlias = tuple[int, bool]
"""A term, and whether it is in the model."""


@dataclass(frozen=True)
class Rules(Frozen):
    """Which sets of terms are admissible. Terms are given by their position in `Schema.terms`."""

    forced: tuple[int, ...] = ()
    requires: tuple[tuple[int, int], ...] = ()
    """(a, b): a may enter only with b."""
    exclusive: tuple[tuple[int, int], ...] = ()
    """(a, b): never both. (a, a) bars a term that requires an excluded one."""

    @cached_property
    def implications(self) -> dict[Decision, list[Decision]]:
        """What each decision implies directly."""
        implied: dict[Decision, list[Decision]] = {}
        for pairs, consequence in ((self.requires, True), (self.exclusive, False)):
            for a, b in pairs:
                implied.setdefault((a, True), []).append((b, consequence))
                implied.setdefault((b, not consequence), []).append((a, False))
        return implied

    def consequences(self, decisions: Iterable[Decision]) -> dict[Decision, Decision | None]:
        """These decisions and all that follows from them, each with its cause. They may contradict each other."""
        causes: dict[Decision, Decision | None] = dict.fromkeys(decisions)
        for decision in (pending := list(causes)):
            new = [effect for effect in self.implications.get(decision, ()) if effect not in causes]
            causes.update(dict.fromkeys(new, decision))
            pending += new
        return causes

    def closure(self, terms: Iterable[int]) -> set[int]:
        """These terms and all that they require."""
        if not self.requires:
            return set(terms)
        return {term for term, held in self.consequences((term, True) for term in terms) if held}


NO_RULES = Rules()


class Grouping(NamedTuple):
    group_of: Mapping[Hashable, Hashable]
    excluded: Collection[Hashable]
    """Inputs, and the groups that are left empty."""


def read_grouping(labels: Sequence[Hashable], settings: Settings) -> Grouping:
    """`labels` are the candidate inputs."""
    if not settings.groups and _is_empty(settings.exclude):
        return Grouping({}, ())
    known = dict.fromkeys(labels)
    members = {
        plain(name): known_labels(given, known, "groups") for name, given in (settings.groups or {}).items()
    }
    group_of: dict[Hashable, Hashable] = {}
    for name, group in members.items():
        if not group:
            raise ValueError(f"The group {name!r} has no columns.")
        if name in known and name not in group:
            raise ValueError(f"The group {name!r} has the name of a column outside it. Rename the group.")
        for label in group:
            if group_of.setdefault(label, name) != name:
                raise ValueError(f"Column {label!r} is in two groups, {group_of[label]!r} and {name!r}.")
    excluded: set[Hashable] = set()
    for label in known_labels(settings.exclude, known | members, "exclude"):
        excluded.update(members.get(label, [label]))
    excluded.update([name for name, group in members.items() if excluded.issuperset(group)])
    return Grouping(group_of, excluded)


def assign_terms(sources: Sequence[Hashable], grouping: Grouping) -> tuple[tuple[Hashable, ...], Ints]:
    """The terms, each where its first column is, and the term of each column."""
    group_of = grouping.group_of
    if not group_of and len(set(sources)) == len(sources):
        return tuple(sources), np.arange(len(sources))
    position: dict[Hashable, int] = {}
    term_of = [position.setdefault(group_of.get(label, label), len(position)) for label in sources]
    return tuple(position), np.array(term_of, dtype=np.int64)


def read_rules(schema: Schema, settings: Settings, excluded: Collection[Hashable]) -> Rules:
    if _is_empty(settings.include) and settings.requires is None and settings.exclusive is None:
        return NO_RULES
    position: dict[Hashable, int | None] = {**schema.term_positions, **dict.fromkeys(excluded)}
    forced = set()
    for label in known_labels(settings.include, position, "include"):
        if (term := position[label]) is None:
            raise ValueError(f"{label!r} is both included and excluded.")
        forced.add(term)

    requires, exclusive = set(), _exclusive_pairs(settings.exclusive, position, schema)
    for label, given in (settings.requires or {}).items():
        term = position[known_labels([label], position, "requires")[0]]
        for need in known_labels(given, position, "requires"):
            other = position[need]
            if term is None or other == term:
                continue
            if other is None:
                exclusive.add((term, term))
            else:
                requires.add((term, other))
    rules = Rules(tuple(sorted(forced)), tuple(sorted(requires)), tuple(sorted(exclusive)))
    _check_satisfiable(rules, schema.terms)
    return rules


def companions(schema: Schema, rules: Rules, source: Hashable) -> set[Hashable]:
    """The inputs, or the formula's terms, that are in every admissible model which has `source`."""
    terms = rules.closure([schema.term_positions[source], *rules.forced])
    return {schema.sources[j] for j in np.flatnonzero(np.isin(schema.term_of, list(terms)))}


def _exclusive_pairs(
    lists: Any, position: Mapping[Hashable, int | None], schema: Schema
) -> set[tuple[int, int]]:
    if lists is None:
        return set()
    pairs: set[tuple[int, int]] = set()
    for given in lists if _is_list(lists) else [None]:
        if not _is_list(given):
            raise TypeError(f'exclusive must be a list of lists such as [["x", "log_x"]], not {lists!r}.')
        labels = known_labels(given, position, "exclusive")
        terms = [term for label in labels if (term := position[label]) is not None]
        for a, b in combinations(sorted(terms), 2):
            if a == b:
                raise ValueError(f"exclusive lists two parts of {schema.terms[a]!r}, which enter together.")
            pairs.add((a, b))
    return pairs


def _is_empty(labels: Any) -> bool:
    return isinstance(labels, tuple | list) and not labels


def _is_list(value: Any) -> bool:
    return isinstance(value, Iterable) and not isinstance(value, str | Mapping)


def _check_satisfiable(rules: Rules, terms: Sequence[Hashable]) -> None:
    """Some model is admissible exactly when the forced terms, with all that they require, are."""
    reason: dict[int, str] = {}
    for (term, held), cause in rules.consequences((term, True) for term in rules.forced).items():
        if held:
            name = repr(terms[term])
            reason[term] = f"{reason[cause[0]]} and requires {name}" if cause else f"{name} is included"
    for a, b in rules.exclusive:
        if a == b and a in reason:
            raise ValueError(f"No model obeys the rules: {reason[a]}, which requires an excluded term.")
        if a in reason and b in reason:
            raise ValueError(
                f"No model obeys the rules: {reason[a]}, {reason[b]}, "
                f"and {terms[a]!r} and {terms[b]!r} are exclusive."
            )
