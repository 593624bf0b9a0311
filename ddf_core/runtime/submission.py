"""What `ddf submit` asks of a backend, and the parts that all Slurm job scripts share."""

from __future__ import annotations

import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from ddf_core.runtime.launching import Program


@dataclass(frozen=True)
class JobRequest:
    program: Program
    folder: str
    """A private folder that all nodes see. It is made just before submitting, and removed afterwards."""
    variables: Mapping[str, str]
    """The `DDF_*` variables that the program must see. `DDF_SHARED` is `folder`."""
    nodes: int = 1
    minutes: int | None = None
    account: str | None = None
    partition: str | None = None
    qos: str | None = None
    sbatch: tuple[str, ...] = ()
    """Any other options of `sbatch`, one argument each."""
    setup: str | None = None
    """The absolute path of a shell file to source before anything starts."""


@dataclass(frozen=True)
class Submission:
    """How to submit a job. Building one changes nothing, since a dry run only prints it."""

    command: Sequence[str]
    """Prints sbatch's "Submitted batch job N", waits for the job, and exits with the program's code."""
    script: str = ""
    """The command's standard input."""
    environment: Mapping[str, str] = field(default_factory=dict)
    """Added to the command's environment."""
    files: Mapping[str, str] = field(default_factory=dict)
    """Texts by file name, to be written into the request's folder first."""
    outputs: Sequence[str] = ("ddf-%j.out",)
    """The files that the job prints to, relative to the submit folder. `%j` is the job's id."""


def batch_job(request: JobRequest, launcher: Sequence[str] = ()) -> Submission:
    """A job of one task a node, whose first node runs `launcher` followed by the program's command."""
    # Options go on the command line: `#SBATCH` lines have no quoting that keeps a newline as text.
    options = {
        "job-name": "ddf",
        "output": Submission.outputs[0],
        "nodes": request.nodes,
        "ntasks-per-node": 1,
        "time": request.minutes,
        "account": request.account,
        "partition": request.partition,
        "qos": request.qos,
    }
    flags = [f"--{name}={value}" for name, value in options.items() if value is not None]
    # Slurm obeys `#PBS` even on a line inside a quoted argument, and requeuing would run the program twice.
    flags += ["--ignore-pbs", "--no-requeue"]
    if not any(option.startswith(("--cpus-per-task", "-c")) for option in request.sbatch):
        flags.append("--exclusive")
    lines = [
        "#!/bin/bash",
        f"readonly ddf_folder={shlex.quote(request.folder)}",
        """trap 'rm -rf -- "$ddf_folder"' EXIT""",
        "trap : TERM  # Let the program finish cleaning up when the job is cancelled.",
        "export PYTHONUNBUFFERED=1",
        shell_prologue(request),
        shlex.join([*launcher, *request.program.command]),
    ]
    return Submission(["sbatch", "--wait", *flags, *request.sbatch], "\n".join(lines) + "\n")


def shell_prologue(request: JobRequest) -> str:
    """Shell lines that source the setup file and export the variables."""
    lines = [f"source {shlex.quote(request.setup)} || exit"] if request.setup else []
    lines += [f"export {shlex.quote(f'{name}={value}')}" for name, value in request.variables.items()]
    return "\n".join(lines)
