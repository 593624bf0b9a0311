"""Machine learning on frames."""

from ddf_core.ml.indexing import StringIndexer
from ddf_core.ml.scaling import StandardScaler

__all__ = ["StandardScaler", "StringIndexer"]
