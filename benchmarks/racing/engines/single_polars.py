"""Polars."""

import polars as pl

from racing.engines import base


def grouped(rows):
    return rows.group_by("key").agg(pl.col("b").sum(), pl.col("value").mean())


def banded(passengers):
    def applied(band):
        return lambda values: pl.Series(list(map(band, values.to_list())), dtype=pl.Int64)

    bands = (
        pl.col(name).map_batches(applied(band), pl.Int64, is_elementwise=True)
        for name, band in base.BANDS.items()
    )
    is_male = (pl.col("Sex") == "male").cast(pl.Int64)
    return passengers.drop(base.UNUSED).drop_nulls().with_columns(is_male, *bands)


class Polars(base.Engine):
    def save(self, frame, output):
        frame.sink_parquet(output / "0.parquet", compression="snappy", mkdir=True)

    def sort(self, data):
        return pl.scan_parquet(data / "wide").sort("a", "b", nulls_last=True)

    def distinct(self, table):
        return pl.scan_parquet(table).unique(["a", "b"])

    def group(self, data):
        return grouped(pl.scan_parquet(data / "wide"))

    def join(self, data):
        return pl.scan_parquet(data / "wide").join(pl.scan_parquet(data / "lookup"), on="key")

    def titanic(self, data):
        people = banded(pl.scan_csv(data / "passengers/*.csv")).collect(engine="streaming")
        ports, numbers = pl.Enum(people["Embarked"].unique().sort()), pl.col(base.SCALED)
        index = pl.col("Embarked").cast(ports).to_physical().cast(pl.Int64)
        return people.lazy().with_columns((numbers - numbers.mean()) / numbers.std(ddof=0), index)

    def people_paths(self, data):
        def timed(name):
            time = pl.col("time").str.to_datetime(base.TIME_FORMAT)
            return pl.scan_ndjson(data / name / "*.json*").with_columns(time, bin=time.dt.truncate("5m"))

        facts, locate = base.districts(data)
        degrees = pl.col("lon", "lat").str.replace(",", ".", literal=True).cast(pl.Float64)
        code = pl.map_batches(
            ["lon", "lat"], lambda point: pl.Series(locate(*point)), pl.Int64, is_elementwise=True
        )
        ends = pl.col(base.FACTS)
        return (
            timed("ticketing")
            .join(timed("gps").unique(base.BUS).select(*base.BUS, degrees), on=base.BUS)
            .with_columns(day=pl.col("time").dt.date())
            .filter(pl.len().over("card", "day") >= 2)
            .unique()
            .with_columns(code=code)
            .join(pl.from_pandas(facts).lazy(), on="code")
            .sort(base.IN_TIME)
            .group_by("card", "day")
            .agg(ends.first().name.prefix("origin_"), ends.last().name.prefix("destination_"))
            .sort("card", "day")
        )

    def open_tables(self, paths):
        self.tables = pl.SQLContext({name: pl.scan_parquet(path) for name, path in paths.items()})

    def sql(self, text):
        return self.tables.execute(text).collect(engine="streaming").to_arrow()
