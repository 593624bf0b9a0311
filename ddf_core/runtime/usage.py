"""Deferred deletion, for backends whose FILEs must outlive the driver's release while tasks need them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable
from typing import Generic, TypeVar

_Item = TypeVar("_Item")


class Usage(Generic[_Item]):
    """Counts each item's users, and frees it when the last lets go. The caller does the locking."""

    def __init__(self, free: Callable[[_Item], None]) -> None:
        self._free = free
        self._users: Counter[_Item] = Counter()

    def __contains__(self, item: _Item) -> bool:
        return item in self._users

    def hold(self, items: Iterable[_Item]) -> None:
        self._users.update(items)

    def let_go(self, items: Iterable[_Item]) -> None:
        for item in filter(self.__contains__, items):
            self._users[item] -= 1
            if not self._users[item]:
                del self._users[item]
                self._free(item)

    def forget_all(self) -> list[_Item]:
        items, self._users = list(self._users), Counter()
        return items
