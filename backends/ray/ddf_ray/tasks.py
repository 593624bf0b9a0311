"""What runs on a Ray worker."""

from __future__ import annotations

import os
import traceback
from typing import Any

from ddf_core.runtime.backend import Body, run_on_values


def run_task(body: Body, outputs: int, inputs: int, *values: Any) -> Any:
    try:
        return run_on_values(body, outputs, inputs, *values)
    except KeyboardInterrupt as cancelled:
        # This is how Ray cancels. A library that is left half imported would fail later tasks.
        if any(frame.f_code.co_name == "<module>" for frame, _ in traceback.walk_tb(cancelled.__traceback__)):
            os._exit(1)
        raise
