"""Both hybrid examples, with each kind of hand-over, on every backend."""

import runpy
from dataclasses import replace
from pathlib import Path

import networkx as nx
import numpy as np
import pytest
from sklearn.decomposition import PCA
from sklearn.linear_model import LogisticRegression

import ddf_core as ddf

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture(params=["durable", "cache"])
def hand_over(request, session, tmp_path):
    uri = "cache://hand-over" if request.param == "cache" else str(tmp_path / "hand-over")
    yield uri
    ddf.space.remove(uri)


def test_pagerank_then_top_k(session, hand_over):
    example = runpy.run_path(str(EXAMPLES / "hybrid_pagerank.py"))
    links = example["made_up_links"](3000)
    if hand_over.startswith("cache"):
        session.tuning = replace(session.tuning, partition_bytes=24_000)
    example["rank_pages"](links, hand_over)
    graph = nx.MultiDiGraph(links.to_polars().rows())
    ranks = np.full(len(graph), 1 / len(graph)) @ np.linalg.matrix_power(nx.google_matrix(graph), 10)
    top = np.argsort(-ranks)[:10]
    expected = {"id": np.array(graph)[top].tolist(), "rank": pytest.approx(ranks[top].tolist())}
    assert example["top_pages"](hand_over).to_dict() == expected


def test_pca_then_logistic_regression(hand_over, tmp_path):
    example = runpy.run_path(str(EXAMPLES / "hybrid_pca.py"))
    example["make_up_records"](tmp_path / "records", 600)
    example["reduce_records"](tmp_path / "records", hand_over)
    predicted = example["train"](hand_over).transform(ddf.read.parquet(hand_over)).to_dict()["prediction"]
    records = np.loadtxt(next((tmp_path / "records").glob("part*")))
    reduced = PCA(20, svd_solver="full").fit_transform(records[:, 1:])
    assert np.mean(predicted == LogisticRegression().fit(reduced, records[:, 0]).predict(reduced)) > 0.995
