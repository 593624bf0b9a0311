"""Arithmetic against Python's, which is exact."""

import datetime as dt
import decimal
import itertools
import operator
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pytest

import ddf_core as ddf
from ddf_core import col, lit
from ddf_core.testing.data import parts

a, b = col("a"), col("b")
OPERATIONS = [operator.add, operator.sub, operator.mul, operator.floordiv, operator.mod]


def edge_values(dtype):
    limits = np.iinfo(dtype)
    near = [limits.min, limits.min + 1, -7, -1, 0, 1, 3, limits.max // 2 + 1, limits.max]
    return [value for value in dict.fromkeys(near) if value >= limits.min]


@pytest.mark.parametrize("operation", OPERATIONS)
@pytest.mark.parametrize(
    "types", ["int8 int8", "int32 uint32", "int64 int64", "uint64 int8", "int64 uint64", "uint64 uint64"]
)
def test_integers_are_exact_or_raise(computed, rng, operation, types):
    left, right = types.split()
    allowed = range(2**64) if types == "uint64 uint64" else range(-(2**63), 2**63)
    pairs = itertools.product(edge_values(left), edge_values(right))
    exact = {(x, y): operation(x, y) if y or operation in OPERATIONS[:3] else None for x, y in pairs}
    fitting = [pair for pair, result in exact.items() if result is None or result in allowed]

    def run(pairs):
        xs, ys = zip(*pairs, (None, 1), strict=True)
        return computed(operation(a, b), a=pa.array(xs, left), b=pa.array(ys, right))

    assert run(fitting) == [*map(exact.get, fitting), None]
    overflowing = [pair for pair in exact if pair not in fitting]
    for index in rng.permutation(len(overflowing))[:3]:
        with pytest.raises(ddf.DDFError, match=f"overflow: {overflowing[index][0]} "):
            run([(1, 1), overflowing[index]])


@pytest.mark.parametrize("operation", [*OPERATIONS, operator.truediv])
@pytest.mark.parametrize("constant", [49, -3, 0.1])
def test_a_constant_gives_pythons_result_to_the_last_bit(computed, rng, operation, constant):
    for values in (
        [49, -49, *rng.integers(1, 999, 40).tolist()],
        [49.0, 0.3, *rng.normal(0, 99, 40).tolist()],
    ):
        expected = [operation(value, constant) for value in values]
        assert computed(operation(a, constant), a=[*values, None]) == [*expected, None]
        assert computed(operation(constant, a), a=values) == [operation(constant, value) for value in values]
        made = ddf.from_dict({"a": values}).with_columns(b=constant).select(operation(a, b))
        assert made.to_dict()["a"] == expected


def test_a_batch_of_one_row_divides_exactly():
    assert parts([(49.0, 49.0)], [(49.0, 49.0)] * 2, names="a b").select(a / b).to_dict() == {"a": [1.0] * 3}


@pytest.mark.parametrize("dtype", ["int8", "uint32", "int64", "uint64"])
@pytest.mark.parametrize("operation", [operator.neg, abs])
def test_signs(computed, operation, dtype):
    values = [value for value in edge_values(dtype) if -(2**63) < value <= 2**63]
    assert computed(operation(a), a=pa.array([*values, None], dtype)) == [*map(operation, values), None]


def test_powers(computed):
    assert computed(a**2, a=[-1.5, None]) == [2.25, None]
    assert computed(a**b, a=[2, -1, 0, 3, None, 1], b=[62, 1001, 0, 2, 1, None]) == [
        2**62,
        -1,
        1,
        9,
        None,
        None,
    ]
    assert computed(a**-1, a=[4]) == [0.25]
    assert computed(1.0**a, a=[2.0, None]) == [1.0, None]
    for failing in (a**63, a**1000, -(a * -(2**62)), abs(a * -(2**62))):
        with pytest.raises(ddf.DDFError, match="overflow"):
            computed(failing, a=[2])


@pytest.mark.parametrize("operation", OPERATIONS[:3])
def test_decimals_lose_no_digit(computed, rng, operation):
    xs, ys = (
        [Decimal(int(n)).scaleb(-scale) for n in rng.integers(-(10**14), 10**14, 50)] for scale in (2, 5)
    )
    with decimal.localcontext(prec=60):
        assert computed(operation(a, b), a=xs, b=ys) == list(map(operation, xs, ys))
        assert computed(operation(1, a), a=xs) == [operation(1, x) for x in xs]
        assert computed(operation(a, 0.07), a=xs) == [operation(x, Decimal("0.07")) for x in xs]


@pytest.mark.parametrize("operation", OPERATIONS[:3])
def test_decimals_are_exact_or_refused_at_every_size(computed, operation):
    with decimal.localcontext(prec=90):
        for digits in (17, 18, 19, 20, 36, 37, 38):
            x, y = Decimal(10**digits - 1), Decimal(1 - 10**digits).scaleb(-1)
            values = {
                "a": pa.array([x], pa.decimal128(digits, 0)),
                "b": pa.array([y], pa.decimal128(digits, 1)),
            }
            if max(abs(operation(x, y)), x) < 10**37:
                assert computed(operation(a, b), **values) == [operation(x, y)]
            else:
                with pytest.raises(ddf.DDFError, match="Decimal overflow"):
                    computed(operation(a, b), **values)


def test_decimal_division_and_overflow(computed):
    values = {"a": [Decimal("-7.5"), Decimal("1.0")], "b": [Decimal("2.00"), Decimal("0.00")]}
    assert computed(a / b, **values) == [-3.75, float("inf")]
    assert computed(a // b, **values) == [-4, None]
    assert computed(a % 0, **values) == [None, None]
    assert computed(a * a, a=pa.array([Decimal(99)], pa.decimal128(2, 0))) == [9801]
    assert computed(a % b, **values) == [Decimal("0.5"), None]
    with pytest.raises(ddf.DDFError, match=f"Decimal overflow: {10**20} "):
        computed(a * a, a=[Decimal(1), Decimal(10**20)])


@pytest.mark.parametrize(
    ("expression", "query"),
    [
        (col("day") - dt.timedelta(days=90), "day - 90"),
        (dt.timedelta(hours=36) + col("day"), "day + interval 36 hour"),
        (col("moment") - dt.timedelta(seconds=1.5), "moment - interval 1500 millisecond"),
        (col("day") + col("key") * dt.timedelta(hours=1), "day + key * interval 1 hour"),
        ((col("day") - "1970-01-01").dt.total_days(), "day - date '1970-01-01'"),
        ((col("day") - dt.date(1970, 1, 1)) / dt.timedelta(days=49), "(day - date '1970-01-01') / 49"),
        (col("flag") + col("flag"), "flag::int * 2"),
        (col("price") * (1 - col("price")) * (1 + col("price")), "price * (1 - price) * (1 + price)"),
        (col("price") * col("real") + col("number") / col("key"), "price * real + number / key"),
        (col("key") + lit(None), "null"),
    ],
)
def test_mixed_types_agree_with_duckdb(agrees, expression, query):
    agrees(expression, query)


def test_timestamps_do_not_wrap(computed):
    with pytest.raises(ddf.DDFError, match="overflow"):
        computed(a + dt.timedelta(days=100_000), a=pa.array([dt.datetime(2020, 1, 1)], pa.timestamp("ns")))


@pytest.mark.parametrize(
    "expression", [col("day") + 1, col("day") + col("day"), col("word") * 2, col("word") + 1]
)
def test_meaningless_arithmetic_is_refused(table, expression):
    with pytest.raises(ddf.PlanError):
        ddf.from_arrow(table).select(expression)
