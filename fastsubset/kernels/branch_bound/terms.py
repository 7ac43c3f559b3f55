"""The basis of each term of several columns, at the root of a task.

A term enters or leaves whole, so only its span matters, and the search is free to choose.
"""

import math

from fastsubset.kernels.jit.compile import helper
from fastsubset.kernels.qr import QRWorkspace, Space, Trailing, sum_squares


@helper
def choose_bases(space: Space, qr: QRWorkspace, rest: Trailing) -> float:
    """Modified Gram-Schmidt within each open term, on a copy in the free rows of `inverse`.

    Columns that cannot be aliased are made orthogonal, so that a diagonal D acts as a block for their term. The others
    must keep their identity. But one that the included columns and its own term reproduce is set to zero, or factors
    that share a level would all spoil the bounds.

    Returns how much the new bases can hide of the norm of an inverse: for each term, about 1 over its volume.
    """
    top, first, y_at, height = rest
    copy, place, rules = qr.inverse, qr.trail, space.rules
    for at in range(first, y_at):
        place[qr.columns[at]] = at
    hidden, growth = 1.0, qr.entangled
    for at in range(first, y_at):
        column, growth[at] = qr.columns[at], 1.0
        member, flexible = rules.sibling[column], rules.flexible[column]
        if member == column or (flexible and space.noise == 0.0):
            continue
        for row in range(top, height):
            copy[row, at] = qr.work[row, at]
        while member != column:
            if member < column and rules.flexible[member] == flexible:
                share, growth[at] = 0.0, max(growth[at], growth[place[member]])
                for row in range(top, height):
                    share += copy[row, at] * copy[row, place[member]]
                for row in range(top, height):
                    copy[row, at] -= share * copy[row, place[member]]
            member = rules.sibling[member]
        length = math.sqrt(sum_squares(copy, top, height, at))
        if not flexible:
            growth[at] *= math.sqrt(sum_squares(qr.work, top, height, at)) / length
            hidden = max(hidden, growth[at])
        for row in range(top, height):
            qr.work[row, at] = qr.work[row, at] * (length > space.noise) if flexible else copy[row, at]
            copy[row, at] *= 1.0 / length if length > space.noise else 0.0
    return hidden
