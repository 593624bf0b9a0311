"""Launchers for whole programs: the test double always, and the real runtime where it is installed."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from targets import compss_clusters, compss_runtime_double

# NIO workers are started through ssh. This one starts them here, without the driver's variables.
MOCK_SSH = """
while [[ $1 == -* ]]; do case $1 in -o|-p) shift 2;; *) shift;; esac; done
shift
cd /
exec env -i HOME="$HOME" LANG=C.UTF-8 JAVA_HOME="$JAVA_HOME" PATH="$JAVA_HOME/bin:/usr/bin:/bin" bash -c "$*"
"""


class Machine:
    """A folder to work in, with commands and variables of its own."""

    def __init__(self, folder, real):
        self.folder, self.real = folder, real
        for name in ("bin", "home", "scratch"):
            (folder / name).mkdir()
        self.variables = {name: text for name, text in os.environ.items() if not name.startswith("DDF_")}
        self.variables |= {"HOME": str(folder / "home"), "DDF_SCRATCH": str(folder / "scratch")}
        self.variables["PATH"] = os.pathsep.join([str(folder / "bin"), os.environ["PATH"]])
        self.install("ssh", MOCK_SSH)
        if not real:
            self.install("runcompss", f'exec {sys.executable} -u -O {compss_runtime_double.__file__} "$@"')
            (folder / "site" / "pycompss").mkdir(parents=True)
            self.variables["PYTHONPATH"] = str(folder / "site")

    def install(self, command, text):
        self.write(f"bin/{command}", f"#!/bin/bash\n{text}\n").chmod(0o755)

    def write(self, name, text):
        path = self.folder / name
        path.parent.mkdir(exist_ok=True)
        path.write_text(text)
        return path

    def run(self, *command, cwd=".", **variables):
        options = {"cwd": self.folder / cwd, "env": self.variables | variables, "stdin": subprocess.DEVNULL}
        return subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)

    def ddf(self, *arguments, **variables):
        command = Path(sys.executable).with_name("ddf")
        return self.run(command, *arguments, **{"DDF_BACKEND": "compss", **variables})

    def runcompss(self, script, *arguments, layout="master-local", **variables):
        project, resources = compss_clusters.describe(self.folder, layout)
        options = [f"--project={project}", f"--resources={resources}", "--master_name=127.0.0.1"]
        options += ["--lang=python", f"--python_interpreter={sys.executable}", "--cpu_affinity=disabled"]
        return self.run("runcompss", *options, script, *arguments, **variables)


@pytest.fixture
def double(tmp_path):
    return Machine(tmp_path, real=False)


@pytest.fixture
def real(tmp_path):
    if not shutil.which("runcompss"):
        pytest.skip("runcompss is not on PATH")
    return Machine(tmp_path, real=True)


@pytest.fixture(params=["double", "real"])
def machine(request):
    return request.getfixturevalue(request.param)
