"""Dask DataFrame and Dask-ML."""

import dask
import dask.array
import dask.dataframe as dd
import distributed
import pandas as pd

from racing.engines import base

_SPLIT = 4 * base.CORES


def plain_cluster(running):
    threads = dict.fromkeys(("POLARS_MAX_THREADS", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1")
    options = {"threads_per_worker": 1, "dashboard_address": None, "env": threads}
    return running.enter_context(distributed.LocalCluster(n_workers=base.CORES, **options))


class DaskDataFrame(base.Engine):
    def __init__(self, running):
        running.enter_context(plain_cluster(running).get_client())

    def save(self, frame, output):
        frame.to_parquet(output, write_index=False, use_dictionary=False)

    def sort(self, data):
        return dd.read_parquet(data / "wide").sort_values(["a", "b"])

    def distinct(self, table):
        return dd.read_parquet(table).drop_duplicates(["a", "b"], split_out=_SPLIT)

    def group(self, data):
        groups = dd.read_parquet(data / "wide").groupby("key", dropna=False, sort=False)
        return groups.agg({"b": "sum", "value": "mean"}, split_out=_SPLIT).reset_index()

    def join(self, data):
        return dd.read_parquet(data / "wide").merge(dd.read_parquet(data / "lookup"), on="key")

    def titanic(self, data):
        rows = dd.read_csv(data / "passengers/*.csv", usecols=lambda name: name not in base.UNUSED).dropna()
        bands = {name: rows[name].map(band, meta=(name, "int64")) for name, band in base.BANDS.items()}
        people = rows.assign(Sex=(rows.Sex == "male").astype("int64"), **bands).persist()
        numbers = people[base.SCALED]
        ports, means, spreads = dask.compute(people.Embarked.unique(), numbers.mean(), numbers.std(ddof=0))
        indices = {port: index for index, port in enumerate(sorted(ports))}
        scaled = {name: (people[name] - means[name]) / spreads[name] for name in base.SCALED}
        return people.assign(**scaled, Embarked=people.Embarked.map(indices, meta=("Embarked", "int64")))

    def people_paths(self, data):
        def timed(name):
            rows = dd.read_json(data / name / "*.json*", lines=True, dtype=False, convert_dates=False)
            time = dd.to_datetime(rows.time, format=base.TIME_FORMAT)
            return rows.assign(time=time, bin=time.dt.floor("5min"))

        def paths(rows):
            rows = rows[rows.duplicated(["card", "day"], keep=False)].drop_duplicates()
            placed = rows.assign(code=locate(rows.lon, rows.lat)).merge(facts, on="code")
            days = placed.sort_values(base.IN_TIME).groupby(["card", "day"])[base.FACTS]
            ends = [days.first().add_prefix("origin_"), days.last().add_prefix("destination_")]
            return pd.concat(ends, axis=1).reset_index()

        facts, locate = base.districts(data)
        reports = timed("gps").drop(columns="time").drop_duplicates(base.BUS, split_out=_SPLIT)
        degrees = {name: reports[name].str.replace(",", ".").astype(float) for name in ("lon", "lat")}
        boardings = timed("ticketing").merge(reports.assign(**degrees), on=base.BUS)
        by_card = boardings.assign(day=boardings.time.dt.floor("D")).shuffle("card")
        # Sorting reads its input twice. Without the wait, it can deadlock with the scheduler's thread.
        unsorted = by_card.map_partitions(paths, meta=paths(by_card._meta)).persist()
        distributed.wait(unsorted)
        return unsorted.sort_values(["card", "day"])

    def load_points(self, folder):
        blocks = [dask.array.from_array(x, -1, name=False) for x, _ in base.matrices(folder)]
        points = (
            dask.array.concatenate(blocks).rechunk({0: -(-sum(map(len, blocks)) // base.CORES)}).persist()
        )
        distributed.wait(points)
        return points

    def kmeans(self, points):
        from dask_ml.cluster import KMeans

        start = {"init_max_iter": 2, "oversampling_factor": 2 * base.CLUSTERS}
        model = KMeans(base.CLUSTERS, max_iter=base.ROUNDS, tol=0, random_state=0, **start)
        return model.fit(points).cluster_centers_
