"""Seeded tables of a given size, with the answers that follow from how they are made."""

import json
from pathlib import Path

import numpy as np
import polars as pl

ROW_BYTES, EDGE_BYTES = 64, 16
ROUNDS = 5
VALUES = ["a", "b", "c", "x"]
_FILE_ROWS, _GROUP_ROWS = 2**20, 2**17
_EDGES_PER_VERTEX = 32
_PRIME = 2_654_435_761


def prepared(root: Path, name: str, size: int) -> tuple[Path, dict]:
    """The folder of "rows" or "edges" that take `size` bytes in Arrow, and each workload's answer."""
    folder = root / f"{name}-{size}"
    answers = folder / "answers.json"
    if not answers.exists():
        make = _make_rows if name == "rows" else _make_edges
        answers.write_text(json.dumps(make(folder, size)))
    return folder, json.loads(answers.read_text())


def _write(table: pl.DataFrame, folder: Path, start: int) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    table.write_parquet(folder / f"{start:012}.parquet", compression="lz4", row_group_size=_GROUP_ROWS)


def _spans(count: int):
    return ((start, min(start + _FILE_ROWS, count)) for start in range(0, count, _FILE_ROWS))


def _make_rows(folder: Path, size: int) -> dict:
    """Every row occurs twice, far apart, and every key has four different rows."""
    keys = size // ROW_BYTES // 8
    ids = 4 * keys
    sums = dict.fromkeys(["id", "key", *VALUES], 0)
    for start, stop in _spans(ids):
        shuffled = np.arange(start, stop) * _PRIME % ids
        values = np.random.default_rng(start).integers(0, 10**6, (4, stop - start))
        table = pl.DataFrame(
            {"id": shuffled, "key": shuffled % keys, **dict(zip(VALUES, values, strict=True))}
        )
        sums = {name: total + table[name].sum() for name, total in sums.items()}
        table = table.with_columns(pl.col("x").cast(float), text=(pl.col("a") + 10**11).cast(str))
        for copy in (0, ids):
            _write(table, folder / "facts", copy + start)
    for start, stop in _spans(keys):
        key = np.arange(start, stop)
        _write(pl.DataFrame({"key": key, "weight": 3 * key + 1}), folder / "lookup", start)
    once = {"rows": ids, **sums, "text": 12 * ids}
    twice = {name: 2 * total for name, total in once.items()}
    return {
        "sort": {**twice, "descents": 0},
        "join": {**twice, "weight": 3 * twice["key"] + twice["rows"]},
        "group": {"rows": keys, "key": sums["key"] // 4, "text": 12 * keys}
        | {name: twice[name] for name in ["id", *VALUES]},
        "distinct": once,
        "window": {**twice, "rank": 2 * (1 + 3 + 5 + 7) * keys},
    }


def _make_edges(folder: Path, size: int) -> dict:
    """Every vertex has as many edges out, in no order, and a few have very many in."""
    count = size // EDGE_BYTES // _EDGES_PER_VERTEX
    for start, stop in _spans(count * _EDGES_PER_VERTEX):
        targets = (np.random.default_rng(start).random(stop - start) ** 2 * count).astype(np.int64)
        edges = {"src": np.arange(start, stop) * _PRIME % count, "dst": targets}
        _write(pl.DataFrame(edges), folder / "edges", start)
    rank = np.full(count, 1 / count)
    for _ in range(ROUNDS):
        received = np.zeros(count)
        for file in sorted((folder / "edges").iterdir()):
            source, target = (ends.to_numpy() for ends in pl.read_parquet(file))
            np.add.at(received, target, rank[source])
        rank = 0.15 / count + 0.85 / _EDGES_PER_VERTEX * received
    ids = np.arange(count)
    return {"pagerank": {"rows": count, "id": int(ids.sum()), "rank": 1.0, "moment": float(rank @ ids)}}
