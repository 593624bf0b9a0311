"""What `ddf submit` asks of a backend, and the parts that all Slurm job scripts share."""

from __future__ import annotations

import os
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from ddf_core.runtime.launching import Program

JOB_FILES = "ddf-job"
"""In a job's shared folder, the folder of its secrets and its launcher's files."""


@dataclass(frozen=True)
class JobRequest:
    program: Program
    shared: str
    """A private folder that all nodes see, made just before submitting.

    Afterwards, what is named `ddf-*` in it is removed. So is the folder, if that leaves it empty.
    """
    variables: Mapping[str, str]
    """The `DDF_*` variables that the program must see. `DDF_SHARED` is `shared`."""
    nodes: int = 1
    minutes: int | None = None
    account: str | None = None
    partition: str | None = None
    qos: str | None = None
    sbatch: tuple[str, ...] = ()
    """Any other options of `sbatch`, one argument each."""
    setup: str | None = None
    """The absolute path of a shell file to source before anything starts."""

    @property
    def folder(self) -> str:
        """For the launcher's own files."""
        return os.path.join(self.shared, JOB_FILES)


@dataclass(frozen=True)
class Submission:
    """How to submit a job. Building one changes nothing, since a dry run only prints it."""

    command: Sequence[str]
    """Prints sbatch's "Submitted batch job N", waits for the job, and exits with the program's code."""
    script: str = ""
    """The command's standard input."""
    files: Mapping[str, str] = field(default_factory=dict)
    """Texts by file name, to be written into the request's folder first."""
    outputs: Sequence[str] = ("ddf-%j.out",)
    """The files that the job prints to, relative to the submit folder. `%j` is the job's id."""


def batch_job(request: JobRequest, launcher: Sequence[str] = ()) -> Submission:
    """A job of one task a node, whose first node runs `launcher` followed by the program's command."""
    flags = ["--job-name=ddf", f"--output={Submission.outputs[0]}", f"--nodes={request.nodes}"]
    # Slurm obeys `#PBS` even on a line inside a quoted argument.
    flags += ["--ntasks-per-node=1", "--ignore-pbs"]
    flags += [f"--time={request.minutes}"] if request.minutes else []
    if not any(option.startswith(("--cpus-per-task", "-c")) for option in request.sbatch):
        flags.append("--exclusive")
    lines = [
        "#!/bin/bash",
        shell_cleanup(request),
        "trap : TERM  # Let the program finish cleaning up when the job is cancelled.",
        "export PYTHONUNBUFFERED=1",
        shell_prologue(request),
        shlex.join([*launcher, *request.program.command]),
    ]
    return Submission(["sbatch", *flags, *sbatch_options(request)], "\n".join(lines) + "\n")


def sbatch_options(request: JobRequest) -> list[str]:
    """What every job needs, for the command line: no quoting keeps a newline as text in `#SBATCH` lines."""
    placement = {"account": request.account, "partition": request.partition, "qos": request.qos}
    options = [f"--{name}={value}" for name, value in placement.items() if value is not None]
    # Requeuing after a node's failure would run the program twice.
    return ["--wait", "--no-requeue", *options, *request.sbatch]


def shell_cleanup(request: JobRequest) -> str:
    """Shell lines that clear the shared folder at exit, for when `ddf submit` is no longer there to do it."""
    return (
        f"readonly ddf_shared={shlex.quote(request.shared)}\n"
        """trap 'rm -rf -- "$ddf_shared"/ddf-*; rmdir -- "$ddf_shared" 2> /dev/null || :' EXIT"""
    )


def shell_prologue(request: JobRequest) -> str:
    """Shell lines that source the setup file and export the variables."""
    # The shell may be reading its own script from standard input, which the file must not consume.
    lines = [f"source {shlex.quote(request.setup)} < /dev/null || exit"] if request.setup else []
    lines += [f"export {shlex.quote(f'{name}={value}')}" for name, value in request.variables.items()]
    return "\n".join(lines)
