"""Scripts that meet a full disk or a signal: what they say, and what they leave."""

import os
import signal
import subprocess
import sys

import psutil
import pytest
from backends.scripts import PRELUDE, started, still_running, write_files
from targets import compss_runtime_double

FULL_DISK = """
    import glob

    def attempt(action):
        try:
            action()
        except ddf.DDFError as error:
            print("result", " ".join(str(error).partition("On the worker")[0].split()), flush=True)

    numbers = ddf.range(400_000, partitions=2).select(x=udf(int, batch="numpy")(lambda x: x * 7)(col("id")))
    ddf.range(3).select(x=col("id")).save.arrow("small/out")
    attempt(lambda: numbers.save.arrow("small/out", "overwrite"))
    attempt(lambda: numbers.save.arrow("small/out", "append"))
    print("result", ddf.read.arrow("small/out").count(), glob.glob("small/**/.*", recursive=True))
    attempt(lambda: numbers.sort("x").to_arrow())
    print("result", ddf.range(5, partitions=2).sort("id").to_dict()["id"], flush=True)
"""
STUCK = """
    import time

    @udf(int)
    def endless(value):
        open("busy", "w").close()
        time.sleep(600)

    stuck = ddf.range(2).select(x=endless(col("id"))).sort("x")
    ddf.range(9, partitions=2).select(x=udf(int)(abs)(col("id"))).cache().count()
"""
SAVING = STUCK + '    stuck.save.parquet("saved/out")\n'
SIDE_BY_SIDE = STUCK + "    ddf.collect(stuck, ddf.range(3))\n"
# A mount of the script's own, which goes with it. Scratch is on it for the local backend, else `shared`.
MOUNTED = 'mount -t tmpfs -o size=1m small small && "$@"; code=$?; echo result $(ls -A small); exit $code'


def launcher(backend, folder):
    """The command that runs a script, and its variables."""
    variables = {"DDF_BACKEND": backend, "DDF_WORKERS": "2", "DDF_SCRATCH": str(folder / "scratch")}
    (folder / "scratch").mkdir()
    if backend != "compss":
        return [sys.executable], os.environ | variables
    runcompss = f'#!/bin/sh\n{sys.executable} -u -O {compss_runtime_double.__file__} "$@"\n'
    write_files(folder, {"bin/runcompss": runcompss, "site/pycompss/empty": ""})
    (folder / "bin/runcompss").chmod(0o755)
    variables |= {"PATH": f"{folder}/bin:{os.environ['PATH']}", "PYTHONPATH": str(folder / "site")}
    return [f"{os.path.dirname(sys.executable)}/ddf", "run"], os.environ | variables


def write_job(folder, source):
    write_files(folder, {"job.py": "".join(f"    {line}\n" for line in PRELUDE.splitlines()) + source})


@pytest.mark.parametrize("backend", ["local", "dask", "ray", "compss"])
def test_a_full_disk_is_named_and_leaves_the_old_data_and_a_working_session(backend, tmp_path):
    if subprocess.run(["unshare", "--mount", "true"], capture_output=True).returncode:
        pytest.skip("this user cannot mount")
    command, variables = launcher(backend, tmp_path)
    (tmp_path / "small").mkdir()
    variables["DDF_SCRATCH" if backend == "local" else "DDF_SHARED"] = str(tmp_path / "small")
    write_job(tmp_path, FULL_DISK)
    command = ["unshare", "--mount", "sh", "-c", MOUNTED, "sh", *command, "job.py"]
    ended = subprocess.run(command, cwd=tmp_path, env=variables, capture_output=True, text=True)
    assert ended.returncode == 0, ended.stderr
    overwrite, append, old, sort, *rest = [
        line.removeprefix("result ") for line in ended.stdout.splitlines() if line.startswith("result")
    ]
    assert all("No space left" in message and "small" in message for message in (overwrite, append))
    assert "A disk is full" in sort
    assert (old, rest) == ("3 []", ["[0, 1, 2, 3, 4]", "out"])
    assert os.listdir(tmp_path / "scratch") == []


@pytest.mark.parametrize(
    ("backend", "ending", "source"),
    [
        ("local", "SIGINT", SAVING),
        ("local", "SIGINT", SIDE_BY_SIDE),
        ("local", "SIGTERM", SAVING),
        ("dask", "SIGTERM", SIDE_BY_SIDE),
        ("ray", "SIGTERM", SAVING),
        ("compss", "SIGINT", SIDE_BY_SIDE),
        ("compss", "SIGTERM", SAVING),
    ],
    ids=lambda value: {SAVING: "saving", SIDE_BY_SIDE: "side-by-side"}.get(value),
)
def test_a_signal_ends_a_job_whose_task_is_stuck(backend, ending, source, tmp_path):
    command, variables = launcher(backend, tmp_path)
    write_job(tmp_path, source.replace('"busy"', repr(str(tmp_path / "busy"))))
    os.mkfifo(tmp_path / "busy")
    options = {"cwd": tmp_path, "env": variables, "stderr": subprocess.PIPE, "start_new_session": True}
    # A shell's background job passes on that it ignores Ctrl-C.
    with subprocess.Popen(
        ["env", "--default-signal=INT", *command, "job.py"], text=True, **options
    ) as script:
        try:
            (tmp_path / "busy").read_text()
            processes = psutil.Process(script.pid).children(recursive=True)
            # Someone who merely looks at a scratch file is none of the job's.
            [folder, *_] = [*(tmp_path / "scratch").iterdir(), tmp_path]
            with subprocess.Popen(["sh", "-c", "read _", f"{folder}/x"], stdin=subprocess.PIPE) as onlooker:
                (os.killpg if ending == "SIGINT" else os.kill)(script.pid, signal.Signals[ending])
                said = script.communicate(timeout=120)[1]
                assert onlooker.poll() is None
        finally:
            script.kill()
    assert abs(script.returncode) % 128 == signal.Signals[ending]
    assert f"Stopped by {ending}" in said or said.endswith("KeyboardInterrupt\n")
    assert still_running(processes, seconds=30) == []
    assert os.listdir(tmp_path / "scratch") == []
    # `ddf run` has to kill a COMPSs driver, whose staging is then left to the next save.
    assert backend == "compss" or not list(tmp_path.glob("saved/.*"))


def test_sigterm_is_left_to_the_programs_handler_and_its_forks(tmp_path):
    source = """
        import signal
        with ddf.Session():
            ddf.range(1).count()
            if not (child := os.fork()):
                signal.raise_signal(signal.SIGTERM)
            print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
        print(signal.getsignal(signal.SIGTERM).name)
        signal.signal(signal.SIGTERM, lambda *_: print("mine"))
        ddf.range(1).count()
        signal.raise_signal(signal.SIGTERM)
    """
    with started(tmp_path, source) as script:
        assert script.communicate()[0].split() == ["-15", "SIG_DFL", "mine"]
