"""From the paths that users give to the files that tasks read."""

from __future__ import annotations

import glob
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TypeAlias

import pyarrow as pa

from ddf_core.errors import DataError, PlanError

PathLike: TypeAlias = str | os.PathLike[str]
Paths: TypeAlias = PathLike | Sequence[PathLike]


@dataclass(frozen=True)
class InputFile:
    """A file as it was when the frame was built."""

    path: str
    size: int
    modified: int

    @classmethod
    def at(cls, path: str) -> InputFile:
        try:
            status = os.stat(path)
        except OSError as error:
            raise DataError(f"Cannot read {path}: {error.strerror}.") from error
        return cls(path, status.st_size, status.st_mtime_ns)

    def require_unchanged(self) -> None:
        now = InputFile.at(self.path)
        # Some network file systems round times differently on each node.
        if now.size != self.size or (now.modified != self.modified and now.modified % 10**9):
            raise DataError(f"{self.path} has changed since this frame was built. Read it again.")

    def open(self) -> pa.NativeFile:
        self.require_unchanged()
        return pa.OSFile(self.path)


def absolute(path: PathLike) -> str:
    if not isinstance(path, str | os.PathLike) or not os.fspath(path):
        raise PlanError(f"Expected a path, not {path!r}.")
    return os.path.abspath(os.path.expanduser(os.fspath(path).removeprefix("file://")))


def is_hidden(name: str) -> bool:
    """Markers, checksums and unfinished files, by the convention of Hadoop, Spark and Arrow."""
    return name.startswith((".", "_"))


def find_files(paths: Paths) -> list[InputFile]:
    """A folder's or a glob's files are sorted by name; a list keeps its own order."""
    given = paths if isinstance(paths, list | tuple) else [paths]
    if not given:
        raise PlanError("The list of paths is empty.")
    return [InputFile.at(file) for path in given for file in _files_at(absolute(path))]  # type: ignore[arg-type]


def _files_at(path: str) -> list[str]:
    matches = (
        [path]
        if os.path.exists(path)
        else [m for m in glob.glob(path, recursive=True) if not is_hidden(os.path.basename(m))]
    )
    if not matches:
        raise DataError(f"No file or folder matches {path}.")
    files = sorted({file for match in matches for file in _files_under(match)})
    if not files:
        raise DataError(f"There are no data files in {path}.")
    return files


def _files_under(path: str) -> Iterator[str]:
    if not os.path.isdir(path):
        yield path
        return
    for name in os.listdir(path):
        if not is_hidden(name):
            yield from _files_under(os.path.join(path, name))
