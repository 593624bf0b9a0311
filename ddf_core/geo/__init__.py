"""Geography: points in polygons, coordinate systems, and clusters in space and time."""

from typing import Any

from ddf_core.errors import needing_extra

with needing_extra("geo"):
    from ddf_core.geo.containment import within
    from ddf_core.geo.crs import transform_crs

__all__ = ["STDBSCAN", "transform_crs", "within"]


def __getattr__(name: str) -> Any:
    if name != "STDBSCAN":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from ddf_core.ml import catalog  # Clustering loads scikit-learn, which the rest does without.

    return catalog.built_in(name)
