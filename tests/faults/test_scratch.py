"""Whose scratch folders a later job removes."""

import os
import subprocess
import sys
import time

import pytest

import ddf_core as ddf
from ddf_core.runtime import scratch
from ddf_core.runtime.scratch import ScratchFolder

WEEK = 7 * 24 * 3600


def later_job(parent):
    with ddf.Session("local", scratch=parent):
        assert ddf.range(3).count() == 3


def test_a_folder_goes_once_the_last_process_that_holds_it_is_killed(tmp_path):
    folder = ScratchFolder(str(tmp_path))
    os.makedirs(f"{folder.path}/deep/er")
    holder = subprocess.Popen(
        [sys.executable, "-c", "input()"], stdin=subprocess.PIPE, pass_fds=[folder.lock.fileno()]
    )
    with holder:
        folder.lock.close()
        later_job(tmp_path)
        assert os.path.exists(folder.path)
        holder.kill()
    # No process id is involved: this process made the folder, and lives on.
    later_job(tmp_path)
    assert os.listdir(tmp_path) == []


@pytest.mark.parametrize(
    ("owner", "lock_is_seen", "age", "stays"),
    [
        (b"host other\nits boot\n", False, WEEK - 60, True),
        (b"host other\nits boot\n", True, 2 * WEEK, True),
        (b"host other\nits boot\n", False, 2 * WEEK, False),
        (b"no lock\n", False, 60, True),
        (b"no lock\n", False, 2 * WEEK, False),
        (b"", False, 60, True),
    ],
)
def test_a_job_that_cannot_be_judged_from_here(tmp_path, monkeypatch, owner, lock_is_seen, age, stays):
    with monkeypatch.context() as patch:
        patch.setattr(scratch, "_host", lambda is_locked: owner)
        folder = ScratchFolder(str(tmp_path))
    os.utime(folder.lock.name, (0, time.time() - age))
    if not lock_is_seen:
        folder.lock.close()
    later_job(tmp_path)
    assert os.path.exists(folder.path) == stays
    folder.remove()


def test_what_only_looks_like_scratch_stays(tmp_path):
    dead = ScratchFolder(str(tmp_path / "elsewhere"))
    dead.lock.close()
    (tmp_path / "ddf-link").symlink_to(dead.path)
    (tmp_path / "ddf-results").mkdir()
    (tmp_path / "ddf-1.out").touch()
    before = set(tmp_path.rglob("*"))
    later_job(tmp_path)
    assert set(tmp_path.rglob("*")) == before
