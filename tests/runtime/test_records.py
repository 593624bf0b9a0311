"""Runs that are written row by row come back as they were."""

import decimal
import itertools

import numpy as np
import polars as pl
import pytest

from ddf_core.runtime.files import MemoryFile, Run, frames_of, write_to_disk
from ddf_core.runtime.records import holds_records

INTEGERS = [pl.Int8, pl.Int16, pl.Int32, pl.Int64, pl.UInt8, pl.UInt16, pl.UInt32, pl.UInt64]
TIMES = [pl.Date, pl.Datetime("us", "Europe/Paris"), pl.Duration("ns"), pl.Time]
EDGES = [0, -1, *(sign * 2**bits + step for bits in (7, 15, 31) for sign in (1, -1) for step in (-1, 0))]


def flat_table(rng, rows):
    def drawn(values, dtype):
        few = [values[index] for index in rng.integers(len(values), size=rng.integers(1, 4))]
        return pl.Series(few + [None] * rng.integers(2), dtype=dtype).sample(
            rows, with_replacement=True, seed=1
        )

    columns = [drawn([*EDGES, -(2**63), 2**63 - 1], pl.Int64).cast(t, wrap_numerical=True) for t in INTEGERS]
    columns += [drawn([0, 1, 70_000], pl.Int32).cast(dtype) for dtype in TIMES]
    columns += [drawn([0.0, -0.0, 1.5, np.nan, -np.inf], dtype) for dtype in (pl.Float32, pl.Float64)]
    columns += [
        drawn([decimal.Decimal(each) for each in (0, -1, "2.5", 10**25, -(10**25))], pl.Decimal(38, 2)),
        drawn([True, False], pl.Boolean),
        drawn(["", "é", "a\0", "longer than a view holds" * 9], pl.String),
        drawn([b"", b"\xff\0"], pl.Binary),
    ]
    return pl.DataFrame({f"c{index}": each for index, each in enumerate(columns)})


@pytest.mark.parametrize("seed", range(12))
def test_any_slices_of_runs_of_any_shapes(seed, tmp_path, monkeypatch):
    monkeypatch.setattr("ddf_core.runtime.records._ROWS_IN_CACHE", 100)
    rng = np.random.default_rng(seed)
    frames = [flat_table(rng, rows + 3)[3:] for rows in (256, 700, 5)]
    frames = [frames[index] for index in (0, 0, 1, 2)]
    if seed % 2:
        frames = [frame[:, [-seed // 2]] for frame in frames]
    runs = [Run(f, np.sort([0, 0, 1, f.height, *rng.integers(f.height, size=3)])) for f in frames]
    file = write_to_disk(MemoryFile(runs), str(tmp_path / "file"))
    assert all(holds_records(run.buffer) for run in file.runs())
    for start, stop in itertools.combinations(range(7), 2):
        [found] = frames_of(run.piece(0, int(run.offsets[-1])) for run in file.runs(start, stop))
        expected = pl.concat(run.segments(start, stop).frame for run in runs)
        assert found.schema == expected.schema
        assert repr(found.rows()[::37]) == repr(expected.rows()[::37])
        assert found.equals(expected)


def test_small_numbers_take_few_bytes(tmp_path):
    run = Run(pl.DataFrame({name: np.arange(10_000) for name in "ab"}), np.arange(0, 10_001, 100))
    write_to_disk(MemoryFile([run]), str(tmp_path / "file"))
    assert (tmp_path / "file").stat().st_size < run.nbytes / 3
