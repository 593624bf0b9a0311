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


def has_died(session: History) -> bool:
    """False also if there is no way to know."""
    start, now = session.start, time.time()
    if start is None:
        return False
    if start.host == socket.gethostname():
        return _process_is_gone(start.pid, start.time)
    if start.slurm_job and now - session.heard > _SLURM_POLL_SECONDS:
        return _job_is_gone(start.slurm_job, now // _SLURM_POLL_SECONDS)
    return False


def _process_is_gone(pid: int, alive_at: float) -> bool:
    try:
        process = psutil.Process(pid)
        number_reused = process.create_time() > alive_at + _CLOCK_SLACK_SECONDS
        return bool(number_reused or process.status() == psutil.STATUS_ZOMBIE)
    except psutil.AccessDenied:
        return False
    except (psutil.NoSuchProcess, ValueError):
        return True


@functools.lru_cache
def _job_is_gone(job: str, period: float) -> bool:
    """Slurm is asked once in each period. A controller that does not answer proves nothing."""
    try:
        query = ["squeue", "--noheader", "--format=%i", f"--jobs={job}"]
        answer = subprocess.run(query, capture_output=True, text=True, timeout=5, check=False)
    except (OSError, subprocess.TimeoutExpired):
        return False
    return "Invalid job id" in answer.stderr if answer.returncode else not answer.stdout.strip()
