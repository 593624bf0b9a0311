"""Making the allocators give back freed memory, which they keep so as to reuse it without page faults."""

from __future__ import annotations

import ctypes
import mmap
from pathlib import Path

import pyarrow as pa

FRUGAL_ALLOCATORS = {"_RJEM_MALLOC_CONF": "narenas:1,muzzy_decay_ms:0"}
"""For a worker with one task at a time: Polars's freed memory serves all its threads, or is given back."""
_PAGES = Path("/proc/self/statm")


def held_bytes() -> int:
    """This process's memory without mapped files. 0 where the system does not say."""
    if not _PAGES.exists():
        return 0
    _, resident, of_files, *_ = map(int, _PAGES.read_bytes().split())
    return (resident - of_files) * mmap.PAGESIZE


def give_back() -> None:
    """Arrow's, and NumPy's under glibc. Polars does so by itself within a second."""
    pa.default_memory_pool().release_unused()
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        trim(0)
