"""Geography: points in polygons, coordinate systems, and clusters in space and time."""

from typing import Any

from ddf_core.errors import PlanError

try:
    from ddf_core.geo.containment import within
    from ddf_core.geo.crs import transform_crs
except ModuleNotFoundError as error:
    raise PlanError(f'Geography needs {error.name}. Install it with: pip install "ddf-core[geo]"') from error

__all__ = ["STDBSCAN", "transform_crs", "within"]


def __getattr__(name: str) -> Any:
    if name != "STDBSCAN":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from ddf_core.ml import catalog  # Clustering loads scikit-learn, which the rest does without.

    return catalog.built_in(name)
