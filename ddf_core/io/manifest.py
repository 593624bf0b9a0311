"""The hidden file that DDF keeps in a saved folder."""

from __future__ import annotations

import base64
import json
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from ddf_core.errors import DataError
from ddf_core.io.storage import Location
from ddf_core.types import Schema, from_arrow_schema, to_arrow_schema

MANIFEST = "_ddf_schema"
OWN_PART = re.compile(r"part-\d{6,}-([0-9a-f]{12})\.")
"""How the files that a manifest speaks for are named. Those of one save have the same token."""
ANY_PART = re.compile(r"(?:part[-.](\d+).*|data_\d+|[0-9a-f]{32}-\d+)\.(parquet|csv|json|arrow)(\.\w+)?")
"""How DDF, Spark, Dask, DuckDB and Arrow name their files."""
_VERSION = 1


@dataclass(frozen=True)
class Manifest:
    """What text files and folder names cannot say: the columns' types and order, and the save's options."""

    schema: Schema
    options: Mapping[str, Any]

    @classmethod
    def load(cls, folder: Location) -> Manifest | None:
        file = folder / MANIFEST
        if not file.info().is_file:
            return None
        content = file.read()
        try:
            stored = json.loads(content)
            if stored["version"] != _VERSION:
                raise DataError(f"{folder} was saved by a newer DDF. Upgrade ddf-core to read it.")
            schema = pa.ipc.read_schema(pa.py_buffer(base64.b64decode(stored["schema"])))
            return cls(from_arrow_schema(schema), dict(stored["options"]))
        except (ValueError, KeyError, TypeError, OSError) as error:
            raise DataError(f"{file} is damaged. Delete it, and the types will be inferred.") from error

    def encoded(self) -> bytes:
        schema = base64.b64encode(to_arrow_schema(self.schema).serialize()).decode()
        return json.dumps({"version": _VERSION, "schema": schema, "options": self.options}).encode()
