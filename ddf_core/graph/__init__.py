"""Graphs of frames: Pregel, gather-apply-scatter, and the algorithms written in them."""

from ddf_core.graph.algorithms import Graph
from ddf_core.graph.batches import Batch

__all__ = ["Batch", "Graph"]
