"""Making the runtime notice that a worker process has died.

It takes a process for dead only if `ps` gives its state as exactly `Z`. Under `nice`, or in a terminal's
foreground, that is `ZN` or `Z+`, and the run hangs. On SIGTERM the workers' parent reaps them.
"""

from __future__ import annotations

import functools
import multiprocessing
import os
import subprocess

# Its input ends when the worker does. A worker that ends in order is reaped within the loop's time.
_WATCH = """
read -r _
for _ in 1 2 3 4 5 6 7 8 9 10; do
  sleep 0.2
  [ "$(ps -o ppid= -p "$1")" -eq "$2" ] || exit
done
kill -TERM "$2"
"""


@functools.cache
def watch_this_worker() -> subprocess.Popen[bytes] | None:
    """The cache keeps the pipe open."""
    if not (parent := multiprocessing.parent_process()):
        return None
    command = ["sh", "-c", _WATCH, "ddf-watch", str(os.getpid()), str(parent.pid)]
    return subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    )
