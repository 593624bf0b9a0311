"""A 1,000-row job from `python` to exit, beside importing Polars and pyarrow and doing nothing."""

import functools
import subprocess
import sys
import tempfile
from pathlib import Path

from harness import best_of, print_table

TITANIC = str(Path(__file__).parents[1] / "examples" / "titanic.py")
QUERY = """
import ddf_core as ddf
people = ddf.read.csv("output/titanic-passengers")
fares = people.group_by("Pclass").agg(usual=ddf.col("Fare").mean())
people.join(fares, on="Pclass").sort("Age").save.parquet("sorted", mode="overwrite")
"""
PROGRAMS = {
    "import polars, pyarrow": ["-c", "import polars, pyarrow"],
    "read, group, join, sort, save": ["-c", QUERY],
    "the Titanic job": [TITANIC, "output/titanic-passengers"],
}


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:

        def python(arguments: list[str]) -> None:
            subprocess.run([sys.executable, *arguments], cwd=folder, check=True, stdout=subprocess.DEVNULL)

        python([TITANIC])
        seconds = {name: best_of(7, functools.partial(python, program)) for name, program in PROGRAMS.items()}
    floor = next(iter(seconds.values()))
    print_table(
        ["Program", "Seconds", "Ratio"], ([name, time, time / floor] for name, time in seconds.items())
    )


if __name__ == "__main__":
    main()
