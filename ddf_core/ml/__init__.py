"""Machine learning on frames. Each class is imported on first use."""

from typing import Any

from ddf_core.ml import catalog
from ddf_core.ml.base import load as load

__all__ = ["load", *(name for name, module in catalog.MODULES.items() if module.startswith(__name__))]


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return catalog.built_in(name)


def __dir__() -> list[str]:
    return sorted(__all__)
