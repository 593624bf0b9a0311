"""Folders as they will be once the saves that have committed in them have moved their files."""

from __future__ import annotations

import contextlib
import os
from collections import defaultdict
from collections.abc import Iterable

from pyarrow import fs

from ddf_core.io.saving.publishing import Moves, Unfinishable, moves_are_due, outlasts_its_save, unfinishable
from ddf_core.io.saving.staging import COMMITTED
from ddf_core.io.storage import Location


class Listing:
    """One look at some folders. It waits for a save that is moving its files, and changes nothing."""

    def __init__(self) -> None:
        self.gone: set[str] = set()
        """The paths of old files that a killed save has yet to remove."""
        self._now: dict[str, str] = {}
        self._coming: defaultdict[str, dict[str, fs.FileInfo]] = defaultdict(dict)
        self._hopeless: dict[str, Unfinishable] = {}
        self._seen: set[str] = set()

    def entries(self, folder: Location, recursive: bool = False) -> list[fs.FileInfo]:
        self._look_above(folder)
        self._look_for_markers(folder)
        entries = folder.entries(recursive)
        while self._take_in(folder, entries):
            entries = folder.entries(recursive)
        self._seen.add(folder.path)
        coming = dict(self._coming.get(folder.path, {}))
        for path, children in self._coming.items() if recursive else ():
            coming |= children if path.startswith(f"{folder.path}/") else {}
        stay = (entry for entry in entries if entry.path not in self.gone and entry.path not in coming)
        return [*stay, *coming.values()]

    def actual(self, file: Location) -> Location:
        """Where a listed file is now."""
        return file.at(self._now.get(file.path, file.path))

    def require_whole(self) -> None:
        for marker, error in self._hopeless.items():
            if marker not in self.gone:
                raise error

    def _look_above(self, folder: Location) -> None:
        """A partition's folder is published with its dataset."""
        while "=" in folder.name and (folder := folder.parent).path not in self._seen:
            self._seen.add(folder.path)
            with contextlib.suppress(OSError):  # The user may have the right to read only this partition.
                self._take_in(folder, folder.entries())

    def _look_for_markers(self, folder: Location) -> None:
        """Arrow leaves out a name that goes while it lists, so it can miss both a marker and its files."""
        try:
            names = os.listdir(folder.path) if folder.is_local else []
        except OSError:
            return  # It is not there yet, or the listing that follows says what is wrong.
        markers = (folder / name for name in names if name.startswith(COMMITTED))
        self._take_in(folder, [fs.FileInfo(marker.path) for marker in markers])

    def _take_in(self, anywhere: Location, entries: Iterable[fs.FileInfo]) -> bool:
        """Note the committed saves among these entries. True if one has finished since they were listed."""
        markers = (anywhere.at(each.path) for each in entries if each.base_name.startswith(COMMITTED))
        for marker in markers:
            folder, tag = marker.parent, marker.name.removeprefix(COMMITTED)
            if marker.path in self.gone or marker.path in self._hopeless:
                continue
            try:
                moves = Moves.load(folder, tag)
                if not outlasts_its_save(folder, COMMITTED, tag):
                    return True
                self._expect(folder, moves.whereabouts(folder, tag))
                self.gone.update([marker.path, *((folder / name).path for name in moves.old)])
            except Unfinishable:
                if not moves_are_due(folder, tag):
                    return True
                self._hopeless[marker.path] = unfinishable(folder, tag)
        return False

    def _expect(self, folder: Location, files: dict[str, fs.FileInfo]) -> None:
        for name, now in files.items():
            place = folder / name
            self._now[place.path] = now.path
            entry = fs.FileInfo(place.path, fs.FileType.File, mtime_ns=now.mtime_ns, size=now.size)
            for _ in name.split("/"):
                place = place.parent
                self._coming[place.path][entry.path] = entry
                entry = fs.FileInfo(place.path, fs.FileType.Directory)
