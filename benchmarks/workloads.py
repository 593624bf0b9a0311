"""The core workloads, Parquet to Parquet, in each engine's own words."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import duckdb
import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

import ddf_core as ddf
from ddf_core import col

FILES = 8


@dataclass(frozen=True)
class Workload:
    """Each query takes `read`, which gives a table by its name."""

    ddf: Callable[[Any], Any]
    polars: Callable[[Any], Any]
    dask: Callable[[Any], Any]
    sql: str
    fixed_columns: str
    """The columns whose values all engines must agree on; `distinct` may keep any row's other ones."""


def _distinct(table: str) -> Workload:
    return Workload(
        lambda read: read(table).distinct("a", "b"),
        lambda read: read(table).unique(["a", "b"]),
        lambda read: read(table).drop_duplicates(["a", "b"], split_out=FILES),
        f"select distinct on (a, b) * from {table}",
        "a, b",
    )


WORKLOADS = {
    "sort": Workload(
        lambda read: read("wide").sort("a", "b"),
        lambda read: read("wide").sort("a", "b"),
        lambda read: read("wide").sort_values(["a", "b"]),
        "from wide order by a, b",
        "a, b, key, value",
    ),
    "distinct, many duplicates": _distinct("narrow"),
    "distinct, few duplicates": _distinct("wide"),
    "group": Workload(
        lambda read: read("wide").group_by("key").agg(a=col("a").sum(), value=col("value").mean()),
        lambda read: read("wide").group_by("key").agg(pl.col("a").sum(), pl.col("value").mean()),
        lambda read: (
            read("wide").groupby("key").agg({"a": "sum", "value": "mean"}, split_out=FILES).reset_index()
        ),
        "select key, sum(a)::bigint a, avg(value) as value from wide group by key",
        "key, a, value::float",
    ),
    "join": Workload(
        lambda read: read("wide").join(read("lookup"), on="key"),
        lambda read: read("wide").join(read("lookup"), on="key"),
        lambda read: read("wide").merge(read("lookup"), on="key"),
        "from wide join lookup using (key)",
        "a, b, key, value, weight",
    ),
}


def generate(folder: Path, rows: int, seed: int = 0) -> None:
    """`narrow` and `wide` have keys up to 10^3 and 10^5; `lookup` has each `key` once."""
    rng = np.random.default_rng(seed)
    count, keys = rows // FILES, rows // 4
    for name in ("narrow", "wide", "lookup"):
        (folder / name).mkdir(parents=True, exist_ok=True)
    for index, own_keys in enumerate(np.array_split(rng.permutation(keys), FILES)):
        for name, top in (("narrow", 10**3), ("wide", 10**5)):
            a, b = rng.integers(top, size=(2, count))
            table = pa.table(
                {"a": a, "b": b, "key": rng.integers(keys, size=count), "value": rng.random(count)}
            )
            pq.write_table(table, folder / name / f"{index}.parquet")
        lookup = pa.table({"key": own_keys, "weight": rng.random(len(own_keys))})
        pq.write_table(lookup, folder / "lookup" / f"{index}.parquet")


def run_ddf(workload: Workload, data: Path, output: Path) -> None:
    workload.ddf(lambda name: ddf.read.parquet(data / name)).save.parquet(output)


def run_polars(workload: Workload, data: Path, output: Path) -> None:
    query = workload.polars(lambda name: pl.scan_parquet(data / name))
    query.sink_parquet(output / "0.parquet", compression="snappy", mkdir=True)


def run_duckdb(workload: Workload, data: Path, output: Path) -> None:
    output.mkdir()
    with duckdb.connect(config={"preserve_insertion_order": "order by" in workload.sql}) as database:
        for table in data.iterdir():
            database.read_parquet(str(table / "*.parquet")).create_view(table.name)
        database.sql(workload.sql).write_parquet(str(output / "0.parquet"), compression="snappy")


def run_dask_dataframe(workload: Workload, data: Path, output: Path) -> None:
    import dask.dataframe as dd

    workload.dask(lambda name: dd.read_parquet(data / name)).to_parquet(output, write_index=False)


def fingerprint(workload: Workload, output: Path) -> tuple[Any, ...]:
    """Equal for outputs with the same rows."""
    rows = duckdb.read_parquet(str(output / "*.parquet"))
    return rows.aggregate(f"count(*), sum(hash({workload.fixed_columns}))").fetchall()[0]
