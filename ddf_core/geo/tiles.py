"""Points in tiles of neighbours, so that an R-tree is searched, and a geometry made, once for many."""

from __future__ import annotations

import math

import numpy as np
import shapely

from ddf_core.geo.crs import Coordinates

_MOST_POINTS = 32
# With tiles much smaller than shapes, few of a tile's points are compared with a shape in vain.
_TILES_FOR_A_SHAPE = 4


class Tiles:
    """`x`, `y` and `rows` have a line for each tile. NaN fills the last; points not finite are in none."""

    def __init__(self, points: Coordinates, shapes: int) -> None:
        x, y = points.T
        rows = np.flatnonzero(np.isfinite(x) & np.isfinite(y))
        size = min(max(len(rows) // (_TILES_FOR_A_SHAPE * shapes + 1), 1), _MOST_POINTS)
        rows = rows[np.argsort(x[rows])]
        in_strip = size * (math.isqrt(len(rows) // size) + 1)
        for start in range(0, len(rows), in_strip):
            strip = rows[start : start + in_strip]
            strip[:] = strip[np.argsort(y[strip])]
        self.rows = np.append(rows, np.full(-len(rows) % size, len(x))).reshape(-1, size)
        self.x, self.y = (np.append(each, np.nan)[self.rows] for each in (x, y))
        corners = [[end.reduce(each, axis=1) for each in (self.x, self.y)] for end in (np.fmin, np.fmax)]
        # A diagonal has the bounds of its box, and is quicker to make.
        self.extents = shapely.linestrings(np.transpose(corners, (2, 0, 1)))
