"""Each operator on the local backend, beside the same work in Polars.

    python benchmarks/operators.py [--rows N ...] [--only NAME ...] [--source parquet|memory]

Both libraries run lazily, with their defaults, on all cores: they read the columns that they need from
the same Parquet files, and end with the result in memory as a Polars frame. `--source memory` starts
from a table in memory instead, which leaves the operator's own cost alone. The answers must agree.
The `read` and `save` lines start or end in files of that format; Parquet is compressed with Snappy.

Each runs equally often, and its best time counts: a first run pays for fresh memory.
A ratio is DDF's time over Polars's. Growth is DDF's time per row at the largest size over that at the
one before: 1 is linear.
"""

import argparse
import decimal
import itertools
import math
import shutil
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from harness import best_of, print_table
from operator_cases import CASES, WORDS, Case

import ddf_core as ddf

FILES = 8
POLARS_FORMATS = {"parquet": "parquet", "arrow": "ipc", "csv": "csv", "json": "ndjson"}


def generate(first: int, stop: int, rows: int) -> pl.DataFrame:
    """A part of the table. `key` has a quarter as many values as there are rows, and `group` a thousand."""
    rng, count = np.random.default_rng(first), stop - first
    numbers = pl.DataFrame(
        {
            "id": np.arange(first, stop),
            "key": rng.integers(rows // 4, size=count),
            "other": rng.integers(rows // 4, size=count),
            "group": rng.integers(1000, size=count),
            "value": rng.random(count),
            "word": pl.Series(WORDS).gather(rng.integers(len(WORDS), size=count)),
            "moment": pl.Series(rng.integers(1_500_000_000, 1_600_000_000, count) * 10**6).cast(pl.Datetime),
        }
    )
    key, group = pl.col("key"), pl.col("group")
    return numbers.with_columns(
        gaps=pl.when(key % 10 > 0).then(group),
        month=key % 12,
        price=(key % 100_000).cast(pl.Decimal(12, 2)) * decimal.Decimal("0.01"),
        stamp=pl.col("moment").dt.strftime("%d/%m/%Y %H:%M:%S"),
        digits=key.cast(pl.String),
        items=pl.concat_list(key, group).list.head(key % 3),
    )


def write_table(folder: Path, rows: int) -> None:
    folder.mkdir()
    edges = [rows * index // FILES for index in range(FILES + 1)]
    for index, (first, stop) in enumerate(itertools.pairwise(edges)):
        generate(first, stop, rows).write_parquet(folder / f"{index}.parquet", compression="snappy")


def fingerprint(table: pl.DataFrame, case: Case) -> list[float]:
    """Numbers that are close for equal answers. Floats are summed, weighted by the rest of their row."""
    table = table.with_columns(pl.selectors.integer().cast(pl.Int64)).select(sorted(table.columns))
    if case.tolerance:
        return [table.height, *table.select(pl.selectors.numeric().cast(pl.Float64).sum()).row(0)]
    rows = pl.int_range(table.height) if case.ordered else pl.lit(0)
    weights = table.with_columns(__row=rows).select(pl.exclude(pl.Float64)).hash_rows() % 2**16 + 1
    sums = [(values * weights).sum() for values in table if values.dtype == pl.Float64]
    return [table.height, weights.sum() % 2**20, *sums, *table.null_count().row(0)]


def read(library: Any, form: str, folder: Path) -> Any:
    if library is ddf:
        return getattr(ddf.read, form)(folder)
    return getattr(pl, f"scan_{POLARS_FORMATS[form]}")(folder / "[!._]*")


def save(frame: Any, form: str, folder: Path) -> None:
    if isinstance(frame, ddf.DDF):
        getattr(frame.save, form)(folder)
    else:
        options = {"compression": "snappy"} if form == "parquet" else {}
        getattr(frame, f"sink_{POLARS_FORMATS[form]}")(folder / f"0.{form}", mkdir=True, **options)


def timed(
    library: Any, case: Case, start: Callable[[Any], Any], output: Path, repeats: int
) -> tuple[float, list[float]]:
    """One library's seconds, and the fingerprint of its answer."""
    query = case.ours if library is ddf else case.theirs or case.ours
    finishes = {ddf.DDF: ddf.DDF.to_polars, pl.LazyFrame: pl.LazyFrame.collect}
    results = []

    def run() -> None:
        result = query(start(library), library)
        if case.saves:
            save(result, case.saves, output)
        else:
            results.append(finishes.get(type(result), pl.DataFrame)(result))

    def clear() -> None:
        results.clear()
        shutil.rmtree(output, ignore_errors=True)

    seconds = best_of(repeats, run, clear)
    return seconds, fingerprint(read(pl, case.saves, output).collect() if case.saves else results[0], case)


def measure(name: str, folder: Path, source: str, repeats: int) -> tuple[float, float]:
    """DDF's and Polars's seconds."""
    case = CASES[name]
    columns = case.columns.split()
    with tempfile.TemporaryDirectory() as temporary:
        if case.reads not in (None, "parquet"):
            converted = Path(temporary, "input")
            save(read(pl, "parquet", folder).select(columns), case.reads, converted)
            folder = converted
        table = pl.read_parquet(folder, columns=columns) if source == "memory" and not case.reads else None

        def start(library: Any) -> Any:
            if table is None:
                return read(library, case.reads or "parquet", folder).select(columns)
            return ddf.from_arrow(table) if library is ddf else table.lazy()

        output = Path(temporary, "output")
        (mine, answer), (other, expected) = (timed(each, case, start, output, repeats) for each in (ddf, pl))
    pairs = zip(answer, expected, strict=True)
    if not all(math.isclose(*pair, rel_tol=case.tolerance or 1e-8) for pair in pairs):
        raise SystemExit(f"DDF and Polars disagree on {name}: {answer} and {expected}.")
    return mine, other


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--rows", type=int, nargs="+", default=[10_000, 2_000_000, 20_000_000])
    parser.add_argument("--only", nargs="+", choices=CASES, default=list(CASES), metavar="NAME")
    parser.add_argument("--source", choices=["parquet", "memory"], default="parquet")
    parser.add_argument("--repeats", type=int, default=5)
    arguments = parser.parse_args()
    sizes = sorted(set(arguments.rows))

    def lines(data: Path) -> Iterator[list[object]]:
        for name in arguments.only:
            times = [measure(name, data / str(rows), arguments.source, arguments.repeats) for rows in sizes]
            per_row = [mine / rows for (mine, _), rows in zip(times, sizes, strict=True)]
            growth = per_row[-1] / per_row[-2] if len(sizes) > 1 else ""
            yield [name, *(mine / other for mine, other in times), *times[-1], growth]

    with tempfile.TemporaryDirectory() as temporary, ddf.Session("local"):
        for rows in sizes:
            write_table(Path(temporary, str(rows)), rows)
        # Worker processes start, and SciPy loads, once in a session, so no operator is charged for that.
        for name in ("udf", "ks_test"):
            measure(name, Path(temporary, str(sizes[0])), arguments.source, 1)
        seconds = [f"{library} seconds, {sizes[-1]:,}" for library in ("DDF", "Polars")]
        header = ["Operator", *(f"Ratio, {rows:,} rows" for rows in sizes), *seconds, "Growth"]
        print_table(header, lines(Path(temporary)))


if __name__ == "__main__":
    main()
