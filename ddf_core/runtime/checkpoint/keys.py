"""Keys: digests of a piece of work and of all the code, values and versions that it depends on."""

from __future__ import annotations

import hashlib
import importlib
import importlib.util
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl
from pyarrow import fs

from ddf_core.runtime.checkpoint import libraries, purity
from ddf_core.runtime.driver import Driver, Handle
from ddf_core.runtime.fingerprint import Fingerprinter, Parts, Reach, Unfingerprintable
from ddf_core.runtime.shipping.module_state import reachable_state
from ddf_core.runtime.shipping.user_code import imports_of, is_users


@dataclass(frozen=True)
class Key:
    text: str
    doubt: str | None
    """Why equal keys may not mean equal results."""
    functions: tuple[purity.Place, ...] = ()
    """The user's functions that it reaches, to be watched as they run."""
    vouched: tuple[purity.Place, ...] = ()


class Keys(Fingerprinter):
    """For one stage or one save. Each key also covers the code that the earlier ones reached."""

    def __init__(self) -> None:
        super().__init__(Reach())
        self._surveyed = -1
        self._surroundings = Key("", None)

    def key(self, value: object) -> Key:
        digest = self.digest(value)
        if self._surveyed != len(self.reach) + len(self.cycles):
            self._surroundings = self._survey()
            self._surveyed = len(self.reach) + len(self.cycles)
        around = self._surroundings
        text = hashlib.sha256(digest + around.text.encode()).hexdigest()
        return Key(text, around.doubt, around.functions, around.vouched)

    def parts(self, value: Any) -> Parts:
        if isinstance(value, Handle):
            return "FILE", [value.file]
        if isinstance(value, Driver):
            return "driver", ()
        if type(value).__name__ == "RandomState" and value is np.random.mtrand._rand:
            return "NumPy's own generator", ()  # Each of SciPy's distributions holds it, used or not.
        if type(value).__name__ == "RandomState" and isinstance(value, np.random.RandomState):
            return "generator", [value.get_state(legacy=False)]  # Fitted scikit-learn models keep theirs.
        if isinstance(value, fs.FileSystem | pl.LazyFrame):
            raise Unfingerprintable(f"a {type(value).__name__}")
        return super().parts(value)

    def _survey(self) -> Key:
        reach, size = self.reach, -1
        while size != len(reach):
            size = len(reach)
            for name in sorted(set().union(*map(imports_of, reach.functions))):
                self._take_import(name)
            state = reachable_state(reach)
        modules = sorted({path[0] for path in reach.owners})
        described = (
            libraries.foundation(),
            libraries.versions_of(path[0].partition(".")[0] for path in reach.libraries),
            list(map(libraries.source_digest, modules)),
            sorted((repr(path), held.digest) for path, held in state.items()),
            sorted(set(self.cycles)),
        )
        places = {each: purity.place_of(each.__code__) for each in reach.functions}
        return Key(
            hashlib.sha256(repr(described).encode()).hexdigest(),
            next(purity.suspicions(reach), None),
            tuple(place for each, place in places.items() if not purity.is_vouched_for(each)),
            tuple(place for each, place in places.items() if purity.is_vouched_for(each)),
        )

    def _take_import(self, name: str) -> None:
        """A module of the user's that only the workers would import must be looked into all the same."""
        package = name.partition(".")[0]
        try:
            spec = importlib.util.find_spec(package)
            places = [*(spec.submodule_search_locations or ()), spec.origin] if spec else []
            if spec and not (
                (spec.has_location or spec.origin is None) and is_users(package, str(places[0]))
            ):
                self.reach.libraries.add(tuple(name.split(".")))
            else:
                importlib.import_module(name)
        except Exception as error:
            # `from a import b` need not name a module.
            is_member = isinstance(error, ModuleNotFoundError) and error.name == name != package
            if not is_member and (obstacle := f"an import of {name}") not in self.reach.obstacles:
                self.reach.obstacles.append(obstacle)
