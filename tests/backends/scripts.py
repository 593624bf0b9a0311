"""Running a user's script in a process of its own, and seeing what it leaves behind."""

import contextlib
import os
import re
import subprocess
import sys
import textwrap
import threading

import psutil

PRELUDE = "import os, sys\nimport ddf_core as ddf\nfrom ddf_core import col, udf\n"


def write_files(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(textwrap.dedent(text))


@contextlib.contextmanager
def started(folder, source, **variables):
    """The script, which has no `__main__` guard. Its scratch folder is `folder / "scratch"`."""
    write_files(folder, {"project/job.py": PRELUDE + textwrap.dedent(source)})
    (folder / "scratch").mkdir(exist_ok=True)
    own = {"DDF_SCRATCH": str(folder / "scratch"), "DDF_WORKERS": "2"}
    command = [sys.executable, "-u", str(folder / "project/job.py")]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    environment = {**os.environ, **own, **variables}
    with subprocess.Popen(
        command, env=environment, cwd=folder, text=True, start_new_session=True, **pipes
    ) as script:
        try:
            yield script
        finally:
            script.kill()


def output_of(folder, source, **variables):
    with started(folder, source, **variables) as script:
        output, errors = script.communicate()
    assert script.returncode == 0, errors
    return output


def results_of(folder, source, **variables):
    """What the script prints after the word "result". On a busy machine Ray prints warnings there too."""
    return re.findall(r"^result (.*)", output_of(folder, source, **variables), re.MULTILINE)


def still_running(processes, seconds=0):
    """Those that have not ended within this time. Nobody may be there to reap an orphan."""
    for _ in range(seconds * 10):
        if not any(map(_runs, processes)):
            break
        threading.Event().wait(0.1)
    return list(filter(_runs, processes))


def asked(processes, question):
    """Each process with its answer, except those that have ended since they were listed."""
    for process in processes:
        with contextlib.suppress(psutil.NoSuchProcess):
            yield process, question(process)


def _runs(process):
    with contextlib.suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False
