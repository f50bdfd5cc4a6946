"""A 16-lane SIMD vector type for Numba kernels.

LLVM does not auto-vectorize search loops, so the kernels use explicit vectors. `Lanes` is LLVM's
portable vector type, which compiles to AVX2, AVX-512 or NEON. Lanes support `+`, `-`, `*`, `<`,
`>` and `==`, and a scalar operand is broadcast.

Memory is accessed through pointers, which compile several times faster than array indexing.
Nothing here checks bounds.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable

WIDTH = 16

_INT32 = ir.IntType(32)

# Numba's annotations would have callers pass the typing context, which Numba itself supplies.
intrinsic: Any = extending.intrinsic


class Lanes(types.Type):
    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        super().__init__(f"Lanes({dtype})")


@register_model(Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: Lanes) -> None:
        element = manager.lookup(lanes.dtype).get_value_type()
        super().__init__(manager, lanes, ir.VectorType(element, WIDTH))


_MASK = Lanes(types.boolean)


def _shuffle(builder: Any, vector: Any, order: range | list[int]) -> Any:
    indices = ir.Constant(ir.VectorType(_INT32, len(order)), list(order))
    return builder.shuffle_vector(vector, vector, indices)


def _as_lanes(context: Any, builder: Any, value: Any, source_type: Any, target_type: Lanes) -> Any:
    if isinstance(source_type, Lanes):
        return value
    scalar = context.cast(builder, value, source_type, target_type.dtype)
    empty = ir.Constant(context.get_value_type(target_type), ir.Undefined)
    return _shuffle(builder, builder.insert_element(empty, scalar, _INT32(0)), [0] * WIDTH)


def _find_vector_type(argument_types: Any) -> Any:
    return next(
        (
            value_type
            for value_type in argument_types
            if isinstance(value_type, Lanes) and value_type != _MASK
        ),
        None,
    )


def _register_lanewise(emit: Callable[..., Any], name: Any = None, result: Any = None) -> Any:
    """Make `emit(builder, *vectors)` callable in kernels, on any mix of lanes and scalars."""
    name = name or emit

    def typer(a: Any, b: Any = None, c: Any = None) -> Any:
        lanes = _find_vector_type((a, b, c))
        return lanes and (result or lanes)

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        lanes = _find_vector_type(signature.args)
        arguments = zip(values, signature.args, strict=True)
        return emit(builder, *(_as_lanes(context, builder, *pair, lanes) for pair in arguments))

    type_callable(name)(lambda context: typer)
    lower_builtin(name, Lanes, types.VarArg(types.Any))(lower)
    lower_builtin(name, types.Number, Lanes, types.VarArg(types.Any))(lower)
    return name


def _call_llvm(builder: Any, name: str, *vectors: Any) -> Any:
    value_type = vectors[0].type
    bits = 32 if value_type.element == ir.FloatType() else 64
    signature = ir.FunctionType(value_type, [value_type] * len(vectors))
    full_name = f"llvm.{name}.v{WIDTH}f{bits}"
    return builder.call(
        cgutils.get_or_insert_function(builder.module, signature, full_name), vectors
    )


_register_lanewise(lambda builder, a, b: builder.fadd(a, b), operator.add)
_register_lanewise(lambda builder, a, b: builder.fsub(a, b), operator.sub)
_register_lanewise(lambda builder, a, b: builder.fmul(a, b), operator.mul)
_register_lanewise(lambda builder, a, b: builder.or_(a, b), operator.or_)
_register_lanewise(lambda builder, a, b: builder.fcmp_ordered("<", a, b), operator.lt, _MASK)
_register_lanewise(lambda builder, a, b: builder.fcmp_ordered(">", a, b), operator.gt, _MASK)
_register_lanewise(lambda builder, a, b: builder.fcmp_ordered("==", a, b), operator.eq, _MASK)


@_register_lanewise
def minimum(builder: Any, a: Any, b: Any) -> Any:
    """Elementwise minimum; `b` where either is NaN."""
    return builder.select(builder.fcmp_ordered("<", a, b), a, b)


@_register_lanewise
def maximum(builder: Any, a: Any, b: Any) -> Any:
    """Elementwise maximum; `b` where either is NaN."""
    return builder.select(builder.fcmp_ordered(">", a, b), a, b)


@_register_lanewise
def minimum_nonnegative(builder: Any, a: Any, b: Any) -> Any:
    """`minimum` of non-negative values, compared as integers to offload the float units."""
    if a.type.element != ir.FloatType():
        return minimum(builder, a, b)
    i, j = (builder.bitcast(value, ir.VectorType(_INT32, WIDTH)) for value in (a, b))
    return builder.bitcast(builder.select(builder.icmp_unsigned("<", i, j), i, j), a.type)


@_register_lanewise
def where(builder: Any, mask: Any, a: Any, b: Any) -> Any:
    return builder.select(mask, a, b)


@_register_lanewise
def sqrt(builder: Any, a: Any) -> Any:
    return _call_llvm(builder, "sqrt", a)


@_register_lanewise
def multiply_add(builder: Any, a: Any, b: Any, c: Any) -> Any:
    return _call_llvm(builder, "fmuladd", a, b, c)


@_register_lanewise
def squared_length(builder: Any, x: Any, y: Any, z: Any) -> Any:
    """Squared norm. Points and boxes round alike, so no box is farther than a point inside it."""
    partial = _call_llvm(builder, "fmuladd", y, y, builder.fmul(x, x))
    return _call_llvm(builder, "fmuladd", z, z, partial)


@_register_lanewise
def interval_distance(builder: Any, below: Any, above: Any) -> Any:
    """Distance between two intervals, given the start of each minus the end of the other."""
    return maximum(builder, maximum(builder, below, above), ir.Constant(below.type, None))


def _register_scalar_overload(emit: Callable[..., Any]) -> None:
    """Numba's own `min` and `max` are compiled afresh in each process, and branch on NaN."""
    type_callable(emit)(
        lambda context: lambda a, b: a if a == b and a in types.real_domain else None
    )
    lower_builtin(emit, types.Float, types.Float)(
        lambda context, builder, signature, values: emit(builder, *values)
    )


_register_scalar_overload(minimum)
_register_scalar_overload(maximum)


def _build_reduction(combine: Callable[..., Any]) -> Any:
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        (vector,) = values
        while half := vector.type.count // 2:
            halves = (_shuffle(builder, vector, range(start, start + half)) for start in (0, half))
            vector = combine(builder, *halves)
        return builder.extract_element(vector, _INT32(0))

    return intrinsic(lambda typing, lanes: (lanes.dtype(lanes), lower))


reduce_min = _build_reduction(minimum)
reduce_max = _build_reduction(maximum)
reduce_sum = _build_reduction(lambda builder, a, b: builder.fadd(a, b))
reduce_or = _build_reduction(lambda builder, a, b: builder.or_(a, b))


@intrinsic
def broadcast(typing: Any, scalar: Any) -> Any:
    """Sixteen copies of a number."""
    lanes = Lanes(scalar)
    return lanes(scalar), lambda context, builder, signature, values: _as_lanes(
        context, builder, values[0], scalar, lanes
    )


@intrinsic
def to_bitmask(typing: Any, mask: Any) -> Any:
    """A mask as an integer whose lowest bit is lane 0."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.zext(builder.bitcast(values[0], ir.IntType(WIDTH)), ir.IntType(64))

    return types.int64(mask), lower


@intrinsic
def find_first_set(typing: Any, integer: Any) -> Any:
    """The index of the lowest set bit."""
    return types.int64(types.int64), lambda context, builder, signature, values: builder.cttz(
        values[0], cgutils.false_bit
    )


@intrinsic
def mask_lane(typing: Any, lane: Any) -> Any:
    """The mask of one lane."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        target_type = _as_lanes(context, builder, values[0], types.int64, Lanes(types.int32))
        return builder.icmp_signed(
            "==", target_type, ir.Constant(target_type.type, list(range(WIDTH)))
        )

    return _MASK(types.int64), lower


@intrinsic
def get_pointer(typing: Any, memory: Any, offset: Any) -> Any:
    """A pointer to `array[offset]` of a C-contiguous array, or `offset` numbers past a pointer."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        start, step = values
        if isinstance(memory, types.Array):
            array = context.make_array(memory)(context, builder, start)
            start = array.data
            for size in cgutils.unpack_tuple(builder, array.shape)[1:]:
                step = builder.mul(step, size)
        return builder.gep(start, [step])

    return types.CPointer(memory.dtype)(memory, types.intp), lower


@intrinsic
def get_aligned_pointer(typing: Any, array: Any) -> Any:
    """A pointer to the array's first whole cache line. The array needs one extra row."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        start = context.make_array(array)(context, builder, values[0]).data
        integer = builder.ptrtoint(start, cgutils.intp_t)
        padding = builder.and_(builder.neg(integer), integer.type(63))
        return cgutils.pointer_add(builder, start, padding)

    return types.CPointer(array.dtype)(array), lower


@intrinsic(prefer_literal=True)
def allocate_stack(typing: Any, like: Any, rows: Any) -> Any:
    """A pointer to a constant number of aligned rows on the stack, typed as `like`."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        element = context.get_value_type(like.dtype)
        buffer = cgutils.alloca_once(builder, ir.ArrayType(element, WIDTH * rows.literal_value))
        buffer.align = 64
        return builder.bitcast(buffer, element.as_pointer())

    return types.CPointer(like.dtype)(like, rows), lower


def _get_row_pointer(context: Any, builder: Any, lanes: Lanes, pointer: Any, row: Any) -> Any:
    start = builder.gep(pointer, [builder.mul(row, row.type(WIDTH))])
    return builder.bitcast(start, context.get_value_type(lanes).as_pointer())


@intrinsic
def load(typing: Any, pointer: Any, row: Any) -> Any:
    """The sixteen numbers from `pointer[WIDTH * row]` on."""
    lanes = Lanes(pointer.dtype)

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        source = _get_row_pointer(context, builder, lanes, *values)
        return builder.load(source, align=4, typ=context.get_value_type(lanes))

    return lanes(pointer, types.intp), lower


@intrinsic
def store(typing: Any, pointer: Any, row: Any, value: Any) -> Any:
    """Write lanes, or sixteen copies of a scalar, from `pointer[WIDTH * row]` on."""
    lanes = Lanes(pointer.dtype)

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        vector = _as_lanes(context, builder, values[2], value, lanes)
        builder.store(vector, _get_row_pointer(context, builder, lanes, *values[:2]), align=4)
        return context.get_dummy_value()

    return types.none(pointer, types.intp, value), lower
