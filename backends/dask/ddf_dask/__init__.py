"""The Dask backend: `distributed` worker processes, started here or reached at an address."""

from ddf_core.runtime.backend import Backend
from ddf_core.runtime.plugins import hookimpl
from ddf_core.runtime.settings import Settings
from ddf_core.runtime.shared_folder import SharedFolder


@hookimpl
def ddf_start_backend(settings: Settings) -> Backend:
    # Workers import this package to run tasks, and need none of the driver's side.
    from ddf_dask.backend import DaskBackend
    from ddf_dask.cluster import connect

    # Workers that DDF starts are all on this machine, so its scratch folder is storage that they share.
    shared = settings.shared or (None if settings.address else settings.scratch)
    backend = DaskBackend(*connect(settings), settings)
    try:
        return SharedFolder(backend, shared) if shared else backend
    except BaseException:
        backend.close()
        raise
