"""Starting a private cluster on this machine, or connecting to the user's."""

from __future__ import annotations

import contextlib
import json
import logging
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import dask
from distributed import Client, Scheduler, Security, SpecCluster

from ddf_core.errors import BackendError
from ddf_core.runtime.resources import thread_budget, usable_cpus
from ddf_core.runtime.scratch import ScratchFolder
from ddf_core.runtime.settings import Settings

_START_SECONDS = 120
_CONNECT_SECONDS = 15
_QUIET = {
    "distributed.scheduler.http.routes": [],
    "distributed.worker.http.routes": [],
    "distributed.worker.profile.enabled": False,
    "distributed.worker.daemon": False,
}


def connect(settings: Settings) -> tuple[Client, contextlib.ExitStack]:
    """A client, and what closes it and anything that was started for it."""
    with contextlib.ExitStack() as stack:
        if settings.address:
            try:
                client = Client(settings.address, timeout=_CONNECT_SECONDS, set_as_default=False)
            except (OSError, ValueError) as error:
                raise BackendError(f"No Dask scheduler answers at {settings.address}: {error}") from error
            stack.callback(client.close)
            _await_workers(client, 1, [], None)
        else:
            client = _start_here(settings, stack)
        return client, stack.pop_all()


def _start_here(settings: Settings, stack: contextlib.ExitStack) -> Client:
    """Workers come from Dask's command, since `multiprocessing` would run the user's script again."""
    folder = ScratchFolder(settings.scratch)
    stack.callback(folder.remove)
    # Loopback keeps no other user of this machine out; a key that only this job holds does.
    security = Security.temporary()
    options = {"host": "127.0.0.1", "port": 0, "protocol": "tls", "security": security}
    options |= {"dashboard": False, "dashboard_address": "127.0.0.1:0", "local_directory": folder.path}
    with dask.config.set(_QUIET):
        cluster = SpecCluster(
            scheduler={"cls": Scheduler, "options": options}, security=security, silence_logs=logging.ERROR
        )
    stack.callback(cluster.close)
    log = Path(folder.path, "workers.log")
    with log.open("wb") as output:
        workers = subprocess.Popen(
            _worker_command(settings, cluster.scheduler_address, security, folder.path),
            env=_worker_environment(settings),
            stdin=subprocess.DEVNULL,
            stderr=output,
            start_new_session=True,
        )
    stack.callback(_stop, workers)
    client = Client(cluster, set_as_default=False)
    stack.callback(client.close)
    _await_workers(client, settings.workers, [workers], log)
    return client


def _worker_command(settings: Settings, address: str, security: Security, folder: str) -> list[str]:
    key, certificate = Path(folder, "key.pem"), Path(folder, "certificate.pem")
    key.write_text(security.tls_worker_key)
    certificate.write_text(security.tls_worker_cert)
    options = {
        "nworkers": settings.workers,
        "nthreads": 1,
        "memory-limit": 0,
        "host": "127.0.0.1",
        "dashboard-address": "127.0.0.1:0",
        "local-directory": folder,
        "death-timeout": 30,
        "tls-ca-file": certificate,
        "tls-cert": certificate,
        "tls-key": key,
    }
    flags = [f"--{name}={value}" for name, value in options.items()]
    return [sys.executable, "-m", "distributed.cli.dask_worker", address, "--no-dashboard", *flags]


def _worker_environment(settings: Settings) -> dict[str, str]:
    quiet = {
        f"DASK_{key.upper().replace('.', '__')}": json.dumps(value).title() for key, value in _QUIET.items()
    }
    threads = thread_budget(max(1, usable_cpus() // settings.workers))
    # The nanny's default makes glibc return memory after each batch, to be faulted in again for the next.
    keep_memory = {"DASK_DISTRIBUTED__NANNY__PRE_SPAWN_ENVIRON__MALLOC_TRIM_THRESHOLD_": str(2**28)}
    return {
        **os.environ,
        **quiet,
        **threads,
        **keep_memory,
        "PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path)),
    }


def _await_workers(
    client: Client, count: int, launchers: list[subprocess.Popen[bytes]], log: Path | None
) -> None:
    deadline = time.monotonic() + _START_SECONDS
    while time.monotonic() < deadline and all(launcher.poll() is None for launcher in launchers):
        with contextlib.suppress(TimeoutError):
            client.wait_for_workers(count, timeout=1)
            return
    last_lines = log.read_text(errors="replace").splitlines()[-20:] if log else []
    raise BackendError("\n".join([f"Dask's workers did not start within {_START_SECONDS} s.", *last_lines]))


def _stop(workers: subprocess.Popen[bytes]) -> None:
    with contextlib.suppress(ProcessLookupError):
        os.killpg(workers.pid, signal.SIGKILL)
    workers.wait()
