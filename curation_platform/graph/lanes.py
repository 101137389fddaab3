"""Two instructions that numba has no name for: a masked sum of 32 lanes, and a prefetch."""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

LANES = 32


def _intrinsic(function: Callable[..., Any]) -> Callable[..., None]:
    """Callers leave out the first parameter, which numba fills."""
    return intrinsic(function)


@_intrinsic
def add_lanes(typing: Any, sums: Any, values: Any, row: Any, mask: Any) -> Any:
    """`sums += values[row]` in the lanes whose bit is set in the 32-bit mask. `sums` is float64."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        def vector_at(array: int, index: Any) -> Any:
            kind = signature.args[array]
            data = context.make_array(kind)(context, builder, arguments[array]).data
            vector = ir.VectorType(context.get_data_type(kind.dtype), LANES)
            return builder.gep(builder.bitcast(data, vector.as_pointer()), [index])

        totals = vector_at(0, ir.IntType(64)(0))
        before = builder.load(totals, align=8)
        added = builder.load(vector_at(1, builder.zext(arguments[2], ir.IntType(64))), align=4)
        if added.type != before.type:
            added = builder.fpext(added, before.type)
        chosen = builder.bitcast(arguments[3], ir.VectorType(ir.IntType(1), LANES))
        builder.store(builder.select(chosen, builder.fadd(before, added), before), totals, align=8)

    return types.void(sums, values, types.uint32, types.uint32), generate


@_intrinsic
def prefetch(typing: Any, array: Any, item: Any) -> Any:
    """Start to fetch the cache line of an item of the flattened array."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
        byte, number = ir.IntType(8).as_pointer(), ir.IntType(32)
        function = builder.module.declare_intrinsic(
            "llvm.prefetch", [byte], ir.FunctionType(ir.VoidType(), [byte, number, number, number])
        )
        builder.call(function, [builder.bitcast(builder.gep(data, [arguments[1]]), byte), *map(number, (0, 3, 1))])

    return types.void(array, types.uint64), generate
