"""A failed save's staging folder goes, though tasks that were given up still write there."""

import errno
import os

from ddf_core.io.saving.staging import staging_in, staging_of
from ddf_core.io.storage import Location


def test_it_goes_while_tasks_add_files(tmp_path, monkeypatch):
    remove, parent = Location.remove, Location.parse(tmp_path)

    def overtaken(self):
        if self == folder:
            (folder / "attempt").write(b"late")
            raise OSError(errno.ENOTEMPTY, "Directory not empty")
        remove(self)

    with staging_in(parent, "0" * 12) as tag:
        folder = staging_of(parent, tag)
        monkeypatch.setattr(Location, "remove", overtaken)
    assert os.listdir(tmp_path) == []
