"""Shapefiles, `within` and `transform_crs`, against GeoPandas."""

import geopandas as gpd
import numpy as np
import pyarrow as pa
import pytest
import shapely

import ddf_core as ddf
from ddf_core.geo import transform_crs, within
from ddf_core.testing.data import random_split
from ddf_core.testing.oracle import assert_same


def overlapping_shapes(rng):
    discs = shapely.buffer(shapely.points(rng.uniform(0, 10, (30, 2))), rng.uniform(0.3, 2, 30))
    holed = shapely.box(0, 0, 6, 6).difference(shapely.box(2, 2, 4, 4))
    pair = shapely.MultiPolygon([shapely.box(7, 7, 8, 8), shapely.box(9, 0, 10, 1)])
    shapes = [*discs, holed, pair, None]
    return gpd.GeoDataFrame(
        {"id": range(33), "name": [f"Açaí {n}" for n in range(33)]}, geometry=shapes, crs=4326
    )


def random_points(rng):
    """Half lie on whole numbers, which is on borders and corners."""
    x, y = np.concatenate([rng.uniform(-1, 11, (2, 60)), rng.integers(0, 11, (2, 60))], axis=1)
    return pa.table({"id": range(120), "lon": pa.array(x, mask=rng.random(120) < 0.1), "lat": y})


@pytest.mark.parametrize(("how", "size"), [("inner", "session"), ("left", "tiny")])
def test_within(session, request, rng, tmp_path, how, size):
    request.getfixturevalue(size)
    shapes, points = overlapping_shapes(rng), random_points(rng)
    shapes.to_file(tmp_path / "shapes.shp")
    table = points.to_pandas()
    located = gpd.GeoDataFrame(table, geometry=gpd.points_from_xy(table.lon, table.lat), crs=4326)
    expected = located.sjoin(shapes, how=how, predicate="covered_by", lsuffix=None).sort_values(
        ["id", "id_right"]
    )
    found = within(random_split(points, rng), ddf.read.shapefile(tmp_path / "shapes.shp"), how=how)
    assert_same(found, pa.Table.from_pandas(expected[found.columns], preserve_index=False), ordered=True)
    assert found.columns == ["id", "lon", "lat", "id_right", "name"]
    assert found.count() == len(expected)


def test_shapefiles_are_split_and_read_whole(session, rng, tmp_path):
    shapes = overlapping_shapes(rng)
    shapes[:20].to_file(tmp_path / "a.shp")
    shapes[20:].to_file(tmp_path / "b.shp", encoding="latin1")
    frame = ddf.read.shapefile(tmp_path, partitions=3)
    assert frame.partition_sizes() == [11, 11, 11]
    found = frame.to_dict()
    assert (found["id"], found["name"]) == (shapes["id"].tolist(), shapes["name"].tolist())
    assert shapely.equals(shapely.from_wkb(found["geometry"][:-1]), shapes.geometry[:-1]).all()
    assert found["geometry"][-1] is None


def test_transform_crs(session, rng):
    points = random_points(rng)
    present = points.drop_null()
    expected = gpd.GeoSeries.from_xy(present["lon"], present["lat"], crs=4326).to_crs(32631)
    found = transform_crs(random_split(points, rng), x="lon", y="lat", source="EPSG:4326", target=32631)
    assert_same(
        found.dropna(how="all", subset=["lon", "lat"]).drop("id"),
        {"lon": list(expected.x), "lat": list(expected.y)},
        ordered=True,
    )
