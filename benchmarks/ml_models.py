"""The models that `race.py` leaves out, and fits beyond memory.

    python benchmarks/ml_models.py [--parts others memory] [--rows N] ...

others  Each other model beside scikit-learn, at --small and at --rows.
memory  KMeans and logistic regression straight from files, with DDF's memory at a third of the data.
"""

import argparse
import contextlib
import multiprocessing
import re
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np
from harness import print_table
from racing.course import TITLES, WIDE_POINTS
from racing.engines.ours import Ddf

import ddf_core as ddf

WARM_UP_ROWS = 20_000


def peak_bytes() -> int:
    """Of this process's resident memory, mapped files included. Linux only."""
    return 1024 * int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1])


def fit_from_files(name: str, memory: int, warm_up: Path, points: Path) -> tuple[int, int, float, np.ndarray]:
    with contextlib.ExitStack() as running:
        fit = getattr(Ddf(running, memory=memory), name)
        fit(ddf.read.parquet(warm_up))
        idle, started = peak_bytes(), time.perf_counter()
        model = fit(ddf.read.parquet(points))
        return idle, peak_bytes(), time.perf_counter() - started, np.ravel(model)


def beyond_memory(root: Path, rows: int) -> Iterator[list[object]]:
    # Imported here, so that they add nothing to the memory of the process that is measured.
    from racing.answers import objective
    from racing.generation import folder_of

    warm_up, points = (folder_of(replace(WIDE_POINTS, rows=n), root) / "points" for n in (WARM_UP_ROWS, rows))
    data = 8 * rows * WIDE_POINTS.columns
    for name in ("kmeans", "logistic"):
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh:
            idle, peak, seconds, model = fresh.submit(
                fit_from_files, name, data // 3, warm_up, points
            ).result()
        megabytes = (round(each / 1e6) for each in (data, data // 3, idle, peak))
        yield [TITLES[name], *megabytes, seconds, f"{objective(name, model, points):.8g}"]


def main() -> None:
    import ml_estimators

    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    for name, choices in (("parts", ["others", "memory"]), ("others", list(ml_estimators.CASES))):
        parser.add_argument(f"--{name}", nargs="+", choices=choices, default=choices)
    parser.add_argument("--rows", type=int, default=5_000_000)
    parser.add_argument("--small", type=int, default=10_000)
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    if "others" in options.parts:
        sizes = [options.small, options.rows]
        rows = (row for name in options.others for row in ml_estimators.compare(name, sizes, options.repeats))
        print_table(["model", "size", "DDF, s", "scikit-learn, s", "ratio", "DDF's, scikit-learn's"], rows)
    if "memory" in options.parts:
        header = ["model", "data, MB", "DDF_MEMORY, MB", "warm, MB", "peak, MB", "fit, s", "objective"]
        with tempfile.TemporaryDirectory() as folder:
            print_table(header, beyond_memory(Path(folder), options.rows))


if __name__ == "__main__":
    main()
