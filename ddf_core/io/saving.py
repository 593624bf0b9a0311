"""Saving: tasks write into a hidden staging folder, and the driver publishes the result once."""

from __future__ import annotations

import os
import re
import shutil
import uuid
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal, TypeAlias

import pyarrow as pa

from ddf_core.errors import DataError, Site
from ddf_core.io.locations import is_hidden
from ddf_core.runtime.files import Sink
from ddf_core.runtime.flow import Context, Flow
from ddf_core.runtime.job import Job
from ddf_core.runtime.primitives import single
from ddf_core.runtime.stage import Ending
from ddf_core.tables import Batches

Mode: TypeAlias = Literal["error", "overwrite", "append"]
_PART = re.compile(r"part[-.](\d+).*\.(parquet|csv|json|arrow)(\.\w+)?")
_MARKER = re.compile(r"_SUCCESS|_(common_)?metadata|\..*\.crc|\.DS_Store")


@dataclass(frozen=True)
class Format:
    suffix: str
    write: Callable[[Batches, pa.NativeFile], None]


@dataclass(frozen=True)
class _WritePart:
    staging: str
    format: Format

    def __call__(self, batches: Batches, sinks: Sequence[Sink], context: Context) -> str:
        # An engine may run two attempts at once; only the one whose name reaches the driver is published.
        name = f"attempt-{uuid.uuid4().hex}"
        with pa.OSFile(os.path.join(self.staging, name), "wb") as stream:
            self.format.write(batches, stream)
        return name


@dataclass(frozen=True)
class Destination:
    path: str
    format: Format
    mode: Mode
    single_file: bool

    def check(self) -> None:
        """Refuse now what publishing would refuse after all the work."""
        path = self.path
        if not os.path.lexists(path):
            return
        if os.path.isdir(path) == self.single_file:
            wanted = "one file" if self.single_file else "a folder. For one file, give single_file=True"
            raise DataError(
                f"{path} is a {'folder' if self.single_file else 'file'}, but this save writes {wanted}."
            )
        names = [] if self.single_file else os.listdir(path)
        if self.mode == "error" and (names or self.single_file):
            raise DataError(
                f'{path} exists already. Give mode="overwrite" or mode="append", or another path.'
            )
        if self.mode == "append" and self.single_file:
            raise DataError(f"Cannot append to the single file {path}. Save to a folder.")
        for name in names:
            is_part = _PART.fullmatch(name) and os.path.isfile(os.path.join(path, name))
            if self.mode == "overwrite" and not is_part and not _MARKER.fullmatch(name):
                raise DataError(
                    f"Refusing to overwrite {path}: it holds {name}, which is not part of a dataset."
                )
            if self.mode == "append" and not is_hidden(name) and not name.endswith(self.format.suffix):
                raise DataError(f"Cannot append {self.format.suffix} files to {path}, which holds {name}.")

    def save(self, job: Job, flow: Flow, site: Site) -> None:
        parent, name = os.path.split(self.path)
        staging = os.path.join(parent, f".{name[:100]}.staging-{uuid.uuid4().hex}")
        try:
            os.makedirs(os.path.join(staging, "new"))
            flow = single(job, flow, site) if self.single_file else flow
            summaries = [
                done.summary for done in job.run(flow, Ending(site, _WritePart(staging, self.format)))
            ]
            filled = [summary for summary in summaries if summary.size.rows] or summaries[:1]
            self.check()
            self._publish(staging, [os.path.join(staging, summary.note) for summary in filled])
        except OSError as error:
            raise DataError(f"Cannot save to {self.path}: {error.strerror}.") from error
        finally:
            shutil.rmtree(staging, ignore_errors=True)

    def _publish(self, staging: str, attempts: list[str]) -> None:
        if self.single_file:
            os.replace(attempts[0], self.path)
            return
        appends = self.mode == "append" and os.path.isdir(self.path)
        folder = self.path if appends else os.path.join(staging, "new")
        first = 1 + max(
            (int(part[1]) for part in map(_PART.fullmatch, os.listdir(folder)) if part), default=-1
        )
        # The token keeps two appends apart, and lets a stale frame notice that its files are gone.
        token = uuid.uuid4().hex[:8]
        for number, attempt in enumerate(attempts, first):
            os.rename(attempt, os.path.join(folder, f"part-{number:06}-{token}{self.format.suffix}"))
        if not appends:
            self._swap(folder, os.path.join(staging, "old"))

    def _swap(self, new: str, old: str) -> None:
        if os.path.isdir(self.path):
            os.rename(self.path, old)
        try:
            os.rename(new, self.path)
        except BaseException:
            if os.path.isdir(old):
                os.rename(old, self.path)
            raise
