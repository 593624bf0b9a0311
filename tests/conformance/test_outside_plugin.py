"""An outsider can add a backend and run the kit on it, without touching the core."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

PLUGIN = Path(__file__).parents[1] / "plugin"


def run_kit(folder, *arguments):
    command = [sys.executable, "-m", "ddf_core.testing", "-q", *arguments]
    environment = {**os.environ, "PYTHONPATH": str(folder)}
    return subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)


@pytest.mark.timeout(600)
def test_a_separately_packaged_backend_passes_the_kit(tmp_path):
    offline = ["--no-deps", "--no-index", "--no-build-isolation"]
    subprocess.run(
        [sys.executable, "-m", "pip", "install", "-q", *offline, "--target", tmp_path, PLUGIN], check=True
    )
    run = run_kit(tmp_path, "--backend", "serial")
    assert run.returncode == 0, run.stdout[-5000:]


def test_a_missing_backend_fails_the_run(tmp_path):
    run = run_kit(tmp_path, "--backend", "serial", "-x", "-k", "test_describes_itself")
    assert run.returncode == 1
    assert "The backend 'serial' does not exist" in run.stdout
