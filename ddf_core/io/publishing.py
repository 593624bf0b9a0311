"""Putting staged files in their place. Old data goes only after the new is there."""

from __future__ import annotations

import contextlib
import os
import shutil
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor

from ddf_core.io.manifest import PUBLISHING
from ddf_core.io.storage import Location

_REQUESTS = 16


def swap_in(folder: Location, staging: Location, files: Mapping[str, Location], replaces: bool) -> None:
    """Publish a whole local folder by renaming it. `files` has the staged file for each final name."""
    new, old = staging / "new", f"{staging.path}-old"
    for name, staged in files.items():
        _move(staged, new / name)
    if os.path.isdir(folder.path):
        shutil.copymode(folder.path, new.path)
        if replaces:
            os.rename(folder.path, old)
    try:
        # This fails if another save has filled the folder meanwhile.
        os.rename(new.path, folder.path)
    except BaseException:
        if os.path.isdir(old):
            os.rename(old, folder.path)
        raise
    shutil.rmtree(old, ignore_errors=True)


def move_in(folder: Location, token: str, files: Mapping[str, Location], old: Sequence[str]) -> None:
    """Publish file by file, under a marker that keeps DDF from reading a mixture of old and new."""
    marker = folder / f"{PUBLISHING}{token}"
    with marker.create() as stream:
        stream.write("".join(f"{name}\n" for name in files).encode())
    # A file of the same name, which only the manifest has, cannot be restored, so it goes last.
    fresh = files.keys() - old
    try:
        _for_each(fresh, lambda name: _move(files[name], folder / name))
        _for_each(files.keys() - fresh, lambda name: _move(files[name], folder / name))
    except BaseException:
        with contextlib.suppress(OSError):
            _for_each(fresh, lambda name: (folder / name).remove())
            marker.remove()
        raise
    _for_each(set(old) - files.keys(), lambda name: (folder / name).remove())
    _for_each(_top_folders(old) - _top_folders(files), lambda name: (folder / name).remove())
    marker.remove()


def _top_folders(names: Iterable[str]) -> set[str]:
    return {name.partition("/")[0] for name in names if "/" in name}


def _move(staged: Location, target: Location) -> None:
    target.parent.make_folder()
    staged.move_to(target)


def _for_each(names: Iterable[str], act: Callable[[str], None]) -> None:
    with ThreadPoolExecutor(_REQUESTS) as pool:
        list(pool.map(act, names))
