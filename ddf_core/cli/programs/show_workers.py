"""What `ddf doctor` runs under the backend's launcher."""

import sys

from ddf_core.cli.doctor import show_workers
from ddf_core.errors import DDFError

if __name__ == "__main__":
    try:
        show_workers()
    except DDFError as error:
        sys.exit(f"ddf: {error}")
