import re
import shutil
import subprocess
import sys
from pathlib import Path


def test_the_short_chaos_run():
    places = ["local", "dask", "dask-address", "ray", "compss-double", "posix"] + ["s3"] * bool(
        shutil.which("minio")
    )
    command = [sys.executable, Path(__file__).parents[1] / "chaos.py", "--short", *places]
    ended = subprocess.run(command, capture_output=True, text=True)
    assert ended.returncode == 0, ended.stderr
    assert int(re.search(r"(\d+) faults fired", ended.stdout)[1]) >= 40
