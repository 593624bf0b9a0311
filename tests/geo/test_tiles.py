import numpy as np
import pytest
import shapely

import ddf_core as ddf
from ddf_core.geo import within


@pytest.mark.parametrize(("points", "shapes"), [(1, 1), (50, 200), (997, 30), (5003, 7)])
def test_tiles_of_any_size_find_what_testing_every_pair_finds(points, shapes):
    rng = np.random.default_rng(points)
    # Whole numbers put many points on borders, and on each other.
    x, y = rng.integers(0, 40, (2, points)).astype(float)
    x[3::17], y[5::19], x[7::23] = np.nan, np.inf, -np.inf
    outlines = shapely.convex_hull(shapely.multipoints(rng.integers(0, 40, (shapes, 4, 2))))
    outlines[2::5], outlines[4::7] = None, shapely.Polygon()
    found = within(
        ddf.from_dict({"point": range(points), "lon": x, "lat": y}),
        ddf.from_dict({"shape": range(shapes), "geometry": list(shapely.to_wkb(outlines))}),
    )
    wanted = np.argwhere(shapely.intersects_xy(outlines, x[:, None], y[:, None]))
    assert found.select("point", "shape").to_polars().rows() == list(map(tuple, wanted))


def test_no_point_is_finite():
    points = ddf.from_dict({"lon": [None, np.nan], "lat": [1.0, 1.0]})
    park = ddf.from_dict({"name": ["park"], "geometry": [shapely.box(0, 0, 2, 2).wkb]})
    assert within(points, park, how="left").to_dict()["name"] == [None, None]
