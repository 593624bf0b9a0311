"""Arithmetic. Integers work in 64 bits and raise on overflow; decimals lose no digit."""

from __future__ import annotations

import functools
import itertools
import operator
from collections.abc import Callable
from typing import Any

import polars as pl

from ddf_core.errors import DataError, PlanError
from ddf_core.expr.coercion import adapted, as_type, require_numbers, unified
from ddf_core.expr.terms import Function, Kernel, Typed, row_wise
from ddf_core.types import MAX_PRECISION, as_decimal, integer_range

Operation = Callable[[Any, Any], Any]


def _is_whole(argument: Typed) -> bool:
    return argument.dtype.is_integer() or argument.dtype in (pl.Boolean, pl.Null)


def _numbers(*arguments: Typed) -> list[Typed]:
    require_numbers(*arguments)
    counts = [
        Typed(each.expr.cast(pl.Int8), pl.Int8()) if each.dtype in (pl.Boolean, pl.Null) else each
        for each in arguments
    ]
    return adapted(counts)


def _bounds(argument: Typed) -> tuple[int, int]:
    if argument.literal and argument.literal.value is not None:
        return argument.literal.value, argument.literal.value
    values = integer_range(argument.dtype)
    return values[0], values[-1]


def _fits(operation: Operation, left: tuple[Any, Any], right: tuple[Any, Any], dtype: pl.DataType) -> bool:
    """Whether no pair of values within these bounds overflows."""
    values = integer_range(dtype)
    if not all(bound in values for bound in (*left, *right)):
        return False
    if operation is operator.mod:
        return True
    if operation is operator.floordiv:
        return left[0] > values[0] or not right[0] <= -1 <= right[1]
    return all(operation(a, b) in values for a, b in itertools.product(left, right))


def _checked(operation: Operation, symbol: str, dtype: pl.DataType, a: pl.Series, b: pl.Series) -> pl.Series:
    bounds = [(values.min() or 0, values.max() or 0) for values in (a, b)]
    if _fits(operation, bounds[0], bounds[1], dtype):
        return pl.Series(operation(a.cast(dtype), b.cast(dtype)))
    # Two unsigned factors can wrap even 128 bits, but only to a negative number, which is caught too.
    wide: pl.Series = operation(a.cast(pl.Int128), b.cast(pl.Int128))
    wrapped = (wide < 0) & (a > 0) & (b > 0) if operation is operator.mul else False
    result = wide.cast(dtype, strict=False)
    if (rows := ((result.is_null() & wide.is_not_null()) | wrapped).arg_true()).len():
        raise DataError(overflow_message(f"{a[rows[0]]} {symbol} {b[rows[0]]}"))
    return result


def overflow_message(calculation: str) -> str:
    return f"Integer overflow: {calculation} does not fit in 64 bits. Cast to float64 or a decimal first."


def _integers(operation: Operation, symbol: str, a: Typed, b: Typed) -> pl.Expr | Kernel:
    unsigned = pl.UInt64 in (a.dtype, b.dtype) and min(_bounds(a)[0], _bounds(b)[0]) >= 0
    dtype = pl.UInt64() if unsigned else pl.Int64()
    if _fits(operation, _bounds(a), _bounds(b), dtype):
        return _apply(operation, as_type(a, dtype), as_type(b, dtype))
    return Kernel(functools.partial(_checked, operation, symbol, dtype), [a.expr, b.expr], dtype)


def _apply(operation: Operation, a: pl.Expr, b: pl.Expr) -> pl.Expr:
    result: pl.Expr = operation(a, b)
    return result


def _decimals(operation: Operation, a: Typed, b: Typed) -> Kernel:
    scales = as_decimal(a.dtype).scale, as_decimal(b.dtype).scale
    scale = sum(scales) if operation is operator.mul else max(scales)
    if scale > MAX_PRECISION:
        raise PlanError(f"the product would have {scale} decimal places. Cast to a smaller scale first.")
    dtype = pl.Decimal(MAX_PRECISION, scale)
    # Polars rounds a product to the larger scale of the two, so one side takes the full scale first.
    right = pl.Decimal(MAX_PRECISION, scales[1])
    return Kernel(lambda x, y: operation(x, y).cast(dtype), [as_type(a, dtype), as_type(b, right)], dtype)


def _binary(name: str, symbol: str, operation: Operation) -> Function:
    def lower(a: Typed, b: Typed) -> pl.Expr | Kernel:
        if operation is operator.add and pl.String in (a.dtype, b.dtype):
            return _apply(operation, *unified([a, b])[0])
        if a.dtype.is_temporal() or b.dtype.is_temporal():
            return _temporal(operation, a, b)
        a, b = _numbers(a, b)
        if _is_whole(a) and _is_whole(b):
            return _integers(operation, symbol, a, b)
        if a.dtype.is_float() or b.dtype.is_float():
            return _apply(operation, *unified([a, b])[0])
        return _decimals(operation, a, b)

    return Function(name, lower, symbol=symbol)


def _temporal(operation: Operation, a: Typed, b: Typed) -> pl.Expr:
    moments = [each.dtype in (pl.Date, pl.Datetime, pl.Time) for each in (a, b)]
    if any(moments) and not (a.dtype.is_temporal() and b.dtype.is_temporal()):
        raise PlanError("a date or time is shifted by a datetime.timedelta, not by a number or text.")
    return _apply(operation, *(unified([a, b])[0] if all(moments) else (a.expr, b.expr)))


ADD = _binary("add", "+", operator.add)
SUBTRACT = _binary("subtract", "-", operator.sub)
MULTIPLY = _binary("multiply", "*", operator.mul)
FLOOR_DIVIDE = _binary("floor_divide", "//", operator.floordiv)
MODULO = _binary("modulo", "%", operator.mod)


def as_floats(*arguments: Typed) -> list[pl.Expr]:
    numbers = _numbers(*arguments)
    dtype = pl.Float32 if all(number.dtype == pl.Float32 for number in numbers) else pl.Float64
    return [as_type(number, dtype) for number in numbers]


@row_wise("divide", symbol="/")
def DIVIDE(a: Typed, b: Typed) -> pl.Expr:
    if a.dtype == pl.Duration:
        return a.expr / b.expr
    return _apply(operator.truediv, *as_floats(a, b))


def _integer_power(base: pl.Series, exponent: pl.Series) -> pl.Series:
    if (exponent < 0).any():
        raise DataError("An integer cannot be raised to a negative power. Cast it to float64 first.")
    rough = base.cast(pl.Float64).pow(exponent.cast(pl.Float64)).abs()
    # Past 64, only 0 and 1 and -1 can be the base, and for them only the exponent's parity matters.
    small = exponent.zip_with(exponent < 64, 64 + exponent % 2).cast(pl.UInt32)
    result = base.cast(pl.Int128).pow(small).cast(pl.Int64, strict=False)
    if (rows := ((rough > 2.0**64) | (result.is_null() & rough.is_not_null())).arg_true()).len():
        raise DataError(overflow_message(f"{base[rows[0]]} ** {exponent[rows[0]]}"))
    return result


@row_wise("power", symbol="**")
def POWER(base: Typed, exponent: Typed) -> pl.Expr | Kernel:
    base, exponent = _numbers(base, exponent)
    is_reciprocal = exponent.literal is not None and (exponent.literal.value or 0) < 0
    if _is_whole(base) and _is_whole(exponent) and not is_reciprocal:
        return Kernel(_integer_power, [base.expr, as_type(exponent, pl.Int64)], pl.Int64())
    return _apply(operator.pow, *as_floats(base, exponent))


def _signed(name: str, operation: Callable[[Any], Any]) -> Function:
    def checked(values: pl.Series) -> pl.Series:
        for extreme in (values.min(), values.max()):
            if operation(extreme or 0) not in integer_range(pl.Int64()):
                raise DataError(overflow_message(f"{name}({extreme!r})"))
        return pl.Series(operation(values.cast(pl.Int128)).cast(pl.Int64))

    def lower(value: Typed) -> pl.Expr | Kernel:
        if value.dtype != pl.Duration:
            [value] = _numbers(value)
        if operation is abs and value.dtype.is_unsigned_integer():
            return value.expr
        if value.dtype in (pl.Int64, pl.UInt64):
            return Kernel(checked, [value.expr], pl.Int64())
        result: pl.Expr = operation(as_type(value, pl.Int64) if _is_whole(value) else value.expr)
        return result

    return Function(name, lower)


NEGATE = _signed("negate", operator.neg)
ABS = _signed("abs", abs)
