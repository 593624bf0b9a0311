"""Whether an earlier run of a script came to its end, or was killed or failed."""

from __future__ import annotations

import atexit
import contextlib
import secrets
import sys

from ddf_core.runtime.checkpoint.folder import Folder
from ddf_core.runtime.terminating import is_terminated

THIS_RUN = secrets.token_hex(16)
_folders: set[Folder] = set()
_failed: set[Folder] = set()


def record_the_end(folder: Folder) -> None:
    _folders.add(folder)


def note_failure(folder: Folder) -> None:
    """A launcher may catch the error, and then Python's exit does not show it."""
    _failed.add(folder)


def was_cut_short(folder: Folder, run: str) -> bool:
    return run != THIS_RUN and not folder.read(f"ended/{run}")


@atexit.register
def _record() -> None:
    if hasattr(sys, "last_value") or is_terminated():
        return
    for folder in _folders - _failed:
        with contextlib.suppress(OSError):
            if folder.root.is_dir():  # The script may have cleared its checkpoint.
                folder.write(f"ended/{THIS_RUN}", True)
