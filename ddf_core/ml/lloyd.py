"""The compiled loop of k-means. Importing this imports Numba."""

from __future__ import annotations

import numba
import numpy as np
import numpy.typing as npt

from ddf_core.ml.vectors import Floats

# Rows are taken a block at a time, so that their distances stay in the first cache level.
_BLOCK = 256


@numba.njit(nogil=True, cache=True, fastmath={"contract"})  # type: ignore[untyped-decorator]
def assign(
    columns: Floats, centres: Floats, labels: npt.NDArray[np.int64], least: Floats, pulls: Floats
) -> None:
    """Fill in each row's nearest centre and squared distance. `columns` is the transposed matrix.

    Unless `pulls` is empty, each row's offset from its centre is added to that centre's row of it.
    Differences are squared directly: the shortcut through dot products loses data that is far from 0.
    """
    width, rows = columns.shape
    squares = np.empty(_BLOCK)
    for first in range(0, rows, _BLOCK):
        stop = min(first + _BLOCK, rows)
        count, nearest, best = stop - first, labels[first:stop], least[first:stop]
        for row in range(count):
            nearest[row], best[row] = 0, np.inf
        for number in range(len(centres)):
            centre = centres[number]
            for row in range(count):
                squares[row] = 0
            for axis in range(0, width - 3, 4):
                a, b = columns[axis, first:stop], columns[axis + 1, first:stop]
                c, d = columns[axis + 2, first:stop], columns[axis + 3, first:stop]
                p, q, r, s = centre[axis], centre[axis + 1], centre[axis + 2], centre[axis + 3]
                for row in range(count):
                    e, f, g, h = a[row] - p, b[row] - q, c[row] - r, d[row] - s
                    squares[row] = squares[row] + e * e + f * f + g * g + h * h
            for axis in range(width - width % 4, width):
                a, p = columns[axis, first:stop], centre[axis]
                for row in range(count):
                    squares[row] += (a[row] - p) * (a[row] - p)
            for row in range(count):
                is_nearer = squares[row] < best[row]
                nearest[row] = number if is_nearer else nearest[row]
                best[row] = squares[row] if is_nearer else best[row]
        if len(pulls):
            for row in range(count):
                pull, centre = pulls[nearest[row]], centres[nearest[row]]
                for axis in range(width):
                    pull[axis] += columns[axis, first + row] - centre[axis]
