"""`cholesky.carry` on nodes of any size, with a vector for each entry.

Each function takes the step of row `last` at `node` back, and so gives the moments at `child` that row.
"""

from typing import Any

from fastsubset.arrays import Floats
from fastsubset.kernels.cholesky import carry, packed
from fastsubset.kernels.jit.compile import helper, inlined
from fastsubset.kernels.jit.simd import load, splat, store
from fastsubset.kernels.jit.unroll import cases, counting, unrolled

# A loop over the rows of a small triangle costs several times its arithmetic.
_MOST_UNROLLED = 12


def _emit_carries(nodes: Any, sums: Any, spreads: Any, row: Any, count: Any, apart: Any) -> None:
    for last in cases(row, range(1, _MOST_UNROLLED + 1)):
        for index in counting(count):
            node, moments = nodes.after(index * apart), sums.after(index * apart)
            node = {at: node[at] for at in range(packed(last, 0), packed(last + 1, 0))}
            for i, value in enumerate(carry(node, last, moments, spreads[index])):
                moments[packed(last, i)] = value


_carry_short = unrolled(_emit_carries)


@helper
def carry_in_lanes(
    nodes: Floats, sums: Floats, node: int, child: int, last: int, spread: Any, taken: Any
) -> None:
    """In the lanes where `taken` is 1. The others get zeros."""
    edge, out = node + packed(last, 0), child + packed(last, 0)
    reciprocal = taken / load(nodes, (edge + last, 0))
    corner = spread
    for i in range(last):
        product, at = splat(0.0), child + packed(i, 0)
        for j in range(last):
            product += load(sums, (at, 0)) * load(nodes, (edge + j, 0))
            at += 1 if j < i else j + 1  # along row i, and then down column i
        product *= reciprocal
        corner += product * load(nodes, (edge + i, 0))
        store(sums, (out + i, 0), 0.0 - product)
    store(sums, (out + last, 0), corner * reciprocal)


@helper
def carry_rows(
    nodes: Floats, sums: Floats, spreads: Floats, node: int, child: int, last: int, count: int, apart: int
) -> None:
    """In all lanes, for `count` nodes that are `apart`, as their children are. Each has its row of `spreads`."""
    if last <= _MOST_UNROLLED:
        _carry_short((nodes, sums, spreads, last, count, apart), (node, child, 0))
    else:
        for index in range(count):
            spread, shift = load(spreads, (index, 0)), index * apart
            carry_in_lanes(nodes, sums, node + shift, child + shift, last, spread, splat(1.0))


@inlined
def carry_mean(nodes: Floats, means: Floats, node: int, child: int, last: int, taken: Any) -> None:
    """`carry_in_lanes` for the first column of the moments alone."""
    edge, mean = node + packed(last, 0), splat(0.0)
    for j in range(last):
        mean -= load(means, (child + j, 0)) * load(nodes, (edge + j, 0))
    store(means, (child + last, 0), mean * (taken / load(nodes, (edge + last, 0))))
