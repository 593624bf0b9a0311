import sys

from ddf_core.testing import run

sys.exit(run(sys.argv[1:]))
