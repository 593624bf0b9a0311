"""Saving: tasks write into a hidden staging folder, and the driver publishes the result once."""

from __future__ import annotations

import hashlib
import os
import secrets
import uuid
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, TypeAlias

import polars as pl
import pyarrow as pa
from pyarrow import fs

from ddf_core.errors import DataError, PlanError, Site
from ddf_core.expr.functions.calendar_ends import require_printable
from ddf_core.expr.functions.printing import printed
from ddf_core.io.hive import folder_name, folder_values
from ddf_core.io.listing import Listing
from ddf_core.io.locations import Inputs, inputs_under
from ddf_core.io.manifest import ANY_PART, MANIFEST, Manifest
from ddf_core.io.saving.contents import files_in, is_data, require_appendable, require_only_a_dataset
from ddf_core.io.saving.publishing import Moves, finish_others, publish
from ddf_core.io.saving.renaming import NO_REPLACE, keep_access, renamed
from ddf_core.io.saving.staging import STAGING, staging_in, staging_of, sweep, tags_in
from ddf_core.io.storage import Location
from ddf_core.runtime.files import Sink
from ddf_core.runtime.flow import Context, Flow
from ddf_core.runtime.job import Job
from ddf_core.runtime.primitives import single
from ddf_core.runtime.stage import Ending
from ddf_core.tables import Batches, column, gathered, keep
from ddf_core.types import Schema, type_name

Mode: TypeAlias = Literal["error", "overwrite", "append"]
_BATCHES_GROUPED_TOGETHER = 4


@dataclass(frozen=True)
class Format:
    name: str
    write: Callable[[Batches, pa.NativeFile], None]
    schema_of: Callable[[Inputs], Schema]
    options: Mapping[str, Any] = field(default_factory=dict)
    """Those that a reader needs to know."""
    compression: str | None = None
    """Of the whole file."""

    @property
    def is_text(self) -> bool:
        """Then the files do not keep their types, and a manifest does."""
        return self.name in ("csv", "json")

    @property
    def suffix(self) -> str:
        return f".{self.name}{COMPRESSION_SUFFIXES.get(self.compression or '', '')}"


COMPRESSION_SUFFIXES = {"gzip": ".gz", "bz2": ".bz2", "zstd": ".zst", "lz4": ".lz4"}


@dataclass(frozen=True)
class _WriteParts:
    staging: Location
    write: Callable[[Batches, pa.NativeFile], None]
    compression: str | None
    keys: Sequence[str]
    syncs: bool

    def __call__(self, batches: Batches, sinks: Sequence[Sink], context: Context) -> list[tuple[str, str]]:
        """The folder that each file belongs in, and its staged name."""
        if not self.keys:
            return [("", self._write(batches))]
        tables = gathered(batches, _BATCHES_GROUPED_TOGETHER * context.batch_rows)
        groups = (group for table in tables for group in self._groups(table, context.partition))
        return [(folder, self._write(iter([rows]))) for folder, rows in groups]

    def _groups(self, table: pl.DataFrame, partition: int) -> Iterator[tuple[str, pl.DataFrame]]:
        rest = [name for name in table.columns if name not in self.keys]
        if not table.height and not partition:
            yield self._folder([None] * len(self.keys)), keep(table, rest)
        require_printable(keep(table, self.keys), "a folder's name")
        texts = {
            f"__key{index}": printed(column(key), table[key].dtype) for index, key in enumerate(self.keys)
        }
        for values, rows in table.with_columns(**texts).partition_by(*texts, as_dict=True).items():
            yield self._folder(values), keep(rows, rest)

    def _folder(self, values: Sequence[Any]) -> str:
        return "".join(f"{folder_name(key, value)}/" for key, value in zip(self.keys, values, strict=True))

    def _write(self, batches: Batches) -> str:
        # An engine may run two attempts at once; only the one whose name reaches the driver is published.
        file = self.staging / f"attempt-{uuid.uuid4().hex}"
        with file.reporting("write"):
            with file.create(self.compression) as stream:
                self.write(batches, stream)
            if self.syncs:
                file.sync()
        return file.name


@dataclass(frozen=True)
class Destination:
    location: Location
    format: Format
    schema: Schema
    mode: Mode
    keys: Sequence[str]
    single_file: bool
    token: str = field(default_factory=secrets.token_hex)
    """Of the saves to one folder that have the same token, only the first is published."""

    def __post_init__(self) -> None:
        if self.single_file and (self.keys or self.mode == "append"):
            raise PlanError("A single file cannot be partitioned or appended to. Save to a folder.")
        if len(self.keys) == len(self.schema):
            raise PlanError("There is no column left to save in the files.")
        if "" in self.keys:
            raise PlanError("A column without a name cannot name folders. Rename it.")
        for key in self.keys:
            if self.schema[key].is_nested() or self.schema[key] in (pl.Binary, pl.Duration):
                raise PlanError(f"A folder name cannot hold {key!r} of type {type_name(self.schema[key])}.")

    @property
    def _manifest(self) -> Manifest:
        return Manifest(self.schema, self.format.options)

    @property
    def _stamp(self) -> str:
        """The token as file names hold it. It also lets a stale frame notice that its files are gone."""
        return hashlib.sha256(self.token.encode()).hexdigest()[:12]

    def is_published(self) -> bool:
        """Whether a save with this token has committed. If it was killed after that, this finishes it."""
        location = self.location
        with location.reporting("save to"):
            if self.single_file:
                own = (tag for tag in tags_in(location.parent, STAGING) if tag.startswith(self._stamp))
                return any(_receipt(staging_of(location.parent, tag), location).info().is_file for tag in own)
            if location.info().type != fs.FileType.Directory or not self._is_among(
                files_in(location, Listing())
            ):
                return False
            finish_others(location)
            return True

    def _is_among(self, names: Iterable[str]) -> bool:
        return any(f"-{self._stamp}." in name.rpartition("/")[2] for name in names)

    def columns(self) -> list[str]:
        """The order in which to save the columns. Refuses now what publishing would refuse later."""
        with self.location.reporting("save to"):
            if self.mode == "error" and self.location.info().type == fs.FileType.Directory:
                finish_others(self.location)  # The rerun of a killed save gets no further than this.
            seen = Listing()
            data = [entry for name, entry in self._present(seen).items() if is_data(name)]
            if self.mode != "append" or not data:
                return list(self.schema)
            inputs = inputs_under(self.location, data, is_whole_folder=True, seen=seen)
        old = inputs.manifest.schema if inputs.manifest else self.format.schema_of(inputs)
        keys = list(folder_values(inputs.files[0]))
        # Without a manifest, the types of text and of folder names are only guesses.
        typed = [name for name in old if inputs.manifest or not (self.format.is_text or name in keys)]
        refusal = f"Cannot append to {self.location}:"
        if keys != list(self.keys):
            raise DataError(f"{refusal} it was saved with partition_by={keys}.")
        require_appendable(refusal, old, self.schema, typed)
        if inputs.manifest and inputs.manifest.options != self.format.options:
            raise DataError(f"{refusal} it was saved with the options {inputs.manifest.options}.")
        return list(old)

    def _present(self, seen: Listing) -> dict[str, fs.FileInfo]:
        """The files in the folder, by their paths below it, if the mode allows them to be there."""
        location, kind = self.location, self.location.info().type
        if kind == fs.FileType.NotFound:
            return {}
        if kind != (fs.FileType.File if self.single_file else fs.FileType.Directory):
            wanted = "one file" if self.single_file else "a folder. For one file, give single_file=True"
            raise DataError(f"{location} is a {kind.name.lower()}, but this save writes {wanted}.")
        names = {} if self.single_file else files_in(location, seen)
        if self._is_among(names):
            return names
        if self.mode != "overwrite":
            seen.require_whole()
        if self.mode == "error" and (names or self.single_file):
            raise _exists_already(location)
        if self.mode == "overwrite":
            require_only_a_dataset(location, names, "overwrite")
        for name in filter(is_data, names if self.mode == "append" else ()):
            if self.format.name not in name.rpartition("/")[2].lower().split(".")[1:]:
                raise DataError(f"Cannot append {self.format.name} files to {location}, which holds {name}.")
        return names

    def save(self, job: Job, flow: Flow, site: Site, published: Callable[[], object] = lambda: None) -> None:
        """`published` is called while `is_published` is sure to say so."""
        location = self.location
        is_beside = self.single_file or (self.mode != "append" and _can_be_swapped(location))
        parent = location.parent if is_beside else location
        with location.reporting("save to"):
            for folder in [location.parent] * (is_beside or location.is_local) + [location]:
                sweep(folder)
            # A power cut may lose a new dataset, which can be made again, but must not spoil an old one.
            meets_data = self.mode != "error" and location.info().type != fs.FileType.NotFound
            with staging_in(parent, self._stamp) as tag:
                staging = staging_of(parent, tag)
                rows = single(job, flow, site) if self.single_file else flow
                parts = self._written(job, rows, site, staging, meets_data)
                if self.single_file:
                    self._publish_file(staging / parts[0][1])
                else:
                    publish(location, staging, tag, lambda: self._moves(parts), self.mode == "overwrite")
                published()

    def _written(
        self, job: Job, flow: Flow, site: Site, staging: Location, syncs: bool
    ) -> list[tuple[str, str]]:
        write = _WriteParts(staging, self.format.write, self.format.compression, self.keys, syncs)
        summaries = [done.summary for done in job.run(flow, Ending(site, write))]
        filled = [summary for summary in summaries if summary.size.rows] or summaries[:1]
        if self.format.is_text or self.keys:
            (staging / MANIFEST).write(self._manifest.encoded())
            if syncs:
                (staging / MANIFEST).sync()
        return [part for summary in filled for part in summary.note]

    def _publish_file(self, staged: Location) -> None:
        self._present(Listing())
        if self.mode == "error":
            _receipt(staged.parent, staged).write(b"")
            try:
                if staged.is_local and renamed(staged.path, self.location.path, NO_REPLACE):
                    return
            except FileExistsError:
                raise _exists_already(self.location) from None
        if staged.is_local and self.location.info().is_file:
            keep_access(self.location.path, staged.path)
        staged.move_to(self.location)

    def _moves(self, parts: Sequence[tuple[str, str]]) -> Moves | None:
        present = list(self._present(Listing()))
        if self._is_among(present):
            return None
        kept = present if self.mode == "append" else []
        if kept:
            self.columns()
        numbered = (ANY_PART.fullmatch(name.rpartition("/")[2]) for name in kept)
        first = 1 + max((int(part[1]) for part in numbered if part and part[1]), default=-1)
        new = {
            f"{folder}part-{number:06}-{self._stamp}{self.format.suffix}": staged
            for number, (folder, staged) in enumerate(parts, first)
        }
        if (self.format.is_text or self.keys) and not any(map(is_data, kept)):
            new[MANIFEST] = MANIFEST
        return Moves(new, present if self.mode == "overwrite" else [])


def _can_be_swapped(folder: Location) -> bool:
    """A mount point, or the folder that we are in, has to stay where it is."""
    path = folder.path
    return folder.is_local and not (
        os.path.isdir(path)
        and (
            os.path.ismount(path) or os.path.samefile(path, ".") or not os.access(folder.parent.path, os.W_OK)
        )
    )


def _receipt(staging: Location, file: Location) -> Location:
    """A single file has no token in its name. This says that a save went on to publish one of its size."""
    return staging / f"publishing-{file.info().size}"


def _exists_already(location: Location) -> DataError:
    return DataError(f'{location} exists already. Give mode="overwrite" or mode="append", or another path.')
