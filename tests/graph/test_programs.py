import datetime as dt

import networkx as nx
import numpy as np
import polars as pl
import pytest

import ddf_core as ddf
from ddf_core import col
from ddf_core.graph import Graph
from ddf_core.graph.ranges import Ranges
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
    assert 0 < max(counts) < counts[0] + 6  # Which FILEs have spilled varies a little.


def test_an_index_that_failed_halfway_leaves_nothing_behind(monkeypatch):
    with ddf.Session(workers=2) as session:
        graph = Graph(ddf.range(40).select(src=col("id") % 7, dst=col("id")))
        with monkeypatch.context() as patch, pytest.raises(ddf.DDFError):
            patch.setattr("ddf_core.graph.index._sorted", None)
            graph.pagerank().count()
        session.tuning = Tuning(partition_bytes=200, slice_reads=True)
        assert by_id(graph.shortest_paths(3)) == {n: int(n > 3) for n in range(3, 40, 7)}


def test_many_vertices_with_few_edges_are_spread():
    with ddf.Session(workers=2, partition_size=4000):
        ranks = Graph(PATH, vertices=ddf.range(2000)).pagerank(max_iter=1)
        assert "pregel" in ranks.explain()
        assert max(ranks.partition_sizes()) < 1000
        assert sum(by_id(ranks).values()) == pytest.approx(1)


@pytest.mark.parametrize(
    "ids", [np.array([2**64 - 1, 0, 2**63], np.uint64), np.array([2**63 - 1, -(2**63), 0])]
)
def test_extreme_ids(split, ids):
    a, b, c = ids.tolist()
    graph = Graph(ddf.from_dict({"src": ids[[0, 1] * 5], "dst": ids[[1, 2] * 5]}))
    assert by_id(graph.shortest_paths(a)) == {a: 0, b: 1, c: 2}
    assert by_id(graph.connected_components()) == dict.fromkeys((a, b, c), b)


@pytest.mark.parametrize("slice_reads", [True, False])
def test_a_dense_graph_has_few_ranges_and_shuffles_nothing_in_a_round(rng, slice_reads):
    src, dst = rng.integers(12, size=(2, 3000)).tolist()
    expected = nx.MultiDiGraph(list(zip(src, dst, strict=True)))
    with ddf.Session(workers=2) as session:
        session.tuning = Tuning(partition_bytes=600, slice_reads=slice_reads)
        graph = Graph(ddf.from_dict({"src": src, "dst": dst}))
        assert len(graph.pagerank(max_iter=1).partition_sizes()) == 1
        ranks = by_id(graph.pagerank(0.2, tol=1e-5))
        assert not session.last_run.bytes_shuffled
    assert ranks == pytest.approx(nx.pagerank(expected, 0.2, tol=1e-12), abs=1e-5)


@pytest.mark.parametrize("dtype", [np.int8, np.int32, np.int64, np.uint16])
@pytest.mark.parametrize("bits", [0, 3, 9])
def test_a_range_and_a_key_give_the_id_back(rng, dtype, bits):
    limits = np.iinfo(dtype)
    ids = pl.Series(
        "id", np.array([limits.min, limits.max, *rng.integers(limits.min, limits.max, 40)], dtype)
    )
    ranges = Ranges(bits, ids.dtype, ids.dtype)
    numbers, keys = ranges.split(ids)
    assert numbers.max() < len(ranges)
    assert [ranges.ids(number, keys[n : n + 1]).item() for n, number in enumerate(numbers)] == ids.to_list()


def test_ids_with_a_stride_fill_the_ranges_evenly():
    for stride in (1, 16, 1000, 2**20, 2**32, 2**40):
        numbers, _ = Ranges(4, pl.Int64(), pl.Int64()).split(pl.Series(np.arange(4000) * stride))
        assert np.bincount(numbers).max() < 400


def test_many_calls_of_an_edge_function_with_few_and_many_active(monkeypatch, rng):
    monkeypatch.setattr("ddf_core.graph.edges._EDGES_PER_CALL", 50)
    edges = {"src": rng.integers(900, size=3000), "dst": rng.integers(900, size=3000), "w": rng.random(3000)}
    expected = nx.MultiDiGraph()
    expected.add_weighted_edges_from(zip(*(each.tolist() for each in edges.values()), strict=True))
    source = int(edges["src"][0])
    with ddf.Session(workers=2, partition_size=30_000):
        found = by_id(Graph(ddf.from_dict(edges), weight="w").shortest_paths(source))
    assert found == pytest.approx(nx.single_source_dijkstra_path_length(expected, source))


def test_negative_weights_and_cycles():
    assert Graph(PATH, weight="w").shortest_paths(0).sort("id").to_dict()["distance"] == [0, 1, -1, 0]
    with pytest.raises(ddf.DDFError, match="cycle of negative weight"):
        Graph(PATH, weight="w").undirected.shortest_paths(0).count()


def test_a_graph_without_edges():
    graph = Graph(PATH.limit(0), vertices=ddf.from_dict({"id": [7, 8]}))
    assert graph.pagerank().sort("id").to_dict() == {"id": [7, 8], "rank": [0.5, 0.5]}
    assert Graph(PATH.limit(0)).connected_components().count() == 0


@pytest.fixture(params=[(None, False), (100, False), (100, True)], ids=["one task", "grid", "linked"])
def split(request, monkeypatch):
    partition_bytes, linked = request.param
    monkeypatch.setattr("ddf_core.graph.index.pays_to_link", lambda *_: linked)
    with ddf.Session(workers=2) as session:
        session.tuning = Tuning(partition_bytes=partition_bytes, slice_reads=True)
        yield


def by_id(frame):
    return dict(zip(*frame.to_dict().values(), strict=True))


def test_the_algorithms_in_gather_apply_scatter_agree_with_networkx(split):
    hub, path = [(0, n) for n in range(1, 8)], [(n, n + 1) for n in range(7, 11)]
    pairs = [*hub, *path, (3, 3), (5, 6), (5, 6), (6, 0), (21, 20)]
    expected = nx.MultiDiGraph(pairs)
    graph = Graph(ddf.from_dict(dict(zip(("src", "dst"), map(list, zip(*pairs, strict=True)), strict=True))))
    ranks = graph.gas(
        lambda v: {"rank": 1 / v.vertex_count, "dead": v["out_degree"] == 0},
        lambda src, *_: src["rank"] / src["out_degree"],
        "sum",
        lambda v, total: {"rank": 0.3 * total + (0.7 + 0.3 * v.totals["lost"]) / v.vertex_count},
        max_iter=8,
        aggregate=lambda state: {"lost": state["rank"] * state["dead"]},
        python=False,
    )
    assert by_id(ranks.drop("dead")) == pytest.approx(nx.pagerank(expected, 0.3, tol=1e-12), abs=1e-4)

    def least(graph, start, step):
        return graph.gas(
            lambda v: {"x": start(v["id"])},
            lambda src, *_: src["x"] + step,
            "min",
            lambda v, offered: {"x": np.minimum(v["x"], offered)},
            lambda src, _, dst: src["x"] + step < dst["x"],
            python=False,
        )

    hops = least(graph, lambda ids: np.where(ids == 5, 0, np.inf), 1).filter(col("x") < np.inf)
    assert by_id(hops) == nx.single_source_shortest_path_length(expected, 5)
    groups = {v: min(group) for group in nx.weakly_connected_components(expected) for v in group}
    assert by_id(least(graph.undirected, lambda ids: ids, 0)) == groups


def chain(values):
    """Ten vertices in a row, of which the first few have the attribute `x`."""
    listed = ddf.from_dict({"id": list(range(len(values))), "x": values})
    edges = ddf.range(9).select(src=col("id"), dst=col("id") + 1).union(ddf.range(9).select(src=0, dst=1))
    return Graph(edges, vertices=listed)


@pytest.mark.parametrize(
    "values", [list("cdebfgahij"), [dt.date(2020, 1, n) for n in (3, 4, 2, *range(9, 16))]]
)
def test_no_message_is_neither_the_least_nor_the_greatest(split, values):
    for name, merge, pick in (("min", np.minimum, min), ("max", np.maximum, max)):
        update = lambda v, other, merge=merge: {"y": merge(v["y"], other)}  # noqa: E731
        found = chain(values).pregel(
            lambda v: {"y": v["x"]}, lambda src, *_: src["y"], name, update, 1, python=False
        )
        assert by_id(found) == {n: pick(values[max(n - 1, 0) : n + 1]) for n in range(10)}


def test_null_strings_travel_as_none(split):
    found = chain(["a"]).pregel(
        lambda v: {"y": v["x"]},
        lambda src, *_: src["y"],
        lambda a, _: a,
        lambda _, y: {"y": y},
        1,
        python=False,
    )
    assert by_id(found) == {**dict.fromkeys(range(10)), 1: "a"}


def received(graph, send, max_iter=1):
    initial = lambda v: {"y": 0.0}  # noqa: E731
    return by_id(graph.pregel(initial, send, "sum", lambda v, y: {"y": y / v.round}, max_iter, python=False))


def test_messages_keep_their_values(split):
    assert received(chain([3, 4]), lambda src, *_: np.nan_to_num(src["x"])) == {
        **dict.fromkeys(range(10), 0),
        1: 30,
        2: 4,
    }
    assert received(chain([0]), lambda *_: np.uint64(2**63 + 2**20))[5] == 2**63 + 2**20
    with pytest.raises(ddf.DDFError, match="message"):
        received(chain([3, 4]), lambda src, *_: src["x"])


def test_a_column_that_was_not_shipped_is_refused_on_any_split(split):
    with pytest.raises(ddf.DDFError, match="before any branch"):
        received(chain([0]), lambda src, _, dst: (src if src.round < 2 else dst)["id"], max_iter=2)


def keeping(state, **options):
    return Graph(PATH).pregel(
        lambda v: {"n": 0}, lambda src, *_: src["n"], "sum", state, max_iter=1, **options
    )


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
    "must give arrays": lambda: keeping(lambda *_: {}, aggregate=lambda v: {"n": v["n"].max(initial=0)}),
    "raised KeyError": lambda: keeping(lambda *_: {}, until=lambda totals: totals["n"]),
    "cannot be null": lambda: chain([2**60 + 1]).pregel(
        lambda v: {"y": v["x"]}, lambda *_: 1, "sum", lambda *_: {}, 1
    ),
    "read-only": lambda: keeping(lambda v, _: {"n": v["n"].__iadd__(1)}),
    "returned 1": lambda: keeping(lambda v, _: {"n": v["n"][:1]}),
}


@pytest.mark.parametrize("message", MISTAKES)
def test_a_mistake_is_named(message):
    with pytest.raises(ddf.DDFError, match=message):
        MISTAKES[message]().to_arrow()
