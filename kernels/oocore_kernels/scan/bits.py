"""Looking at many bytes at once."""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types

from oocore_kernels.compiling import inline, primitive
from oocore_kernels.pointers import INT32, Pointer, call

SLACK = 128
"""Bytes that must follow any text given to a scanner, which reads whole groups past the end."""

_INT64, _GROUP = ir.IntType(64), ir.VectorType(ir.IntType(8), 64)


def _load(builder: Any, args: Any, kind: Any) -> Any:
    text, offset = args[:2]
    return builder.load(builder.bitcast(builder.gep(text, [offset]), kind.as_pointer()), align=1)


def _mask(comparison: str) -> Callable[..., int]:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        first = builder.insert_element(_GROUP(ir.Undefined), args[2], INT32(0))
        repeated = builder.shuffle_vector(first, first, ir.VectorType(INT32, 64)(None))
        return builder.bitcast(builder.icmp_signed(comparison, _load(builder, args, _GROUP), repeated), _INT64)

    return primitive(lambda _, text, offset, byte: (types.int64(text, types.intp, types.uint8), emit))


# Bit i tells whether text[offset + i] equals the byte, or is below it. Bytes past ASCII count as negative.
bytes_equal, bytes_below = _mask("=="), _mask("<")


@primitive
def eight_bytes(_: Any, text: Any, offset: Any) -> Any:
    return types.uint64(text, types.intp), lambda context, builder, signature, args: _load(builder, args, _INT64)


@primitive
def lowest_bit(_: Any, bits: Any) -> Any:
    """The number of the lowest bit that is set; 64 if none is."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return call(builder, "llvm.cttz.i64", _INT64, args[0], ir.IntType(1)(0))

    return types.int64(types.int64), emit


@primitive
def count_bits(_: Any, bits: Any) -> Any:
    return types.int64(types.int64), lambda context, builder, signature, args: builder.ctpop(args[0])


@primitive
def put_eight_bytes(_: Any, text: Any, offset: Any, value: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        builder.store(args[2], builder.bitcast(builder.gep(args[0], [args[1]]), _INT64.as_pointer()), align=1)
        return context.get_dummy_value()

    return types.void(text, types.intp, types.uint64), emit


@inline
def copy_word(source: Pointer, start: int, length: int, sink: Pointer, at: int) -> None:
    """It may copy up to sixteen bytes too many, since the count of an exact loop could not be predicted."""
    for offset in range(0, max(length, 16), 8):
        put_eight_bytes(sink, at + offset, eight_bytes(source, start + offset))
