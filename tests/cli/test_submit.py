"""What `ddf submit` hands to Slurm. tests/slurm runs it on the real one."""

import json
import os
import random
import shlex
import subprocess

import pytest

from ddf_core.runtime.launching import Program
from ddf_core.runtime.submission import JobRequest, batch_job

AWKWARD = [" ", "'", '"', "$(touch ran)", "`touch ran`", "\n", "\\", ";", "*", "$HOME", "#", "é", "-n", "!"]
REPORT = "import json, os, sys; print(json.dumps([sys.argv, os.environ['DDF_NOTE'], os.environ['SET_UP']]))"


@pytest.fixture
def script(tmp_path):
    (tmp_path / "job.py").write_text("")
    return "job.py"


@pytest.mark.parametrize("seed", range(10))
def test_arguments_and_paths_stay_text_in_the_job_script(tmp_path, seed):
    rng = random.Random(seed)
    *arguments, note, name = ["".join(rng.sample(AWKWARD, rng.randrange(9))) for _ in range(7)]
    home = tmp_path / f"home{name}"
    (home / "job").mkdir(parents=True)
    (home / "job.py").write_text(REPORT)
    (home / "setup.sh").write_text("export SET_UP=yes")
    program = Program(str(home / "job.py"), tuple(arguments))
    request = JobRequest(program, str(home / "job"), {"DDF_NOTE": note}, setup=str(home / "setup.sh"))
    printed = subprocess.check_output(["bash"], input=os.fsencode(batch_job(request).script), cwd=tmp_path)
    assert json.loads(printed) == [[program.script, *arguments], note, "yes"]
    assert sorted(tmp_path.rglob("*")) == [home, home / "job.py", home / "setup.sh"]


def test_a_failing_setup_file_stops_the_job(tmp_path):
    (tmp_path / "setup.sh").write_text("(exit 5)")
    (tmp_path / "job.py").write_text("print('ran')")
    program = Program(str(tmp_path / "job.py"))
    request = JobRequest(program, str(tmp_path / "job"), {}, setup=str(tmp_path / "setup.sh"))
    result = subprocess.run(["bash"], input=batch_job(request).script, text=True, capture_output=True)
    assert (result.returncode, result.stdout) == (5, "")


def test_a_dry_run_prints_the_job_and_changes_nothing(ddf_command, script, tmp_path):
    options = ["--nodes=8", "--time=30", "--account=a b", "--partition=p", "--qos=q"]
    arguments = ["submit", "--dry-run", *options, "--sbatch=--mem=8G", script, "--nodes", "3"]
    result = ddf_command(*arguments, DDF_BACKEND="dask", DDF_MEMORY="2GB", OTHER="unrelated")
    command, *lines = result.stdout.splitlines()
    assert {*options, "--mem=8G", "--exclusive"} <= set(shlex.split(command))
    assert "export DDF_MEMORY=2GB" in lines
    assert shlex.split(lines[-1])[-3:] == [str(tmp_path / script), "--nodes", "3"]
    assert "unrelated" not in result.stdout
    assert os.listdir(tmp_path) == [script]


def test_asking_for_cpus_shares_the_nodes():
    request = JobRequest(Program("/job.py"), "/job", {}, sbatch=("--cpus-per-task=4",))
    assert "--exclusive" not in batch_job(request).command


@pytest.mark.parametrize(
    ("options", "variables", "message"),
    [
        (["--nodes=2"], {}, "runs on one node"),
        (["--sbatch=other.sh"], {}, "one whole option"),
        ([], {"DDF_ADDRESS": "127.0.0.1:1"}, "starts its own cluster"),
        ([], {}, "sbatch is not on PATH"),
    ],
)
def test_what_cannot_work_is_refused(ddf_command, script, tmp_path, options, variables, message):
    result = ddf_command("submit", *options, script, PATH=str(tmp_path), **variables)
    assert result.returncode == 1
    assert message in result.stderr
    assert os.listdir(tmp_path) == [script]
