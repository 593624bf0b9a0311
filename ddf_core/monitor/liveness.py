"""Telling a killed driver from a busy one, as neither writes to its log."""

from __future__ import annotations

import functools
import socket
import subprocess
import time

import psutil

from ddf_core.monitor.history import History

_CLOCK_SLACK_SECONDS = 60
_SLURM_POLL_SECONDS = 30


def is_alive(session: History) -> bool | None:
    """None if there is no way to know."""
    start, now = session.start, time.time()
    if start and start.host == socket.gethostname():
        return _process_lives(start.pid, start.time)
    if now - session.heard < _SLURM_POLL_SECONDS:
        return True
    return _job_lives(start.slurm_job, now // _SLURM_POLL_SECONDS) if start and start.slurm_job else None


def _process_lives(pid: int, alive_at: float) -> bool | None:
    try:
        process = psutil.Process(pid)
        number_reused = process.create_time() > alive_at + _CLOCK_SLACK_SECONDS
        return not number_reused and process.status() != psutil.STATUS_ZOMBIE
    except psutil.AccessDenied:
        return None
    except psutil.NoSuchProcess:
        return False


@functools.lru_cache
def _job_lives(job: str, period: float) -> bool | None:
    """Slurm is asked once in each period. A controller that does not answer proves nothing."""
    try:
        query = ["squeue", "--noheader", "--format=%i", f"--jobs={job}"]
        answer = subprocess.run(query, capture_output=True, text=True, timeout=5, check=False)
    except (OSError, subprocess.TimeoutExpired):
        return None
    if answer.returncode:
        return False if "Invalid job id" in answer.stderr else None
    return bool(answer.stdout.strip())
