"""Daft, on its Ray runner."""

import daft
import ray
from daft import DataType, Series, Window, col
from daft import functions as f

from racing.engines import base


class Daft(base.Engine):
    def __init__(self, running):
        ray.init(address="local", include_dashboard=False, log_to_driver=False)
        running.callback(ray.shutdown)
        daft.set_runner_ray()
        daft.set_execution_config(enable_scan_task_split_and_merge=True)

    def save(self, frame, output):
        frame.write_parquet(str(output), compression="snappy")

    def read(self, folder):
        return daft.read_parquet(f"{folder}/*.parquet")

    def sort(self, data):
        return self.read(data / "wide").sort(["a", "b"])

    def distinct(self, table):
        return self.read(table).distinct("a", "b")

    def group(self, data):
        return self.read(data / "wide").groupby("key").agg(col("b").sum(), col("value").mean())

    def join(self, data):
        return self.read(data / "wide").join(self.read(data / "lookup"), on="key")

    def titanic(self, data):
        def applied(band):
            @daft.func.batch(return_dtype=DataType.int64())
            def each(values):
                return [band(value) for value in values.to_pylist()]

            return each

        rows = daft.read_csv(f"{data}/passengers/*.csv").exclude(*base.UNUSED).drop_null()
        bands = {name: applied(band)(col(name)) for name, band in base.BANDS.items()}
        is_male = (col("Sex") == "male").cast(DataType.int64())
        people = rows.where(col("Embarked") != "").with_columns({"Sex": is_male, **bands}).collect()
        ports = sorted(people.select("Embarked").distinct().to_pydict()["Embarked"])
        means = [col(name).mean().alias(f"mean {name}") for name in base.SCALED]
        [found] = people.agg(*means, *(col(name).stddev(ddof=0) for name in base.SCALED)).to_pylist()
        scaled = {name: (col(name) - found[f"mean {name}"]) / found[name] for name in base.SCALED}
        index = sum((col("Embarked") > port).cast(DataType.int64()) for port in ports)
        return people.with_columns({**scaled, "Embarked": index})

    def people_paths(self, data):
        def timed(name, *columns):
            schema = dict.fromkeys(("line", "vehicle", "time", *columns), DataType.string())
            rows = daft.read_json(f"{data / name}/*.json*", infer_schema=False, schema=schema)
            rows = rows.with_column("time", f.to_datetime(col("time"), base.TIME_FORMAT))
            return rows.with_column("bin", f.to_unix_epoch(col("time"), "s") // 300)

        facts, locate = base.districts(data)

        @daft.func.batch(return_dtype=DataType.int64())
        def code(lon, lat):
            return Series.from_numpy(locate(lon.to_arrow(), lat.to_arrow()))

        degrees = [f.replace(col(name), ",", ".").cast(DataType.float64()) for name in ("lon", "lat")]
        positions = timed("gps", "lon", "lat").select(*base.BUS, *degrees).distinct(*base.BUS)
        day = Window().partition_by("card", "day")
        placed = (
            timed("ticketing", "card")
            .join(positions, on=base.BUS)
            .with_column("day", f.date(col("time")))
            .with_column("boardings", col("card").count().over(day))
            .where(col("boardings") >= 2)
            .distinct()
            .with_column("code", code(col("lon"), col("lat")))
            .join(daft.from_pandas(facts), on="code")
        )
        in_time = day.order_by(*base.IN_TIME)
        whole_day = in_time.rows_between(Window.unbounded_preceding, Window.unbounded_following)
        ends = {f"destination_{fact}": col(fact).last_value().over(whole_day) for fact in base.FACTS}
        firsts = placed.with_columns({**ends, "place": f.row_number().over(in_time)}).where(col("place") == 1)
        origins = (col(fact).alias(f"origin_{fact}") for fact in base.FACTS)
        return firsts.select("card", "day", *origins, *ends).sort(["card", "day"])
