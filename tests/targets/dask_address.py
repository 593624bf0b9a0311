"""A user's own Dask cluster with no shared folder, so FILEs are values that Dask moves."""

import contextlib
import subprocess
import sys

import ddf_core as ddf

LOOPBACK = {"host": "127.0.0.1", "protocol": "tcp://", "dashboard_address": "127.0.0.1:0"}
CLUSTER = """
import dask, distributed, sys
# The cluster would close a nanny for good whose worker, 15 s after one death, is restarting from another.
dask.config.set({"distributed.deploy.lost-worker-timeout": "1h"})
with distributed.LocalCluster(n_workers=2, threads_per_worker=1, dashboard_address=None) as cluster:
    print(cluster.scheduler_address, flush=True)
    sys.stdin.read()
"""


@contextlib.contextmanager
def opened():
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", CLUSTER], **pipes) as cluster:
        address = cluster.stdout.readline().strip()
        with contextlib.closing(ddf.Session("dask", address=address)) as session:
            yield session
