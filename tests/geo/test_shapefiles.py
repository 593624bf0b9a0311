"""Shapefiles as editors leave them, against GeoPandas."""

import struct

import geopandas as gpd
import pytest
import shapely

import ddf_core as ddf


@pytest.mark.parametrize("partitions", [1, 2, 3, 10])
@pytest.mark.parametrize("deleted", [(1, 2, 6), (0, 1, 2, 3, 9), range(10)])
def test_deleted_records_are_left_out_however_the_file_is_split(tmp_path, deleted, partitions):
    points = [shapely.Point(n, 0) for n in range(10)]
    gpd.GeoDataFrame({"OGC_FID": range(50, 60)}, geometry=points, crs=4326).to_file(tmp_path / "a.shp")
    attributes = bytearray((tmp_path / "a.dbf").read_bytes())
    header_bytes, record_bytes = struct.unpack_from("<HH", attributes, 8)
    for record in deleted:
        attributes[header_bytes + record * record_bytes] = ord("*")
    (tmp_path / "a.dbf").write_bytes(attributes)

    expected = gpd.read_file(tmp_path / "a.shp").to_wkb()
    frame = ddf.read.shapefile(tmp_path, partitions=partitions)
    assert frame.count() == len(expected) == 10 - len(deleted)
    assert frame.to_dict() == expected.to_dict("list")
    assert frame.limit(3).to_dict() == expected.head(3).to_dict("list")


def test_a_limit_reads_little_and_layers_follow_each_other(session, tmp_path):
    for name, numbers in {"a": range(1000), "b": range(1000, 1200)}.items():
        points = gpd.points_from_xy(numbers, numbers, crs=4326)
        gpd.GeoDataFrame({"n": numbers}, geometry=points).to_file(tmp_path / f"{name}.shp")
    frame = ddf.read.shapefile(tmp_path, partitions=7).select("n")
    assert frame.to_dict() == {"n": list(range(1200))}
    whole = session.last_run.bytes_read
    assert frame.limit(3).to_dict() == {"n": [0, 1, 2]}
    assert session.last_run.bytes_read < whole / 10
    assert frame.limit(1100).to_dict() == {"n": list(range(1100))}
