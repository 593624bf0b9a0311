"""What makes a save the same as one of an earlier run."""

from __future__ import annotations

import functools
import hashlib
from collections.abc import Set
from typing import Any, TypeAlias

from ddf_core.io.locations import InputFile
from ddf_core.io.scan import Scan
from ddf_core.io.storage import Location
from ddf_core.ops.cache import Shelf
from ddf_core.ops.memory import Futures
from ddf_core.runtime.checkpoint.folder import Folder
from ddf_core.runtime.checkpoint.keys import Keys
from ddf_core.runtime.fingerprint import Parts, Unfingerprintable

Listed: TypeAlias = tuple[str, int, int]
"""A file's name below a saved path, its size and its time."""


class PlanKeys(Keys):
    """A save is known by its logical plan, which does not depend on how it is split or on what is cached."""

    def __init__(self, target: Location, folder: Folder) -> None:
        super().__init__()
        self.own_schemas: list[str] = []
        """Of the scans that read the target. Their files are left out, since the save itself changes them."""
        self.other_inputs: list[bytes] = []
        self._target = f"{target}/"
        self._origins = functools.cache(functools.partial(_origins, folder))

    def parts(self, value: Any) -> Parts:
        if isinstance(value, Shelf):
            return "shelf", ()
        if isinstance(value, Futures):
            raise Unfingerprintable("the user's own futures")
        if isinstance(value, InputFile) and (origin := self._origin_of(value)):
            return "saved", [origin, value.folders]
        if isinstance(value, Scan):
            files = _Files()
            files.digest(value.dataset)
            others = [file for file in files.found if not self._is_own(file)]
            self.other_inputs.append(self.digest(others))
            if own := list(filter(self._is_own, files.found)):
                self.own_schemas.append(repr(value.dataset.schema))
                folders = {str(file).rsplit("/", len(file.folders) + 1)[0] for file in own}
                return "in place", [others, folders]
        return super().parts(value)

    def _is_own(self, file: InputFile) -> bool:
        return f"{file}/".startswith(self._target)

    def _origin_of(self, file: InputFile) -> str | None:
        names = str(file).split("/")
        found = (
            self._origins("/".join(names[:depth])).get(("/".join(names[depth:]), file.size, file.modified))
            for depth in range(len(names), 1, -1)
        )
        return next(filter(None, found), None)


class _Files(Keys):
    def __init__(self) -> None:
        super().__init__()
        self.found: list[InputFile] = []

    def parts(self, value: Any) -> Parts:
        if isinstance(value, InputFile):
            self.found.append(value)
            return "file", ()
        return super().parts(value)


def note_origins(folder: Folder, path: Location, work: str, added: Set[Listed], present: Set[Listed]) -> None:
    """A save that is done again gives its files new names and times. To later saves they stay the same."""
    origins = {file: origin for file, origin in _origins(folder, str(path)).items() if file in present}
    origins |= {file: digest_of(str(path), work, rank, len(added)) for rank, file in enumerate(sorted(added))}
    folder.write(_record_of(str(path)), list(origins.items()))


def _origins(folder: Folder, path: str) -> dict[Listed, str]:
    return dict(folder.read(_record_of(path)) or ())


def _record_of(path: str) -> str:
    return f"saves/{digest_of('origins', path)}"


def digest_of(*values: object) -> str:
    return hashlib.sha256(repr(values).encode()).hexdigest()[:32]
