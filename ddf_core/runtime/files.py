"""FILEs: immutable runs of rows in indexed segments, in memory or on disk.

On disk a FILE is one Arrow IPC stream for each run, then an index of 64-bit integers with one row for
each run (its byte range, then its segments' row offsets), then the index's shape and `_MAGIC`.
"""

from __future__ import annotations

import struct
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Protocol, Self, TypeAlias

import numpy as np
import numpy.typing as npt
import polars as pl
import pyarrow as pa

from ddf_core.errors import DataError
from ddf_core.tables import compacted, memory_of, to_large_arrow

Offsets: TypeAlias = npt.NDArray[np.int64]

_MAGIC = b"DDFFILE1"
_TRAILER = struct.Struct("<qq8s")


@dataclass(frozen=True)
class Run:
    """Rows in segment order: segment `i` is the rows from `offsets[i]` to `offsets[i + 1]`."""

    frame: pl.DataFrame
    offsets: Offsets

    @classmethod
    def whole(cls, frame: pl.DataFrame) -> Run:
        return cls(frame, np.array([0, frame.height], dtype=np.int64))

    @property
    def nbytes(self) -> int:
        return memory_of(self.frame)

    def rows(self, start: int, stop: int) -> pl.DataFrame:
        first = int(self.offsets[start])
        return self.frame.slice(first, int(self.offsets[stop]) - first)

    def segments(self, start: int = 0, stop: int | None = None) -> Run:
        offsets = self.offsets[start : None if stop is None else stop + 1]
        return Run(self.rows(start, -1 if stop is None else stop), offsets - offsets[0])

    def encoded(self) -> _EncodedRun:
        table = to_large_arrow(self.frame)
        counter = pa.MockOutputStream()
        _write_stream(table, counter)
        buffer = pa.allocate_buffer(counter.size())
        _write_stream(table, pa.FixedSizeBufferWriter(buffer))
        return _EncodedRun(buffer, self.offsets)


@dataclass(frozen=True)
class _EncodedRun:
    """A run as IPC bytes. Only the segments that are asked for are touched."""

    buffer: pa.Buffer
    offsets: Offsets

    @property
    def nbytes(self) -> int:
        return int(self.buffer.size)

    def segments(self, start: int = 0, stop: int | None = None) -> Run:
        offsets = self.offsets[start : None if stop is None else stop + 1]
        rows = int(offsets[-1] - offsets[0])
        table = pa.ipc.open_stream(self.buffer).read_all()
        if not table.num_columns:
            return Run(pl.DataFrame(height=rows), offsets - offsets[0])
        frame: pl.DataFrame = pl.from_arrow(table.slice(int(offsets[0]), rows), rechunk=False)  # type: ignore[assignment]
        frame.columns = table.column_names
        return Run(frame, offsets - offsets[0])

    def encoded(self) -> _EncodedRun:
        return self


def _write_stream(table: pa.Table, stream: pa.NativeFile) -> None:
    with pa.ipc.new_stream(stream, table.schema) as writer:
        writer.write_table(table)


class Source(Protocol):
    """A FILE as a task reads it."""

    def read(self, start: int = 0, stop: int | None = None) -> Iterator[Run]:
        """Every run, cut down to these segments."""
        ...


class Sink(Protocol):
    """A FILE as a task writes it. All its runs have the same number of segments."""

    spilled_bytes: int = 0

    def write(self, run: Run) -> None: ...


class MemoryFile(Source, Sink):
    """A FILE that an engine holds as a value. It is encoded only if it leaves the process."""

    def __init__(self, runs: Iterable[Run | _EncodedRun] = ()) -> None:
        self._runs = list(runs)
        self.nbytes = sum(run.nbytes for run in self._runs)

    def write(self, run: Run) -> None:
        self._runs.append(Run(compacted(run.frame), run.offsets))
        self.nbytes += run.nbytes

    def read(self, start: int = 0, stop: int | None = None) -> Iterator[Run]:
        return (run.segments(start, stop) for run in self._runs)

    def __reduce__(self) -> tuple[Any, ...]:
        return MemoryFile, ([run.encoded() for run in self._runs],)


@dataclass(frozen=True)
class DiskFile(Source):
    """A FILE at a path. It is mapped, so a reader of one segment loads only that segment."""

    path: str

    def read(self, start: int = 0, stop: int | None = None) -> Iterator[Run]:
        with pa.memory_map(self.path) as mapped:
            content = mapped.read_buffer()
        index_end = content.size - _TRAILER.size
        if index_end < 0 or content[-len(_MAGIC) :].to_pybytes() != _MAGIC:
            raise DataError(f"The intermediate file {self.path} is incomplete.")
        runs, width, _ = _TRAILER.unpack_from(content, index_end)
        index = np.frombuffer(content, "<i8", runs * width, index_end - 8 * runs * width)
        entries = index.reshape(runs, width)
        return (
            _EncodedRun(content[entry[0] : entry[1]], entry[2:]).segments(start, stop) for entry in entries
        )


class DiskSink(Sink):
    """Writes a FILE that `DiskFile` reads once this is closed."""

    def __init__(self, path: str) -> None:
        self._stream = pa.OSFile(path, "wb")
        self._index: list[Offsets] = []

    def write(self, run: Run) -> None:
        first = self._stream.tell()
        _write_stream(to_large_arrow(run.frame), self._stream)
        self._index.append(np.concatenate([[first, self._stream.tell()], run.offsets]))

    def close(self) -> None:
        with self._stream:
            width = len(self._index[0]) if self._index else 0
            self._stream.write(np.array(self._index, dtype="<i8").tobytes())
            self._stream.write(_TRAILER.pack(len(self._index), width, _MAGIC))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def write_to_disk(source: Source, path: str) -> DiskFile:
    with DiskSink(path) as sink:
        for run in source.read():
            sink.write(run)
    return DiskFile(path)


def batches_of(sources: Sequence[Source]) -> Iterator[pl.DataFrame]:
    return (run.frame for source in sources for run in source.read())
