"""The types of kernels' arguments, and operations on pointers.

Kernels take pointers and 32-bit integers, not Numba's arrays. An array's index has 64 bits, and each use tests whether
it is negative. With a pointer, only finding a row takes 64 bits, and a column is a constant or a 32-bit offset.
"""

from typing import Annotated, Any, TypeAlias

from numba import types

from oocore_kernels.cuda.runtime import carray, cuda, device_function, primitive

Floats: TypeAlias = Annotated[Any, types.CPointer(types.float32)]
Doubles: TypeAlias = Annotated[Any, types.CPointer(types.float64)]
Ints: TypeAlias = Annotated[Any, types.CPointer(types.int32)]
Unsigneds: TypeAlias = Annotated[Any, types.CPointer(types.uint32)]
Longs: TypeAlias = Annotated[Any, types.CPointer(types.int64)]
Float: TypeAlias = Annotated[Any, types.float32]
Int: TypeAlias = Annotated[Any, types.int32]
Long: TypeAlias = Annotated[Any, types.int64]
Key: TypeAlias = Annotated[Any, types.uint64]


@primitive
def pointer(_: Any, array: Any) -> Any:
    """The first element of a shared array."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return context.make_array(array)(context, builder, args[0]).data

    return types.CPointer(array.dtype)(array), emit


@primitive
def advance(_: Any, start: Any, elements: Any) -> Any:
    """The pointer that lies `elements` further on."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.gep(args[0], [args[1]], inbounds=True)

    return start(start, types.int64), emit


@device_function
def lane_of_row(table: Any, row: int, stride: int) -> Any:
    """This lane's first element of a row. Its others follow at multiples of the warp's size."""
    return advance(advance(table, cuda.laneid), row * stride)


@device_function
def add_atomically(start: Any, index: int, value: Any) -> Any:
    """Returns the element as it was."""
    return cuda.atomic.add(carray(advance(start, index), 1), 0, value)
