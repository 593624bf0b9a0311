"""What is run: the data sets, and the trials in each part of the race."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

from racing.field import CORE, ENGINES, MODELS

QUERIES = tuple(f"q{number}" for number in range(1, 23))
TITLES = {
    "titanic": "Titanic",
    "sort": "sort",
    "distinct_many": "distinct, many duplicates",
    "distinct_few": "distinct, few duplicates",
    "group": "group",
    "join": "join",
    "people_paths": "People Paths",
    "pagerank": "PageRank and top-k",
    "kmeans": "KMeans",
    "svm": "SVM",
    "logistic": "logistic regression",
    "tpch": "TPC-H, 22 queries",
}
ORDERS = {"sort": ["a", "b"], "people_paths": ["card", "day"]}
"""The keys of the answers that are sorted."""
TPCH_ROWS = 6_000_000
"""In `lineitem`, at TPC-H's scale factor 1."""
_LEAST_ROWS = 2000


@dataclass(frozen=True)
class Data:
    kind: str
    rows: int
    keys: str = "integer"
    columns: int = 4
    files: int = 8

    @property
    def name(self) -> str:
        shape = f"-{self.keys}-{self.columns}-columns-{self.files}-files"
        return f"{self.kind}-{self.rows}{'' if self == Data(self.kind, self.rows) else shape}"

    def scaled(self, scale: float) -> Data:
        # tpchgen-cli needs a few suppliers to make keys that match.
        least = TPCH_ROWS // 100 if self.kind == "tpch" else _LEAST_ROWS
        files = self.files if self.files <= Data.files else max(Data.files + 1, round(self.files * scale))
        return replace(self, rows=max(least, round(self.rows * scale)), files=files)


MAIN = {
    "titanic": Data("passengers", 4_000_000),
    **dict.fromkeys(CORE, Data("tables", 20_000_000)),
    "people_paths": Data("journeys", 2_000_000),
    "pagerank": Data("links", 10_000_000),
    "kmeans": Data("points", 5_000_000),
    "svm": Data("points", 5_000_000),
}
TPCH, LARGE_TPCH = Data("tpch", 2 * TPCH_ROWS), Data("tpch", 10 * TPCH_ROWS)
HEADLINE = MAIN | {"tpch": TPCH}
WIDE_POINTS = Data("points", 500_000, columns=100)
_PLAIN = Data("tables", 4_000_000)
VARIANTS = {
    "integer keys": _PLAIN,
    "string keys": replace(_PLAIN, keys="string"),
    "float keys": replace(_PLAIN, keys="float"),
    "nulls": replace(_PLAIN, keys="null"),
    "skewed keys": replace(_PLAIN, keys="skewed"),
    "100 columns": replace(_PLAIN, rows=250_000, columns=100),
    "one file": replace(_PLAIN, files=1),
    "5,000 files": replace(_PLAIN, files=5000),
}
VARIED = ("sort", "distinct_few", "group", "join")
ABLATIONS = {
    "unfused": ("titanic", "people_paths"),
    "pickled": ("titanic", "sort", "distinct_few", "people_paths"),
    "unreduced": ("distinct_many", "group"),
}
GROWTH = 10
_WARM_UP_SHARE = 1 / 50


@dataclass(frozen=True)
class Trial:
    engine: str
    workload: str
    data: Data
    warm_up: Data
    runs: int
    patience: float
    """A run is repeated, up to `runs` in all, while those before it took under this many seconds."""

    @property
    def key(self) -> tuple[str, str, str]:
        return self.engine, self.workload, self.data.name


def _trials(
    engines: Iterable[str], entries: Iterable[tuple[str, Data]], scale: float, runs: int
) -> Iterator[Trial]:
    for engine, (workload, data) in itertools.product(engines, entries):
        usual = TPCH if workload in QUERIES else MAIN.get(workload, MAIN["svm"])
        warm_up = usual.scaled(scale * _WARM_UP_SHARE)
        if suite(workload) in ENGINES[engine].workloads:
            yield Trial(engine, workload, data.scaled(scale), warm_up, runs, 1 if workload in QUERIES else 4)


def suite(workload: str) -> str:
    return "tpch" if workload in QUERIES else workload


def parts(scale: float) -> dict[str, list[Trial]]:
    def each(engines: Iterable[str], entries: Iterable[tuple[str, Data]], runs: int = 2) -> list[Trial]:
        return list(_trials(engines, entries, scale, runs))

    def queries(data: Data) -> list[tuple[str, Data]]:
        return [(query, data) for query in QUERIES]

    everyone = [name for name, engine in ENGINES.items() if engine.role != "altered"]
    varied = [(workload, data) for data in VARIANTS.values() for workload in VARIED]
    smaller = [(workload, data.scaled(1 / GROWTH)) for workload, data in [*MAIN.items(), *queries(TPCH)]]
    return {
        "main": each(everyone, MAIN.items(), runs=3),
        "tpch": each(everyone, queries(TPCH)),
        "variants": each(["local", "polars", "duckdb", "sail", "daft"], varied),
        "growth": each(["local"], smaller, runs=3),
        "ablations": [
            trial
            for engine, workloads in ABLATIONS.items()
            for trial in each([engine], [(workload, MAIN[workload]) for workload in workloads], runs=3)
        ],
        "tpch-10": each(["4gb"], queries(LARGE_TPCH), runs=1),
        "models": each(
            ["local", "spark", "dask-dataframe", "scientific"], [(name, WIDE_POINTS) for name in MODELS]
        ),
        "cluster-variants": each(["dask", "ray", "dask-dataframe", "spark"], varied),
    }
