"""Keeping libraries to one thread for each task, where tasks are threads of one process."""

from __future__ import annotations

import contextlib
import functools
import threading
from collections.abc import Iterator
from typing import Any

_lock = threading.Lock()
_users = 0
_limit: Any = None


@functools.cache
def _pools(kind: str) -> Any:
    """Of the libraries that are loaded by the first call. Finding them takes milliseconds."""
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api=kind)


def one_openmp_thread() -> Any:
    """A context for calls of scikit-learn, once that is imported. The limit is this thread's alone."""
    return _pools("openmp").limit(limits=1)


@contextlib.contextmanager
def one_blas_thread() -> Iterator[None]:
    """The limit is the whole process's, so the first to enter sets it and the last to leave lifts it."""
    global _users, _limit
    with _lock:
        if not _users:
            _limit = _pools("blas").limit(limits=1)
        _users += 1
    try:
        yield
    finally:
        with _lock:
            _users -= 1
            if not _users:
                _limit.restore_original_limits()
