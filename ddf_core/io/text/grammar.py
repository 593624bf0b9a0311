"""Matching whole blocks of text against a regular expression, far faster than they are parsed."""

from __future__ import annotations

import itertools
from collections.abc import Sequence

import numpy as np
import pyarrow as pa

SHORT_INTEGER = r"-?(?:0|[1-9]\d{0,14})"
"""A longer one may be more than a float holds."""
EXPONENT = r"(?:[eE][-+]?\d+)?"


def match_whole(pattern: str, texts: Sequence[bytes]) -> list[bool]:
    import pyarrow.compute as pc  # Loading it would cost a small job a tenth of its time.

    offsets = np.array([0, *itertools.accumulate(map(len, texts))], np.int64)
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(b"".join(texts))]
    values = pa.Array.from_buffers(pa.large_binary(), len(texts), buffers)
    return list(pc.match_substring_regex(values, rf"\A(?:{pattern})\z").to_pylist())


def exactly(text: str) -> str:
    encoded = text.encode(errors="replace")
    return "".join(chr(byte) if bytes([byte]).isalnum() else rf"\x{byte:02x}" for byte in encoded)
