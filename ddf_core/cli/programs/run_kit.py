"""What `ddf conformance` runs under the backend's launcher."""

import sys

if __name__ == "__main__":
    from ddf_core.testing import run

    sys.exit(run(sys.argv[1:]))
