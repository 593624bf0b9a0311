"""What an engine gives the race, and the plain Python that all of them call."""

import bisect
import contextlib
import os
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from tpch_sql import SQL

from racing.course import QUERIES
from racing.field import MODELS

CORES = os.cpu_count() or 1
MEMORY = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
CLUSTERS, ROUNDS = 8, 20
RANK_ROUNDS, DAMPING, TOP = 10, 0.85, 10
TIME_FORMAT = "%d/%m/%Y %H:%M:%S"
UNUSED = ["PassengerId", "Cabin", "Ticket"]
SCALED = ["Age", "Fare"]
BUS = ["line", "vehicle", "bin"]
IN_TIME = ["time", "line", "vehicle", "code"]
FACTS = ["time", "district", "income"]
_TITLE = re.compile(r" ([A-Za-z]+)\.")
_TITLES = {"Mr": 1, "Miss": 2, "Mlle": 2, "Ms": 2, "Mrs": 3, "Mme": 3, "Master": 4}


def title_band(name: str) -> int:
    found = _TITLE.search(name)
    return _TITLES.get(found[1], 5) if found else 0


def age_band(age: float) -> int:
    return bisect.bisect_left((11, 18, 27, 40, 66), age)


def fare_band(fare: float) -> int:
    return bisect.bisect_left((7.91, 14.454, 31, 99), fare)


BANDS = {"Name": title_band, "Age": age_band, "Fare": fare_band}


def districts(data: Path) -> tuple[Any, Callable[[Any, Any], np.ndarray]]:
    """For peers: each district's facts in pandas, and a function from points to their codes, or to 0."""
    import pandas as pd
    import pyogrio
    import shapely

    _, _, outlines, (codes, names) = pyogrio.raw.read(data / "districts.shp")

    def locate(lon: Any, lat: Any) -> np.ndarray:
        x, y = np.asarray(lon), np.asarray(lat)
        found = np.zeros(len(x), np.int64)
        for code, shape in zip(codes, shapely.from_wkb(outlines), strict=True):
            west, south, east, north = shape.bounds
            near = np.flatnonzero((x >= west) & (x <= east) & (y >= south) & (y <= north))
            shapely.prepare(shape)
            found[near[shapely.intersects_xy(shape, x[near], y[near])]] = code
        return found

    census = pd.read_csv(data / "census.csv", sep=";", decimal=",", usecols=["code", "income"])
    return pd.DataFrame({"code": codes, "district": names}).merge(census), locate


def features_of(points: Path) -> list[str]:
    return [name for name in pq.read_schema(next(points.iterdir())).names if name != "label"]


def matrices(points: Path) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Each file's features and labels."""
    names = features_of(points)
    for table in map(pq.read_table, sorted(points.iterdir())):
        yield np.column_stack([table[name].to_numpy() for name in names]), table["label"].to_numpy()


def weights_of(model: Any) -> np.ndarray:
    return np.append(model.coef_, model.intercept_)


class Engine:
    """A workload is a method that takes the data's folder and gives a frame, which `save` then runs.

    `pagerank` gives the top ids. `query` gives an Arrow table from what `open_tables` returned, and a
    model its numbers from what `load_points` did: k-means' centres, or the weights and then the intercept.
    """

    def __init__(self, running: contextlib.ExitStack) -> None:
        """Start the engine. `running` ends with its process."""

    def forget(self) -> None:
        """Drop what a run cached."""

    def distinct_many(self, data: Path) -> Any:
        return self.distinct(data / "narrow")

    def distinct_few(self, data: Path) -> Any:
        return self.distinct(data / "wide")

    def query(self, tables: Any, number: int) -> pa.Table:
        return self.sql(SQL[number])

    def prepared(self, workload: str, data: Path, output: Path) -> Callable[[], pa.Table | None]:
        """The work that is timed. It writes to `output`, or returns a small answer."""
        if workload in QUERIES:
            tables = self.open_tables({path.stem: path for path in data.glob("*.parquet")})
            return lambda: self.query(tables, int(workload[1:]))
        run = getattr(self, workload)
        if workload in MODELS:
            points = self.load_points(data / "points")
            return lambda: pa.table({"model": np.ravel(run(points))})
        if workload == "pagerank":
            return lambda: pa.table({"id": run(data / "links"), "place": range(TOP)})
        return lambda: self.save(run(data), output)
