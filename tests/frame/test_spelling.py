import pytest

import ddf_core as ddf
from ddf_core import col
from ddf_core.graph import Graph
from ddf_core.ml import KMeans

NUMBERS = ddf.range(3)


@pytest.mark.parametrize(
    ("mistake", "right"),
    [
        (lambda: NUMBERS.select("Id"), "id"),
        (lambda: NUMBERS.sort("id", decending=True), "descending"),
        (lambda: NUMBERS.join(NUMBERS, on="id", how="innr"), "inner"),
        (lambda: NUMBERS.save.csv("nowhere", singlefile=True), "single_file"),
        (lambda: ddf.read.csv("nowhere", nul_values="?"), "null_values"),
        (lambda: ddf.range(3, partition=2), "partitions"),
        (lambda: col("id").sum().over("id", orderby="id"), "order_by"),
        (lambda: ddf.udf("int64", bach="numpy"), "batch"),
        (lambda: ddf.Session(worker=2), "workers"),
        (lambda: ddf.Session("dsak"), "dask"),
        (lambda: KMeans(features=["id"], n_cluster=2), "n_clusters"),
        (lambda: Graph(NUMBERS, src="id", dst="id").pagerank(dampening=0.5), "damping"),
    ],
)
def test_a_misspelling_gets_the_right_name(mistake, right):
    with pytest.raises(ddf.DDFError, match=f"Did you mean '{right}'"):
        mistake()


def test_an_unknown_keyword_is_still_a_type_error():
    with pytest.raises(TypeError, match="Its options are: n"):
        NUMBERS.limit(rows=1)


def test_a_misspelt_variable_is_pointed_out(monkeypatch):
    monkeypatch.setenv("DDF_BAKEND", "dask")
    monkeypatch.setenv("DDF_MY_INPUT", "x")
    with pytest.warns(UserWarning, match="Did you mean DDF_BACKEND") as warnings:
        ddf.Session()
    assert len(warnings) == 1


@pytest.mark.parametrize(
    ("name", "hint"),
    [("groupby", "mean 'group_by'"), ("merge", "Use join"), ("head", "Use show"), ("id", r"Use col\('id'\)")],
)
def test_a_method_of_another_library_gets_ours(name, hint):
    with pytest.raises(AttributeError, match=hint):
        getattr(NUMBERS, name)
