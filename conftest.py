"""Names that the docstring examples use without importing them."""

import pyarrow as pa
import pytest

import ddf_core as ddf

pytest_plugins = ["ddf_core.testing.plugin"]


@pytest.fixture(autouse=True)
def _example_names(doctest_namespace):
    doctest_namespace.update(ddf=ddf, pa=pa, col=ddf.col, lit=ddf.lit, when=ddf.when, udf=ddf.udf)
