"""Results, which go to a JSON Lines file as they come. A trial's latest result counts."""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Literal

from racing.course import QUERIES, Data, suite

_VERSION = 1


@dataclass(frozen=True)
class Result:
    engine: str
    workload: str
    data: str
    status: Literal["ok", "over", "wrong", "failed"]
    seconds: float = 0.0
    """The best run's, or the limit that a run was over."""
    runs: int = 0
    note: str = ""
    versions: Mapping[str, str] = field(default_factory=dict)

    @property
    def is_timed(self) -> bool:
        return self.status in ("ok", "over")

    def __str__(self) -> str:
        texts = {"ok": f"{self.seconds:.3g}", "over": f"over {self.seconds:.3g}"}
        return texts.get(self.status, self.status)


class Results:
    def __init__(self, path: Path, scale: float) -> None:
        self.path, self.scale = path, scale
        self.latest: dict[tuple[str, str, str], Result] = {}
        for fields in map(json.loads, path.read_text().splitlines() if path.exists() else []):
            if fields.pop("version") != _VERSION:
                raise SystemExit(f"{path} is from another version of the race. Remove it.")
            self._keep(Result(**fields))

    def add(self, result: Result) -> None:
        self._keep(result)
        with self.path.open("a") as file:
            print(json.dumps({"version": _VERSION, **asdict(result)}), file=file)

    def _keep(self, result: Result) -> None:
        self.latest[result.engine, result.workload, result.data] = result

    def of(self, engine: str, workload: str, data: Data) -> Result | None:
        """On `data` at this race's scale. For "tpch" it is the sum of all 22 queries."""
        name = data.scaled(self.scale).name
        pieces = [query for query in QUERIES if suite(query) == workload] or [workload]
        found = [self.latest.get((engine, piece, name)) for piece in pieces]
        if not all(found):
            return None
        worst = max((result.status for result in found), key=["ok", "over", "wrong", "failed"].index)
        return Result(engine, workload, name, worst, sum(result.seconds for result in found))
