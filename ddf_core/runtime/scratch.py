"""Private folders for a session's intermediate files."""

from __future__ import annotations

import os
import shutil
import tempfile

from ddf_core.errors import BackendError


class ScratchFolder:
    """A new folder under `parent` that only this user can enter."""

    def __init__(self, parent: str) -> None:
        try:
            os.makedirs(parent, exist_ok=True)
            self.path = tempfile.mkdtemp(prefix="ddf-", dir=parent)
        except OSError as error:
            raise BackendError(f"Cannot make a scratch folder in {parent}: {error.strerror}.") from error

    def remove(self) -> None:
        shutil.rmtree(self.path, ignore_errors=True)
