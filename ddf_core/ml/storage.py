"""The stored form of an estimator: a folder with a JSON manifest, and files of arrays and tables.

The files sit in a subfolder with a new name for each save. Replacing the manifest, in one rename, publishes
them, so a reader finds the old model or the new one and never a mixture.
"""

from __future__ import annotations

import datetime as dt
import decimal
import itertools
import json
import re
import shutil
import uuid
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from ddf_core.errors import DataError, PlanError, first_line
from ddf_core.frame import DDF, readers
from ddf_core.io.storage import PathLike, absolute

_VERSION = 1
_MANIFEST = "model.json"
_DATA_FOLDER = re.compile(r"data-[0-9a-f]{32}")
_CELL_TYPES = (dt.date, dt.time, dt.timedelta, decimal.Decimal, bytes)


@dataclass(frozen=True)
class Record:
    kind: str
    parameters: dict[str, Any]
    learned: dict[str, Any]


class Storable:
    def _record(self) -> Record:
        raise NotImplementedError


def write(model: Storable, path: PathLike, overwrite: bool) -> None:
    folder = Path(absolute(path))
    data = folder / f"data-{uuid.uuid4().hex}"
    try:
        existed = folder.exists()
        stale = _replaceable(folder, overwrite) if existed else []
        data.mkdir(parents=True)
        try:
            manifest = {"version": _VERSION, "data": data.name, "model": _Encoder(data).encode(model)}
            (data / _MANIFEST).write_text(json.dumps(manifest))
            (data / _MANIFEST).replace(folder / _MANIFEST)
        except BaseException:
            shutil.rmtree(data if existed else folder, ignore_errors=True)
            raise
    except OSError as error:
        raise DataError(f"Cannot save to {folder}: {error.strerror}.") from error
    for old in stale:
        shutil.rmtree(old, ignore_errors=True)


def _replaceable(folder: Path, overwrite: bool) -> list[Path]:
    """The data folders that this save makes stale."""
    entries = list(folder.iterdir())
    stale = [entry for entry in entries if _DATA_FOLDER.fullmatch(entry.name)]
    for entry in entries:
        if entry not in stale and not (stale and entry.name == _MANIFEST):
            raise DataError(f"Refusing to save to {folder}: it holds {entry.name}, which is not a model's.")
    if (folder / _MANIFEST) in entries and not overwrite:
        raise DataError(f'{folder} exists already. Give mode="overwrite", or another path.')
    return stale


def read(path: PathLike, restore: Callable[[Record], Storable]) -> Any:
    folder = Path(absolute(path))
    try:
        manifest = json.loads((folder / _MANIFEST).read_bytes())
        if manifest["version"] != _VERSION:
            raise DataError(
                f"{folder} is in model format {manifest['version']}; this DDF reads format {_VERSION}."
            )
        if not _DATA_FOLDER.fullmatch(manifest["data"]):
            raise ValueError("its data folder has a wrong name")
        return _Decoder(folder / manifest["data"], restore).decode(manifest["model"])
    except (OSError, EOFError, ValueError, KeyError, TypeError, pl.exceptions.PolarsError) as error:
        raise DataError(f"{folder} is not a saved model, or is damaged: {first_line(error)}") from error


class _Encoder:
    """What JSON lacks becomes an object with one key, which names its type. Files go by number."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._numbers = folder, itertools.count()

    def encode(self, value: Any) -> Any:
        match value:
            case np.generic():
                return self.encode(value.item())
            case None | bool() | int() | float() | str():
                return value
            case tuple():
                return {"tuple": self.encode(list(value))}
            case [first, *_] if isinstance(first, _CELL_TYPES) and len(set(map(type, value))) == 1:
                return {"cells": self.encode(pl.Series(value))}
            case list():
                return [self.encode(item) for item in value]
            case dict():
                return {"dict": [self.encode(list(value)), self.encode(list(value.values()))]}
            case np.ndarray() if value.dtype.hasobject:
                return {"objects": self.encode(value.tolist())}
            case np.ndarray():
                return {"array": self._file(lambda path: np.save(path, value, allow_pickle=False), ".npy")}
            case pl.Series():
                return {"series": self.encode(value.to_frame())}
            case pl.DataFrame():
                return {"table": self._file(value.write_ipc, ".arrow")}
            case DDF():
                return {"frame": self._file(value.save.parquet, "")}
            case Storable():
                record = value._record()
                return {"estimator": [record.kind, *map(self.encode, (record.parameters, record.learned))]}
            case _ if isinstance(value, _CELL_TYPES):
                return {"cell": self.encode([value])}
        raise PlanError(f"A {type(value).__name__} cannot be saved: a saved model holds data and no code.")

    def _file(self, save: Callable[[Path], object], suffix: str) -> int:
        number = next(self._numbers)
        save(self._folder / f"{number}{suffix}")
        return number


@dataclass(frozen=True)
class _Decoder:
    folder: Path
    restore: Callable[[Record], Storable]

    def decode(self, value: Any) -> Any:
        match value:
            case list():
                return [self.decode(item) for item in value]
            case {"tuple": items}:
                return tuple(self.decode(items))
            case {"dict": [keys, values]}:
                return dict(zip(self.decode(keys), self.decode(values), strict=True))
            case {"objects": items}:
                return np.array(self.decode(items), dtype=object)
            case {"array": int(number)}:
                return np.load(self.folder / f"{number}.npy", allow_pickle=False)
            case {"table": int(number)}:
                return pl.read_ipc((self.folder / f"{number}.arrow").read_bytes())
            case {"series": {"table": _} as table}:
                return self.decode(table).to_series()
            case {"cells": {"series": _} as series}:
                return self.decode(series).to_list()
            case {"cell": cells}:
                return self.decode(cells)[0]
            case {"frame": int(number)}:
                return readers.parquet(self.folder / str(number))
            case {"estimator": [str(kind), parameters, learned]}:
                return self.restore(Record(kind, self.decode(parameters), self.decode(learned)))
            case dict():
                raise ValueError(f"it holds an unknown entry, {list(value)}")
        return value
