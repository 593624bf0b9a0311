"""Who runs: each engine's workloads, packages and settings."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Literal

CORE = ("sort", "distinct_many", "distinct_few", "group", "join")
MODELS = ("kmeans", "svm", "logistic")
_TABULAR = ("titanic", *CORE, "people_paths")
_ALL = (*_TABULAR, "pagerank", *MODELS, "tpch")
_GEOGRAPHY = ("shapely", "pyogrio")
# On any system, this keeps a plain Ray from listening on the host's address.
_RAY_ON_LOOPBACK = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}


@dataclass(frozen=True)
class Entrant:
    title: str
    role: Literal["ddf", "altered", "distributed", "single"]
    code: str
    """The module under `engines`, and its class."""
    workloads: tuple[str, ...]
    packages: tuple[str, ...]
    """Those whose versions are reported."""
    settings: str = ""
    requirements: tuple[str, ...] = ()
    """Of its own environment. With none, it runs in DDF's."""
    variables: Mapping[str, str] = field(default_factory=dict)
    limit: int = 45
    """The seconds after which a run is cut off."""


_LOCAL = Entrant("DDF local", "ddf", "ours.Ddf", _ALL, ("ddf-core",), "Defaults.")


def _on(backend: str, title: str, settings: str, *packages: str) -> Entrant:
    variables = {"DDF_BACKEND": backend}
    return replace(_LOCAL, title=f"DDF on {title}", packages=packages, settings=settings, variables=variables)


def _altered(title: str, code: str, **variables: str) -> Entrant:
    return replace(_LOCAL, title=title, role="altered", code=code, variables=variables, limit=120)


ENGINES = {
    "local": _LOCAL,
    "dask": _on("dask", "Dask", "Defaults, on a cluster that DDF starts.", "distributed"),
    "ray": _on("ray", "Ray", "Defaults, on a cluster that DDF starts.", "ray"),
    "compss": replace(_on("compss", "COMPSs", "Defaults, under `ddf run`."), workloads=CORE),
    "dask-address": replace(
        _on("dask", "plain Dask", "A cluster like Dask DataFrame's, with no shared folder.", "distributed"),
        code="ours.OnPlainDask",
        workloads=CORE,
    ),
    "spark": Entrant(
        "Spark",
        "distributed",
        "spark.Spark",
        _ALL,
        ("pyspark",),
        "`local[*]`, half the memory, the parallel collector, two shuffle partitions for each core, no "
        "shuffle compression, hash joins preferred, broadcasts up to 64 MB, Arrow UDFs.",
        ("pyspark[sql,ml]==4.3.*", *_GEOGRAPHY),
    ),
    "dask-dataframe": Entrant(
        "Dask DataFrame",
        "distributed",
        "dask_dataframe.DaskDataFrame",
        (*_TABULAR, "kmeans"),
        ("dask", "dask-ml"),
        "A process for each core, `split_out` for many groups, Arrow strings. KMeans is Dask-ML's, with two "
        "rounds of k-means‖ as in Spark.",
        ("dask[dataframe,distributed]==2026.11.*", "dask-ml", *_GEOGRAPHY),
    ),
    "daft": Entrant(
        "Daft on Ray",
        "distributed",
        "daft_on_ray.Daft",
        _TABULAR,
        ("daft", "ray"),
        "Scan tasks split and merged, batch UDFs.",
        ("daft[ray]==0.7.*", "numpy", *_GEOGRAPHY),
        _RAY_ON_LOOPBACK,
    ),
    "ray-data": Entrant(
        "Ray Data",
        "distributed",
        "ray_data.RayData",
        ("titanic", *CORE),
        ("ray",),
        "Four partitions for each core, idle workers kept, and Polars for sorting. Distinct and group are a "
        "hash repartition with Polars on each block.",
        ("ray[data]==2.61.*", "polars"),
        _RAY_ON_LOOPBACK | {"RAY_idle_worker_killing_time_threshold_ms": "600000"},
        limit=20,
    ),
    "sail": Entrant(
        "Sail",
        "distributed",
        "spark.Sail",
        (*_TABULAR, "pagerank", "tpch"),
        ("pysail", "pyspark-client"),
        "`local-cluster`, join reordering, no shuffle compression, Arrow UDFs. "
        "Distinct is a group with `min_by`, which is quicker than its `dropDuplicates`. "
        "Sorted rows are written with `partitionBy` on a constant, without which its files overlap.",
        ("pysail==0.7.*", "pyspark-client==4.1.*", *_GEOGRAPHY),
    ),
    "polars": Entrant(
        "Polars",
        "single",
        "single_polars.Polars",
        (*_TABULAR, "tpch"),
        ("polars",),
        "Lazy scans and sinks on the streaming engine. TPC-H goes through its SQL front end.",
    ),
    "duckdb": Entrant(
        "DuckDB",
        "single",
        "single_duckdb.DuckDb",
        (*_TABULAR, "tpch"),
        ("duckdb",),
        "Insertion order is kept only for the sort. Arrow UDFs.",
    ),
    "scientific": Entrant(
        "scikit-learn, SciPy",
        "single",
        "scientific.Scientific",
        ("pagerank", *MODELS),
        ("scikit-learn", "scipy"),
        "The SVM is averaged SGD on the hinge loss. SciPy is told that the vertices are numbered from 0.",
    ),
    "4gb": _altered("DDF local in 4 GB", "ours.Ddf", DDF_MEMORY="4GB"),
    "unfused": _altered("Fusion", "ablations.Unfused"),
    "pickled": _altered("Arrow FILEs, not pickled pandas", "ablations.Pickled"),
    "unreduced": _altered("Reducing before the shuffle", "ablations.Unreduced"),
}


def with_role(role: str) -> tuple[str, ...]:
    return tuple(name for name, engine in ENGINES.items() if engine.role == role)
