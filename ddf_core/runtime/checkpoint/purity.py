"""Noticing users' functions that look beyond their arguments: at files, the clock, chance or the network.

The names in their code show most of it beforehand. Python's audit events show what a library does for them.
"""

from __future__ import annotations

import functools
import os
import re
import sys
from collections.abc import Iterable, Iterator
from types import CodeType, FrameType, FunctionType
from typing import Any, TypeAlias

from ddf_core.runtime.fingerprint import Reach
from ddf_core.runtime.shipping.user_code import is_users, mentions

Place: TypeAlias = tuple[str, str, int]
"""Names a function in every process."""

_OUTSIDE = re.compile(
    r"""(read|scan|load|open|fetch)_\w+ | load | loadtxt | genfromtxt | fromfile | from_file | from_pretrained
    | memmap | memory_map | input_stream | imread | dataset | [A-Za-z]*(File|Dataset|FileSystem|Store)
    | connect | urlopen
    | exists | isfile | isdir | is_file | is_dir | l?stat | getsize | get[acm]time | listdir | scandir
    | iterdir | r?glob | environ | getenv | getcwd | system | popen | argv | stdin
    | now | utcnow | today | time_ns | (perf_counter|monotonic|process_time)(_ns)? | localtime | gmtime
    | random | rand(n|int|_like)? | default_rng | urandom | uuid[1467] | rvs | sample | shuffle
    | import_module | modules""",
    re.VERBOSE,
)
_READING_QUERY = re.compile(r"\b(read|scan)_\w+(?=\s*\()", re.IGNORECASE)
_OUTSIDE_BUILTINS = {"input", "hash", "eval", "exec", "globals", "__import__"}
_SEEDED = {"default_rng", "random", "shuffle"}
_CLOCKS = {"time", "strftime", "ctime", "asctime"}
_OUTSIDE_LIBRARIES = {
    *("random", "secrets", "socket", "subprocess", "glob", "ctypes", "sqlite3", "http", "requests", "httpx"),
    *("boto3", "fsspec", "duckdb", "sqlalchemy", "h5py", "netCDF4", "zarr", "rasterio", "pyogrio", "faker"),
}
_EVENTS = {
    **dict.fromkeys(("open", "os.listdir", "os.scandir", "sqlite3.connect"), "reads"),
    **dict.fromkeys(("subprocess.Popen", "os.system"), "starts a program"),
    "socket.connect": "uses the network",
}
_SYSTEM_FOLDERS = ("/proc/", "/sys/", "/usr/share/zoneinfo")


def is_vouched_for(function: FunctionType) -> bool:
    """The user says that `checkpoint_key` changes whenever what the function looks at does."""
    return hasattr(function, "checkpoint_key")


def suspicions(reach: Reach) -> Iterator[str]:
    yield from (f"there is no fingerprint for {obstacle}" for obstacle in reach.obstacles)
    foreign = sorted(path for path in reach.libraries if path[0].partition(".")[0] != "ddf_core")
    vouched = {name for each in filter(is_vouched_for, reach.functions) for name in _names_of(each)}
    for function in reach.functions:
        used = mentions(function.__code__)
        found = {*filter(_OUTSIDE.fullmatch, used.read), *used.opens, *used.texts & {"now", "today"}}
        found |= (
            {call[0] for call in map(_READING_QUERY.search, used.texts) if call}
            if "sql" in used.read
            else set()
        )
        found |= (used.globals & _OUTSIDE_BUILTINS) - function.__globals__.keys()
        found |= used.attributes & _CLOCKS if ("time",) in foreign else set()
        if "default_rng" in used.attributes and not used.draws:
            found -= _SEEDED
        if found and not is_vouched_for(function):
            yield f"the function {function.__qualname__} uses {min(found)}"
    for module, *names in foreign:
        is_clock = module == "time" and _CLOCKS.intersection(names)
        is_named = any(_OUTSIDE.fullmatch(name) or name == "open" for name in [*module.split("."), *names])
        is_outside = is_clock or is_named or module.partition(".")[0] in _OUTSIDE_LIBRARIES
        if is_outside and not vouched.intersection([module.partition(".")[0], *names]):
            yield f"a function uses {'.'.join([module, *names])}"


def _names_of(function: FunctionType) -> set[str]:
    used = mentions(function.__code__)
    return {*used.read, *(name.partition(".")[0] for name in used.imports)}


def place_of(code: CodeType) -> Place:
    return os.path.basename(code.co_filename), code.co_qualname, code.co_firstlineno


_watched: dict[Place, str | None] = {}
"""What each function has been seen to do in this process, which may have cached what it read."""


def watch(functions: Iterable[Place]) -> None:
    for place in functions:
        _listen()
        _watched.setdefault(place, None)


def sighting(functions: Iterable[Place]) -> str | None:
    seen = (f"the function {place[1]} {_watched[place]}" for place in functions if _watched[place])
    return next(seen, None)


@functools.cache
def _listen() -> None:
    sys.addaudithook(_on_event)


def _on_event(event: str, arguments: tuple[Any, ...]) -> None:
    if (deed := _EVENTS.get(event)) is None or (event == "open" and arguments[2] & os.O_WRONLY):
        return
    if deed == "reads":
        path = os.path.abspath(os.fsdecode(arguments[0] or ".")) if type(arguments[0]) is not int else None
        if not path or path.startswith(_SYSTEM_FOLDERS) or path.endswith(".py") or not is_users("", path):
            return
        deed = f"reads {path}"
    frame: FrameType | None = sys._getframe(1)
    while frame and not frame.f_code.co_filename.startswith("<frozen importlib"):
        if (place := place_of(frame.f_code)) in _watched:
            _watched[place] = deed
            return
        frame = frame.f_back
