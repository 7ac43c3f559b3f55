"""SIMD vectors of float64 for Numba, and the few other machine operations that it lacks.

With `raw` and `unroll`, this is all that emits LLVM. Inside a kernel a vector supports `+ - * /` with vectors and
scalars. On a CPU with narrower registers LLVM splits it, so the code is correct everywhere.
"""

import ctypes
import math
import operator
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils, config
from numba.core.codegen import get_host_cpu_features
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from fastsubset.arrays import Floats
from fastsubset.kernels.jit.compile import inlined
from fastsubset.kernels.jit.raw_array import address

_FEATURES = get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES

# One register to a vector: wider ones spill in the unrolled subtrees.
LANES = 8 if "+avx512f" in _FEATURES else 4
LANE_BITS = LANES.bit_length() - 1

VECTOR = ir.VectorType(ir.DoubleType(), LANES)
FLOAT32_VECTOR = ir.VectorType(ir.FloatType(), 2 * LANES)
"""The same register in single precision, which only unrolled code uses."""
_INT32, INT64 = ir.IntType(32), ir.IntType(64)


class _LanesType(types.Type):
    def __init__(self) -> None:
        super().__init__(name=f"fastsubset.Lanes{LANES}")


_lanes = _LanesType()


@register_model(_LanesType)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, VECTOR)


def as_vector(builder: Any, value: Any) -> Any:
    """`value` itself, or a scalar in every lane."""
    if isinstance(value.type, ir.VectorType):
        return value
    single = builder.insert_element(ir.Constant(VECTOR, None), value, _INT32(0))
    return builder.shuffle_vector(single, single, ir.Constant(ir.VectorType(_INT32, LANES), None))


def _register(operations: Sequence[Callable[..., Any]], instruction: str) -> None:
    operands = [(_lanes, _lanes), (_lanes, types.float64), (types.float64, _lanes)]

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return getattr(builder, instruction)(*(as_vector(builder, v) for v in values), flags=("contract",))

    for function in operations:
        type_callable(function)(lambda context: lambda a, b: _lanes if (a, b) in operands else None)
        for pair in operands:
            lower_builtin(function, *pair)(lower)


_register((operator.add, operator.iadd), "fadd")
_register((operator.sub, operator.isub), "fsub")
_register((operator.mul, operator.imul), "fmul")
_register((operator.truediv,), "fdiv")


def emit_load(builder: Any, place: Any, kind: Any = VECTOR) -> Any:
    return builder.load(builder.bitcast(place, kind.as_pointer()), align=8)


def emit_store(builder: Any, place: Any, value: Any) -> None:
    vector = as_vector(builder, value)
    builder.store(vector, builder.bitcast(place, vector.type.as_pointer()), align=8)


def emit_float32(builder: Any, low: Any, high: Any) -> Any:
    """The lanes of `low` and then those of `high`, rounded to float32."""
    order = ir.Constant(ir.VectorType(_INT32, 2 * LANES), list(range(2 * LANES)))
    return builder.fptrunc(builder.shuffle_vector(low, high, order), FLOAT32_VECTOR)


def lane_bits(builder: Any, flags: Any) -> Any:
    return builder.zext(builder.bitcast(flags, ir.IntType(flags.type.count)), INT64)


def operation(define: Callable[..., Any]) -> Callable[..., Any]:
    """`intrinsic`, typed as kernels call it: without the typing context."""
    return intrinsic(define)


@operation
def load(typing: Any, array: Any, index: Any) -> Any:
    """The `LANES` entries from `array[index]` on."""
    return _lanes(array, index), lambda c, builder, s, values: emit_load(
        builder, address(c, builder, s, values)
    )


@operation
def store(typing: Any, array: Any, index: Any, value: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> None:
        emit_store(builder, address(context, builder, signature, values), values[2])

    return types.none(array, index, value), lower


@operation
def splat(typing: Any, scalar: Any) -> Any:
    return _lanes(types.float64), lambda c, builder, s, values: as_vector(builder, values[0])


@operation
def where_less(typing: Any, a: Any, b: Any, then: Any, otherwise: Any) -> Any:
    """`then` in the lanes where a < b, `otherwise` in the rest and where either is NaN."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        a, b, then, otherwise = (as_vector(builder, value) for value in values)
        return builder.select(builder.fcmp_ordered("<", a, b), then, otherwise)

    return _lanes(a, b, then, otherwise), lower


@operation
def at_most(typing: Any, a: Any, b: Any) -> Any:
    """An integer with a bit for each lane where a <= b."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return lane_bits(
            builder, builder.fcmp_ordered("<=", *(as_vector(builder, value) for value in values))
        )

    return types.int64(a, b), lower


def _call(builder: Any, name: str, result: Any, values: Any, flags: tuple[str, ...] = ()) -> Any:
    """Call one of LLVM's own functions on vectors."""
    kind = ir.FunctionType(result, [value.type for value in values])
    function = cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}.v{LANES}f64")
    return builder.call(function, values, fastmath=flags)


@operation
def square_root(typing: Any, vector: Any) -> Any:
    return _lanes(vector), lambda c, builder, s, values: _call(builder, "sqrt", VECTOR, values)


def emit_half_powers(builder: Any, bases: Sequence[Any], doubled: Any, cut: Any) -> list[Any]:
    """Each base to the power `doubled` / 2, or 0 where it is under `cut`, by repeated squaring.

    That is cheaper than a logarithm and an exponential, and loses no more digits than the base's rounding costs.
    """
    zero, one = (ir.Constant(VECTOR, [value] * LANES) for value in (0.0, 1.0))
    bases = [builder.select(builder.fcmp_ordered(">", x, as_vector(builder, cut)), x, zero) for x in bases]
    whole = builder.lshr(doubled, INT64(1))
    is_zero = builder.icmp_unsigned("==", whole, INT64(0))
    powers = [cgutils.alloca_once_value(builder, builder.select(is_zero, one, x)) for x in bases]
    roots = [cgutils.alloca_once_value(builder, one) for _ in bases]
    with builder.if_then(builder.trunc(doubled, ir.IntType(1))):
        for root, base in zip(roots, bases, strict=True):
            builder.store(_call(builder, "sqrt", VECTOR, [base]), root)
    top = builder.sub(INT64(63), builder.ctlz(builder.or_(whole, INT64(1)), cgutils.false_bit))
    with cgutils.for_range(builder, top) as loop:
        for power in powers:
            builder.store(builder.fmul(builder.load(power), builder.load(power)), power)
        with builder.if_then(
            builder.trunc(builder.lshr(doubled, builder.sub(top, loop.index)), ir.IntType(1))
        ):
            for power, base in zip(powers, bases, strict=True):
                builder.store(builder.fmul(builder.load(power), base), power)
    return [builder.fmul(builder.load(a), builder.load(b)) for a, b in zip(powers, roots, strict=True)]


@operation
def half_power(typing: Any, base: Any, doubled: Any, cut: Any) -> Any:
    """`base` to the power `doubled` / 2, or 0 where it is under `cut`."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return emit_half_powers(builder, values[:1], *values[1:])[0]

    return _lanes(base, types.int64, types.float64), lower


@operation
def lane_sum(typing: Any, vector: Any) -> Any:
    """The sum of the lanes, in a fixed order."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        total = values[0]
        for bit in reversed(range(LANE_BITS)):
            partners = ir.Constant(ir.VectorType(_INT32, LANES), [lane ^ 1 << bit for lane in range(LANES)])
            total = builder.fadd(total, builder.shuffle_vector(total, total, partners))
        return builder.extract_element(total, _INT32(0))

    return types.float64(vector), lower


@operation
def lane_numbers(typing: Any) -> Any:
    """0, 1, 2, ..."""
    return _lanes(), lambda *_: ir.Constant(VECTOR, [float(lane) for lane in range(LANES)])


@operation
def largest(typing: Any, vector: Any) -> Any:
    """The largest lane of a vector that holds no NaN."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _call(builder, "vector.reduce.fmax", VECTOR.element, values, ("nnan", "nsz"))

    return types.float64(vector), lower


@operation
def lowest_bit(typing: Any, bits: Any) -> Any:
    """The position of the lowest set bit; 64 for zero."""
    return types.int64(types.int64), lambda c, builder, s, values: builder.cttz(values[0], cgutils.false_bit)


@operation
def count_bits(typing: Any, bits: Any) -> Any:
    return types.int64(types.int64), lambda c, builder, s, values: builder.ctpop(values[0])


@operation
def float_bits(typing: Any, number: Any) -> Any:
    """The sign, exponent and fraction of a float64, as they are stored."""
    return types.int64(types.float64), lambda c, builder, s, values: builder.bitcast(values[0], INT64)


@operation
def exchange(typing: Any, array: Any, index: Any, value: Any) -> Any:
    """Atomically write an int64 and return what was there."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.atomic_rmw("xchg", address(context, builder, signature, values), values[2], "seq_cst")

    return types.int64(array, index, types.int64), lower


@inlined
def add_to(array: Any, index: Any, value: Any) -> None:
    store(array, index, load(array, index) + value)


@inlined
def magnitude(vector: Any) -> Any:
    return where_less(vector, 0.0, 0.0 - vector, vector)


@inlined
def between(start: int, low: int, high: int, vector: Any) -> Any:
    """`vector`, which holds the entries from `start` on, with zeros outside low:high."""
    index = lane_numbers() + float(start)
    return where_less(low - 0.5, index, where_less(index, float(high), vector, 0.0), 0.0)


_CACHE_LINE = 8  # in float64s


def padded(length: int) -> int:
    """A row length that lets a vector be read from any of the first `length` entries."""
    return (length + LANES + _CACHE_LINE - 1) // _CACHE_LINE * _CACHE_LINE


def aligned_zeros(*shapes: tuple[int, ...]) -> list[Floats]:
    """Arrays that each start on a cache line. Pages that are never written cost no memory."""
    length, places = _lay_out(shapes)
    arena = np.zeros(length + _CACHE_LINE)
    skip = -ctypes.addressof(ctypes.c_char.from_buffer(arena.data)) % (8 * _CACHE_LINE)
    return [np.ndarray(shape, None, arena, skip + offset) for shape, offset in places]


@lru_cache(maxsize=64)
def _lay_out(shapes: tuple[tuple[int, ...], ...]) -> tuple[int, list[tuple[tuple[int, ...], int]]]:
    """The length in all, and each shape with its offset in bytes."""
    length, places = 0, []
    for shape in shapes:
        places.append((shape, 8 * length))
        length += -(-math.prod(shape) // _CACHE_LINE) * _CACHE_LINE
    return length, places
