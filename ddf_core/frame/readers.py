"""`ddf.read`: frames of files. A path is a file, a folder, a glob, or a list of those."""

from __future__ import annotations

from collections.abc import Sequence

from ddf_core.errors import Site
from ddf_core.frame import DDF
from ddf_core.frame.layout import require_partitions
from ddf_core.io.locations import Paths, find_files
from ddf_core.io.scan import Dataset, Scan
from ddf_core.types import TypeLike


def csv(
    path: Paths,
    *,
    schema: TypeLike = None,
    sep: str = ",",
    header: bool = True,
    encoding: str = "utf-8",
    null_values: str | Sequence[str] = (),
    partitions: int | None = None,
) -> DDF:
    """Read CSV files. `schema` gives the types of some or all columns, or one type for all."""
    from ddf_core.io.csv import CsvDataset, CsvOptions

    nulls = (null_values,) if isinstance(null_values, str) else tuple(null_values)
    dataset = CsvDataset(find_files(path), CsvOptions(sep, header, encoding, nulls), schema)
    return _scan("read.csv", dataset, partitions)


def parquet(path: Paths, *, partitions: int | None = None) -> DDF:
    """Read Parquet files. A column that some files lack is null in their rows."""
    from ddf_core.io.parquet import ParquetDataset

    return _scan("read.parquet", ParquetDataset(find_files(path)), partitions)


def _scan(operator: str, dataset: Dataset, partitions: int | None) -> DDF:
    return DDF(Scan(site=Site.here(operator), dataset=dataset, partitions=require_partitions(partitions)))
