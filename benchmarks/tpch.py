"""TPC-H's data and DuckDB's answers. As a script, it checks and times DDF's queries one by one.

python benchmarks/tpch.py DATA --scale 1 3 9 18
"""

import argparse
import functools
import subprocess
import sysconfig
import time
from pathlib import Path

import duckdb
import pyarrow as pa
from tpch_queries import QUERIES
from tpch_sql import SQL

import ddf_core as ddf
from ddf_core.testing.oracle import assert_same

TABLES = ("customer", "lineitem", "nation", "orders", "part", "partsupp", "region", "supplier")


def generate(folder: Path, scale: float) -> None:
    """Write `TABLE.parquet` for each table that the folder lacks."""
    program = Path(sysconfig.get_path("scripts"), "tpchgen-cli")
    subprocess.run(
        [program, "parquet", "--quiet", f"--scale-factor={scale}", f"--output-dir={folder}"], check=True
    )


def read(folder: Path, table: str) -> ddf.DDF:
    return ddf.read.parquet(folder / f"{table}.parquet")


def query(folder: Path, number: int) -> ddf.DDF:
    return QUERIES[number](functools.partial(read, folder))


def expected(folder: Path, number: int) -> pa.Table:
    with duckdb.connect() as database:
        for table in TABLES:
            database.read_parquet(str(folder / f"{table}.parquet")).create_view(table)
        return database.sql(SQL[number]).to_arrow_table()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("numbers", type=int, nargs="*", default=list(QUERIES))
    parser.add_argument("--scale", type=float, default=1, help="of the data, if it has to be generated")
    options = parser.parse_intermixed_args()
    if not options.data.exists():
        generate(options.data, options.scale)
    total = 0.0
    with ddf.Session() as session:
        for number in options.numbers:
            assert_same(query(options.data, number), expected(options.data, number), ordered=True)
            started = time.perf_counter()
            query(options.data, number).to_arrow()
            total += (seconds := time.perf_counter() - started)
            run = session.last_run
            print(f"Q{number:<3}{seconds:7.3f} s {run.stages:3} stages {run.tasks:5} tasks")
    print(f"all {total:7.3f} s")


if __name__ == "__main__":
    main()
