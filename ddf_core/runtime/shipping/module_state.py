"""What the user's modules hold on the driver, sent along with the functions that may look at it.

A worker imports a module afresh, and so misses `config.rate = 2`. It compares each value that a function can
reach with the driver's, and replaces only those that differ, so the rest keep their identity.
"""

from __future__ import annotations

import importlib
import pickle
import re
import subprocess
import sys
import threading
from collections.abc import Iterator, Set
from dataclasses import dataclass
from types import FunctionType, ModuleType
from typing import Any, NamedTuple, NoReturn, TypeAlias

from ddf_core.errors import DataError
from ddf_core.runtime.fingerprint import Fingerprinter, Reach, members_of
from ddf_core.runtime.shipping.pickling import dumps, this_process
from ddf_core.runtime.shipping.user_code import imports_of, mentions_in, origin_of, users_modules

Path: TypeAlias = tuple[Any, ...]
"""A module's name, then steps: the name of an attribute, or a key in a tuple of its own."""

_BY_ANY_NAME = {"getattr", "hasattr", "vars", "globals", "dir", "eval", "getmembers", "__dict__"}
_IMPORTERS = {"import_module", "__import__", "modules"}
_FUNCTION_PARTS = ("__code__", "__defaults__", "__kwdefaults__", "__dict__")
_LARGE_BYTES = 2**20
_LONGEST_PATH = 6
_ABSENT = object()


class Held(NamedTuple):
    value: Any
    digest: bytes


def reachable_state(reach: Reach) -> dict[Path, Held]:
    """What the code in `reach` may read of the user's modules. `reach` grows by what that refers to."""
    found: dict[Path, Held] = {}
    while fresh := {path: value for path, value in _members(reach) if path not in found}:
        found |= {path: Held(value, _digest(value, reach)) for path, value in fresh.items()}
    return found


def _digest(value: Any, reach: Reach | None = None) -> bytes:
    return Fingerprinter(Reach() if reach is None else reach, inside_module=True).digest(value)


def _members(reach: Reach) -> Iterator[tuple[Path, Any]]:
    used = mentions_in(reach.functions)
    names, takes_any = used.words, used.read & _BY_ANY_NAME
    imported = set(users_modules()) if used.read & _IMPORTERS else set()
    for name in imported.union(*map(imports_of, reach.functions)):
        if origin_of(name) == "module":
            reach.owners[name,] = sys.modules[name]
    for path, owner in list(reach.owners.items()):
        if isinstance(owner, ModuleType):
            for name, value in vars(owner).copy().items():
                if (name in names or takes_any) and not name.startswith("__"):
                    yield (*path, name), value
        elif isinstance(owner, FunctionType):
            yield from (((*path, name), getattr(owner, name)) for name in _FUNCTION_PARTS)
            for index in range(len(owner.__closure__ or ())):
                yield (cell := (*path, "__closure__", (index,), "cell_contents")), _find(cell)
        else:
            yield from (((*path, name), value) for name, value in members_of(owner).items())
            _digest(owner.__bases__, reach)


@dataclass(frozen=True)
class _Sent:
    path: Path
    digest: bytes | None = None
    payload: bytes | None = None
    """None if a fresh import gives the same, or if the value cannot be pickled and so has no digest."""
    kind: str | None = None
    """The type that a worker's own value must have, if it has to stand in for the driver's."""


@dataclass(frozen=True)
class _State:
    driver: tuple[str, int]
    values: list[_Sent]
    absent: dict[str, frozenset[str]]
    """For each module, the names that the code mentions and that it does not have."""


def with_state(users_code: list[Any], payload: bytes) -> bytes:
    """A pickle of the same as `payload`, which holds `users_code`. Loading it updates a worker's modules."""
    reach = Reach()
    fingerprinter = Fingerprinter(reach)
    for each in users_code:
        fingerprinter.note(each)
    held = reachable_state(reach)
    if not held and not reach.owners:
        return payload
    used = mentions_in(reach.functions)
    values = [sent for path, each in held.items() for sent in _packed(path, each, used.assigned)]
    names = used.words - used.assigned
    absent = {
        path[0]: names.difference(vars(owner)) for path, owner in reach.owners.items() if len(path) == 1
    }
    return pickle.dumps(_Loader(_State(this_process(), values, absent), payload))


def _packed(path: Path, held: Held, assigned: Set[str]) -> Iterator[_Sent]:
    if _as_imported.get(path) == held.digest:
        yield _Sent(path, held.digest)
        return
    try:
        payload = dumps(held.value)
    except Exception:
        # Code that assigns a name itself opens its own connection, or whatever this is, when it needs one.
        is_optional = path[-1] in assigned or isinstance(path[-1], tuple)
        yield _Sent(path, kind=None if is_optional else type(held.value).__qualname__)
        for step, value in _contents(held.value) if len(path) < _LONGEST_PATH else ():
            yield from _packed((*path, step), Held(value, _digest(value)), assigned)
        return
    with _lock:  # Tasks are pickled on several threads, and one new process is enough.
        if len(payload) > _LARGE_BYTES and path not in _as_imported:
            _as_imported[path] = _digest_in_new_process(path)
    yield _Sent(path, held.digest, None if _as_imported.get(path) == held.digest else payload)


def _contents(value: Any) -> list[tuple[Any, Any]]:
    """The steps into a value that cannot be pickled whole, as settings that hold a lock cannot."""
    if isinstance(value, dict):
        return [((key,), each) for key, each in value.items() if isinstance(key, str | int)]
    if isinstance(value, list):
        return [((index,), each) for index, each in enumerate(value)]
    is_plain = origin_of(type(value).__module__) != "library" or type(value).__name__ == "SimpleNamespace"
    return list(getattr(value, "__dict__", {}).items()) if is_plain else []


_as_imported: dict[Path, bytes] = {}
"""Digests of large values. A table that its module loads need not travel with every task."""


def _digest_in_new_process(path: Path) -> bytes:
    program = (
        f"import ast, sys; from {__name__} import _digest, _find; path, sys.path = ast.literal_eval(input())"
        "; print('digest', _digest(_find(path)).hex())"
    )
    question = ascii((path, list(map(str, sys.path))))
    ended = subprocess.run(
        [sys.executable, "-P", "-c", program], input=question.encode(), capture_output=True
    )
    found = re.search(rb"digest ([0-9a-f]{64})", ended.stdout)
    return bytes.fromhex(found[1].decode()) if found else b""


@dataclass(frozen=True)
class _Loader:
    state: _State
    payload: bytes

    def __reduce__(self) -> tuple[Any, ...]:
        return _load, (self.state, self.payload)


def _load(state: _State, payload: bytes) -> Any:
    if state.driver != this_process():
        with _lock:
            _adopt(state)
    return pickle.loads(payload)


@dataclass
class _Own:
    """A worker's value as it was imported, and the pickle that has replaced it."""

    module: ModuleType
    imported: Held
    replacement: bytes | None = None


_own: dict[Path, _Own] = {}
_lock = threading.RLock()


def _adopt(state: _State) -> None:
    # A module that a worker cannot import is the function's own trouble, if it turns out to need it.
    modules = {name: _imported(name) for name in {*state.absent, *(sent.path[0] for sent in state.values)}}
    for sent in state.values:
        if module := modules[sent.path[0]]:
            _take(module, sent)
    for name, absent in state.absent.items():
        if module := modules[name]:
            _delete(module, absent)


def _delete(module: ModuleType, names: Set[str]) -> None:
    for name, value in vars(module).copy().items():
        if name in names and not isinstance(value, ModuleType) and not name.startswith("__"):
            _record(module, (module.__name__, name)).replacement = b""
            delattr(module, name)


def _imported(name: str) -> ModuleType | None:
    try:
        return importlib.import_module(name)
    except ImportError:
        return None


def _record(module: ModuleType, path: Path) -> _Own:
    if path not in _own or _own[path].module is not module:
        value = _find(path)
        _own[path] = _Own(module, Held(value, b"" if value is _ABSENT else _digest(value)))
    return _own[path]


class _Unsent:
    """Stands for a value that cannot be pickled. Only a function that really uses it fails."""

    def __init__(self, sent: _Sent) -> None:
        self.__sent = sent

    def _refuse(self, *_: object, **__: object) -> NoReturn:
        raise DataError(
            f"{_spelled(self.__sent.path)} is a {self.__sent.kind} on the driver, which cannot be sent to "
            "the workers. Create it in its module, or inside the function."
        )

    __getattr__ = __call__ = __bool__ = __getitem__ = __iter__ = __next__ = __len__ = _refuse
    __enter__ = __exit__ = __str__ = _refuse


def _take(module: ModuleType, sent: _Sent) -> None:
    own = _record(module, sent.path)
    if sent.digest is None:
        if sent.kind is None:
            return
        is_alike = sent.kind == type(own.imported.value).__qualname__
        if own.replacement is not None or not is_alike:
            _assign(sent.path, own.imported.value if is_alike else _Unsent(sent))
            own.replacement = None if is_alike else b""
        return
    wanted = None if sent.digest == own.imported.digest else sent.payload
    if wanted is None and sent.digest != own.imported.digest:
        raise DataError(f"Importing gives another {_spelled(sent.path)} on this worker than on the driver.")
    if wanted != own.replacement:
        _assign(sent.path, own.imported.value if wanted is None else pickle.loads(wanted))
        own.replacement = wanted


def _step(owner: Any, step: Any) -> Any:
    try:
        if isinstance(step, tuple):
            return owner[step[0]]
        return vars(owner)[step] if isinstance(owner, type | ModuleType) else getattr(owner, step)
    except (LookupError, AttributeError, TypeError, ValueError):
        return _ABSENT


def _find(path: Path) -> Any:
    """Descriptors are passed through on the way, and given as they are at the end."""
    found: Any = importlib.import_module(path[0])
    for step in path[1:-1]:
        found = getattr(found, step, _ABSENT) if isinstance(step, str) else _step(found, step)
        if type(found) is _Unsent:
            return _ABSENT
    return _step(found, path[-1]) if len(path) > 1 else found


def _assign(path: Path, value: Any) -> None:
    owner, step = _find(path[:-1]), path[-1]
    if owner is _ABSENT or owner is None or type(owner) is _Unsent:
        return  # It is part of something that this worker makes when it needs it.
    try:
        if isinstance(step, tuple):
            owner[step[0]] = value
        else:
            setattr(owner.__func__ if isinstance(owner, staticmethod) else owner, step, value)
    except (LookupError, AttributeError, TypeError, ValueError) as error:
        raise DataError(f"A worker cannot take on the driver's {_spelled(path)}: {error}") from error


def _spelled(path: Path) -> str:
    return "".join(f"[{step[0]!r}]" if isinstance(step, tuple) else f".{step}" for step in path)[1:]
