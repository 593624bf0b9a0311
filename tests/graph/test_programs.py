import networkx as nx
import numpy as np
import pytest

import ddf_core as ddf
from ddf_core import col
from ddf_core.graph import Graph
from ddf_core.runtime.settings import Tuning

PATH = ddf.from_dict({"src": [0, 1, 2], "dst": [1, 2, 3], "w": [1.0, -2.0, 1.0]})


@pytest.mark.parametrize("seed", range(12))
def test_random_graphs_agree_with_networkx(seed):
    rng = np.random.default_rng(seed)
    src, dst = rng.integers(-5, rng.integers(2, 200), (2, rng.integers(1, 300))).tolist()
    expected = nx.MultiDiGraph(list(zip(src, dst, strict=True)))
    with ddf.Session(workers=2) as session:
        session.tuning = Tuning(partition_bytes=[None, 1500, 400][seed % 3], slice_reads=seed % 2 == 0)
        graph = Graph(ddf.from_dict({"src": src, "dst": dst}).cast({"src": "int16"}))
        frames = graph.pagerank(0.6, tol=1e-6), graph.shortest_paths(src[0]), graph.connected_components()
        ranks, hops, groups = (dict(zip(*t.to_pydict().values(), strict=True)) for t in ddf.collect(*frames))
    assert ranks == pytest.approx(nx.pagerank(expected, 0.6, tol=1e-12), abs=1e-6)
    assert hops == nx.single_source_shortest_path_length(expected, src[0])
    assert groups == {v: min(group) for group in nx.weakly_connected_components(expected) for v in group}


def test_edges_are_indexed_once_a_hub_is_spread_and_only_active_vertices_work():
    hub = ddf.range(4000).select(src=0, dst=col("id") + 1).union(ddf.from_dict({"src": [9000], "dst": [0]}))
    calls = []

    def send(src, edge, dst):
        calls.append(len(edge))
        return 1

    with ddf.Session(workers=2, partition_size=20_000) as session:
        graph = Graph(hub)
        initial, update = (
            (lambda v: {"n": 0, "active": v["id"] == 9000}),
            lambda v, n: {"n": n, "active": n > 0},
        )
        assert graph.pregel(initial, send, "sum", update, python=False).count() == 4002
        assert sum(calls) == 4001
        assert max(calls) <= 2000
        graph.pagerank(max_iter=1).count()
        assert "range" not in str(session.last_run)


def test_files_do_not_pile_up_over_rounds(tmp_path):
    counts = []

    def note_files(totals):
        counts.append(sum(path.is_file() for path in tmp_path.rglob("*")))
        return False

    with ddf.Session(workers=2, memory="1kB", partition_size=30, scratch=tmp_path):
        same = lambda v, *_: {"n": 1}  # noqa: E731
        Graph(PATH).pregel(same, lambda *_: 1, "sum", same, 12, until=note_files, python=False).count()
    assert len(counts) == 12
    assert 0 < counts[-1] <= counts[0]


def test_negative_weights_and_cycles():
    assert Graph(PATH, weight="w").shortest_paths(0).sort("id").to_dict()["distance"] == [0, 1, -1, 0]
    with pytest.raises(ddf.DDFError, match="cycle of negative weight"):
        Graph(PATH, weight="w").undirected.shortest_paths(0).count()


def test_a_graph_without_edges():
    graph = Graph(PATH.limit(0), vertices=ddf.from_dict({"id": [7, 8]}))
    assert graph.pagerank().sort("id").to_dict() == {"id": [7, 8], "rank": [0.5, 0.5]}
    assert Graph(PATH.limit(0)).connected_components().count() == 0


def keeping(state):
    return Graph(PATH).pregel(lambda v: {"n": 0}, lambda src, *_: src["n"], "sum", state, max_iter=1)


MISTAKES = {
    "no vertex 9": lambda: Graph(PATH).shortest_paths(9),
    "not an id of type int64": lambda: Graph(PATH).shortest_paths("0"),
    "null source": lambda: Graph(ddf.from_dict({"src": [1, None], "dst": [1, 2]})).pagerank(),
    "integers or all be strings": lambda: Graph(PATH, dst="w"),
    "listed more than once": lambda: Graph(PATH, vertices=ddf.from_dict({"id": [1, 1]})).pagerank(),
    "at least 0": lambda: Graph(PATH, weight="w").pagerank(),
    "would never end": lambda: Graph(PATH).pregel(lambda v: {}, lambda *_: 1, "sum", lambda *_: {}),
    "No column 'nn'": lambda: keeping(lambda v, _: {"n": v["nn"]}),
    "cannot hold 0.5": lambda: keeping(lambda v, _: {"n": v["n"] + 0.5}),
    "read-only": lambda: keeping(lambda v, _: {"n": v["n"].__iadd__(1)}),
    "returned 1": lambda: keeping(lambda v, _: {"n": v["n"][:1]}),
}


@pytest.mark.parametrize("message", MISTAKES)
def test_a_mistake_is_named(message):
    with pytest.raises(ddf.DDFError, match=message):
        MISTAKES[message]().to_arrow()
