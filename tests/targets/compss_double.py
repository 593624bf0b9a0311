"""The COMPSs backend on a test double of PyCOMPSs: two nodes that share no disk."""

import contextlib
import tempfile
from pathlib import Path

import ddf_core as ddf
from targets import compss_clusters, compss_runtime_double


@contextlib.contextmanager
def opened():
    with (
        tempfile.TemporaryDirectory() as folder,
        compss_runtime_double.running(*compss_clusters.describe(Path(folder), "two-workers")),
        contextlib.closing(ddf.Session("compss")) as session,
    ):
        yield session
