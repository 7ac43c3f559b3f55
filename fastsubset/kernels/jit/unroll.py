"""Straight-line vector code, made by running ordinary Python on numbers that emit instructions."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from fastsubset.kernels.jit.piecewise import emit_locate
from fastsubset.kernels.jit.raw_array import address
from fastsubset.kernels.jit.simd import (
    FLOAT32_VECTOR,
    INT64,
    VECTOR,
    as_vector,
    emit_float32,
    emit_half_powers,
    emit_load,
    emit_store,
    lane_bits,
    operation,
)


class Emitted:
    """A vector in straight-line code: arithmetic on it emits instructions."""

    def __init__(self, builder: Any, value: Any) -> None:
        self.builder, self.value = builder, value

    def _apply(self, instruction: str, other: "Emitted") -> "Emitted":
        emit = getattr(self.builder, instruction)
        return Emitted(self.builder, emit(self.value, other.value, flags=("contract",)))

    def _constant(self, scalar: float) -> "Emitted":
        return Emitted(self.builder, ir.Constant(self.value.type, [scalar] * self.value.type.count))

    def __add__(self, other: "Emitted") -> "Emitted":
        return self._apply("fadd", other)

    def __sub__(self, other: "Emitted") -> "Emitted":
        return self._apply("fsub", other)

    def __mul__(self, other: "Emitted") -> "Emitted":
        return self._apply("fmul", other)

    def __neg__(self) -> "Emitted":
        return Emitted(self.builder, self.builder.fneg(self.value, flags=("contract",)))

    def __rsub__(self, scalar: float) -> "Emitted":
        return self._constant(scalar) - self

    def __truediv__(self, other: "Emitted") -> "Emitted":
        return self._apply("fdiv", other)

    def __rtruediv__(self, scalar: float) -> "Emitted":
        return self._constant(scalar) / self

    def __or__(self, other: "Emitted") -> "Emitted":
        """Negative wherever either is."""
        bits = self.builder.or_(self.as_integers(), other.as_integers())
        return Emitted(self.builder, self.builder.bitcast(bits, self.value.type))

    def unless(self, other: "Emitted") -> "Emitted":
        """Negative where this is and `other` is not."""
        bits = self.builder.and_(self.as_integers(), self.builder.not_(other.as_integers()))
        return Emitted(self.builder, self.builder.bitcast(bits, self.value.type))

    def at_least(self, floor: "Emitted") -> "Emitted":
        above = self.builder.fcmp_ordered(">", self.value, floor.value)
        return Emitted(self.builder, self.builder.select(above, self.value, floor.value))

    def beside(self, other: "Emitted") -> "Emitted":
        """One float32 vector with the lanes of both."""
        return Emitted(self.builder, emit_float32(self.builder, self.value, other.value))

    @staticmethod
    def half_powers(bases: Sequence["Emitted"], doubled: "Index", cut: "Emitted") -> list["Emitted"]:
        """`half_power` of several at once, which hides the latency of the multiplications."""
        powers = emit_half_powers(cut.builder, [base.value for base in bases], doubled.value, cut.value)
        return [Emitted(cut.builder, power) for power in powers]

    def locate(self, first: "Emitted", bits: "Index") -> list["Emitted"]:
        """`piecewise.emit_locate` for this x."""
        return [
            Emitted(self.builder, each)
            for each in emit_locate(self.builder, first.value, self.value, bits.value)
        ]

    def as_integers(self) -> Any:
        kind = self.value.type
        return self.builder.bitcast(
            self.value, ir.VectorType(ir.IntType(64 if kind == VECTOR else 32), kind.count)
        )


class Index:
    """An integer that is known only when the code runs."""

    def __init__(self, builder: Any, value: Any) -> None:
        self.builder, self.value = builder, value

    def __add__(self, other: "int | Index") -> "Index":
        return Index(self.builder, self.builder.add(self.value, _integer(other), flags=("nsw",)))

    def __mul__(self, other: "int | Index") -> "Index":
        return Index(self.builder, self.builder.mul(self.value, _integer(other), flags=("nsw",)))

    def __sub__(self, other: int) -> "Index":
        return self + -other

    def __rshift__(self, bits: int) -> "Index":
        return Index(self.builder, self.builder.ashr(self.value, INT64(bits)))


def _integer(number: int | Index) -> Any:
    return number.value if isinstance(number, Index) else INT64(number)


def counting(stop: int | Index, peeled: int = 0) -> Iterator[Any]:
    """`range(stop)`. Up to an `Index`, it emits the first `peeled` rounds one by one, and the others as a loop."""
    if not isinstance(stop, Index):
        yield from range(stop)
        return
    builder = stop.builder
    with contextlib.ExitStack() as nested:
        for index in range(peeled):
            nested.enter_context(builder.if_then(builder.icmp_signed("<", INT64(index), stop.value)))
            yield index
        with cgutils.for_range(builder, stop.value, INT64(peeled)) as loop:
            yield Index(builder, loop.index)


def cases(index: Index, choices: range) -> Iterator[int]:
    """Each of `choices`. What is emitted for one runs only if `index` has that value."""
    builder = index.builder
    end = builder.append_basic_block()
    switch = builder.switch(index.value, end)
    for choice in choices:
        builder.position_at_end(builder.append_basic_block())
        switch.add_case(INT64(choice), builder.block)
        yield choice
        builder.branch(end)
    builder.position_at_end(end)


class EmittedRows:
    """The rows of an array with one vector to a row, as emitted code sees them."""

    def __init__(self, builder: Any, place: Any, kind: Any) -> None:
        self.builder, self.place, self.kind = builder, place, kind

    def __getitem__(self, row: int | Index) -> Emitted:
        return Emitted(self.builder, emit_load(self.builder, self.after(row).place, self.kind))

    def __setitem__(self, row: int | Index, value: Emitted) -> None:
        emit_store(self.builder, self.after(row).place, value.value)

    def after(self, rows: int | Index) -> "EmittedRows":
        place = self.builder.gep(self.place, [_integer(rows * self.kind.count)])
        return EmittedRows(self.builder, place, self.kind)


def unrolled(emit: Callable[..., Any]) -> Callable[..., int]:
    """Turn `emit(rows, other_rows, ...)` into a kernel operation on a tuple of arrays and one of first rows.

    `emit` runs once, at compile time, so its loops and recursion become straight-line code. Numbers may follow
    the arrays. The operation returns a bit for each lane in which what `emit` returns, if anything, is negative.
    """

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        given, rows = (cgutils.unpack_tuple(builder, value) for value in values)
        arguments: list[Any] = []
        for at, (kind, value) in enumerate(zip(signature.args[0], given, strict=True)):
            if at < len(rows):
                place = address(context, builder, types.none(kind, signature.args[1][at]), (value, rows[at]))
                arguments.append(
                    EmittedRows(builder, place, FLOAT32_VECTOR if kind.dtype == types.float32 else VECTOR)
                )
            elif isinstance(kind, types.Integer):
                arguments.append(Index(builder, value))
            else:
                arguments.append(Emitted(builder, as_vector(builder, value)))
        result = emit(*arguments)
        if result is None:
            return INT64(0)
        signs = result.as_integers()
        return lane_bits(builder, builder.icmp_signed("<", signs, ir.Constant(signs.type, None)))

    return operation(lambda typing, arrays, rows: (types.int64(arrays, rows), lower))
