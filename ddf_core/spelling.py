"""Turning a misspelt keyword argument into an error that proposes the right one."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from typing import Any, TypeVar, cast

from ddf_core.errors import PlanError, listing, suggest

_Function = TypeVar("_Function", bound=Callable[..., Any])


class OptionError(PlanError, TypeError):
    """A keyword argument that the function does not have."""


def spelling_checked(function: _Function) -> _Function:
    code = inspect.unwrap(function).__code__
    known = [name for name in code.co_varnames[: code.co_argcount + code.co_kwonlyargcount] if name != "self"]
    if code.co_flags & inspect.CO_VARKEYWORDS or not known:
        return function

    @functools.wraps(function)
    def checked(*arguments: Any, **options: Any) -> Any:
        for name in options:
            if name not in known:
                owner = type(arguments[0]) if function.__name__ == "__init__" else function
                raise OptionError(
                    f"{owner.__name__} has no option {name!r}.{suggest(name, known)} "
                    f"Its options are: {listing(known)}."
                )
        return function(*arguments, **options)

    return cast(_Function, checked)


class SpellingChecked:
    """The constructors and public methods of subclasses are `spelling_checked`."""

    __slots__ = ()

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        for name, member in list(vars(cls).items()):
            if inspect.isfunction(member) and (name == "__init__" or not name.startswith("_")):
                setattr(cls, name, spelling_checked(member))
