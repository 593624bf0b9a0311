import pytest

import ddf_core as ddf
from ddf_core import col, ml


def files_in(folder):
    return [path for path in folder.rglob("*") if path.is_file() and path.name != "owner-v1"]


def test_scratch_is_on_disk_and_cache_spills_there_only_when_full(tmp_path):
    with ddf.Session(memory="2MB", scratch=tmp_path):
        ddf.range(1000).save.parquet("cache://small")
        assert files_in(tmp_path) == []
        for uri, rows in (("scratch://small", 1000), ("cache://large", 10**6)):
            ddf.range(rows).save.parquet(uri)
            assert files_in(tmp_path) != []
            assert ddf.read.parquet(uri).agg(col("id").max()).to_dict() == {"id": [rows - 1]}
            ddf.space.remove(uri)
            assert files_in(tmp_path) == []


def test_names_nest_and_end_with_their_session():
    with ddf.Session():
        for day in (2, 1):
            ddf.from_dict({"day": [day]}).save.csv(f"cache://days/{day}")
        for path in ("cache://days", "cache://days/*", ["cache://days/1", "cache://days/2/"]):
            assert ddf.read.csv(path).to_dict() == {"day": [1, 2]}
        with pytest.raises(ddf.DataError, match="is int64 there and string here"):
            ddf.from_dict({"day": ["x"]}).save.csv("cache://days/1", mode="append")
        stale = ddf.read.csv("cache://days")
    with ddf.Session():
        assert ddf.space.list("cache://") == []
        with pytest.raises(ddf.PlanError, match="another session"):
            stale.count()


def test_a_name_never_hides_the_names_below_it_and_a_wildcard_stays_on_its_level():
    with ddf.Session():
        ddf.range(2).save.parquet("cache://days/old")
        for mode, problem in (("error", "exists already"), ("overwrite", "holds the frame cache://days/old")):
            with pytest.raises(ddf.DataError, match=problem):
                ddf.range(3).save.parquet("cache://days", mode=mode)
        ddf.range(3).save.parquet("cache://days", mode="append")
        assert ddf.read.parquet("cache://days").count() == 5
        ddf.range(1).save.parquet("cache://old")
        ddf.space.remove("cache://*old")
        assert ddf.space.list("cache://") == ["cache://days", "cache://days/old"]


@pytest.mark.parametrize("scheme", ["scratch", "cache", "pipe"])
def test_a_model_is_saved_under_the_same_uris(scheme):
    uri, rows = f"{scheme}://model", ddf.from_dict({"x": [0.0, 4.0], "y": ["low", "high"]})
    with ddf.Session():
        steps = [
            ml.StandardScaler(columns=["x"]),
            ml.KNeighborsClassifier(features=["x"], label="y", n_neighbors=1),
        ]
        model = ml.Pipeline(steps).fit(rows)
        model.save(uri)
        with pytest.raises(ddf.DataError, match="exists already"):
            model.save(uri)
        model.save(uri, mode="overwrite")
        model.fit(rows.with_columns(x=-col("x")))
        assert ml.load(uri).transform(ddf.from_dict({"x": [3.0, 1.0]})).to_dict()["prediction"] == [
            "high",
            "low",
        ]
        for mistake in (ddf.read.parquet, lambda uri: rows.save.parquet(uri, mode="overwrite")):
            with pytest.raises(ddf.DataError, match=r"a model|the model"):
                mistake(uri)
        ddf.space.remove(uri)
        with pytest.raises(ddf.DataError, match=f"no {uri}"):
            ml.load(uri)


def test_durable_folders_are_listed_and_only_datasets_removed(tmp_path):
    ddf.range(3).save.parquet(tmp_path / "numbers")
    (tmp_path / "notes.txt").write_text("mine")
    assert ddf.space.list(tmp_path) == [str(tmp_path / "notes.txt"), str(tmp_path / "numbers")]
    with pytest.raises(ddf.DataError, match="Refusing to remove"):
        ddf.space.remove(tmp_path)
    ddf.space.remove(tmp_path / "numbers")
    assert files_in(tmp_path) == [tmp_path / "notes.txt"]


def test_one_failing_plan_ends_a_collect():
    bad = ddf.from_dict({"x": ["oops"]}).cast({"x": int})
    with pytest.raises(ddf.TaskError, match="oops"):
        ddf.collect(ddf.range(9).distinct(), bad.sort("x"), bad.distinct())
