"""Operations on a block of bytes at once, for kernels that go through text.

They are LLVM's portable vectors, so any processor runs them. Nothing here checks bounds.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

BLOCK = 32
_VECTOR = ir.VectorType(ir.IntType(8), BLOCK)
_Typed = tuple[Any, Callable[..., Any]]  # an intrinsic's signature, and what generates its code


@intrinsic
def places_of(context: Any, byte: Any, data: Any, at: Any) -> _Typed:
    """A bit for each byte of `data[at : at + BLOCK]`, the first lowest, set where it is `byte`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        first = builder.insert_element(_VECTOR(None), arguments[0], ir.IntType(32)(0))
        sought = builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), BLOCK)(None))
        block = builder.load(_block(context, builder, data, *arguments[1:]), align=1)
        bits = builder.bitcast(builder.icmp_unsigned("==", block, sought), ir.IntType(BLOCK))
        return builder.zext(bits, ir.IntType(64))

    return types.int64(types.uint8, data, types.int64), generate


@intrinsic
def count_bits(context: Any, bits: Any) -> _Typed:
    return types.int64(types.int64), lambda _, builder, __, values: builder.ctpop(values[0])


@intrinsic
def copy_block(context: Any, data: Any, at: Any, out: Any, to: Any) -> _Typed:
    """Set `out[to : to + BLOCK]` to `data[at : at + BLOCK]`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        block = builder.load(_block(context, builder, data, *arguments[:2]), align=1)
        builder.store(block, _block(context, builder, out, *arguments[2:]), align=1)

    return types.none(data, types.int64, out, types.int64), generate


def _block(context: Any, builder: Any, array_type: Any, array: Any, at: Any) -> Any:
    data = context.make_array(array_type)(context, builder, array).data
    return builder.bitcast(builder.gep(data, [at]), _VECTOR.as_pointer())
