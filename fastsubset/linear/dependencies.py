"""Finding the sets of columns that are linearly dependent, and telling the kernels of them."""

from typing import NamedTuple

import numpy as np

from fastsubset.arrays import Bytes, Flags, Floats, Ints
from fastsubset.kernels.aliasing import dependence_angle
from fastsubset.kernels.qr import EPS, Space, qr_workspace_for
from fastsubset.kernels.subsets import IN, LOAD, NEXT_IN_CIRCUIT, OUT
from fastsubset.linear.problem import Problem
from fastsubset.subsets.rules import implication_table, is_plain

SAME_SPAN = 1e-7
"""Spans that differ by no larger an angle, and only through rounding in float64, are the same."""

# A column whose variance, in units of its tolerance, is above this is close to being dependent.
_NEARLY_DEPENDENT = 1e-8
# A dependent set with a wider angle than this holds a column that the others do not reproduce.
_ANOTHER_SPAN = 1e-3


class Dependencies(NamedTuple):
    """Columns are given by their position in the input."""

    angles: dict[tuple[int, ...], float]
    """Each dependent set, with the angle by which a span turns when one of its columns stands in for another."""
    interchangeable: frozenset[tuple[int, ...]]
    """The sets in which that leaves the same span, so that the models tie."""
    original: Ints
    """For each column the first that equals it, but for scale and sign."""
    entangled: Flags
    """The columns that can be part of a dependency."""
    loose: Flags
    """Those whose dependency is only approximate."""


def find_dependencies(space: Space, spread: Floats, float64_tolerance: Floats) -> Dependencies:
    """Each column outside a basis with those that reproduce it, unless that is only for want of rows.

    `spread` is the root of the diagonal of (X'X)^-1 for the basis, and zero for the other columns. Both vectors
    are in search order.
    """
    factor, tolerance, position = space.factor, space.tolerance, space.rules.position
    # Ill-conditioned columns beside a dependency magnify what it lacks of being exact.
    same_span = min(max(10 * SAME_SPAN / max(float(np.linalg.norm(spread)), 1.0), 8 * EPS), SAME_SPAN)
    sets, original, is_constant = _constants_and_copies(space, np.minimum(float64_tolerance, same_span))
    is_copy = original != np.arange(len(original))
    basis, outside = np.flatnonzero(spread), ~is_copy & ~is_constant
    outside[original[basis]] = False
    redundant = np.flatnonzero(outside)
    interchangeable = set(sets)

    orthogonal, triangle = np.linalg.qr(factor[:, basis])
    coefficients = np.abs(np.linalg.solve(triangle, orthogonal.T) @ factor[:, redundant])
    # What leaving each column out would add to the residual, against what rounding can.
    needs = coefficients / spread[basis, None]
    needed = needs > tolerance[redundant] + tolerance[basis] @ coefficients
    wide = len(factor) <= len(position)
    most = len(basis) // 2 if wide else len(basis)
    qr, in_float64 = qr_workspace_for(space), space._replace(tolerance=float64_tolerance)
    is_narrow, loose = (float64_tolerance < tolerance).any(), np.zeros(len(position), bool)
    # Of the copies, only those that differ by a fair share of the tolerance can add up to more.
    rough = 0.1 * tolerance.min()
    copies = [at for named, angle in sets.items() if angle > rough for at in named]
    uses = np.bincount(space.rules.column_at[copies], minlength=len(position))
    for at in np.flatnonzero(needed.sum(axis=0) <= most):
        ranked, count = original[basis[np.argsort(-needs[:, at])]], int(needed[:, at].sum())
        # A basis that is itself nearly dependent hides some that are needed. The sets become rules, so each is tested.
        while True:
            columns = np.append(np.sort(ranked[:count]), redundant[at])
            if (angle := dependence_angle(space, qr, columns)) >= 0 or count == most:
                break
            count = min(count + 1 + count // 4, most)
        if angle >= 0:
            sets[named := tuple(sorted(position[columns].tolist()))] = angle
            uses[columns] += 1
        if 0 <= angle <= same_span and not (is_narrow and dependence_angle(in_float64, qr, columns) < 0):
            interchangeable.add(named)
        else:
            loose[columns] = True
    if (uses > 1).any():  # dependencies that overlap can combine into one that misses the tolerance
        values = np.linalg.svd(factor[:, :-1][:, uses > 0] / tolerance[uses > 0], compute_uv=False)
        if ((values > 0.5) & (values**2 * _NEARLY_DEPENDENT < 1)).any():
            loose[uses > 0] = True
    loose[original[(spread * tolerance) ** 2 > _NEARLY_DEPENDENT]] = True

    entangled = loose | outside | is_constant | wide | (uses > 0)
    entangled[original[is_copy]] = entangled[original[basis[needed.any(axis=1)]]] = True
    by_position = original[space.rules.column_at]
    return Dependencies(
        dict(sorted(sets.items())),
        frozenset(interchangeable),
        position[by_position],
        entangled[by_position],
        loose[by_position],
    )


def find_copies(space: Space, float64_tolerance: Floats) -> Dependencies:
    """Only the dependencies that one reading of wide data shows. Any column may be part of others."""
    sets, original, _ = _constants_and_copies(space, np.minimum(float64_tolerance, SAME_SPAN))
    originals, every = space.rules.position[original[space.rules.column_at]], np.ones(len(original), bool)
    return Dependencies(dict(sorted(sets.items())), frozenset(sets), originals, every, ~every)


def _constants_and_copies(
    space: Space, tolerance: Floats
) -> tuple[dict[tuple[int, ...], float], Ints, Flags]:
    """Their sets with their angles; and in search order each column's original, and whether it is constant.

    Copies have the same projection on any direction, but for its sign, so sorting brings them together.
    """
    columns, position = space.factor[:, :-1], space.rules.position
    projections = np.cos(np.arange(len(columns)) ** 2.0) @ columns
    order = np.argsort(np.abs(projections))
    apart = np.diff(np.abs(projections[order]), prepend=-np.inf) > np.sqrt(len(columns)) * tolerance[order]
    original = np.empty_like(order)
    first_of_run = np.minimum.reduceat(position[order], np.flatnonzero(apart))
    original[order] = space.rules.column_at[first_of_run[apart.cumsum() - 1]]
    suspects = np.flatnonzero(original != np.arange(len(order)))
    signs = np.sign(projections[suspects] * projections[original[suspects]])
    distance = np.zeros(len(order))
    distance[suspects] = np.linalg.norm(columns[:, suspects] - signs * columns[:, original[suspects]], axis=0)
    differ = suspects[(distance[suspects] > tolerance[suspects]) | (signs == 0)]
    original[differ] = differ
    is_constant, is_copy = projections == 0, original != np.arange(len(original))
    is_constant[is_constant] = ~columns[:, is_constant].any(axis=0)
    sets: dict[tuple[int, ...], float] = {(at,): 0.0 for at in position[is_constant].tolist()}
    pairs = zip(position[original[is_copy]].tolist(), position[is_copy].tolist(), strict=True)
    sets.update(zip(pairs, np.maximum(distance[is_copy], EPS / 2).tolist(), strict=True))
    return sets, original, is_constant


def with_aliasing(problem: Problem, space: Space, found: Dependencies, forced_are_dependent: bool) -> Space:
    """Say which columns a model can have aliased. A free term of one column that nothing requires just leaves."""
    schema, rules = problem.schema, problem.rules
    is_forced = np.isin(schema.term_of, rules.forced)
    stays = np.bincount(schema.term_of) > 1
    stays[[required for _, required in rules.requires]] = True
    flexible = found.entangled & stays[schema.term_of] & ~is_forced
    if forced_are_dependent or flexible.any():
        flexible |= found.entangled & is_forced
    # A spare column is tested after the other columns of its input.
    turn = np.arange(len(is_forced), dtype=np.float64)
    if schema.spare:
        last = {source: at for at, source in enumerate(schema.sources)}
        turn[list(schema.spare)] = [last[schema.sources[at]] + 0.5 for at in schema.spare]
    order = np.argsort(turn, kind="stable")
    loose = found.loose[order] & (found.loose & flexible).any()
    return space._replace(
        alias_order=space.rules.column_at[order[found.entangled[order]]],
        rules=space.rules._replace(flexible=flexible[space.rules.position].astype(np.uint8)),
        loose=space.rules.column_at[order[loose]],
        aliasing=bool(flexible.any()),
    )


def next_copies(space: Space, found: Dependencies) -> dict[int, int]:
    """For each free column outside any group or rule, the next such column in the input that is a copy of it."""
    free = np.flatnonzero(
        (is_plain(space.rules) & (np.arange(len(space.rules.sibling)) >= space.rules.n_forced))[
            space.rules.column_at
        ]
    )
    free = free[np.argsort(found.original[free], kind="stable")]
    same = np.diff(found.original[free]) == 0
    return dict(zip(free[:-1][same].tolist(), free[1:][same].tolist(), strict=True))


def avoid_dependencies(
    space: Space, root: Bytes, found: Dependencies, only_first: bool, with_copies: bool
) -> tuple[Space, Bytes]:
    """Add rules against the dependent sets that make a model redundant, and unless `with_copies` put those out.

    Models that hold all but one column of such a set have the same span, whichever is left out. They tie, and
    the one without the last column wins. With `only_first` the others are ruled out too: with ten sets there would
    be millions.
    """
    decisions = np.repeat(np.arange(len(space.rules.rule_start) - 1), np.diff(space.rules.rule_start))
    implications = list(zip(decisions.tolist(), space.rules.rule_effect.tolist(), strict=True))
    root, circuit, plain = root.copy(), space.rules.circuit.copy(), is_plain(space.rules)
    left_out = set(() if with_copies else next_copies(space, found).values())
    root[space.rules.column_at[list(left_out)]] = OUT
    for positions in filter(left_out.isdisjoint, found.angles):
        columns = space.rules.column_at[list(positions)]
        free = columns[root[columns] != IN]
        # A column that only tips the others into dependence is not made redundant by them.
        tipped = found.angles[positions] > _ANOTHER_SPAN and space.rules.flexible[columns].any()
        if tipped or space.rules.flexible[free].all():
            continue
        if len(columns) > 2 and (circuit[columns, NEXT_IN_CIRCUIT] != columns).any():
            continue  # a column can be in one ring only; the refit still turns these away
        yields = only_first and positions in found.interchangeable and plain[free].all()
        if len(columns) > 2:
            circuit[columns, NEXT_IN_CIRCUIT] = np.roll(columns, -1)
            circuit[free[-1], LOAD] += yields
        elif yields or len(columns) == 1:
            root[free[-1]] = OUT
        else:
            implications.append((2 * columns[0] + IN, 2 * columns[-1] + OUT))
    start, effect = implication_table(implications, len(root))
    return space._replace(
        rules=space.rules._replace(rule_start=start, rule_effect=effect, circuit=circuit)
    ), root
