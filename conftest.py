"""What the examples in docstrings and docs get: an empty folder, and names that they use unimported."""

import pyarrow as pa
import pytest

import ddf_core as ddf

pytest_plugins = ["ddf_core.testing.plugin"]


@pytest.fixture(autouse=True)
def _example_surroundings(request, doctest_namespace):
    if isinstance(request.node, pytest.DoctestItem):
        request.getfixturevalue("monkeypatch").chdir(request.getfixturevalue("tmp_path"))
    doctest_namespace.update(ddf=ddf, pa=pa, col=ddf.col, lit=ddf.lit, when=ddf.when, udf=ddf.udf)
