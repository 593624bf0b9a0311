"""`frame.save`: writing a frame as files."""

from __future__ import annotations

import functools
import os
from typing import get_args

from ddf_core.errors import PlanError, Site, require_option
from ddf_core.frame.base import FrameBase
from ddf_core.frame.execution import running
from ddf_core.io.locations import PathLike, absolute
from ddf_core.io.saving import Destination, Format, Mode
from ddf_core.ops.node import Node


class Saver:
    """Each method writes a folder of part files, or one file with `single_file=True`."""

    def __init__(self, plan: Node) -> None:
        self._plan = plan

    def parquet(
        self, path: PathLike, mode: Mode = "error", *, single_file: bool = False, compression: str = "snappy"
    ) -> None:
        from ddf_core.io.parquet import write_parquet

        require_option("compression", compression, ("snappy", "zstd", "gzip", "lz4", "brotli", "none"))
        self._save(
            path,
            Format(".parquet", functools.partial(write_parquet, compression=compression)),
            mode,
            single_file,
        )

    def csv(
        self,
        path: PathLike,
        mode: Mode = "error",
        *,
        single_file: bool = False,
        sep: str = ",",
        header: bool = True,
    ) -> None:
        from ddf_core.io.csv import write_csv

        for name, dtype in self._plan.schema.items():
            if dtype.is_nested():
                raise PlanError(f"CSV cannot hold the nested column {name!r}. Save as Parquet.")
        self._save(
            path, Format(".csv", functools.partial(write_csv, sep=sep, header=header)), mode, single_file
        )

    def _save(self, path: PathLike, file_format: Format, mode: Mode, single_file: bool) -> None:
        require_option("mode", mode, get_args(Mode))
        destination = Destination(os.path.realpath(absolute(path)), file_format, mode, single_file)
        destination.check()
        with running(self._plan) as (job, [flow]):
            destination.save(job, flow, Site.here(f"save{file_format.suffix}"))


class WriteMethods(FrameBase):
    @property
    def save(self) -> Saver:
        return Saver(self._plan)
