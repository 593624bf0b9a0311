"""Seeded data for every workload, generated once and kept."""

import shutil
import sys
from pathlib import Path

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import tpch

import ddf_core as ddf
from ddf_core import col
from racing.course import TPCH_ROWS, Data
from racing.engines.base import CLUSTERS, TIME_FORMAT

sys.path.append(str(Path(__file__).parents[2] / "examples"))
import hybrid_pagerank
import people_paths
import titanic

_POINTS_IN_FILE = 125_000


def folder_of(data: Data, root: Path) -> Path:
    folder = root / data.name
    if not folder.exists():
        unfinished = root / f"{data.name}.unfinished"
        shutil.rmtree(unfinished, ignore_errors=True)
        unfinished.mkdir(parents=True)
        with ddf.Session("local"):
            _WRITERS[data.kind](data, unfinished)
        for schema in list(unfinished.rglob("_ddf_schema")):
            schema.unlink()  # It would spare DDF alone from working out the types.
        unfinished.rename(folder)
    return folder


def _tables(data: Data, folder: Path) -> None:
    """`a` and `b` are below 10^3 in `narrow` and 10^5 in `wide`. `lookup` has each `key` once."""
    rng = np.random.default_rng(0)
    keys = data.rows // 4

    def as_keys(numbers: np.ndarray) -> pl.Series:
        values = pl.Series(numbers)
        if data.keys == "string":
            return "customer-" + values.cast(pl.String).str.zfill(9)
        return values / 7 if data.keys == "float" else values

    def with_nulls(values: pl.Series) -> pl.Series:
        return values.set(pl.Series(rng.random(len(values)) < 0.1), None) if data.keys == "null" else values

    def drawn(top: int) -> pl.Series:
        shares = rng.random(data.rows) ** (8 if data.keys == "skewed" else 1)
        return with_nulls(as_keys((shares * top).astype(np.int64)))

    def table(top: int) -> pl.DataFrame:
        columns = {"a": drawn(top), "b": rng.integers(top, size=data.rows), "key": drawn(keys)}
        columns["value"] = with_nulls(pl.Series(rng.random(data.rows)))
        return pl.DataFrame(columns | {f"c{n}": rng.random(data.rows) for n in range(4, data.columns)})

    def write(name: str, rows: pl.DataFrame, files: int) -> None:
        (folder / name).mkdir()
        edges = np.linspace(0, rows.height, files + 1, dtype=int)
        for index in range(files):
            pq.write_table(
                rows[edges[index] : edges[index + 1]].to_arrow(), folder / name / f"{index:04}.parquet"
            )

    write("wide", table(10**5), data.files)
    lookup = pl.DataFrame({"key": as_keys(rng.permutation(keys)), "weight": rng.random(keys)})
    write("lookup", lookup, min(data.files, Data.files))
    if data == Data(data.kind, data.rows):
        write("narrow", table(10**3), data.files)


def _passengers(data: Data, folder: Path) -> None:
    # As in the real list, no name comes twice, so remembering a function's results gains nothing.
    name = col("Name") + " " + col("PassengerId").cast(str)
    rows = titanic.made_up_passengers(data.rows).with_columns(Name=name)
    rows.repartition(data.files).save.csv(folder / "passengers")


def _journeys(data: Data, folder: Path) -> None:
    people_paths.make_up_records(folder / "drawn", data.rows)
    people_paths.make_up_districts(folder)
    tickets, reports = (ddf.read.json(folder / "drawn" / name, schema=str) for name in ("ticketing", "gps"))
    # A bus stands still for each five minutes, so that engines may keep any one of its reports.
    places = {name: col(name).first().over("line", "vehicle", "bin") for name in ("lon", "lat")}
    reports = people_paths.timed(reports).with_columns(**places, time=col("time").dt.strftime(TIME_FORMAT))
    reports.drop("bin").repartition(data.files).save.json(folder / "gps")
    tickets.repartition(data.files).save.json(folder / "ticketing")
    shutil.rmtree(folder / "drawn")


def _links(data: Data, folder: Path) -> None:
    hybrid_pagerank.made_up_links(data.rows).repartition(data.files).save.parquet(folder / "links")


def _points(data: Data, folder: Path) -> None:
    """Blobs that overlap, so that k-means needs all its rounds, with noisy labels from a linear rule."""
    rng, width = np.random.default_rng(0), data.columns
    centres, weights = (rng.normal(size=shape) / width**0.5 for shape in [(CLUSTERS, width), width])
    (folder / "points").mkdir()
    for first in range(0, data.rows, _POINTS_IN_FILE):
        count = min(_POINTS_IN_FILE, data.rows - first)
        x = 1.5 * centres[rng.integers(CLUSTERS, size=count)] + rng.normal(size=(count, width))
        label = 2 * x @ weights + rng.logistic(size=count) > 0.5
        table = pa.table({f"f{index}": values for index, values in enumerate(x.T)} | {"label": label * 1})
        path = folder / "points" / f"{first:012}.parquet"
        pq.write_table(table, path, row_group_size=_POINTS_IN_FILE // 5, use_dictionary=False)


_WRITERS = {
    "tables": _tables,
    "passengers": _passengers,
    "journeys": _journeys,
    "links": _links,
    "points": _points,
    "tpch": lambda data, folder: tpch.generate(folder, data.rows / TPCH_ROWS),
}
