"""The `ddf` command."""

import sys

from ddf_core.cli.commands import app
from ddf_core.errors import DDFError


def main() -> None:
    try:
        app(prog_name="ddf")
    except DDFError as error:
        sys.exit(f"ddf: {error}")
