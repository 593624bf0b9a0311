"""The models beside Spark ML, Dask-ML and scikit-learn, with the objective that each reaches.

    python benchmarks/ml_models.py [--parts peers others memory] [--rows N] [--peers-python PYTHON] ...

peers   KMeans (8 clusters, 20 rounds) and the linear classifiers. Each engine first loads the Parquet files
        into memory. Spark and Dask-ML run from the environment of --peers-python.
others  The other models beside scikit-learn, at --small and at --rows.
memory  KMeans and LogisticRegression straight from the files, with DDF_MEMORY at a third of the data.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import ml_estimators
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from harness import print_table
from ml_engines import CLUSTERS, read_matrices

MODELS = ["KMeans", "LogisticRegression", "LinearSVC", "LinearSVC-squared"]
ENGINES = ["ddf", "scikit-learn", "dask-ml", "spark"]
FILE_ROWS, WARM_UP_ROWS = 125_000, 20_000


def write_data(folder: Path, rows: int, width: int) -> None:
    """Blobs that overlap, so that k-means needs all its rounds, with noisy labels from a linear rule."""
    rng = np.random.default_rng(0)
    centres, weights = (rng.normal(size=shape) / width**0.5 for shape in [(CLUSTERS, width), width])
    for name, total in (("warm-up", WARM_UP_ROWS), ("data", rows)):
        (folder / name).mkdir(parents=True, exist_ok=True)
        for first in range(0, total, FILE_ROWS):
            count = min(FILE_ROWS, total - first)
            x = 1.5 * centres[rng.integers(CLUSTERS, size=count)] + rng.normal(size=(count, width))
            label = 2 * x @ weights + rng.logistic(size=count) > 0.5
            table = pa.table({f"f{index}": values for index, values in enumerate(x.T)} | {"label": label * 1})
            path = folder / name / f"{first:012}.parquet"
            pq.write_table(table, path, row_group_size=FILE_ROWS // 5, use_dictionary=False)
    (folder / "complete").touch()


def objective(name: str, model: np.ndarray, folder: Path, width: int) -> float:
    """For each row: the squared distance to its centre, or the loss plus the penalty with C = 1."""
    total, rows = 0.0 if name == "KMeans" else model[:-1] @ model[:-1] / 2, 0
    for x, y in read_matrices(folder / "data", [f"f{index}" for index in range(width)]):
        rows += len(x)
        if name == "KMeans":
            total += ((model**2).sum(axis=1) - 2 * x @ model.T).min(axis=1).sum() + np.vdot(x, x)
            continue
        margins = (2 * y - 1) * (x @ model[:-1] + model[-1])
        hinge = np.maximum(1 - margins, 0) ** (2 if name.endswith("squared") else 1)
        total += (np.logaddexp(0, -margins) if name == "LogisticRegression" else hinge).sum()
    return total / rows


def run_engine(engine: str, folder: Path, width: int, options: argparse.Namespace, **variables: str) -> dict:
    is_peer = engine in ("dask-ml", "spark")
    python, repeats = (
        (options.peers_python, options.peer_repeats) if is_peer else (sys.executable, options.repeats)
    )
    with tempfile.NamedTemporaryFile() as result:
        script = Path(__file__).with_name("ml_engines.py")
        command = [python, script, engine, folder, width, repeats, result.name, *options.models]
        subprocess.run(list(map(str, command)), check=True, stdout=sys.stderr, env=os.environ | variables)
        return json.load(result)


def beside_peers(folder: Path, width: int, options: argparse.Namespace) -> Iterator[list[object]]:
    ours = {}
    for engine in options.engines:
        for name, found in run_engine(engine, folder, width, options).items():
            if engine == "ddf":
                ours[name] = found
            ratio = found["fit"] / ours[name]["fit"] if name in ours else ""
            value = objective(name, np.array(found["model"]), folder, width)
            yield [name, engine, found["load"], found["fit"], ratio, found["rounds"], f"{value:.8g}"]


def beyond_memory(folder: Path, width: int, options: argparse.Namespace) -> Iterator[list[object]]:
    data = 8 * options.rows * width
    for name in (name for name in MODELS[:2] if name in options.models):
        alone = argparse.Namespace(**vars(options) | {"models": [name], "repeats": 1})
        found = run_engine("ddf-uncached", folder, width, alone, DDF_MEMORY=str(data // 3))[name]
        megabytes = (round(each / 1e6) for each in (data, data // 3, found["idle"], found["peak"]))
        yield [
            name,
            *megabytes,
            found["fit"],
            f"{objective(name, np.array(found['model']), folder, width):.8g}",
        ]


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    for name, choices in (
        ("parts", ["peers", "others", "memory"]),
        ("models", MODELS),
        ("engines", ENGINES),
        ("others", list(ml_estimators.CASES)),
    ):
        parser.add_argument(f"--{name}", nargs="+", choices=choices, default=choices)
    parser.add_argument("--rows", type=int, default=5_000_000)
    parser.add_argument("--small", type=int, default=10_000)
    parser.add_argument("--widths", type=int, nargs="+", default=[4, 100])
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--peer-repeats", type=int, default=1, help="for Spark and Dask-ML")
    parser.add_argument("--peers-python", default=sys.executable)
    parser.add_argument("--folder", type=Path, help="keeps the data between runs")
    options = parser.parse_args()

    with tempfile.TemporaryDirectory() as temporary:

        def data(width: int) -> Path:
            folder = (options.folder or Path(temporary)) / f"{options.rows}x{width}"
            if not (folder / "complete").exists():
                write_data(folder, options.rows, width)
            return folder

        for width in options.widths if "peers" in options.parts else []:
            print(f"{options.rows:,} rows of {width} features\n")
            header = ["model", "engine", "load, s", "fit, s", "fit / DDF's", "rounds", "objective"]
            print_table(header, beside_peers(data(width), width, options))
        if "others" in options.parts:
            sizes = [options.small, options.rows]
            rows = (
                row for name in options.others for row in ml_estimators.compare(name, sizes, options.repeats)
            )
            print_table(
                ["model", "size", "DDF, s", "scikit-learn, s", "ratio", "DDF's, scikit-learn's"], rows
            )
        if "memory" in options.parts:
            header = ["model", "data, MB", "DDF_MEMORY, MB", "warm, MB", "peak, MB", "fit, s", "objective"]
            print_table(header, beyond_memory(data(width := max(options.widths)), width, options))


if __name__ == "__main__":
    main()
