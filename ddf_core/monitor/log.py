"""Following an event log, which may still be growing, or not be there yet."""

from __future__ import annotations

import functools
import json
import os
import time
import typing
from dataclasses import is_dataclass
from pathlib import Path
from types import UnionType
from typing import Any

from ddf_core import events
from ddf_core.monitor.history import History
from ddf_core.monitor.liveness import is_alive

_KINDS = {kind.__name__: kind for kind in events.Event.__subclasses__()}
_FINGERPRINT_BYTES = 256
_MOST_STRAY_LINES = 100
_LONG_SILENCE_SECONDS = 600


class Log:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.revision = 0
        """Grows whenever there is something new to show."""
        self._restart()

    def _restart(self) -> None:
        self.problem: str | None = None
        self.unreadable = 0
        self._sessions: dict[str, History | None] = {}
        """None for a session whose events are of another version."""
        self._offset, self._beginning = 0, b""

    @property
    def sessions(self) -> list[History]:
        return [session for session in self._sessions.values() if session]

    def refresh(self) -> None:
        before = self._outline()
        self._read()
        alive = {session: is_alive(session) for session in self.sessions if session.state != "done"}
        if False in alive.values():
            self._read()  # It may have ended well in between.
        for session, lives in alive.items():
            if session.state != "done":
                session.state = "stopped" if lives is False else "running"
                session.silent = lives is None and time.time() > session.heard + _LONG_SILENCE_SECONDS
                stands_still = lives is False or session.silent
                session.now = session.heard if stands_still else max(session.heard, time.time())
        self.revision += self._outline() != before

    def _outline(self) -> object:
        return self._offset, self.problem, [(each, each.state, int(each.now)) for each in self.sessions]

    def _read(self) -> None:
        try:
            self._read_new_lines()
        except OSError as error:
            self.problem = f"{self.path} cannot be read: {error.strerror}."

    def _read_new_lines(self) -> None:
        with self.path.open("rb") as file:
            beginning = file.read(_FINGERPRINT_BYTES)
            replaced = not beginning.startswith(self._beginning) or file.seek(0, os.SEEK_END) < self._offset
            if replaced or not self._offset:
                self._restart()
            self._beginning = beginning
            file.seek(self._offset)
            for line in file:
                if not line.endswith(b"\n"):
                    break  # It is being written, or its writer was killed.
                self._offset += len(line)
                try:
                    self._add(line)
                except (ValueError, TypeError, KeyError, RecursionError):
                    self.unreadable += not line.isspace()
                if self.unreadable > _MOST_STRAY_LINES and not self._sessions:
                    break
        if self.unreadable and not self._sessions:
            self.problem = f"{self.path} is no event log. A job writes one if DDF_LOG names a file."
            self._offset = 0

    def _add(self, line: bytes) -> None:
        record = json.loads(line)
        kind, name = _KINDS.get(record["event"]), record["session"]
        if kind is events.SessionStarted and record["version"] != events.LOG_VERSION:
            self._sessions[name] = None
            self.problem = (
                f"{self.path} has events of version {record['version']}, and this DDF reads version "
                f"{events.LOG_VERSION}. Use the DDF that wrote it."
            )
        if name not in self._sessions:
            self._sessions[name] = History(len(self._sessions) + 1)
        if kind and (session := self._sessions[name]):
            session.add(_decoded(kind, record))


def _decoded(kind: Any, value: Any) -> Any:
    """A JSON value as the annotated type. Fields that a later DDF has added are left out."""
    if type(value) is kind:
        return value
    if is_dataclass(kind) and isinstance(kind, type):
        return kind(**{name: _decoded(hint, value[name]) for name, hint in _hints(kind) if name in value})
    origin, parts = typing.get_origin(kind), typing.get_args(kind)
    if origin is UnionType:
        return None if value is None else _decoded(parts[0], value)
    if origin is list and isinstance(value, list):
        return [_decoded(parts[0], each) for each in value]
    if origin is dict and isinstance(value, dict):
        return {key: _decoded(parts[1], each) for key, each in value.items()}
    if kind is float and isinstance(value, int):
        return float(value)
    raise TypeError(f"{value!r} is no {kind}")


@functools.cache
def _hints(kind: type) -> list[tuple[str, Any]]:
    return list(typing.get_type_hints(kind).items())
