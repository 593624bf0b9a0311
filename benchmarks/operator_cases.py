"""The work that `operators.py` times: each operator in DDF's words and in Polars's."""

import datetime as dt
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import polars as pl

import ddf_core as ddf

WORDS = [f"{colour} {number}" for colour in ("red", "Green", "ultramarine blue") for number in range(400)]


@dataclass(frozen=True)
class Case:
    """A query takes a lazy frame of `columns`, and the library: `ddf_core` or `polars`."""

    columns: str
    ours: Callable[[Any, Any], Any]
    theirs: Callable[[Any, Any], Any] | None = None
    """None if Polars says it in the same words."""
    ordered: bool = False
    tolerance: float | None = None
    """For random and approximate answers: by what share the row count and the sums may differ."""
    reads: str | None = None
    """The format of the input, where reading it is the work."""
    saves: str | None = None
    """The format of the output, where writing it is the work."""


def expression(columns: str, ours: Callable[[Any], Any], theirs: Callable[[Any], Any] | None = None) -> Case:
    return Case(columns, lambda t, m: t.select(x=ours(m)), lambda t, m: t.select(x=(theirs or ours)(m)), True)


def grouped(keys: str, column: str, ours: Callable[[Any], Any], theirs: Any = None, **options: Any) -> Case:
    def query(aggregate: Callable[[Any], Any]) -> Callable[[Any, Any], Any]:
        return lambda t, m: (t.group_by(keys).agg if keys else t.select if m is pl else t.agg)(
            x=aggregate(m.col(column))
        )

    return Case(f"{keys} {column}", query(ours), query(theirs or ours), **options)


def joined(how: str, size: str) -> Case:
    """Each row has at most one partner, among a thousand rows or a quarter as many as it is one of."""
    key = "group" if size == "small" else "key"

    def query(t: Any, m: Any) -> Any:
        partners = t.filter(m.col("id") < 900 if size == "small" else m.col("id") % 4 == 0)
        lookup = partners.select(weight=m.col("value"), **{key: m.col("id") // (1 if size == "small" else 4)})
        return t.select(key, "value").join(
            lookup, on=key, how=how, **({"coalesce": True} if m is pl and how == "full" else {})
        )

    return Case(f"id {key} value", query)


def compared(operation: str, how: str, every: bool) -> Case:
    def sides(t: Any, m: Any) -> list[Any]:
        return [t.select(a=m.col(name), b=m.col("group") % 2) for name in ("key", "other")]

    def theirs(t: Any, m: Any) -> Any:
        left, right = sides(t, m)
        if every:
            left, right = (
                side.with_columns(n=pl.int_range(pl.len()).over("a", "b")) for side in (left, right)
            )
        found = left.join(right, on=left.collect_schema().names(), how=how, nulls_equal=True).select("a", "b")
        return found if every else found.unique()

    return Case("key other group", lambda t, m: getattr(ddf.DDF, operation)(*sides(t, m)), theirs)


def window(columns: str, build: Callable[[Any], Any]) -> Case:
    """`build` takes the first column."""
    return expression(columns, lambda m: build(m.col(columns.split()[0])))


def kolmogorov_smirnov(t: Any, m: Any) -> Any:
    above = pl.int_range(1, pl.len() + 1) / pl.len() - pl.col("value")
    return t.sort("value").select(x=pl.max_horizontal(above.max(), 1 / pl.len() - above.min()))


def largest(rows: pl.DataFrame) -> pl.DataFrame:
    return rows.top_k(3, by="value")


def split_by(number: pl.Expr) -> Callable[[Any, Any], Any]:
    return lambda t, m: pl.concat(
        t.with_columns(part=number).collect().partition_by("part", include_key=False)
    )


col, MONTHS, PAIR = ddf.col, list(range(12)), {"group": int, "value": float}
FUNCTIONS = {
    "integer arithmetic": expression("key group", lambda m: m.col("key") * m.col("group") + 1),
    "float arithmetic": expression(
        "value group", lambda m: (m.col("value") * 2 + 1) / (m.col("group") + 0.5)
    ),
    "decimal arithmetic": expression("price", lambda m: m.col("price") * 3 + m.col("price")),
    "maths": expression("value", lambda m: (m.col("value").sqrt() + m.col("value").exp()).round(2)),
    "when": expression("key group", lambda m: m.when(m.col("group") > 500).then(m.col("key")).otherwise(0)),
    "is_in": expression("word", lambda m: m.col("word").is_in(WORDS[::7])),
    "cast": expression("digits", lambda m: m.col("digits").cast(int)),
    "replace": expression("group", lambda m: m.col("group").replace({1: 2, 3: 4})),
    "str.contains": expression("word", lambda m: m.col("word").str.contains(r"e \d+7$")),
    "str.replace": expression("word", lambda m: m.col("word").str.to_lowercase().str.replace(" ", "_")),
    "str.to_datetime": expression("stamp", lambda m: m.col("stamp").str.to_datetime("%d/%m/%Y %H:%M:%S")),
    "dt.truncate": expression("moment", lambda m: m.col("moment").dt.truncate("5m") + dt.timedelta(hours=1)),
    "list.sum": expression("items", lambda m: m.col("items").list.sum().fill_null(0)),
}
ROWS_AND_COLUMNS = {
    "filter": Case("key value", lambda t, m: t.filter(m.col("value") > 0.5), ordered=True),
    "with_row_index": Case("key value", lambda t, m: t.with_row_index("row"), ordered=True),
    "dropna": Case("gaps value", lambda t, m: t.dropna(), lambda t, m: t.drop_nulls(), True),
    "fillna": Case("gaps value", lambda t, m: t.fillna(0), lambda t, m: t.fill_null(0), True),
    "fillna, mean": Case(
        "gaps", lambda t, m: t.fillna(strategy="mean"), lambda t, m: t.fill_null(m.col("gaps").mean()), True
    ),
    "drop_null_columns": Case(
        "gaps value",
        lambda t, m: t.drop_null_columns(),
        lambda t, m: t.drop(nulls.name for nulls in t.null_count().collect() if nulls.item()),
        True,
    ),
    "sample": Case(
        "key value",
        lambda t, m: t.sample(0.25),
        lambda t, m: t.collect().sample(fraction=0.25),
        tolerance=0.1,
    ),
    "sample, n": Case(
        "key value", lambda t, m: t.sample(n=5000), lambda t, m: t.collect().sample(5000), tolerance=0.1
    ),
    "split": Case(
        "key value",
        lambda t, m: t.split([4, 1])[0],
        lambda t, m: t.collect().sample(fraction=0.8),
        tolerance=0.1,
    ),
    "explode": Case("id items", lambda t, m: t.explode("items"), ordered=True),
    "unpivot": Case("id key other", lambda t, m: t.unpivot(index="id")),
    "add_columns": Case(
        "key value",
        lambda t, m: t.select("key").add_columns(t.select("value")),
        lambda t, m: pl.concat([t.select("key"), t.select("value")], how="horizontal"),
        True,
    ),
    "union": Case("key value", lambda t, m: t.union(t), lambda t, m: pl.concat([t, t]), True),
    "repartition": Case("key value", lambda t, m: t.repartition(7), lambda t, m: t, True),
}
SHUFFLES = {
    "sort": Case(
        "key value", lambda t, m: t.sort("key"), lambda t, m: t.sort("key", maintain_order=True), True
    ),
    "sort, text": Case("word id", lambda t, m: t.sort("word", "id"), ordered=True),
    "sort, limit": Case("value id", lambda t, m: t.sort("value").limit(100), ordered=True),
    "distinct": Case("key month", lambda t, m: t.distinct(), lambda t, m: t.unique()),
    "hash_partition": Case(
        "key value", lambda t, m: t.hash_partition("key", partitions=8), split_by(pl.col("key").hash() % 8)
    ),
    "range_partition": Case(
        "key value",
        lambda t, m: t.range_partition("key", partitions=8),
        split_by(
            pl.col("key")
            .gather_every(499)
            .quantile([n / 8 for n in range(1, 8)])
            .explode()
            .cast(int)
            .search_sorted(pl.col("key"))
        ),
    ),
    **{f"join, {how}": joined(how, "large") for how in ("inner", "left", "full", "semi")},
    "join, small side": joined("inner", "small"),
    "cross_join": Case(
        "id",
        lambda t, m: t.filter(m.col("id") % 100 == 0).cross_join(t.limit(100)),
        lambda t, m: t.filter(m.col("id") % 100 == 0).join(t.limit(100), how="cross"),
    ),
    "intersect": compared("intersect", "semi", every=False),
    "subtract": compared("subtract", "anti", every=False),
    "intersect_all": compared("intersect_all", "semi", every=True),
    "except_all": compared("except_all", "anti", every=True),
}
GROUPS = {
    "sum": grouped("", "key", lambda x: x.sum()),
    "median": grouped("", "value", lambda x: x.median()),
    "n_unique": grouped("", "key", lambda x: x.n_unique()),
    "approx_n_unique": grouped("", "key", lambda x: x.approx_n_unique(), tolerance=0.1),
    "approx_quantile": grouped("", "value", lambda x: x.approx_quantile(0.9), tolerance=0.1),
    "group, few keys": grouped("word", "value", lambda x: x.mean()),
    "group, many keys": grouped("key", "group", lambda x: x.sum()),
    "group, std": grouped("group", "value", lambda x: x.std()),
    "group, median": grouped("group", "value", lambda x: x.median()),
    "group, n_unique": grouped("group", "key", lambda x: x.n_unique()),
    "group, last": grouped("key", "value", lambda x: x.last()),
    "group, max_by": Case(
        "group key value", lambda t, m: t.group_by("group").agg(m.col("key").max_by(m.col("value")))
    ),
    "group, to_list": grouped("key", "group", lambda x: x.to_list(), lambda x: x),
    "pivot": Case(
        "group month value",
        lambda t, m: t.pivot("month", MONTHS, index="group", agg=col("value").mean()),
        lambda t, m: t.pivot("month", MONTHS, index="group", values="value", aggregate_function="mean"),
    ),
    "map_groups": Case(
        "group value",
        lambda t, m: t.group_by("group").map_groups(largest, PAIR, "polars"),
        lambda t, m: t.collect().group_by("group").map_groups(largest),
    ),
    "map_partitions": Case(
        "group value",
        lambda t, m: t.map_partitions(lambda rows: rows.filter(pl.col("value") > 0.9), PAIR, "polars"),
        lambda t, m: t.map_batches(lambda rows: rows.filter(pl.col("value") > 0.9)),
        True,
    ),
    "udf": expression(
        "group",
        lambda m: ddf.udf(int)(int.bit_count)(col("group")),
        lambda m: m.col("group").map_elements(int.bit_count, pl.Int64),
    ),
}
WINDOWS = {
    "window, whole mean": window("value", lambda x: x - x.mean() / 2),
    "window, group mean": window("value group", lambda x: x.mean().over("group")),
    "shift": window("value", lambda x: x.shift()),
    "shift, by key": window("value key", lambda x: x.shift().over("key")),
    "cum_sum": window("key", lambda x: x.cum_sum()),
    "cum_sum, ordered groups": window(
        "key group value", lambda x: x.cum_sum().over("group", order_by="value")
    ),
    "rank": window("key", lambda x: x.rank("min")),
    "rank, by group": window("key group", lambda x: x.rank("dense").over("group")),
    "forward_fill": window("gaps", lambda x: x.forward_fill()),
    "rolling_mean": window("value", lambda x: x.rolling_mean(20)),
}
STATISTICS = {
    "describe": Case(
        "key value",
        lambda t, m: t.describe(),
        lambda t, m: t.describe(interpolation="linear"),
        True,
    ),
    "correlation": Case(
        "key group",
        lambda t, m: {"x": [t.correlation("key", "group")]},
        lambda t, m: t.select(x=pl.corr("key", "group")),
    ),
    "covariance": Case(
        "key group",
        lambda t, m: {"x": [t.covariance("key", "group")]},
        lambda t, m: t.select(x=pl.cov("key", "group")),
    ),
    "cross_tab": Case(
        "group month",
        lambda t, m: t.cross_tab("group", "month"),
        lambda t, m: (
            t.collect().pivot("month", index="group", values="month", aggregate_function="len").sort("group")
        ),
        True,
    ),
    "freq_items": Case(
        "word",
        lambda t, m: t.freq_items("word", 0.000831),
        lambda t, m: t.group_by("word").len("count").filter(pl.col("count") >= pl.sum("count") * 0.000831),
    ),
    "ks_test": Case(
        "value", lambda t, m: {"x": [t.ks_test("value", "uniform").statistic]}, kolmogorov_smirnov
    ),
}
FILES = {
    f"{verb}.{form}": Case("key value word", lambda t, m: t, ordered=True, **{f"{verb}s": form})
    for verb in ("read", "save")
    for form in ("parquet", "arrow", "csv", "json")
}
CASES = FUNCTIONS | ROWS_AND_COLUMNS | SHUFFLES | GROUPS | WINDOWS | STATISTICS | FILES
