"""The backend on the test double, in this process."""

import gc
import os
import sys

import polars as pl
import pytest
from targets import compss_clusters, compss_runtime_double

import ddf_core as ddf
from ddf_core import col
from ddf_core.runtime.backend import Task
from ddf_core.runtime.files import MemoryFile, Run


@pytest.fixture
def runtime(tmp_path):
    with compss_runtime_double.running(*compss_clusters.describe(tmp_path, "master-local")) as running:
        yield running


@pytest.fixture
def compss(runtime):
    with ddf.Session("compss") as opened:
        yield opened


def result_of(session, task):
    [started] = session.driver.backend.submit([task])
    return session.driver.backend.wait([started.future])[0]


def test_stages_are_named_and_hold_nothing_afterwards(runtime, compss, tmp_path):
    source = tmp_path / "own.csv"
    source.write_text("x\n2\n1\n3\n")
    frame = ddf.read.csv(source).filter(col("x") > 1).union(ddf.from_dict({"x": [0]}))
    assert frame.sort("x").to_dict() == {"x": [0, 2, 3]}
    with pytest.raises(ddf.TaskError, match="ZeroDivisionError"):
        ddf.range(50, partitions=50).select(y=ddf.udf(float)(lambda x: 1 / x)(col("id"))).to_arrow()
    gc.collect()
    assert any(name.startswith("ddf_compss.tasks.stage_read_csv_sort") for name in runtime.log)
    assert (runtime.files, runtime.objects) == ({}, {})
    assert [path.name for path in runtime.folder.glob("master/*/*")] == ["owner-v1"]
    assert source.exists()


@pytest.mark.parametrize(("asked", "given"), [(1, 1), (64, 2)])
def test_a_worker_keeps_to_its_units(compss, asked, given):
    def pools(*_):
        import pyarrow
        import threadpoolctl

        blas = {pool["num_threads"] for pool in threadpoolctl.threadpool_info()}
        return {pl.thread_pool_size(), pyarrow.cpu_count(), *blas}

    assert result_of(compss, Task("pools", pools, cpus=asked)) == {given}


def test_a_dead_worker_is_an_error_for_its_task_and_its_files(compss):
    backend = compss.driver.backend
    [started] = backend.submit([Task("die", lambda *_: os._exit(1), outputs=1)])
    assert "a worker died" in str(backend.wait([started.future])[0])
    with pytest.raises(ddf.BackendError, match="a worker died"):
        backend.open(started.files[0])


def test_an_error_outlives_its_future_in_the_tasks_files(compss):
    backend = compss.driver.backend
    [started] = backend.submit([Task("leave", lambda *_: sys.exit("gone"), outputs=1)])
    backend.release([started.future])
    with pytest.raises(ddf.TaskError, match="gone"):
        backend.open(started.files[0])


def test_a_file_on_the_master_goes_once_its_readers_have_ended(runtime, compss):
    backend = compss.driver.backend
    file = backend.put(MemoryFile([Run.whole(pl.DataFrame({"x": [1]}))]))
    [started] = backend.submit([Task("read", lambda sources, *_: len(list(sources[0].read())), [file, file])])
    backend.release([file])
    assert os.path.exists(file.path)
    assert backend.wait([started.future]) == [1]
    assert not os.path.exists(file.path)


@pytest.mark.parametrize(
    ("state", "value", "advice"),
    [("where", None, "ddf run"), ("loading", True, "ddf run"), ("where", "worker", "__main__")],
)
def test_no_session_starts_where_tasks_would_run_inline(runtime, state, value, advice):
    with pytest.MonkeyPatch.context() as patch, ddf.Session("compss"):
        patch.setattr(compss_runtime_double.STATE, state, value)
        with pytest.raises(ddf.BackendError, match=advice):
            ddf.range(3).count()


def test_no_task_runs_once_the_runtime_has_stopped(tmp_path):
    with compss_runtime_double.running(*compss_clusters.describe(tmp_path, "master-local")):
        session = ddf.Session("compss")
        assert session.driver.backend.describe().slots == 2
    with session, pytest.raises(ddf.BackendError, match="has stopped"):
        ddf.range(3).count()
