"""How kernels are compiled, and the two processor operations that Numba has no words for."""

from collections.abc import Callable
from typing import Any, TypeVar

import numba.extending
from llvmlite import ir  # type: ignore[import-untyped]
from numba.core import cgutils

SHORT = 64  # bytes in a short code: one cache line

_F = TypeVar("_F", bound=Callable[..., Any])
_operation: Callable[[Any], Any] = numba.extending.intrinsic  # callers leave out `typing`
_BYTE, _HALF, _WORD = ir.IntType(8), ir.IntType(16), ir.IntType(32)


def compiled(signature: str, **options: Any) -> Callable[[_F], _F]:
    """Compile on import, so that no query waits for the compiler.

    Only long loops should be `nogil`: a thread that lets the lock go may wait to get it back.
    """

    def compile_(function: _F) -> Any:
        try:
            return numba.njit(signature, cache=True, **options)(function)
        except RuntimeError:  # there is nowhere to write the cache
            return numba.njit(signature, **options)(function)

    return compile_


@_operation
def prefetch(typing: Any, array: Any, byte: Any) -> Any:
    """Start loading the cache line at that offset in the array's data. It cannot fault."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        address = _address(context, builder, array, values[0], values[1])
        kind = ir.FunctionType(ir.VoidType(), [address.type, _WORD, _WORD, _WORD])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [address, _WORD(0), _WORD(3), _WORD(1)])  # read, keep, data

    return numba.void(array, numba.int64), emit


@_operation
def squared_gap(typing: Any, codes: Any, row: Any, query: Any) -> Any:
    """Squared L2 between a row of int8 `codes` and an int16 `query`, both SHORT long.

    As a loop this is too short for the vectoriser. LLVM splits these vectors to fit any processor.
    """

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        def load(kind: Any, value: Any, offset: Any, lane: Any) -> Any:
            address = _address(context, builder, kind, value, offset)
            pointer = builder.bitcast(address, ir.VectorType(lane, SHORT).as_pointer())
            return builder.load(pointer, align=1)

        offset, words = builder.mul(values[1], values[1].type(SHORT)), ir.VectorType(_WORD, SHORT)
        code = builder.sext(load(codes, values[0], offset, _BYTE), ir.VectorType(_HALF, SHORT))
        gap = builder.sext(builder.sub(code, load(query, values[2], offset.type(0), _HALF)), words)
        total = cgutils.get_or_insert_function(
            builder.module, ir.FunctionType(_WORD, [words]), f"llvm.vector.reduce.add.v{SHORT}i32"
        )
        return builder.call(total, [builder.mul(gap, gap)])

    return numba.int32(codes, numba.int64, query), emit


def _address(context: Any, builder: Any, kind: Any, array: Any, byte: Any) -> Any:
    data = context.make_array(kind)(context, builder, array).data
    return builder.gep(builder.bitcast(data, _BYTE.as_pointer()), [byte])
