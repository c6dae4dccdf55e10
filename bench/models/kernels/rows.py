"""A Numba type for a block of one node's embedding, held in vector registers.

Numba's own loops keep a running sum in memory. As one LLVM vector it stays in registers, and LLVM splits it to fit the
processor (AVX-512, AVX2 or NEON). Tables are C-contiguous float32 arrays of shape [rows, BLOCK]; nothing here checks
bounds.
"""

from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.extending import models, register_model

BLOCK = 64

intrinsic: Any = extending.intrinsic  # Numba's hints keep the first argument, which callers do not pass

_FLOAT = ir.FloatType()
_VECTOR = ir.VectorType(_FLOAT, BLOCK)
_ZERO = ir.Constant(_VECTOR, None)


class _RowType(types.Type):
    def __init__(self) -> None:
        super().__init__(name="Row")


_ROW = _RowType()


@register_model(_RowType)
class _RowModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, _VECTOR)


def _address(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, args[0]).data
    return builder.gep(builder.bitcast(data, _VECTOR.as_pointer()), [args[1]])


def _call(builder: Any, name: str, result: Any, args: list[Any], **flags: Any) -> Any:
    function = cgutils.get_or_insert_function(builder.module, ir.FunctionType(result, [a.type for a in args]), name)
    return builder.call(function, args, **flags)


def _broadcast(builder: Any, value: Any) -> Any:
    first = builder.insert_element(_ZERO, value, ir.IntType(32)(0))
    return builder.shuffle_vector(first, _ZERO, ir.Constant(ir.VectorType(ir.IntType(32), BLOCK), None))


@intrinsic
def zeros(typing: Any) -> Any:
    return _ROW(), lambda context, builder, signature, args: _ZERO


@intrinsic
def load(typing: Any, table: Any, index: Any) -> Any:
    """table[index]"""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_address(context, builder, signature, args), align=4, typ=_VECTOR)

    return _ROW(table, types.int64), emit


@intrinsic
def entry(typing: Any, table: Any, index: Any, k: Any) -> Any:
    """table[index, k], without the test for negative indices."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        row = builder.bitcast(_address(context, builder, signature, args), _FLOAT.as_pointer())
        return builder.load(builder.gep(row, [args[2]]))

    return types.float32(table, types.int64, types.int64), emit


@intrinsic
def store(typing: Any, table: Any, index: Any, row: Any) -> Any:
    """table[index] = row"""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        builder.store(args[2], _address(context, builder, signature, args), align=4)

    return types.void(table, types.int64, _ROW), emit


@intrinsic
def fma(typing: Any, factor: Any, row: Any, total: Any) -> Any:
    """factor * row + total, for a scalar factor."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _call(builder, f"llvm.fmuladd.v{BLOCK}f32", _VECTOR, [_broadcast(builder, args[0]), args[1], args[2]])

    return _ROW(types.float32, _ROW, _ROW), emit


@intrinsic
def dot(typing: Any, left: Any, right: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        terms = [_FLOAT(-0.0), builder.fmul(*args)]
        return _call(builder, f"llvm.vector.reduce.fadd.v{BLOCK}f32", _FLOAT, terms, fastmath=("reassoc",))

    return types.float32(_ROW, _ROW), emit


@intrinsic
def gate(typing: Any, row: Any, by: Any) -> Any:
    """`row` with zeros wherever `by` is at most 0. `gate(row, row)` is ReLU, and keeps NaN as torch's does."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.select(builder.fcmp_ordered("<=", args[1], _ZERO), _ZERO, args[0])

    return _ROW(_ROW, _ROW), emit


@intrinsic
def larger(typing: Any, row: Any, other: Any) -> Any:
    """Entry by entry. It keeps NaN, as torch's does."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _call(builder, f"llvm.maximum.v{BLOCK}f32", _VECTOR, list(args))

    return _ROW(_ROW, _ROW), emit


@intrinsic
def nonzero_bits(typing: Any, row: Any) -> Any:
    """An integer whose bit k says whether entry k is not zero."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.bitcast(builder.fcmp_unordered("!=", args[0], _ZERO), ir.IntType(BLOCK))

    return types.int64(_ROW), emit


@intrinsic
def lowest_bit(typing: Any, bits: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.cttz(args[0], ir.IntType(1)(1))

    return types.int64(types.int64), emit
