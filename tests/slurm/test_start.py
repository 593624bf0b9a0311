"""Starts that go wrong in ways that a real cluster cannot be asked for. A shell script plays `srun`."""

import contextlib
import os

import pytest

from ddf_core.errors import BackendError
from ddf_core.runtime.allocation import Nodes

HEAD = "echo ' 0: ddf-ready head:1'; read address; "


def start(srun, seconds):
    with contextlib.closing(Nodes(["sh", "-c", srun], dict(os.environ))) as nodes:
        return nodes.await_start(2, seconds)


def test_a_worker_that_hangs_meets_the_deadline():
    with pytest.raises(BackendError, match=r"within 2 s\.\n  mounting for head:1"):
        start(HEAD + 'echo " 1: mounting for $address"; cat', seconds=2)


def test_a_task_that_dies_is_reported_with_its_last_lines_and_sruns():
    with pytest.raises(BackendError, match="srun ended with code 2") as raised:
        start(HEAD + "seq -f ' 1: line %g' 100; echo 'srun: error: two: task 1'; exit 2", seconds=60)
    assert str(raised.value).endswith("line 99\n  line 100\n  srun: error: two: task 1")
    assert "line 1\n" not in str(raised.value)
