"""The default backend: threads and processes on this machine, with no daemon and no port."""

from ddf_core.errors import BackendError
from ddf_core.runtime.backend import Backend
from ddf_core.runtime.plugins import hookimpl
from ddf_core.runtime.settings import Settings
from ddf_local.backend import LocalBackend


@hookimpl
def ddf_start_backend(settings: Settings) -> Backend:
    if settings.address:
        raise BackendError(
            f"The local backend cannot use the address {settings.address}. Name its backend too."
        )
    return LocalBackend(settings)
