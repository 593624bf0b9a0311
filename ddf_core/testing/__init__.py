"""The conformance kit: what every backend must pass. Run it with `python -m ddf_core.testing`."""

from __future__ import annotations

import importlib
import pkgutil
from collections.abc import Sequence
from pathlib import Path

import pytest

pytest.register_assert_rewrite(f"{__name__}.oracle", f"{__name__}.suite")

_SUITE = Path(__file__).with_name("suite")


def run(pytest_arguments: Sequence[str] = ()) -> int:
    """Run the kit on the backends given with `--backend`, or else on `DDF_BACKEND`. Gives the exit code."""
    own = ["-p", "ddf_core.testing.plugin", "-p", "no:cacheprovider", "-c", str(_SUITE / "pytest.ini")]
    return int(pytest.main([*own, str(_SUITE), *pytest_arguments]))


def suite_classes() -> dict[str, type]:
    """The kit as test classes, for a project's own pytest run: `globals().update(suite_classes())`."""
    classes = {}
    for found in pkgutil.iter_modules([str(_SUITE)]):
        module = importlib.import_module(f"{__name__}.suite.{found.name}")
        tests = {name: staticmethod(test) for name, test in vars(module).items() if name.startswith("test_")}
        name = found.name.title().replace("_", "")
        classes[name] = type(name, (), tests)
    return classes
