"""Checking an answer against that of DuckDB, scikit-learn or SciPy, which is kept beside the data."""

import contextlib
import itertools
import json
import math
import tempfile
from pathlib import Path
from typing import Any

import duckdb
import numpy as np
import polars as pl

from racing import runner
from racing.course import ORDERS, QUERIES, suite
from racing.engines.base import CLUSTERS, matrices
from racing.field import ENGINES, MODELS

# Engines add up in their own order, so these columns are compared with a tolerance.
_COMPUTED = {
    "group": ["value"],
    "titanic": ["Age", "Fare"],
    "people_paths": ["origin_income", "destination_income"],
}
# K-means ends in a local minimum that depends on its random start, and scaled columns sum to nearly 0.
_TOLERANCE = {"titanic": 1e-6, "kmeans": 0.04, "svm": 0.01, "logistic": 0.001}

Rows = list[list[Any]]


def expected(workload: str, data: Path) -> Rows:
    kept = data / "answers" / f"{workload}.json"
    if not kept.exists():
        judge = "duckdb" if suite(workload) in ENGINES["duckdb"].workloads else "scientific"
        with contextlib.ExitStack() as running:
            output = Path(running.enter_context(tempfile.TemporaryDirectory()), "output")
            list(runner.timed(runner.started(judge, running), workload, data, output, 1, 0))
            kept.parent.mkdir(exist_ok=True)
            kept.write_text(json.dumps(_summary(workload, data, output)))
    return json.loads(kept.read_text())


def difference(workload: str, data: Path, output: Path) -> str:
    """How the Parquet files in `output` differ from the right answer, or nothing."""
    wanted = expected(workload, data)
    try:
        found = _summary(workload, data, output)
        if workload in ORDERS and not _is_sorted(output, ORDERS[workload]):
            return "The rows are out of order."
    except (duckdb.Error, pl.exceptions.PolarsError, ValueError) as error:
        return f"The answer cannot be read: {error}"
    # Spark rounds a quotient of decimals to six places.
    tolerance = {"rel_tol": _TOLERANCE.get(workload, 1e-9), "abs_tol": 1e-6}
    for row, wanted_row in itertools.zip_longest(found, wanted, fillvalue=[]):
        for value, other in itertools.zip_longest(row, wanted_row, fillvalue="nothing"):
            are_numbers = isinstance(value, float) and isinstance(other, float)
            if not (math.isclose(value, other, **tolerance) if are_numbers else value == other):
                return f"Found {row}, not {wanted_row}."
    return ""


def _summary(workload: str, data: Path, output: Path) -> Rows:
    files = str(output / "*.parquet")
    if workload in MODELS:
        return [[objective(workload, pl.read_parquet(files)["model"].to_numpy(), data / "points")]]
    if workload in (*QUERIES, "pagerank"):
        numbers = pl.selectors.numeric()
        rows = pl.read_parquet(files).cast({numbers: pl.Float64, ~numbers: pl.String})
        return list(map(list, rows.sort(pl.all()).rows()))
    with duckdb.connect() as database:
        database.execute("set TimeZone = 'UTC'")
        rows = database.read_parquet(files)
        types = dict(sorted(zip(rows.columns, map(str, rows.types), strict=True)))
        computed = _COMPUTED.get(workload, [])
        # `distinct` may keep any one of the rows with equal keys.
        exact = ["a", "b"] if workload.startswith("distinct") else [n for n in types if n not in computed]
        digest = f"hash({', '.join(_comparable(name, types[name]) for name in exact)})"
        sums = "".join(f", fsum({name} * (1 + digest % 1000))" for name in computed)
        totals = rows.select(f"*, {digest} as digest").aggregate(f"count(*), sum(digest){sums}")
        return [list(types), list(totals.fetchall()[0])]


def _comparable(name: str, kind: str) -> str:
    """pandas holds integers with nulls as floats, and dates as times."""
    if kind.startswith(("DATE", "TIMESTAMP")):
        return f'epoch_ms("{name}"::timestamp)'
    return f'"{name}"' if kind == "VARCHAR" else f'"{name}"::double'


def _is_sorted(output: Path, keys: list[str]) -> bool:
    """Whether the files can be lined up into one sorted run. Some engines name them at random."""

    def rises(rows: pl.DataFrame) -> bool:
        first, second = map(pl.col, keys)
        is_tied = first.eq_missing(first.shift(-1))
        falls = (first > first.shift(-1)) | (first.is_null() & first.shift(-1).is_not_null())
        return not rows.select((falls | (is_tied & (second > second.shift(-1)))).any()).item()

    files = [pl.read_parquet(path, columns=keys) for path in output.glob("*.parquet")]
    ends = [pl.concat([rows.head(1), rows.tail(1)]) for rows in files if rows.height]
    ends.sort(key=lambda pair: [(value is None, value) for row in pair.rows() for value in row])
    return all(map(rises, files)) and rises(pl.concat(ends, how="vertical_relaxed"))


def objective(workload: str, model: np.ndarray, points: Path) -> float:
    """For each row: the squared distance to its centre, or the loss plus the penalty with C = 1."""
    total, rows = 0.0 if workload == "kmeans" else model[:-1] @ model[:-1] / 2, 0
    for x, y in matrices(points):
        rows += len(x)
        if workload == "kmeans":
            centres = model.reshape(CLUSTERS, -1)
            total += ((centres**2).sum(axis=1) - 2 * x @ centres.T).min(axis=1).sum() + np.vdot(x, x)
        else:
            margins = (2 * y - 1) * (x @ model[:-1] + model[-1])
            total += (np.maximum(1 - margins, 0) if workload == "svm" else np.logaddexp(0, -margins)).sum()
    return float(total / rows)
