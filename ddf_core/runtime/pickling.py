"""Pickling users' functions for the workers."""

from __future__ import annotations

import io
import marshal
import os
import sys
import types
import uuid
from typing import Any

import cloudpickle

from ddf_core.runtime.user_code import home_of, origin_of, sentinel_path

_IMPORT_TOKEN = uuid.uuid4().hex


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    met_users_code = False

    def reducer_override(self, value: Any) -> Any:
        # cloudpickle drops a function's file name, and with it the user's lines from a traceback.
        if isinstance(value, types.CodeType):
            return marshal.loads, (marshal.dumps(value),)
        if type(value) is object and (path := sentinel_path(value)):
            return getattr, (sys.modules[path[0]], path[1])
        if not self.met_users_code and (callable(value) or isinstance(value, types.ModuleType)):
            name = value.__name__ if isinstance(value, types.ModuleType) else getattr(value, "__module__", "")
            self.met_users_code = isinstance(name, str) and origin_of(name) != "library"
        if isinstance(value, types.FunctionType) and home_of(value) == "__main__":
            return self._dynamic_function_reduce(value)  # It may bear the name of a function that it wraps.
        return super().reducer_override(value)


def dumps(value: object) -> bytes:
    buffer = io.BytesIO()
    _Pickler(buffer).dump(value)
    return buffer.getvalue()


def dumps_for_workers(function: object) -> bytes:
    """With what it may read of the user's modules, as they are now."""
    buffer = io.BytesIO()
    pickler = _Pickler(buffer)
    pickler.dump(function)
    if not pickler.met_users_code:
        return buffer.getvalue()
    from ddf_core.runtime.module_state import with_state

    return with_state(function, buffer.getvalue())


def this_process() -> tuple[str, int]:
    return _IMPORT_TOKEN, os.getpid()
