"""The race at a tiny scale, on the engines that need no environment of their own."""

import shutil
import subprocess
import sys
from pathlib import Path

import polars as pl
import psutil
import pytest
from racing import answers, course, report, supervisor, targets
from racing.generation import folder_of
from racing.results import Result, Results

ROOT = Path(__file__).parents[2]
SCALE = 0.0005
TABLES = course.MAIN["sort"]


def test_engines_agree_and_the_page_is_filled(tmp_path):
    page = Path(shutil.copy(ROOT / "docs/race.md", tmp_path))
    workloads = ["titanic", "sort", "distinct_many", "group", "join", "people_paths", "q3"]
    engines = ["local", "polars", "duckdb"]
    options = [f"--scale={SCALE}", f"--data={tmp_path}", f"--page={page}", "--parts", "main", "tpch"]
    command = [ROOT / "benchmarks/race.py", *options, "--engines", *engines, "--workloads", *workloads]
    subprocess.run([sys.executable, *command], check=True)

    results = Results(tmp_path / f"results-{SCALE}.jsonl", SCALE)
    outcomes = {(each.engine, each.workload): each.note or each.status for each in results.latest.values()}
    assert outcomes == {(engine, workload): "ok" for engine in engines for workload in workloads}
    assert "| Seconds | DDF local | Polars | DuckDB |" in page.read_text()
    assert all(text in page.read_text() for text in report.sections(results).values())
    assert "People Paths" in page.with_suffix(".svg").read_text()


@pytest.mark.parametrize(
    ("spoil", "complaint"),
    [
        (lambda rows: rows, ""),
        (lambda rows: rows.reverse(), "The rows are out of order."),
        (lambda rows: rows[1:], "Found"),
        (lambda rows: rows.with_columns(pl.col("value").reverse()), "Found"),
        (lambda rows: rows.drop("key"), "Found"),
    ],
)
def test_a_wrong_answer_is_noticed(tmp_path, spoil, complaint):
    data = folder_of(TABLES.scaled(SCALE), tmp_path)
    spoil(pl.read_parquet(data / "wide").sort("a", "b")).write_parquet(tmp_path / "0.parquet")
    assert answers.difference("sort", data, tmp_path).partition(" [")[0] == complaint


@pytest.mark.parametrize(("length", "complaint"), [(0.5, ""), (0.25, "The rows are out of order.")])
def test_sorted_files_may_have_any_names_but_must_not_overlap(tmp_path, length, complaint):
    data = folder_of(TABLES.scaled(SCALE), tmp_path)
    rows = pl.read_parquet(data / "wide").sort("a", "b")
    is_first = pl.int_range(pl.len()) // int(length * rows.height) % 2 == 0
    rows.filter(is_first).write_parquet(tmp_path / "z.parquet")
    rows.filter(~is_first).write_parquet(tmp_path / "a.parquet")
    assert answers.difference("sort", data, tmp_path) == complaint


def test_the_race_goes_on_after_a_failure_and_a_cut_off(tmp_path, monkeypatch):
    data = TABLES.scaled(SCALE)
    trials = [course.Trial("polars", workload, data, data, 1, 0) for workload in ("titanic", "sort", "join")]
    seconds = supervisor._Process.seconds

    def sort_never_ends(process, workload, *arguments):
        return (
            None
            if workload == "sort" and workload in process.warm
            else seconds(process, workload, *arguments)
        )

    monkeypatch.setattr(supervisor._Process, "seconds", sort_never_ends)
    before = set(psutil.Process().children(recursive=True))
    assert [each.status for each in supervisor.run(trials, tmp_path, tmp_path, 60)] == [
        "failed",
        "over",
        "ok",
    ]
    assert set(psutil.Process().children(recursive=True)) <= before


@pytest.mark.parametrize(
    ("ours", "theirs", "measured", "verdict"),
    [
        (("ok", 1), ("ok", 7), "7x", "met"),
        (("ok", 1), ("ok", 6), "6x", "**missed**"),
        (("ok", 1), ("over", 45), "over 45x", "met"),
        (("ok", 9), ("over", 45), "over 5x", "undecided"),
        (("wrong", 1), ("ok", 7), "0x", "**missed**"),
        (("ok", 1), ("wrong", 7), "", "not measured"),
    ],
)
def test_verdicts(tmp_path, ours, theirs, measured, verdict):
    for engine, outcome in (("local", ours), ("spark", theirs)):
        Results(tmp_path / "results", 1).add(Result(engine, "distinct_many", TABLES.name, *outcome))
    [row] = (row for row in targets.main_rows(Results(tmp_path / "results", 1)) if row[1] == "6.5x")
    assert (row[2].partition(" (")[0], row[3]) == (measured, verdict)
