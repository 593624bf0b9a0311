"""A checkpoint's receipts for saves, so that a resumed script does not save the same thing again."""

from __future__ import annotations

import itertools
import os
import secrets
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

from pyarrow import fs

from ddf_core.errors import DataError
from ddf_core.io.locations import is_hidden
from ddf_core.io.saving.keys import Listed, PlanKeys, digest_of, note_origins
from ddf_core.io.storage import Location
from ddf_core.runtime.checkpoint import endings
from ddf_core.runtime.checkpoint.libraries import source_digest
from ddf_core.runtime.checkpoint.resuming import Checkpoint, array_index, command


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
    added: tuple[Listed, ...] = ()
    heir: str | None = None
    """The receipt of the script's next save to the path, if this is an append or that builds on it."""


@dataclass(frozen=True)
class Turn:
    """The save that a command last made at one point of its script."""

    token: str
    work: str
    run: str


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
        keys = PlanKeys(path, checkpoint.folder)
        key = keys.key((mode, work))
        self._in_place = bool(keys.own_schemas)
        self._piles_up = mode == "append" or self._in_place
        """Whether doing it twice differs from doing it once."""
        # A save in place may change the columns that its own plan starts from, and so its own key.
        what = (
            str(path),
            "in place" if self._in_place else key.text,
            array_index() if self._piles_up else None,
        )
        self._name = checkpoint.claim(f"saves/{digest_of(what, number)}" for number in itertools.count())
        where = str(path), command()
        self._turn = checkpoint.claim(f"saves/{digest_of(where, number)}" for number in itertools.count())
        script = digest_of(source_digest("__main__"), command(), keys.other_inputs)
        self._receipt = Receipt("", key.text, key.doubt, digest_of(keys.own_schemas), script)
        self._before: set[Listed] = set()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type | None, *_: object) -> None:
        if kind:  # If the script tries again, that is the same save, not a second one.
            self._checkpoint.claims -= {self._name, self._turn}

    def is_finished(self) -> bool:
        """Whether an earlier run did this save, and its files are still there."""
        old: Receipt | None = self._checkpoint.folder.read(self._name)
        if not (old and self._is_the_same(old) and self._stands(old)):
            self._require_no_earlier_version()
            return False
        if doubt := old.doubt or self._receipt.doubt:
            if self._piles_up:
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
        self._take_turn(old)
        self._checkpoint.latest_saves[str(self._path)] = self._name, self._mode
        self._checkpoint.reused(f"the save to {self._path}")
        return True

    def _require_no_earlier_version(self) -> None:
        """A time stamp, a downloaded input or an upgrade is enough to make the same append look new."""
        folder = self._checkpoint.folder
        turn: Turn | None = folder.read(self._turn)
        if not (self._piles_up and turn and turn.work != self._receipt.work):
            return
        if not self._is_published(turn.token):
            return
        if endings.was_cut_short(folder, turn.run):
            raise DataError(
                f"A run that did not finish has saved to {self._path} at this point, from other inputs, "
                "values, code or libraries, and its rows are there. To keep just those, take this save out "
                f"of the script. To do it as well, delete {folder.root / self._turn}.json."
            )
        self._checkpoint.say(f"this save to {self._path} differs from an earlier run's, whose rows stay")

    def _take_turn(self, receipt: Receipt) -> None:
        if self._piles_up:
            self._write(self._turn, Turn(receipt.token, receipt.work, endings.THIS_RUN))
            endings.record_the_end(self._checkpoint.folder)

    def begin(self) -> str:
        """Gives the token to publish under. Two jobs that make the same append get the same one."""
        self._before = self._listing()
        attempt = sorted(self._before) * self._in_place if self._mode == "append" else secrets.token_hex()
        token = digest_of(self._checkpoint.identity, self._name, attempt)
        self._receipt = replace(
            self._receipt, token=token, doubt=self._receipt.doubt or self._checkpoint.doubt
        )
        self._take_turn(self._receipt)
        self._write(self._name, self._receipt)
        previous, its_mode = self._checkpoint.latest_saves.get(str(self._path), ("", ""))
        earlier = previous and self._checkpoint.folder.read(previous)
        if earlier and (self._piles_up or its_mode == "append"):
            self._write(previous, replace(earlier, heir=self._name))
        return token

    def finish(self) -> None:
        after = self._listing()
        added = tuple(sorted(after - self._before))
        if not (self._in_place or self._receipt.doubt):
            with self._checkpoint.reporting():
                note_origins(self._checkpoint.folder, self._path, self._receipt.work, set(added), after)
        self._write(self._name, replace(self._receipt, contents=digest_of(sorted(after)), added=added))
        self._checkpoint.latest_saves[str(self._path)] = self._name, self._mode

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
        if old.contents == digest_of(sorted(now)) or (
            old.added and not is_whole and now.issuperset(old.added)
        ):
            return True
        # What overwrites is simply done again, so that the script reads back what it did the first time.
        if (self._in_place or not is_whole) and self._has_heir(old, digest_of(sorted(now))):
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

    def _listing(self) -> set[Listed]:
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
