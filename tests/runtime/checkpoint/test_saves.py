"""A finished save is not done again, and one whose files have gone is."""

import functools
import shutil
import time
from concurrent.futures import ThreadPoolExecutor

import pyarrow.parquet as pq
import pytest

import ddf_core as ddf
from ddf_core import col, ml, udf
from ddf_core.io import receipts


@pytest.fixture
def path(tmp_path):
    return tmp_path / "saved"


def saved(path):
    return sorted(pq.read_table(path)["id"].to_pylist())


def append(path, *counts):
    for count in counts:
        ddf.range(count, partitions=2).save.parquet(path, "append")


def add_ten(path):
    ddf.read.parquet(path).with_columns(id=col("id") + 10).save.parquet(path, "overwrite")


@pytest.mark.parametrize("options", [{}, {"single_file": True}, {"mode": "overwrite"}, {"mode": "append"}])
def test_a_save_is_skipped_until_its_files_go(run, path, options):
    def program():
        ddf.range(3).save.parquet(path, **options)

    run(program)
    second = run(program)
    assert (second.ran, second.reused, second.told) == ([], [], [f"the save to {path}"])
    path.unlink() if path.is_file() else shutil.rmtree(path)
    assert run(program).ran
    assert saved(path) == [0, 1, 2]


@pytest.mark.parametrize("kind", ["csv", "json", "parquet", "arrow"])
def test_an_append_is_known_whatever_ran_or_was_cached_before_it(run, tmp_path, path, kind):
    getattr(ddf.range(2).save, kind)(tmp_path / "input")

    def program(warm):
        frame = getattr(ddf.read, kind)(tmp_path / "input").filter(col("id") >= 0).cache()
        if warm:
            frame.to_dict()
        frame.save.parquet(path, "append")

    run(program, True)
    assert run(program, False, partition_size=10, workers=1).ran == []
    assert saved(path) == [0, 1]


def test_the_same_append_twice_in_a_script_happens_twice(run, path):
    run(append, path, 2)
    for _ in range(2):
        run(append, path, 2, 2, 3)
        assert saved(path) == [0, 0, 0, 1, 1, 1, 2]


@pytest.mark.parametrize("program", [lambda path: append(path, 2), add_ten])
def test_a_run_that_dies_between_publishing_and_its_receipt(run, path, monkeypatch, program):
    append(path, 2)
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(receipts.ResumableSave, "finish", lambda _: 1 / 0)
        run(program, path)
    once = saved(path)
    assert once != [0, 1]
    assert (run(program, path).ran, saved(path)) == ([], once)


def test_an_append_that_the_script_had_to_try_twice_is_one_append(run, path):
    def program():
        try:
            append(path, 2)
        except ddf.DataError:
            path.unlink()
            append(path, 2)

    path.touch()
    run(program)
    assert (run(program).ran, saved(path)) == ([], [0, 1])


def test_another_append_is_made_and_mentioned(run, path, capsys):
    run(append, path, 2)
    run(append, path, 3)
    assert saved(path) == [0, 0, 1, 1, 2]
    assert "differs from an earlier run's" in capsys.readouterr().err


def test_two_jobs_at_once_append_once(checkpoint, path):
    def job(_):
        with ddf.Session("local", checkpoint=checkpoint):
            append(path, 2)

    for _ in range(2):
        with ThreadPoolExecutor(2) as threads:
            list(threads.map(job, range(2)))
        assert saved(path) == [0, 1]


def test_an_overwrite_is_done_again_if_its_rows_or_its_folder_changed(run, path):
    def program(count):
        ddf.range(count).save.parquet(path, "overwrite")

    for count in (2, 3, 2):
        run(program, count)
        assert saved(path) == list(range(count))
    append(path, 2)
    run(program, 2)
    assert saved(path) == [0, 1]


def test_an_overwrite_and_then_appends_leave_no_old_rows(run, path):
    def program(count):
        ddf.range(1).save.parquet(path, "overwrite")
        assert ddf.read.parquet(path).count() == 1
        append(path, count)

    for count in (2, 2, 3):
        run(program, count)
        assert saved(path) == [0, *range(count)]


def test_a_script_that_rewrites_its_own_input_does_so_once(run, path):
    def program():
        append(path, 2)
        add_ten(path)
        add_ten(path)
        ddf.read.parquet(path).save.parquet(path, "append")

    append(path, 1)
    run(program)
    assert run(program).ran == []
    assert saved(path) == [20] * 4 + [21] * 2
    append(path, 1)
    run(add_ten, path)
    assert saved(path) == [10] + [30] * 4 + [31] * 2


def test_a_save_in_place_that_adds_a_column_is_known_again(run, path):
    def program(step):
        ddf.read.parquet(path).with_columns(id=col("id") + step, new=ddf.lit(1)).save.parquet(
            path, "overwrite"
        )

    append(path, 2)
    assert [bool(run(program, 10).ran) for _ in range(2)] == [True, False]
    assert saved(path) == [10, 11]


def test_an_append_that_has_lost_a_file_is_refused(run, path):
    run(append, path, 4)
    min(path.glob("part-*")).unlink()
    with pytest.raises(ddf.DataError, match="gone or changed"):
        run(append, path, 4)


def test_rows_that_cannot_be_fingerprinted_overwrite_again_but_are_not_appended_again(run, path):
    def program(mode):
        ddf.range(1).select(id=udf(int)(lambda _: time.time_ns())(col("id"))).save.parquet(path, mode)

    times = {(run(program, "overwrite").value, *saved(path)) for _ in range(2)}
    assert len(times) == 2
    run(program, "append")
    with pytest.raises(ddf.DataError, match=r"may have changed since: .* uses time_ns"):
        run(program, "append")
    assert len(saved(path)) == 2


@pytest.mark.parametrize("estimator", [ml.StandardScaler("id"), ml.KNeighborsClassifier(["id"], "id")])
def test_a_model_is_saved_once(run, path, estimator):
    def program(count, mode="error"):
        estimator.clone().fit(ddf.range(count)).save(path, mode)
        return ml.load(path).transform(ddf.range(9)).to_dict()

    first, second = run(program, 9), run(program, 9)
    assert (second.value, second.ran) == (first.value, [])
    with pytest.raises(ddf.DataError, match="exists already"):
        run(program, 6)
    assert run(program, 6, "overwrite").value != first.value


def test_an_append_is_known_although_its_function_was_pickled_before_it_the_first_time(run, path):
    def program():
        frame = ddf.range(2).select(id=udf(int)(functools.partial(max, 1))(col("id")))
        frame.to_dict()
        frame.with_columns(top=col("id").max().over()).save.parquet(path, "append")

    run(program)
    assert (run(program).ran, saved(path)) == ([], [1, 1])
