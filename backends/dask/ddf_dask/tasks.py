"""What runs on a Dask worker."""

from __future__ import annotations

from typing import Any

from dask.sizeof import sizeof

from ddf_core.runtime.backend import Body, run_in_memory
from ddf_core.runtime.files import MemoryFile


@sizeof.register(MemoryFile)  # type: ignore[untyped-decorator]
def _file_size(file: MemoryFile) -> int:
    # Dask's guess for an unknown class is 60 bytes, which would defeat spilling and locality.
    return file.nbytes


def run_task(body: Body, outputs: int, inputs: int, *values: Any) -> Any:
    """The task's result; with outputs, a tuple of that and then each FILE."""
    result, files = run_in_memory(body, values[:inputs], outputs, values[inputs:])
    return (result, *files) if outputs else result
