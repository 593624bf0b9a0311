"""DuckDB."""

import duckdb
import pyarrow as pa

from racing.engines import base, sql


class DuckDb(base.Engine):
    def __init__(self, running):
        self.database = running.enter_context(duckdb.connect())
        for name, band in base.BANDS.items():
            self.define(f"{name}_band", _applied(band), "varchar" if name == "Name" else "double")
        self.define("locate", lambda lon, lat: pa.array(self.locate(lon, lat)), "double", "double")

    def define(self, name, function, *parameters):
        self.database.create_function(
            name, function, list(parameters), "bigint", type="arrow", side_effects=True
        )

    def save(self, text, output):
        output.mkdir()
        self.database.execute(f"set preserve_insertion_order = {'order by' in text}")
        self.database.sql(text).write_parquet(str(output / "0.parquet"), compression="snappy")

    def open_tables(self, paths):
        for name, path in paths.items():
            self.database.read_parquet(str(path)).create_view(name)

    def over(self, text, data, *names):
        self.open_tables({name: data / name / "*.parquet" for name in names})
        return text

    def sql(self, text):
        return self.database.sql(text).to_arrow_table()

    def sort(self, data):
        return self.over(sql.SORT, data, "wide")

    def distinct(self, table):
        return self.over(f"select distinct on (a, b) * from {table.name}", table.parent, table.name)

    def group(self, data):
        return self.over(sql.GROUP, data, "wide")

    def join(self, data):
        return self.over(sql.JOIN, data, "wide", "lookup")

    def titanic(self, data):
        self.database.read_csv(str(data / "passengers/*.csv")).create_view("passengers")
        bands = ", ".join(f"{name}_band({name}) as {name}" for name in base.BANDS)
        self.database.execute(f"""
            create or replace temporary table people as
            select * replace ({bands}, (Sex = 'male')::bigint as Sex)
            from (select * exclude ({", ".join(base.UNUSED)}) from passengers) where columns(*) is not null
        """)
        scaled = ", ".join(
            f"({name} - (select avg({name}) from people)) / (select stddev_pop({name}) from people) as {name}"
            for name in base.SCALED
        )
        ports = "(select list_sort(list(distinct Embarked)) from people)"
        return f"select * replace ({scaled}, list_position({ports}, Embarked) - 1 as Embarked) from people"

    def people_paths(self, data):
        def timed(name, *columns):
            types = dict.fromkeys(("line", "vehicle", "time", *columns), "varchar")
            rows = self.database.read_json(str(data / name / "*.json*"), columns=types)
            rows = rows.select(f"* replace (strptime(time, '{base.TIME_FORMAT}') as time)")
            rows.select("*, epoch_ms(time) // 300000 as bin").create_view(name)

        facts, self.locate = base.districts(data)
        self.database.register("districts", facts)
        timed("ticketing", "card")
        timed("gps", "lon", "lat")
        return f"""
            with tickets as (from ticketing), positions as (
                select distinct on (line, vehicle, bin) line, vehicle, bin,
                    replace(lon, ',', '.')::double as lon, replace(lat, ',', '.')::double as lat
                from gps
            ), placed as (select *, locate(lon, lat) as code from ({sql.BOARDINGS}))
            {sql.PATHS}
        """


def _applied(band):
    return lambda values: pa.array(list(map(band, values.to_numpy().tolist())), pa.int64())
