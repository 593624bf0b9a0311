"""`--backend` names an installed backend, or a module of `tests/targets`."""

import contextlib
import importlib
import importlib.util

import pytest

import ddf_core as ddf


@pytest.fixture(scope="session")
def backend_session(backend_name):
    target = f"targets.{backend_name.replace('-', '_')}"
    if importlib.util.find_spec(target):
        opened = importlib.import_module(target).opened()
    else:
        opened = contextlib.closing(ddf.Session(backend_name))
    with opened as session:
        yield session
