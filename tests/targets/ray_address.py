"""A user's own Ray cluster with no shared folder, so FILEs are objects in Ray's store."""

import contextlib
import secrets
import tempfile

import pytest

import ddf_core as ddf
from ddf_ray.cluster import NODE_ENVIRONMENT


@contextlib.contextmanager
def opened():
    private = {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": secrets.token_hex()}
    with pytest.MonkeyPatch.context() as patch, tempfile.TemporaryDirectory(dir="/tmp") as folder:
        for name, value in (NODE_ENVIRONMENT | private).items():
            patch.setenv(name, value)
        import ray
        from ray._raylet import AuthenticationTokenLoader, Config

        # Ray keeps these for the whole process, which may have used another cluster before.
        patch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")
        patch.setattr("ray._private.ray_constants.ENABLE_RAY_CLUSTER", False)
        AuthenticationTokenLoader.instance().reset_cache()
        Config.initialize("")
        ray.init("local", num_cpus=2, object_store_memory=2**27, include_dashboard=False, _temp_dir=folder)
        try:
            with contextlib.closing(ddf.Session("ray")) as session:
                yield session
        finally:
            ray.shutdown(wait_for_processes=True)
