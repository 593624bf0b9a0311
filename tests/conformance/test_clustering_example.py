import runpy
from pathlib import Path

from numpy.testing import assert_allclose

EXAMPLE = Path(__file__).parents[2] / "examples" / "clustering.py"


def test_the_clustering_example_finds_the_depots(session):
    example = runpy.run_path(str(EXAMPLE))
    found = example["summary"](example["deliveries"]()).to_polars()
    assert_allclose(found["east", "north"].to_numpy(), example["DEPOTS"], atol=0.15)
    assert_allclose(found["deliveries"], 3000, atol=10)
