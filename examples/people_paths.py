"""People Paths: where each bus card's day begins and ends, from ticketing and GPS records.

    python examples/people_paths.py [FOLDER] [--generate BOARDINGS]

FOLDER holds ticketing/, gps/, districts.shp and census.csv; what is missing is made up. The result goes
to FOLDER/paths. Set DDF_BACKEND to run it elsewhere.
"""

import argparse
import datetime as dt
from pathlib import Path

import numpy as np
import pyogrio
import shapely

import ddf_core as ddf
from ddf_core import col
from ddf_core.geo import within

TIME_FORMAT = "%d/%m/%Y %H:%M:%S"
WEST, SOUTH, SIDE, GRID = -49.4, -25.6, 0.3, 8


def timed(records: ddf.DDF) -> ddf.DDF:
    time = col("time").str.to_datetime(TIME_FORMAT)
    return records.with_columns(time=time, bin=time.dt.truncate("5m"))


def degrees(name: str) -> ddf.Expr:
    return col(name).str.replace(",", ".", literal=True).cast("float64")


def people_paths(folder: Path) -> ddf.DDF:
    tickets = timed(ddf.read.json(folder / "ticketing", schema=str))
    positions = (
        timed(ddf.read.json(folder / "gps", schema=str))
        .distinct("line", "vehicle", "bin")
        .select("line", "vehicle", "bin", lon=degrees("lon"), lat=degrees("lat"))
    )
    boardings = (
        tickets.join(positions, on=["line", "vehicle", "bin"])
        .with_columns(day=col("time").dt.date())
        .filter(ddf.count().over("card", "day") >= 2)
        .distinct()
    )
    districts = ddf.read.shapefile(folder / "districts.shp")
    census = ddf.read.csv(folder / "census.csv")
    placed = within(boardings, districts, lon="lon", lat="lat").join(census, on="code")

    in_time = ["time", "line", "vehicle", "code"]
    facts = ("time", "district", "income")
    return (
        placed.group_by("card", "day")
        .agg(
            **{f"origin_{fact}": col(fact).first(order_by=in_time) for fact in facts},
            **{f"destination_{fact}": col(fact).last(order_by=in_time) for fact in facts},
        )
        .sort("card", "day")
    )


def make_up_records(folder: Path, boardings: int) -> None:
    """Three days, in which a bus reports every few minutes and a card is used about five times."""
    days, vehicles = 3 * 86_400, max(2, boardings // 1700)

    def draw(salt: int, choices: int, of: ddf.Expr) -> ddf.Expr:
        mixed = (of * 48271 + salt * 7919) % 2147483647
        return mixed * (mixed + salt) % 2147483629 % choices

    def event(salt: int, of: ddf.Expr) -> dict[str, ddf.Expr]:
        vehicle, seconds = draw(salt, vehicles, of), draw(salt + 1, days, of)
        time = ddf.lit(dt.datetime(2017, 4, 30)) + ddf.lit(dt.timedelta(seconds=1)) * seconds
        line = (vehicle % 250).cast(str).str.zfill(3)
        return {"line": line, "vehicle": "B" + vehicle.cast(str), "time": time.dt.strftime(TIME_FORMAT)}

    def coordinate(salt: int, start: float) -> ddf.Expr:
        value = start - 0.01 + draw(salt, int((SIDE + 0.02) * 10**6), col("id")) / 10**6
        return value.round(6).cast(str).str.replace(".", ",", literal=True)

    tap = col("id") - (col("id") % 50 == 1).cast(int)  # Some taps are recorded twice.
    card = draw(3, max(1, boardings // 5), tap).cast(str).str.zfill(10)
    ddf.range(boardings).select(card=card, **event(1, tap)).save.json(folder / "ticketing", mode="overwrite")
    reports = ddf.range(1700 * vehicles).select(
        **event(5, col("id")), lon=coordinate(7, WEST), lat=coordinate(8, SOUTH)
    )
    reports.save.json(folder / "gps", mode="overwrite")


def make_up_districts(folder: Path) -> None:
    rng = np.random.default_rng(0)
    city = shapely.box(WEST, SOUTH, WEST + SIDE, SOUTH + SIDE)
    centres = shapely.multipoints(rng.random((GRID * GRID, 2)) * SIDE + (WEST, SOUTH))
    cells = shapely.intersection(shapely.get_parts(shapely.voronoi_polygons(centres, extend_to=city)), city)
    codes = np.arange(len(cells)) + 4100
    names = np.array([f"São José {code}" for code in codes], dtype=object)
    pyogrio.raw.write(
        folder / "districts.shp",
        shapely.to_wkb(cells),
        [codes, names],
        ["code", "district"],
        geometry_type="Polygon",
        crs="EPSG:4326",
    )
    rows = [
        f"{code};{rng.integers(500, 90_000)};{rng.uniform(800, 9000):.2f}".replace(".", ",") for code in codes
    ]
    (folder / "census.csv").write_text("\n".join(["code;population;income", *rows, ""]))


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("folder", nargs="?", type=Path, default=Path("output/people-paths"))
    parser.add_argument(
        "--generate", type=int, default=20_000, metavar="BOARDINGS", help="boardings to make up"
    )
    arguments = parser.parse_args()
    folder = arguments.folder
    if not (folder / "ticketing").exists() and not (folder / "gps").exists():
        make_up_records(folder, arguments.generate)
    if not (folder / "districts.shp").exists() and not (folder / "census.csv").exists():
        make_up_districts(folder)

    people_paths(folder).save.parquet(folder / "paths", mode="overwrite")
    ddf.read.parquet(folder / "paths").show(5)


if __name__ == "__main__":
    main()
