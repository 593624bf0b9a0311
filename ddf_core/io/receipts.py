"""A checkpoint's receipts for saves, so that a resumed script does not save the same thing again."""

from __future__ import annotations

import hashlib
import itertools
import os
import secrets
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Self

from pyarrow import fs

from ddf_core.errors import DataError
from ddf_core.io.locations import InputFile, is_hidden
from ddf_core.io.scan import Scan
from ddf_core.io.storage import Location
from ddf_core.ops.cache import Shelf
from ddf_core.ops.memory import Futures
from ddf_core.runtime.checkpoint.keys import Keys
from ddf_core.runtime.checkpoint.libraries import source_digest
from ddf_core.runtime.checkpoint.resuming import Checkpoint, command
from ddf_core.runtime.fingerprint import Parts, Unfingerprintable


@dataclass(frozen=True)
class Receipt:
    """Written before the save starts, and again when it is published."""

    token: str
    work: str
    """The key of what is saved."""
    doubt: str | None
    columns: str
    """The schemas that a save in place has read from its own path."""
    script: str
    """The script, its arguments and its other inputs."""
    contents: str | None = None
    """A digest of the listing of the whole path afterwards."""
    added: tuple[tuple[str, int, int], ...] = ()
    heir: str | None = None
    """The receipt of the script's next save to the path, if that one builds on this one's rows."""


class _PlanKeys(Keys):
    """A save is known by its logical plan, which does not depend on how it is split or on what is cached."""

    def __init__(self, target: Location) -> None:
        super().__init__()
        self.own_schemas: list[str] = []
        """Of the scans that read the target. Their files are left out, since the save itself changes them."""
        self.other_inputs: list[bytes] = []
        self._target = f"{target}/"

    def parts(self, value: Any) -> Parts:
        if isinstance(value, Shelf):
            return "shelf", ()
        if isinstance(value, Futures):
            raise Unfingerprintable("the user's own futures")
        if isinstance(value, Scan):
            files = _Files()
            files.digest(value.dataset)
            others = [file for file in files.found if not f"{file}/".startswith(self._target)]
            self.other_inputs.append(self.digest(others))
            if len(others) < len(files.found):
                self.own_schemas.append(repr(value.dataset.schema))
                return "in place", [others]
        return super().parts(value)


class _Files(Keys):
    def __init__(self) -> None:
        super().__init__()
        self.found: list[InputFile] = []

    def parts(self, value: Any) -> Parts:
        if isinstance(value, InputFile):
            self.found.append(value)
            return "file", ()
        return super().parts(value)


class ResumableSave:
    """One save. `is_published(token)` says whether an attempt that left no full receipt got through."""

    def __init__(
        self,
        checkpoint: Checkpoint,
        path: Location,
        mode: str,
        work: object,
        is_published: Callable[[str], bool],
    ) -> None:
        self._checkpoint, self._path, self._mode, self._is_published = checkpoint, path, mode, is_published
        keys = _PlanKeys(path)
        key = keys.key((mode, work))
        self._in_place = bool(keys.own_schemas)
        # A save in place may change the columns that its own plan starts from, and so its own key.
        what = str(path), "in place" if self._in_place else key.text
        self._name = checkpoint.claim(f"saves/{_digest(what, number)}" for number in itertools.count())
        self._turn = checkpoint.claim(f"saves/{_digest(str(path), number)}" for number in itertools.count())
        """A record of which save the script made to this path at this point."""
        script = _digest(source_digest("__main__"), command(), keys.other_inputs)
        self._receipt = Receipt("", key.text, key.doubt, _digest(keys.own_schemas), script)
        self._before: set[tuple[str, int, int]] = set()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type | None, *_: object) -> None:
        if kind:  # If the script tries again, that is the same save, not a second one.
            self._checkpoint.claims -= {self._name, self._turn}

    def is_finished(self) -> bool:
        """Whether an earlier run did this save, and its files are still there."""
        old: Receipt | None = self._checkpoint.folder.read(self._name)
        if not (old and self._is_the_same(old) and self._stands(old)):
            return False
        if doubt := old.doubt or self._receipt.doubt:
            if self._mode == "append" or self._in_place:
                raise DataError(
                    f"An earlier run did this save to {self._path}, but its rows may have changed since: "
                    f"{doubt}. To skip it, take it out of the script. To do it a second time, delete "
                    f"{self._checkpoint.folder.root / self._name}.json."
                )
            self._checkpoint.say(f"not reusing the save to {self._path}: {doubt}")
            return False
        if old.contents is None and self._mode != "append":
            self._receipt = old
            self.finish()
        self._checkpoint.latest_saves[str(self._path)] = self._name
        self._checkpoint.reused(f"the save to {self._path}")
        return True

    def begin(self) -> str:
        """Gives the token to publish under. Two jobs that make the same append get the same one."""
        self._before = self._listing()
        attempt = sorted(self._before) * self._in_place if self._mode == "append" else secrets.token_hex()
        token = _digest(self._checkpoint.identity, self._name, attempt)
        self._receipt = replace(
            self._receipt, token=token, doubt=self._receipt.doubt or self._checkpoint.doubt
        )
        if self._mode == "append" and self._checkpoint.folder.read(self._turn) not in (None, self._name):
            self._checkpoint.say(
                f"this append to {self._path} differs from an earlier run's, whose rows stay"
            )
        self._write(self._turn, self._name)
        self._write(self._name, self._receipt)
        previous = self._checkpoint.latest_saves.get(str(self._path))
        earlier = previous and self._checkpoint.folder.read(previous)
        if previous and earlier and (self._in_place or self._mode == "append"):
            self._write(previous, replace(earlier, heir=self._name))
        return token

    def finish(self) -> None:
        after = self._listing()
        added = tuple(sorted(after - self._before))
        self._write(self._name, replace(self._receipt, contents=_digest(sorted(after)), added=added))
        self._checkpoint.latest_saves[str(self._path)] = self._name

    def _write(self, name: str, record: object) -> None:
        with self._checkpoint.reporting():
            self._checkpoint.folder.write(name, record)

    def _is_the_same(self, old: Receipt) -> bool:
        new = self._receipt
        return old.work == new.work or (old.columns != new.columns and old.script == new.script)

    def _stands(self, old: Receipt) -> bool:
        if not old.added and self._is_published(old.token):
            return True
        now = self._listing()
        is_whole = self._mode == "overwrite" or self._in_place
        if old.contents == _digest(sorted(now)) or (old.added and not is_whole and now.issuperset(old.added)):
            return True
        # What overwrites is simply done again, so that the script reads back what it did the first time.
        if (self._in_place or not is_whole) and self._has_heir(old, _digest(sorted(now))):
            return True
        if self._mode == "append" and not self._in_place and self._is_published(old.token):
            raise DataError(
                f"Some of the files that an earlier run appended to {self._path} are gone or changed. Remove "
                f"the rest, such as {min(now.intersection(old.added) or old.added)[0]}, to append them anew."
            )
        return False

    def _has_heir(self, old: Receipt, contents: str) -> bool:
        """Whether the path is as a later save of the script left it, which took over these rows."""
        seen, name = {self._name}, old.heir
        while name and name not in seen and (heir := self._checkpoint.folder.read(name)):
            if self._is_published(heir.token) if heir.contents is None else heir.contents == contents:
                return True
            seen.add(name)
            name = heir.heir
        return False

    def _listing(self) -> set[tuple[str, int, int]]:
        path = self._path
        with path.reporting("save to"):
            info = path.info()
            entries = [info] if info.is_file else path.entries(recursive=True)
        named = ((path.below(each.path), each) for each in entries if each.type == fs.FileType.File)
        return {
            (os.path.join(*names), each.size, each.mtime_ns or 0)
            for names, each in named
            if not any(map(is_hidden, names))
        }


def _digest(*values: object) -> str:
    return hashlib.sha256(repr(values).encode()).hexdigest()[:32]
