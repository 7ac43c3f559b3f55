"""Cholesky steps on nodes of any size, with a vector for each entry.

The nodes of wide terms do not fit in registers, so their time goes to loads and stores. Up to four steps therefore
share one pass over a node, as in a blocked factorisation. The bits are those of one step after another.
"""

from functools import partial, reduce
from operator import mul, sub
from typing import Any

from fastsubset.arrays import Floats
from fastsubset.kernels.cholesky import packed
from fastsubset.kernels.jit.compile import helper, inlined
from fastsubset.kernels.jit.unroll import counting, unrolled

# Rows that are unrolled: a loop over a shorter one costs more than its arithmetic.
_SHORT_ROWS = 9


def _less(entry: Any, ratios: list[Any], crosses: list[Any]) -> Any:
    return reduce(sub, map(mul, ratios, crosses), entry)


def _emit_steps(node: Any, out: Any, last: Any, taken: Any, count: int, peeled: int) -> None:
    """`count` steps of `cholesky.include` in one pass over the node, in the lanes where `taken` is 1."""
    starts = [node.after(packed(last - step, 0)) for step in range(count)]
    edges = [starts[0], *(out.after(packed(last - step, 0)) for step in range(1, count))]
    shares: list[list[Any]] = []
    reciprocals: list[Any] = []

    def crosses(column: Any, steps: int) -> list[Any]:
        """Its entry in the row of each step, as the steps before that one leave it."""
        found: list[Any] = []
        for step in range(steps):
            found.append(_less(starts[step][column], shares[step], found))
            if step:
                edges[step][column] = found[step]
        return found

    for step in range(count):
        above = crosses(last - step, step)
        shares.append(list(map(mul, above, reciprocals)))
        pivot = _less(starts[step][last - step], shares[step], above)
        if step:
            edges[step][last - step] = pivot
        reciprocals.append(taken / pivot)
    for i in counting(last - (count - 1), peeled):
        ratios = list(map(mul, crosses(i, count), reciprocals))
        row, new_row = node.after(packed(i, 0)), out.after(packed(i, 0))
        for j in counting(i + 1):
            new_row[j] = _less(row[j], ratios, [edge[j] for edge in edges])


_loop = unrolled(partial(_emit_steps, count=1, peeled=0))
_one, _two, _three, _four = (
    unrolled(partial(_emit_steps, count=n, peeled=_SHORT_ROWS)) for n in (1, 2, 3, 4)
)


@inlined
def include_in_lanes(nodes: Floats, source: int, target: int, last: int, taken: Any) -> None:
    """`cholesky.include`, in the lanes where `taken` is 1. The target may be the source."""
    _loop((nodes, nodes, last, taken), (source, target))


@helper
def include_rows(
    nodes: Floats, source: int, target: int, low: int, last: int, count: int, apart: int
) -> None:
    """Include rows `last` down to `low` + 1, in `count` nodes that are `apart`, as their targets are.

    A target keeps all but the first of these rows as they were when included.
    """
    while last > low:
        steps, arguments = 3 if last - low == 5 else min(last - low, 4), (nodes, nodes, last, 1.0)
        for index in range(count):
            at = source + index * apart, target + index * apart
            if steps == 1:
                _one(arguments, at)
            elif steps == 2:
                _two(arguments, at)
            elif steps == 3:
                _three(arguments, at)
            else:
                _four(arguments, at)
        source, last = target, last - steps
