"""Pregel, gather-apply-scatter and the graph algorithms, against NetworkX."""

from dataclasses import replace

import networkx as nx
import numpy as np
import pyarrow as pa
import pytest

import ddf_core as ddf
from ddf_core.graph import Graph
from ddf_core.testing.data import random_split
from ddf_core.testing.oracle import assert_same


def awkward_graph(session, rng, ids, parts):
    """A hub, self-loops, repeated edges, dead ends, an island, and two vertices without edges."""
    pairs = [
        *rng.integers(30, size=(90, 2)),
        *((0, n) for n in range(20, 40)),
        (3, 3),
        (5, 6),
        (5, 6),
        (50, 51),
    ]
    src, dst = ([ids(int(pair[end])) for pair in pairs] for end in (0, 1))
    table = pa.table({"src": src, "dst": dst, "w": rng.integers(1, 9, len(pairs))})
    expected = nx.MultiDiGraph()
    expected.add_weighted_edges_from(zip(*table.to_pydict().values(), strict=True))
    expected.add_nodes_from(alone := [ids(60), ids(61)])
    if parts > 1:
        session.tuning = replace(session.tuning, partition_bytes=table.nbytes // parts, slice_reads=parts > 2)
    return random_split(table, rng), ddf.from_dict({"id": [ids(0), *alone]}), expected


def as_table(name, values):
    return {"id": list(values), name: list(values.values())}


SHAPES = pytest.mark.parametrize(
    ("ids", "parts"), [(int, 1), ("v{}".format, 2), (lambda n: n * 10**12 - 7, 3)]
)


@SHAPES
def test_pagerank(session, rng, ids, parts):
    edges, vertices, expected = awkward_graph(session, rng, ids, parts)
    ranks = Graph(edges, weight="w", vertices=vertices).pagerank(damping=0.5, tol=1e-4).to_dict()
    assert sum(ranks["rank"]) == pytest.approx(1)
    assert dict(zip(*ranks.values(), strict=True)) == pytest.approx(
        nx.pagerank(expected, 0.5, tol=1e-12), abs=1e-4
    )


@SHAPES
def test_components_and_paths(session, rng, ids, parts):
    edges, vertices, expected = awkward_graph(session, rng, ids, parts)
    graph = Graph(edges, weight="w", vertices=vertices)
    least = {vertex: min(group) for group in nx.weakly_connected_components(expected) for vertex in group}
    assert_same(graph.connected_components(), as_table("component", least))
    distances = nx.single_source_dijkstra_path_length(expected, ids(5))
    assert_same(graph.shortest_paths(ids(5)), as_table("distance", distances))


def test_a_long_path(session):
    graph = Graph(ddf.range(1500).select(src=ddf.col("id"), dst=ddf.col("id") + 1))
    assert_same(graph.shortest_paths(0), {"id": list(range(1501)), "distance": list(range(1501))})
    assert graph.connected_components().select("component").distinct().to_dict() == {"component": [0]}


@pytest.mark.parametrize("parts", [1, 3])
def test_gather_apply_scatter(session, rng, parts):
    edges, vertices, expected = awkward_graph(session, rng, int, parts)
    reaching = Graph(edges, vertices=vertices).gas(
        initial=lambda v: {"top": v["id"]},
        gather=lambda src, edge, dst: src["top"],
        combine=lambda a, b: np.where(a > b, a, b),
        apply=lambda v, top: {"top": np.maximum(v["top"], top)},
        scatter=lambda src, edge, dst: src["top"] > dst["top"],
    )
    assert_same(reaching, as_table("top", {v: max({v, *nx.ancestors(expected, v)}) for v in expected}))


def test_pregel_with_vector_messages_on_a_grid(session, rng):
    edges, vertices, expected = awkward_graph(session, rng, int, 9)
    sums = Graph(edges, vertices=vertices).pregel(
        initial=lambda v: {"seen": np.zeros((len(v), 2), int)},
        send=lambda src, edge, dst: np.column_stack([src["id"], src["out_degree"]]),
        combine="sum",
        update=lambda v, message: {"seen": message},
        max_iter=1,
    )
    incoming = {v: [u for u, _ in expected.in_edges(v)] for v in expected}
    seen = {v: [sum(them), sum(map(expected.out_degree, them))] for v, them in incoming.items()}
    assert_same(sums, as_table("seen", seen))
