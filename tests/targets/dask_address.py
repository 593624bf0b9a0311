"""A user's own Dask cluster with no shared folder, so FILEs are values that Dask moves."""

import contextlib
import subprocess
import sys

import ddf_core as ddf

CLUSTER = """
import distributed, select, sys
with distributed.LocalCluster(n_workers=2, threads_per_worker=1, dashboard_address=None) as cluster:
    print(cluster.scheduler_address, flush=True)
    # A nanny may close instead of restarting its worker when deaths follow each other closely.
    while not select.select([sys.stdin], [], [], 0.5)[0]:
        for name, nanny in list(cluster.workers.items()):
            if nanny.status.name in ("closed", "failed"):
                print(f"Replacing a nanny that is {nanny.status.name}.", file=sys.stderr)
                del cluster.workers[name]
                cluster.scale(2)
"""


@contextlib.contextmanager
def opened():
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", CLUSTER], **pipes) as cluster:
        address = cluster.stdout.readline().strip()
        with contextlib.closing(ddf.Session("dask", address=address)) as session:
            yield session
