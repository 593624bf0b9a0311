"""What the shuffle moves, in each transport."""

import pytest

import ddf_core as ddf
from ddf_core import col
from ddf_core.errors import DataError
from ddf_core.runtime.files import DiskFile, DiskSink, MemoryFile, Run, write_to_disk
from ddf_core.runtime.settings import Tuning


def tasks_of_a_shuffle(monkeypatch, width, **tuning):
    with ddf.Session() as session:
        session.tuning = Tuning(shuffle_partitions=width, **tuning)
        backend, tasks = session.driver.backend, []
        submit = backend.submit
        monkeypatch.setattr(backend, "submit", lambda batch: tasks.extend(batch) or submit(batch))
        assert ddf.range(20_000, partitions=width).distinct().count() == 20_000
        return tasks, session.last_run


def test_with_shared_storage_each_map_task_writes_one_file(monkeypatch):
    tasks, _ = tasks_of_a_shuffle(monkeypatch, 30)
    assert sum(task.outputs for task in tasks) == 30


def test_without_it_merge_levels_keep_files_below_maps_times_reducers(monkeypatch):
    tasks, run = tasks_of_a_shuffle(monkeypatch, 64, slice_reads=False, max_outputs=4)
    assert max(task.outputs for task in tasks) == 4
    assert sum(task.outputs for task in tasks) <= 3 * 4 * 64
    assert run.strategies.count("merge level") == 2
    inputs = [id(file) for task in tasks for file in task.inputs]
    assert len(inputs) == len(set(inputs)), "a FILE was fetched by two tasks"


def test_small_pieces_are_merged():
    with ddf.Session(partition_size="10kB") as session:
        assert ddf.range(100_000).select(key=col("id") % 3).distinct().partition_sizes() == [3]
        assert "merge small pieces" in session.last_run.strategies


def test_a_rerun_that_gives_other_rows_is_noticed():
    with ddf.Session() as session:
        cached = ddf.range(10).cache()
        cached.count()
        [handle] = cached._plan.shelf.held.flow.files
        handle.file = session.driver.backend.put(MemoryFile([Run.whole(ddf.range(9).to_polars())]))
        with pytest.raises(ddf.TaskError, match="Expected 10 rows"):
            cached.with_columns(x=1).to_arrow()


def test_a_slice_does_not_carry_its_parent(tmp_path):
    texts = (
        ddf.range(100_000)
        .select(text="a text too long to be stored inline " + col("id").cast(str))
        .to_polars()
    )
    write_to_disk(MemoryFile([Run.whole(texts.slice(500, 10))]), str(tmp_path / "file"))
    assert (tmp_path / "file").stat().st_size < 2000


def test_a_torn_file_is_refused(tmp_path):
    path = tmp_path / "file"
    with DiskSink(str(path)) as sink:
        sink.write(Run.whole(ddf.range(100).to_polars()))
    path.write_bytes(path.read_bytes()[:-3])
    with pytest.raises(DataError, match="incomplete"):
        DiskFile(str(path)).read()
