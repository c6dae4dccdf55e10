"""A Numba type for one *row*, which is BLOCK numbers of a node's embedding, and the operations on it.

Numba's own loops keep a running sum in memory. As one LLVM vector, it stays in the processor's registers, and LLVM
splits it to fit the processor (AVX-512, AVX2 or NEON). A *table* is a C-contiguous float32 array [rows, BLOCK].
Nothing here checks bounds.

Each operation is a Numba intrinsic, and can be called only from compiled code. Its Python function runs at compile
time. It returns the operation's signature and a function `emit`, which writes the LLVM instructions. Callers leave out
the first argument, `typing`, and the others reach `emit` as `args`.
"""

from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.extending import models, register_model

BLOCK = 64

# Numba's type hints keep an intrinsic's first argument, which callers do not pass, so they are switched off.
intrinsic: Any = extending.intrinsic

_FLOAT = ir.FloatType()
_VECTOR = ir.VectorType(_FLOAT, BLOCK)
_ZERO = ir.Constant(_VECTOR, None)


class _RowType(types.Type):
    """The type by which Numba knows a row."""

    def __init__(self) -> None:
        super().__init__(name="Row")


_ROW = _RowType()


@register_model(_RowType)
class _RowModel(models.PrimitiveModel):
    """Tells Numba to hold a row as one LLVM vector."""

    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, _VECTOR)


def _address(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    """Emit the address of a row, where the first two arguments are its table and its index."""
    data = context.make_array(signature.args[0])(context, builder, args[0]).data
    return builder.gep(builder.bitcast(data, _VECTOR.as_pointer()), [args[1]])


def _call(builder: Any, name: str, result: Any, args: list[Any], **flags: Any) -> Any:
    """Emit a call of the LLVM function `name`, whose result has the type `result`."""
    function_type = ir.FunctionType(result, [argument.type for argument in args])
    function = cgutils.get_or_insert_function(builder.module, function_type, name)
    return builder.call(function, args, **flags)


def _broadcast(builder: Any, value: Any) -> Any:
    """Emit a row that has `value` in every place."""
    first = builder.insert_element(_ZERO, value, ir.IntType(32)(0))
    return builder.shuffle_vector(first, _ZERO, ir.Constant(ir.VectorType(ir.IntType(32), BLOCK), None))


@intrinsic
def zeros(typing: Any) -> Any:
    """Return a row of zeros."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _ZERO

    return _ROW(), emit


@intrinsic
def load(typing: Any, table: Any, index: Any) -> Any:
    """Return the row `table[index]`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_address(context, builder, signature, args), align=4, typ=_VECTOR)

    return _ROW(table, types.int64), emit


@intrinsic
def load_number(typing: Any, table: Any, index: Any, column: Any) -> Any:
    """Return `table[index, column]`, without Numba's test for negative indices."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        row = builder.bitcast(_address(context, builder, signature, args), _FLOAT.as_pointer())
        return builder.load(builder.gep(row, [args[2]]))

    return types.float32(table, types.int64, types.int64), emit


@intrinsic
def store(typing: Any, table: Any, index: Any, row: Any) -> Any:
    """Set `table[index]` to the row."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        builder.store(args[2], _address(context, builder, signature, args), align=4)

    return types.void(table, types.int64, _ROW), emit


@intrinsic
def multiply_add(typing: Any, factor: Any, row: Any, total: Any) -> Any:
    """Return `factor * row + total`, where `factor` is one number and the others are rows."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _call(builder, f"llvm.fmuladd.v{BLOCK}f32", _VECTOR, [_broadcast(builder, args[0]), args[1], args[2]])

    return _ROW(types.float32, _ROW, _ROW), emit


@intrinsic
def dot(typing: Any, left: Any, right: Any) -> Any:
    """Return the dot product of two rows. LLVM may add up its terms in any order."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        terms = [_FLOAT(-0.0), builder.fmul(*args)]
        return _call(builder, f"llvm.vector.reduce.fadd.v{BLOCK}f32", _FLOAT, terms, fastmath=("reassoc",))

    return types.float32(_ROW, _ROW), emit


@intrinsic
def gate(typing: Any, row: Any, by: Any) -> Any:
    """Return `row` with zeros wherever `by` is at most 0. `gate(row, row)` is ReLU, and keeps NaN as torch's does."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.select(builder.fcmp_ordered("<=", args[1], _ZERO), _ZERO, args[0])

    return _ROW(_ROW, _ROW), emit


@intrinsic
def maximum(typing: Any, row: Any, other: Any) -> Any:
    """Return the larger of two rows' numbers in each place. It keeps NaN, as torch's maximum does."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _call(builder, f"llvm.maximum.v{BLOCK}f32", _VECTOR, list(args))

    return _ROW(_ROW, _ROW), emit


@intrinsic
def nonzero_bits(typing: Any, row: Any) -> Any:
    """Return an integer whose bit k is set if the row's number k is not zero."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.bitcast(builder.fcmp_unordered("!=", args[0], _ZERO), ir.IntType(BLOCK))

    return types.int64(_ROW), emit


@intrinsic
def lowest_bit(typing: Any, bits: Any) -> Any:
    """Return the position of the lowest bit that is set. `bits` must not be 0."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.cttz(args[0], ir.IntType(1)(1))

    return types.int64(types.int64), emit
