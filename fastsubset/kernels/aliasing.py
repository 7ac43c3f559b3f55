"""Models whose columns are dependent: which columns are aliased, and which terms are redundant.

A model is a set of terms. As in R's `lm`, a column that depends on the model's earlier ones is aliased: it is left
out of the fit and not counted in the size. A model is redundant if a free term can leave it, with any terms that
require that one, and the rank stays the same.

The columns that are not aliased identify a model that is not redundant, since a term with none of them is there
only because it is forced or required.
"""

import math

from fastsubset.arrays import Bytes, Ints
from fastsubset.kernels import prices
from fastsubset.kernels.incumbents import Incumbents, insert, may_enter
from fastsubset.kernels.jit.compile import helper, kernel
from fastsubset.kernels.jit.raw_array import raw
from fastsubset.kernels.qr import (
    EPS,
    QRWorkspace,
    Space,
    eliminate,
    load_columns,
    sum_squares,
)
from fastsubset.kernels.refining import eliminate_refined, refines
from fastsubset.kernels.subsets import (
    ALIASED,
    IN,
    OPEN,
    OUT,
    Tasks,
    charge,
    decide,
    ends_term,
    fills_a_circuit,
    pop,
)

# Rows of `QRWorkspace.states`.
CANDIDATE, _TRIAL, _DISPENSABLE = range(3)

NONE = -1

# Columns are on the edge of dependence if their rank differs between these multiples of the tolerance.
_STRICT, _LENIENT = 0.3, 30.0


@helper
def _list_entangled(space: Space, qr: QRWorkspace, state: Bytes, is_open: bool, count: int) -> int:
    """Append to `qr.columns[:count]` the included, or the open, columns that can be part of a dependency."""
    for index in range(len(space.alias_order)):
        column = qr.columns[count] = space.alias_order[index]
        count += state[column] == OPEN if is_open else state[column] & IN
    return count


@helper
def _factor_members(space: Space, qr: QRWorkspace, state: Bytes) -> tuple[int, int]:
    """Factor the model's columns that can be part of a dependency. Returns their rank and their number."""
    count = _list_entangled(space, qr, state, False, 0)
    return eliminate(qr, 0, 0, count, count, load_columns(space, qr, count), True), count


@helper
def _leave_out(space: Space, qr: QRWorkspace, state: Bytes, column: int) -> tuple[bool, int]:
    """Make the trial state the model without the term of `column` and the terms that require it.

    Returns whether all of those are free and dispensable; and an open column that requires one, or NONE.
    """
    trial, dependant = qr.states[_TRIAL], NONE
    for other in range(len(state)):
        trial[other] = IN if other < space.rules.n_forced else OUT if state[other] == OUT else OPEN
    length, possible = decide(space.rules, trial, qr.trail, 0, column, OUT)
    for index in range(length):
        other = qr.trail[index]
        dependant = other if state[other] == OPEN else dependant
        possible &= state[other] == OPEN or qr.states[_DISPENSABLE, other] != 0
    for other in range(len(state)):
        trial[other] = state[other] & IN if trial[other] != OUT else OUT
    return possible, dependant


@helper
def mark_aliased(space: Space, qr: QRWorkspace, state: Bytes) -> tuple[int, int, int]:
    """Mark the included columns that are aliased. Returns their number, and two columns that may each be NONE.

    The first is of the last term that makes every completion of `state` redundant. The second is open, and
    requires a term that would be redundant without it.
    """
    rank, count = _factor_members(space, qr, state)
    if rank == count:
        return 0, NONE, NONE
    dispensable, rescuer = qr.states[_DISPENSABLE], NONE
    for column in range(len(state)):
        dispensable[column] = 0
    for index in range(count):
        column = qr.columns[index]
        state[column] = ALIASED if qr.circuit[index] == index else IN
        dispensable[column] = qr.entangled[index] > qr.tolerance[index]
    for position in range(len(state) - 1, -1, -1):
        column = space.rules.column_at[position]
        if column >= space.rules.n_forced and dispensable[column] and ends_term(space.rules, column):
            possible, dependant = _leave_out(space, qr, state, column)
            if possible and _factor_members(space, qr, qr.states[_TRIAL])[0] >= rank:
                if dependant == NONE:
                    return count - rank, column, NONE
                rescuer = dependant
    return count - rank, NONE, rescuer


@kernel
def reduce_model(space: Space, qr: QRWorkspace, state: Bytes) -> int:
    """`mark_aliased` for Python, on a state with no open column. Returns a column of a redundant term, or NONE."""
    space, qr, state = raw((space, qr, state))
    return mark_aliased(space, qr, state)[1]


@kernel
def entangled_ranks(space: Space, qr: QRWorkspace, states: Bytes, ranks: Ints) -> None:
    """For each of `states`, the rank of those of its columns that are part of some dependency."""
    space, qr, states, ranks = raw((space, qr, states, ranks))
    for at in range(len(ranks)):
        ranks[at] = _factor_members(space, qr, states[at])[0]


@kernel
def dependence_angle(space: Space, qr: QRWorkspace, columns: Ints) -> float:
    """The angle by which a span turns when the last of `columns` stands in for another; -1 if it is independent."""
    space, qr, columns = raw((space, qr, columns))
    last = len(columns) - 1
    for index in range(last + 1):
        qr.columns[index] = columns[index]
    height = load_columns(space, qr, last + 1)
    rank = eliminate(qr, 0, 0, last + 1, last + 1, height, True)
    if rank > last:
        return -1.0
    thinnest = 1.0
    for index in range(last):
        thinnest = min(thinnest, qr.entangled[index] / math.sqrt(sum_squares(qr.inverse, 0, rank, index)))
    return max(math.sqrt(sum_squares(qr.work, rank, height, last)), EPS / 2) / max(thinnest, 1e-100)


@helper
def _may_tip(space: Space, qr: QRWorkspace, state: Bytes) -> int:
    """An open column that could tip the included ones over the edge of dependence, either way; or NONE.

    On that edge any column counts that explains a little of what parts them, however far it is from their span.
    """
    count, rank, change = _list_entangled(space, qr, state, False, 0), 0, 0
    for scale in (_STRICT, _LENIENT):
        height = load_columns(space, qr, count)
        for index in range(count):
            qr.tolerance[index] *= scale
        rank = eliminate(qr, 0, 0, count, count, height, True)
        change = rank - change
    if change == 0:
        return NONE
    for index in range(len(space.loose)):
        if state[space.loose[index]] == OPEN:
            return space.loose[index]
    # The other open columns are those of exact dependencies. Only one that is passed over unspent can matter.
    end, rank = _list_entangled(space, qr, state, True, count), 0
    height = load_columns(space, qr, end)
    eliminate(qr, 0, 0, end, end, height, True)
    for index in range(end):
        if qr.circuit[index] != index:
            rank += 1
        elif (
            index >= count
            and sum_squares(qr.work, rank, height, index) > (_LENIENT * qr.tolerance[index]) ** 2
        ):
            return qr.columns[index]
    return NONE


@helper
def take(space: Space, tasks: Tasks, qr: QRWorkspace) -> tuple[int, int, int]:
    """`pop`, for a search or sum over the models that are not redundant. Aliased columns are not counted.

    Also returns an open column on which it depends whether the included terms are redundant or dependent, or NONE.
    """
    included, undecided = pop(space.rules, tasks)
    if undecided < 0 or not space.aliasing:
        return included, undecided, NONE
    n_aliased, redundant, rescuer = mark_aliased(space, qr, tasks.state)
    charge(tasks, prices.MARK_ALIASED, len(space.factor) * min(included, len(space.alias_order)) ** 2)
    tipping = _may_tip(space, qr, tasks.state) if len(space.loose) else NONE
    if tipping != NONE:
        redundant, rescuer = NONE, tipping
    return included - n_aliased, undecided if redundant == NONE else -1, rescuer


@helper
def first_flexible(space: Space, state: Bytes) -> int:
    """The first open column that can be aliased, or -1."""
    for index in range(len(space.alias_order)):
        if state[space.alias_order[index]] == OPEN and space.rules.flexible[space.alias_order[index]]:
            return space.alias_order[index]
    return -1


@helper
def may_displace(space: Space, state: Bytes) -> int:
    """An open column that could change which included ones are aliased, where that would change the span; or -1."""
    chosen, any_aliased = -1, False
    for index in range(len(space.loose) - 1, -1, -1):
        column = space.loose[index]
        chosen = column if state[column] == OPEN else chosen
        any_aliased |= state[column] == ALIASED
    return chosen if any_aliased else -1


@helper
def fitted_columns(space: Space, qr: QRWorkspace, included: Bytes) -> int:
    """Leave the model of the `included` columns in `qr.states[CANDIDATE]`, with its aliased columns marked.

    Returns its size, or -1 if it is known to be redundant or to lose a tie.
    """
    state, size = qr.states[CANDIDATE], 0
    for column in range(len(state)):
        state[column] = included[column] & IN
        size += state[column]
    if not space.independent and fills_a_circuit(space.rules.circuit, state, qr.trail):
        return -1
    if space.aliasing:
        n_aliased, redundant, _ = mark_aliased(space, qr, state)
        size = size - n_aliased if redundant == NONE else -1
    return size


@helper
def offer(space: Space, incumbents: Incumbents, qr: QRWorkspace, included: Bytes, bound: float) -> bool:
    """Refit the model of the `included` columns, whose RSS is at least `bound`, and keep it if it earns a place.

    The refit depends on the subset alone, so the numbers kept are the same however it was found.
    """
    size, state = fitted_columns(space, qr, included), qr.states[CANDIDATE]
    if size < 0 or not may_enter(space.rules, incumbents, state, size, bound):
        return False
    rank, _, y_at, height = eliminate_refined(space, qr, state, False, refines(incumbents.refit_error))
    if rank < size:
        return False
    return insert(space.rules, incumbents, state, size, sum_squares(qr.work, size, height, y_at))
