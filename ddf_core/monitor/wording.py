"""Numbers and places in few characters."""

from __future__ import annotations

import os


def duration(seconds: float) -> str:
    """
    >>> [duration(seconds) for seconds in (0.0002, 0.25, 7.04, 125, 7500)]
    ['0.2 ms', '250 ms', '7.0 s', '2 min 5 s', '2 h 5 min']
    """
    if seconds < 0.9995:
        return f"{1000 * seconds:.{int(0 < seconds < 0.00995)}f} ms"
    if seconds < 59.95:
        return f"{seconds:.1f} s"
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes} min {rest} s" if minutes < 60 else f"{minutes // 60} h {minutes % 60} min"


def counted(count: int, noun: str) -> str:
    """
    >>> [counted(count, "row") for count in (1, 52_000, 1_250_000, 3 * 10**9)]
    ['1 row', '52,000 rows', '1.25M rows', '3B rows']
    """
    scale, suffix = (10**9, "B") if count >= 999_500_000 else (10**6, "M")
    number = f"{count:,}" if count < 10**6 else f"{float(f'{count / scale:.3g}'):,g}{suffix}"
    return f"{number} {noun}{'s' * (count != 1)}"


def place(line: str) -> str:
    """A line of the user's, without its folder."""
    return os.path.basename(line)


def dotted(*parts: str | None) -> str:
    return " · ".join(filter(None, parts))
