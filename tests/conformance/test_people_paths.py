"""The People Paths example gives what pandas and GeoPandas give, on every backend."""

import runpy
from pathlib import Path

import geopandas as gpd
import pandas as pd

EXAMPLE = Path(__file__).parents[2] / "examples" / "people_paths.py"


def records(folder):
    parts = (pd.read_json(file, lines=True, dtype=False) for file in sorted(folder.glob("*.json*")))
    table = pd.concat(parts, ignore_index=True)
    table["time"] = pd.to_datetime(table["time"], dayfirst=True, format="%d/%m/%Y %H:%M:%S")
    return table.assign(bin=table["time"].dt.floor("5min"))


def with_pandas(folder):
    keys = ["line", "vehicle", "bin"]
    positions = records(folder / "gps").drop_duplicates(keys).drop(columns="time")
    rides = records(folder / "ticketing").merge(positions, on=keys)
    rides["day"] = rides["time"].dt.date
    rides = rides[rides.duplicated(["card", "day"], keep=False)].drop_duplicates()
    x, y = (rides[name].str.replace(",", ".").astype(float) for name in ("lon", "lat"))
    rides = gpd.GeoDataFrame(rides, geometry=gpd.points_from_xy(x, y), crs=4326)
    rides = rides.sjoin(gpd.read_file(folder / "districts.shp"), predicate="covered_by")
    rides = rides.merge(pd.read_csv(folder / "census.csv", sep=";", decimal=","), on="code")
    days = rides.sort_values(["time", "line", "vehicle", "code"]).groupby(["card", "day"])[
        ["time", "district", "income"]
    ]
    return days.first().add_prefix("origin_").join(days.last().add_prefix("destination_")).reset_index()


def test_it_matches_pandas_and_geopandas(session, tmp_path):
    example = runpy.run_path(str(EXAMPLE))
    example["make_up_records"](tmp_path, 6000)
    example["make_up_districts"](tmp_path)
    session.tuning = type(session.tuning)(partition_bytes=150_000, bucket_rows=1000)
    example["people_paths"](tmp_path).save.parquet(tmp_path / "paths")
    expected = with_pandas(tmp_path)
    assert len(expected) > 500
    pd.testing.assert_frame_equal(pd.read_parquet(tmp_path / "paths"), expected, check_dtype=False)
