"""Building HTML and SVG as trees, so that no text of a user's can become markup."""

from __future__ import annotations

import re
from collections.abc import Iterable
from importlib import resources
from typing import TypeAlias
from xml.etree.ElementTree import Element, tostring

Content: TypeAlias = "Element | str | Iterable[Content] | None"
_NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


def tag(selector: str, /, *content: Content, **attributes: object) -> Element:
    """
    >>> html(tag("p.note.small", "a < b", tag("b", "!"), None, data_id=3))
    '<p class="note small" data-id="3">a &lt; b<b>!</b></p>'
    """
    name, *classes = selector.split(".")
    element = Element(name, {"class": " ".join(classes)} if classes else {})
    for key, value in attributes.items():
        element.set(key.replace("_", "-"), f"{value:.1f}" if isinstance(value, float) else _legal(str(value)))
    _fill(element, content)
    return element


def html(element: Element) -> str:
    return tostring(element, "unicode", "html")


def static(name: str) -> str:
    return resources.files(__package__).joinpath("static", name).read_text("utf-8")


def percent(fraction: float) -> str:
    return f"{100 * fraction:.2f}%"


def _fill(element: Element, content: Content) -> None:
    if isinstance(content, Element):
        element.append(content)
    elif isinstance(content, str):
        if len(element):
            element[-1].tail = (element[-1].tail or "") + _legal(content)
        else:
            element.text = (element.text or "") + _legal(content)
    else:
        for each in content or ():
            _fill(element, each)


def _legal(text: str) -> str:
    return _NOT_IN_XML.sub("\ufffd", text)
