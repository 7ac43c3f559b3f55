"""Groups and rules: as tables for the kernels, as counts of the models that obey them, and as stepwise moves."""

from collections import Counter
from collections.abc import Iterable, Iterator
from functools import lru_cache

import numpy as np

from fastsubset.arrays import Bytes, Flags, Floats, Ints
from fastsubset.data.encoding import Schema
from fastsubset.data.rules import NO_RULES, Decision, Rules
from fastsubset.kernels.subsets import IN, NEXT_IN_CIRCUIT, RuleTable
from fastsubset.stored import read_only


def rule_table(schema: Schema, rules: Rules, position: Ints) -> RuleTable:
    """For columns in the search order `position`. A rule is stated on the first columns of its terms."""
    n_columns, column_at = len(position), position.argsort()
    sibling, circuit = np.arange(n_columns), np.empty((n_columns, 2), np.int64)
    circuit[:], circuit[:, NEXT_IN_CIRCUIT] = 1, sibling
    members: dict[int, list[int]] = {}
    if len(schema.terms) < n_columns or rules.implications:
        for term, column in zip(schema.term_of.tolist(), column_at.tolist(), strict=True):
            members.setdefault(term, []).append(column)
    for columns in members.values():
        sibling[columns] = columns[1:] + columns[:1]
    pairs = [
        (2 * members[a][0] + held, 2 * members[b][0] + then)
        for (a, held), effects in rules.implications.items()
        for b, then in effects
    ]
    n_forced = int(np.isin(schema.term_of, rules.forced).sum()) if rules.forced else 0
    flexible = np.zeros(n_columns, np.uint8)
    return RuleTable(
        position, column_at, sibling, *implication_table(pairs, n_columns), circuit, flexible, n_forced
    )


def implication_table(implications: list[tuple[int, int]], n_columns: int) -> tuple[Ints, Ints]:
    """`RuleTable.rule_start` and `rule_effect` for these (decision, effect) pairs and their contrapositives."""
    if not implications:
        return np.zeros(2 * n_columns + 1, np.int64), np.empty(0, np.int64)
    pairs = np.array(
        sorted({*implications, *((effect ^ 1, decision ^ 1) for decision, effect in implications)})
    )
    return np.searchsorted(pairs[:, 0], np.arange(2 * n_columns + 1)), pairs[:, 1].copy()


def is_plain(rules: RuleTable) -> Flags:
    """For each column, whether no group or rule involves it."""
    return (rules.sibling == np.arange(len(rules.sibling))) & (np.diff(rules.rule_start[::2]) == 0)


def with_implied(rules: RuleTable, held: Flags) -> Bytes:
    """The models, a row each, that have the `held` columns, the forced ones, and all that enter with those."""
    decisions = np.repeat(np.arange(len(rules.rule_start) - 1), np.diff(rules.rule_start))
    needs = (decisions & rules.rule_effect & IN).astype(bool)
    sources = np.append(np.arange(len(rules.sibling)), decisions[needs] >> 1)
    targets = np.append(rules.sibling, rules.rule_effect[needs] >> 1)
    states = (held | (np.arange(len(rules.sibling)) < rules.n_forced)).astype(np.uint8)
    while (lacking := np.nonzero(states[:, sources] > states[:, targets]))[0].size:
        states[lacking[0], targets[lacking[1]]] = IN
    return states


# Counting under rules is hard in general. After this many branchings the rules left are ignored.
_BRANCHINGS = 2000
_HUGE = 1e150  # counts saturate here, so that products stay finite


def count_by_size(schema: Schema, rules: Rules, max_size: int) -> Floats:
    """counts[k] for k <= `max_size` columns, dependent or not. An upper bound if the rules are very tangled."""
    if rules == NO_RULES and len(schema.terms) == len(schema.columns):
        return _binomials(len(schema.columns), 1, max_size + 1).copy()
    counter = _ModelCounter(schema, rules, max_size)
    return counter.given(frozenset(range(len(schema.terms))), [(term, True) for term in rules.forced])


class _ModelCounter:
    def __init__(self, schema: Schema, rules: Rules, max_size: int) -> None:
        self.widths: list[int] = np.bincount(schema.term_of).tolist()
        self.rules, self.length, self.branchings = rules, max_size + 1, 0
        self.known: dict[frozenset[int], Floats] = {}
        self.neighbours: dict[int, set[int]] = {}
        for (term, _), effects in rules.implications.items():
            self.neighbours.setdefault(term, set()).update(other for other, _ in effects)

    def given(self, terms: frozenset[int], decisions: list[Decision], depth: int = 0) -> Floats:
        """The counts over `terms` once these decisions, and what they imply, are made."""
        counts, implied = np.zeros(self.length), self.rules.consequences(decisions)
        made = {term: held for term, held in implied if term in terms}
        size = sum(self.widths[term] for term, held in made.items() if held)
        if size >= self.length or any((term, not held) in implied for term, held in made.items()):
            return counts
        counts[size] = 1
        free: Counter[int] = Counter()
        for part in self._components(terms.difference(made)):
            pivot = max(part, key=lambda term: len(part & self.neighbours.get(term, set())))
            if (
                part.isdisjoint(self.neighbours.get(pivot, ()))
                or self.branchings > _BRANCHINGS
                or depth > 200
            ):
                free.update(self.widths[term] for term in part)
                continue
            if part not in self.known:
                self.branchings += 1
                without, within = (self.given(part, [(pivot, choice)], depth + 1) for choice in (False, True))
                self.known[part] = without + within
            counts = self._times(counts, self.known[part])
        for width, number in free.items():
            counts = self._times(counts, _binomials(number, width, self.length))
        return counts

    def _components(self, terms: frozenset[int]) -> Iterator[frozenset[int]]:
        """The connected parts of the graph of rules."""
        left = set(terms)
        while left:
            part = [left.pop()]
            for term in part:
                reached = left.intersection(self.neighbours.get(term, ()))
                left -= reached
                part += reached
            yield frozenset(part)

    def _times(self, a: Floats, b: Floats) -> Floats:
        return np.minimum(np.convolve(a, b)[: self.length], _HUGE)


@lru_cache(maxsize=32)
def _binomials(number: int, width: int, length: int) -> Floats:
    """The counts for `number` free terms of one width."""
    counts, ways = np.zeros(length), 1
    for chosen in range(min(number, (length - 1) // width) + 1):
        counts[chosen * width] = min(ways, _HUGE)
        ways = ways * (number - chosen) // (chosen + 1)
    return read_only(counts)


class MoveGroups:
    """The terms in input order, with those that require each other merged, since none could move alone."""

    def __init__(self, schema: Schema, rules: Rules) -> None:
        term_of = schema.term_of
        leader = np.arange(len(schema.terms))
        reach = {term: rules.closure([term]) for term in {a for a, _ in rules.requires}}
        for term, reached in reach.items():
            leader[term] = min(other for other in reached if term in reach.get(other, ()))
        self.of_term = np.cumsum(leader == np.arange(len(leader)))[leader] - 1

        self._rules, self.of_column = rules, self.of_term[term_of]
        self.widths = np.bincount(self.of_column)
        self.terms, self.columns = _Members(self.of_term), _Members(self.of_column)
        self.first_columns = self.columns.order[self.columns.starts[:-1]]
        self.group_widths = sorted(set(self.widths[self.widths > 1].tolist()))

        needs = self.of_term[np.array(rules.requires, dtype=np.int64).reshape(-1, 2)]
        self.needs = needs[needs[:, 0] != needs[:, 1]].T
        self.rivals = self.of_term[np.array(rules.exclusive, dtype=np.int64).reshape(-1, 2)].T
        self.plain = not (self.group_widths or rules.requires or rules.exclusive)
        self.forced = self.holding(rules.closure(rules.forced))
        self._barred = np.zeros(len(self.widths), dtype=bool)
        self._barred[self.rivals[0, self.rivals[0] == self.rivals[1]]] = True

    def holding(self, terms: Iterable[int]) -> Flags:
        """Marks the units of these terms."""
        held = np.zeros(len(self.widths), dtype=bool)
        held[self.of_term[list(terms)]] = True
        return held

    def needed_by(self, unit: int) -> Flags:
        """Marks the unit and all that it requires."""
        return self.holding(self._rules.closure(self.terms[unit]))

    def addable(self, held: Flags) -> Flags:
        allowed = ~(held | self._barred)
        if self.needs.size:
            allowed[self.needs[0, ~held[self.needs[1]]]] = False
        if self.rivals.size:
            allowed[self.rivals[::-1][held[self.rivals]]] = False
        return allowed

    def droppable(self, held: Flags) -> Flags:
        allowed = held & ~self.forced
        if self.needs.size:
            allowed[self.needs[1, held[self.needs[0]]]] = False
        return allowed


class _Members:
    """The members of each unit, as a list that is made when it is asked for."""

    def __init__(self, unit_of: Ints) -> None:
        self.order, self.starts = (
            np.argsort(unit_of, kind="stable"),
            np.append(0, np.bincount(unit_of).cumsum()),
        )

    def __getitem__(self, unit: int) -> list[int]:
        return list(self.order[self.starts[unit] : self.starts[unit + 1]].tolist())
