"""`ddf.space`: frames saved under `scratch://`, `cache://` and `pipe://`, which last for the session."""

from __future__ import annotations

import builtins
import re
import threading
from collections.abc import Sequence, Set
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import NamedTuple, get_args

from ddf_core.errors import DataError, PlanError, Site, listing, require_option, suggest
from ddf_core.expr.terms import Term
from ddf_core.frame.execution import kept
from ddf_core.io.saving import Mode, dataset_names, remove_dataset, require_appendable
from ddf_core.io.storage import Location, PathLike, StorageOptions
from ddf_core.ops.node import UNNAMED, Node
from ddf_core.ops.project import choose
from ddf_core.ops.union import Union
from ddf_core.runtime.flow import Flow
from ddf_core.runtime.job import Job
from ddf_core.runtime.session import current_session

_URI = re.compile(r"(scratch|cache|pipe)://(.*)", re.IGNORECASE | re.DOTALL)
_lock = threading.RLock()


class Address(NamedTuple):
    scheme: str
    name: str

    @classmethod
    def parse(cls, path: object) -> Address | None:
        match = _URI.fullmatch(path) if isinstance(path, str) else None
        return cls(match[1].lower(), "/".join(filter(None, match[2].split("/")))) if match else None

    def holds(self, other: Address) -> bool:
        """Names nest as folders do, and a glob matches them."""
        inside = f"{self.name}/*" if self.name else "*"
        return other.scheme == self.scheme and any(
            fnmatchcase(other.name, each) for each in (self.name, inside)
        )

    def __str__(self) -> str:
        return f"{self.scheme}://{self.name}"


def _entries() -> dict[Address, Node]:
    return current_session().space


def _missing(address: Address) -> DataError:
    known = sorted(map(str, _entries()))
    return DataError(
        f"There is no {address}.{suggest(address, known)} This session has: {listing(known) or 'none'}."
    )


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class _Saved(Node):
    """Over a pipe's plan, the reader's tasks run the producer's steps too, so nothing waits on anything."""

    keeps_rows = row_for_row = True

    def derive_order(self) -> bool:
        return True  # As saved files have one, whatever was saved.

    def lower(self, job: Job, *flows: Flow) -> Flow:
        return flows[0]

    def needs(self, wanted: Set[str]) -> Sequence[Set[str]]:
        return [wanted]

    def filter_below(self, predicate: Term) -> dict[int, Term]:
        return {0: predicate}


def read(addresses: Sequence[Address]) -> Node:
    plans = []
    for address in addresses:
        with _lock:
            entries = _entries()
            names = [address] if address in entries else sorted(filter(address.holds, entries))
            if not names:
                raise _missing(address)
            plans += [entries[name] for name in names]
    return _joined(plans, listing(addresses))


def _joined(plans: Sequence[Node], what: str) -> Node:
    for plan in plans[1:]:
        require_appendable(f"Cannot add to {what}:", plans[0].schema, plan.schema, plan.schema)
    inputs = tuple(choose(plan, plans[0].schema) for plan in plans)
    return plans[0] if len(plans) == 1 else Union(site=UNNAMED, inputs=inputs)


def save(plan: Node, address: Address, mode: Mode) -> None:
    if not address.name or re.search(r"[*?[]", address.name):
        raise PlanError(f"Cannot save to {address}: it needs a name, without wildcards.")
    require_option("mode", mode, get_args(Mode))
    _combined(plan, address, mode)
    site = Site.here(str(address))
    rows = plan if address.scheme == "pipe" else kept(plan, site, on_disk=address.scheme == "scratch")
    saved = _Saved(site=site, inputs=(rows,))
    with _lock:
        _entries()[address] = _combined(saved, address, mode)
    current_session().free()


def _combined(plan: Node, address: Address, mode: Mode) -> Node:
    old = _entries().get(address)
    if old is not None and mode == "error":
        raise DataError(f'{address} exists already. Give mode="overwrite" or mode="append", or another name.')
    return _joined([old, plan], str(address)) if old and mode == "append" else plan


def list(uri: PathLike, storage_options: StorageOptions = None) -> builtins.list[str]:
    """What is saved under a URI, as URIs that the readers take.

    >>> with ddf.Session():
    ...     ddf.range(3).save.parquet("cache://steps/one")
    ...     ddf.space.list("cache://")
    ['cache://steps/one']
    """
    if address := Address.parse(uri):
        with _lock:
            return sorted(str(name) for name in _entries() if address.holds(name))
    return dataset_names(Location.parse(uri, storage_options))


def remove(uri: PathLike, storage_options: StorageOptions = None) -> None:
    """Remove what is saved under a URI. A durable folder that holds other files than a dataset's is refused.

    >>> with ddf.Session():
    ...     ddf.range(3).save.parquet("scratch://numbers")
    ...     ddf.space.remove("scratch://numbers")
    ...     ddf.space.list("scratch://")
    []
    """
    address = Address.parse(uri)
    if address is None:
        remove_dataset(Location.parse(uri, storage_options))
        return
    with _lock:
        entries = _entries()
        if not (names := [name for name in entries if address.holds(name)]) and address.name:
            raise _missing(address)
        for name in names:
            del entries[name]
    current_session().free()
