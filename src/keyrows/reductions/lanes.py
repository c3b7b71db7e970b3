"""Eight float64 numbers as one value in a kernel, for loops that the compiler does not vectorise.

The compiler vectorises a long loop well, but not one along a short row. `Lanes` have +, -, *, abs,
min and max, lane by lane. They are LLVM's portable vectors, so a processor with narrower registers
uses two or four for each. `Singles` are the same for sixteen float32 numbers, where few digits will
do. Nothing here checks bounds.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from keyrows.arrays import Array

LANES, SINGLES = 8, 16
NARROW = 4  # the most columns that `turn` takes
_LINE = 64  # bytes
_VECTOR = ir.VectorType(ir.DoubleType(), LANES)
_SINGLE_VECTOR = ir.VectorType(ir.FloatType(), SINGLES)
_INT = ir.IntType(32)
_Typed = tuple[Any, Callable[..., Any]]  # an intrinsic's signature, and what generates its code


def aligned_zeros(rows: int, length: int, dtype: Any = np.float64) -> Array:
    """Rows of whole lanes, at least so long. No lanes straddle two lines of the cache."""
    size = rows * (length := -(-length // LANES) * LANES)
    space = np.zeros(size + _LINE, dtype)
    first = -space.__array_interface__["data"][0] % _LINE // space.itemsize
    return space[first : first + size].reshape(rows, length)


class _LanesType(types.Type):
    def __init__(self, name: str, vector: Any) -> None:
        super().__init__(name)
        self.vector = vector


@register_model(_LanesType)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, numba_type.vector)


Lanes, Singles = _LanesType("Lanes", _VECTOR), _LanesType("Singles", _SINGLE_VECTOR)


@intrinsic
def repeated(context: Any, value: Any) -> _Typed:
    """The same number in every lane."""
    return Lanes(types.float64), lambda _, builder, __, values: _repeated(builder, values[0])


@intrinsic
def load(context: Any, address: Any, like: Any, count: Any) -> _Typed:
    """Numbers of the type of the array `like`. Lanes from `count` on are zero, and are not read."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        stored = ir.VectorType(context.get_value_type(like.dtype), LANES)
        mask = _first(builder, arguments[2])
        source = builder.inttoptr(arguments[0], stored.as_pointer())
        whole = isinstance(like.dtype, types.Integer)
        name = f"llvm.masked.load.v{LANES}{'i' if whole else 'f'}{like.dtype.bitwidth}.p0"
        cells = _call(builder, name, stored, source, _INT(1), mask, stored(None))
        if whole:
            return (builder.sitofp if like.dtype.signed else builder.uitofp)(cells, _VECTOR)
        return cells if stored == _VECTOR else builder.fpext(cells, _VECTOR)

    return Lanes(types.int64, like, types.int64), generate


@intrinsic
def write(context: Any, address: Any, like: Any, count: Any, lanes: Any) -> _Typed:
    """The reverse of `load`, for floats. Nothing is written from lane `count` on."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        stored = ir.VectorType(context.get_value_type(like.dtype), LANES)
        cells = arguments[3] if stored == _VECTOR else builder.fptrunc(arguments[3], stored)
        target, mask = (
            builder.inttoptr(arguments[0], stored.as_pointer()),
            _first(builder, arguments[2]),
        )
        name = f"llvm.masked.store.v{LANES}f{like.dtype.bitwidth}.p0"
        _call(builder, name, ir.VoidType(), cells, target, _INT(1), mask)

    return types.none(types.int64, like, types.int64, Lanes), generate


@intrinsic
def transposed(context: Any, rows: Any) -> _Typed:
    """The columns of a square that is given as a tuple of its rows."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        lines = cgutils.unpack_tuple(builder, arguments[0])
        for gap in (1, 2, 4):  # swap the corners of squares of twice this side
            upper = [LANES + at - gap if at & gap else at for at in range(LANES)]
            places = (upper, [at + gap for at in upper])
            lines = [
                _shuffled(builder, lines[at & ~gap], lines[at | gap], places[bool(at & gap)])
                for at in range(LANES)
            ]
        return context.make_tuple(builder, square, lines)

    square = types.UniTuple(Lanes, LANES)
    return square(square), generate


@intrinsic
def lanes_at(context: Any, array: Any, at: Any) -> _Typed:
    """`array[at : at + LANES]`, for a contiguous float64 array."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_place(context, builder, array, *arguments), align=8)

    return Lanes(array, types.int64), generate


@intrinsic
def store(context: Any, array: Any, at: Any, lanes: Any) -> _Typed:
    """Set `array[at : at + LANES]`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(arguments[2], _place(context, builder, array, *arguments[:2]), align=8)

    return types.none(array, types.int64, Lanes), generate


@intrinsic
def turn(context: Any, address: Any, width: Any, columns: Any, at: Any) -> _Typed:
    """Copy eight rows that follow each other, of 2 to NARROW cells, to `columns[:, at:]`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        cell = context.get_value_type(columns.dtype)
        array = context.make_array(columns)(context, builder, arguments[2])
        length = builder.extract_value(array.shape, 1)
        for own in range(2, NARROW + 1):  # a shuffle must be known when it is compiled
            with builder.if_then(builder.icmp_signed("==", arguments[1], length.type(own))):
                rows = builder.inttoptr(arguments[0], ir.VectorType(cell, own * LANES).as_pointer())
                cells = builder.load(rows, align=1)
                for j in range(own):
                    column = _shuffled(builder, cells, cells, range(j, own * LANES, own))
                    place = builder.add(builder.mul(length, length.type(j)), arguments[3])
                    target = builder.gep(array.data, [place])
                    builder.store(
                        column, builder.bitcast(target, column.type.as_pointer()), align=1
                    )

    return types.none(types.int64, types.int64, columns, types.int64), generate


@intrinsic
def pair_sums(context: Any, first: Any, second: Any) -> _Typed:
    """The sums of neighbouring lanes: four from the first argument, then four from the second."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        a, b = arguments
        even, odd = (_shuffled(builder, a, b, range(at, 2 * LANES, 2)) for at in (0, 1))
        return builder.fadd(even, odd)

    return Lanes(Lanes, Lanes), generate


@intrinsic
def if_positive(context: Any, test: Any, then: Any, otherwise: Any) -> _Typed:
    """Lane by lane, `then if test > 0 else otherwise`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        positive = builder.fcmp_ordered(">", arguments[0], _VECTOR(None))
        return builder.select(positive, *arguments[1:])

    return Lanes(Lanes, Lanes, Lanes), generate


@intrinsic
def all_below(context: Any, lanes: Any, bars: Any) -> _Typed:
    """Whether every lane is less than its bar. NaN is not."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        bits = builder.bitcast(builder.fcmp_unordered(">=", *arguments), ir.IntType(LANES))
        return builder.icmp_unsigned("==", bits, bits.type(0))

    return types.boolean(Lanes, Lanes), generate


@intrinsic
def total(context: Any, lanes: Any) -> _Typed:
    """The sum of the lanes."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        (sums,) = arguments
        for gap in (4, 2, 1):
            partners = [at ^ gap for at in range(LANES)]
            sums = builder.fadd(sums, _shuffled(builder, sums, sums, partners))
        return builder.extract_element(sums, _INT(0))

    return types.float64(Lanes), generate


@intrinsic
def repeated_single(context: Any, value: Any) -> _Typed:
    """`Singles` with the same number in every lane."""
    return Singles(types.float32), lambda _, builder, __, own: _repeated(builder, own[0], SINGLES)


@intrinsic
def singles_at(context: Any, address: Any) -> _Typed:
    """The float32 numbers from this address on."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(builder.inttoptr(arguments[0], _SINGLE_VECTOR.as_pointer()), align=4)

    return Singles(types.int64), generate


@intrinsic
def write_singles(context: Any, address: Any, singles: Any) -> _Typed:
    """The reverse of `singles_at`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        place = builder.inttoptr(arguments[0], _SINGLE_VECTOR.as_pointer())
        builder.store(arguments[1], place, align=4)

    return types.none(types.int64, Singles), generate


@intrinsic
def folded(context: Any, singles: Any) -> _Typed:
    """`Lanes` with the same total: the sum of the two halves."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        (own,) = arguments
        low, high = (_shuffled(builder, own, own, range(at, at + LANES)) for at in (0, LANES))
        return builder.fpext(builder.fadd(low, high), _VECTOR)

    return Lanes(Singles), generate


@intrinsic
def prefetch(context: Any, address: Any) -> _Typed:
    """Start to fetch this address into the cache. It need not be a valid one."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        place = builder.inttoptr(arguments[0], cgutils.voidptr_t)
        _call(builder, "llvm.prefetch.p0", ir.VoidType(), place, _INT(0), _INT(2), _INT(1))

    return types.none(types.int64), generate


def _call(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    signature = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), arguments)


def _first(builder: Any, count: Any) -> Any:
    """A mask of so many lanes."""
    places = ir.Constant(ir.VectorType(ir.IntType(64), LANES), list(range(LANES)))
    return builder.icmp_signed("<", places, _repeated(builder, count))


def _place(context: Any, builder: Any, array_type: Any, array: Any, at: Any) -> Any:
    data = context.make_array(array_type)(context, builder, array).data
    return builder.bitcast(builder.gep(data, [at]), _VECTOR.as_pointer())


def _shuffled(builder: Any, first: Any, second: Any, places: Any) -> Any:
    return builder.shuffle_vector(first, second, ir.VectorType(_INT, len(places))(list(places)))


def _repeated(builder: Any, value: Any, count: int = LANES) -> Any:
    first = builder.insert_element(ir.VectorType(value.type, count)(None), value, _INT(0))
    return _shuffled(builder, first, first, [0] * count)


def _define(function: Any, instructions: Callable[..., Any], count: int = 2) -> None:
    """Make a function of so many numbers work lane by lane."""

    @type_callable(function)
    def result_type(context: Any) -> Callable[..., Any]:
        if count == 1:
            return lambda a: a if a == Lanes else None
        return lambda a, b: a if a == b and isinstance(a, _LanesType) else None

    @lower_builtin(function, *[_LanesType] * count)
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return instructions(builder, *arguments)


_define(operator.add, lambda builder, a, b: builder.fadd(a, b, flags=["contract"]))
_define(operator.sub, lambda builder, a, b: builder.fsub(a, b))
_define(operator.mul, lambda builder, a, b: builder.fmul(a, b, flags=["contract"]))
_define(min, lambda builder, a, b: builder.select(builder.fcmp_ordered("<", b, a), b, a))
_define(max, lambda builder, a, b: builder.select(builder.fcmp_ordered(">", b, a), b, a))
_define(abs, lambda builder, a: _call(builder, f"llvm.fabs.v{LANES}f64", _VECTOR, a), 1)
