import pytest

import ddf_core as ddf
from ddf_core import col


def files_in(folder):
    return [path for path in folder.rglob("*") if path.is_file()]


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
