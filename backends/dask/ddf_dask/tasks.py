"""What runs on a Dask worker."""

from __future__ import annotations

from typing import Any

from dask.sizeof import sizeof

from ddf_core.runtime.backend import Body, run_on_values
from ddf_core.runtime.files import MemoryFile


@sizeof.register(MemoryFile)  # type: ignore[untyped-decorator]
def _file_size(file: MemoryFile) -> int:
    # Dask's guess for an unknown class is 60 bytes, which would defeat spilling and locality.
    return file.nbytes


def run_task(body: Body, outputs: int, inputs: int, *values: Any) -> Any:
    """Defined here, so that a worker that runs it has registered the size above."""
    return run_on_values(body, outputs, inputs, *values)
