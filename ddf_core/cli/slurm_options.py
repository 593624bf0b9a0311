"""Checking the options that `ddf submit` takes in Slurm's own notation."""

from __future__ import annotations

import re

from ddf_core.errors import DDFError

_TIME_FORMATS = (
    r"(?P<minutes>\d+)(:(?P<seconds>\d+))?",
    r"(?P<hours>\d+):(?P<minutes>\d+):(?P<seconds>\d+)",
    r"(?P<days>\d+)-(?P<hours>\d+)(:(?P<minutes>\d+)(:(?P<seconds>\d+))?)?",
)
_SECONDS_IN = {"days": 86400, "hours": 3600, "minutes": 60, "seconds": 1}
_UNUSABLE = {
    ("--array", "-a"): "the jobs would share one folder, and the first to end would remove it",
    ("--parsable", "--quiet", "-Q"): "DDF reads the job's id from sbatch's usual message",
    ("--wrap",): "it would replace the job",
}


def minutes_of(time: str) -> int:
    """A time limit in whole minutes, rounded up as Slurm does.

    >>> minutes_of("90"), minutes_of("1:30"), minutes_of("1:30:00"), minutes_of("2-00:05")
    (90, 2, 90, 2885)
    """
    match = next(filter(None, (re.fullmatch(each, time) for each in _TIME_FORMATS)), None)
    parts = match.groupdict("0") if match else {}
    if seconds := sum(int(count) * _SECONDS_IN[unit] for unit, count in parts.items()):
        return -(-seconds // 60)
    raise DDFError(f"--time takes a limit such as 90 (minutes), 1:30:00 or 2-00:00, not {time!r}.")


def checked_sbatch_option(option: str) -> str:
    if not option.startswith("-"):
        raise DDFError(f"--sbatch takes one whole option, such as --sbatch=--mem=8G, not {option!r}.")
    for names, reason in _UNUSABLE.items():
        if option.startswith(names):
            raise DDFError(f"--sbatch cannot take {option}: {reason}.")
    return option
