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

from ddf_core.runtime.shipping.user_code import home_of, origin_of, sentinel_path

_IMPORT_TOKEN = uuid.uuid4().hex


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file)
        self.users_code: list[Any] = []
        """The functions, classes and modules in the pickle that are no library's."""

    def reducer_override(self, value: Any) -> Any:
        # cloudpickle drops a function's file name, and with it the user's lines from a traceback.
        if isinstance(value, types.CodeType):
            return marshal.loads, (marshal.dumps(value),)
        if type(value) is object and (path := sentinel_path(value)):
            return getattr, (sys.modules[path[0]], path[1])
        if isinstance(value, type | types.FunctionType | types.ModuleType) or _is_wrapper(value):
            name = value.__name__ if isinstance(value, types.ModuleType) else getattr(value, "__module__", "")
            if origin_of(name if isinstance(name, str) else None) != "library":
                self.users_code.append(value)
        if isinstance(value, types.FunctionType) and home_of(value) == "__main__":
            return self._dynamic_function_reduce(value)  # It may bear the name of a function that it wraps.
        return super().reducer_override(value)


def _is_wrapper(value: object) -> bool:
    return callable(value) and "__wrapped__" in getattr(value, "__dict__", ())


def dumps(value: object) -> bytes:
    buffer = io.BytesIO()
    _Pickler(buffer).dump(value)
    return buffer.getvalue()


def dumps_for_workers(function: object) -> bytes:
    """With what it may read of the user's modules, as they are now."""
    buffer = io.BytesIO()
    pickler = _Pickler(buffer)
    pickler.dump(function)
    if not pickler.users_code:
        return buffer.getvalue()
    from ddf_core.runtime.shipping.module_state import with_state

    return with_state(pickler.users_code, buffer.getvalue())


def this_process() -> tuple[str, int]:
    return _IMPORT_TOKEN, os.getpid()
