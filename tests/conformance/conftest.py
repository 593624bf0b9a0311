"""The tests in this folder run on every backend; elsewhere the kit's fixtures mean the local one."""

import pytest

BACKENDS = "local", "dask", "dask-address", "ray", "compss-double"


@pytest.hookimpl(tryfirst=True)
def pytest_generate_tests(metafunc):
    metafunc.definition.add_marker(pytest.mark.ddf_backends(*BACKENDS))


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """With several test processes, one of them takes all of a backend's tests, so each engine starts once."""
    for item in items:
        if name := getattr(item, "callspec", None) and item.callspec.params.get("backend_name"):
            item.add_marker(pytest.mark.xdist_group(name))
