"""Spark, and Sail through the same client."""

import os
import tempfile

import numpy as np
import pandas as pd
from pyspark.sql import SparkSession
from pyspark.sql import functions as f

from racing.course import ORDERS
from racing.engines import base, sql

_PASSENGERS = (
    "PassengerId long, Survived long, Pclass long, Name string, Sex string, Age double, SibSp long, "
    "Parch long, Ticket string, Fare double, Cabin string, Embarked string"
)


class Spark(base.Engine):
    def __init__(self, running):
        settings = {
            "spark.driver.memory": f"{base.MEMORY // 2**21}m",
            "spark.driver.extraJavaOptions": "-XX:+UseParallelGC",
            "spark.driver.bindAddress": "127.0.0.1",
            "spark.driver.host": "127.0.0.1",
            "spark.local.dir": tempfile.gettempdir(),
            "spark.shuffle.compress": "false",
            "spark.sql.shuffle.partitions": 2 * base.CORES,
            "spark.sql.join.preferSortMergeJoin": "false",
            "spark.sql.autoBroadcastJoinThreshold": "64m",
            "spark.sql.session.timeZone": "UTC",
            "spark.hadoop.parquet.enable.dictionary": "false",
            "spark.ui.enabled": "false",
            "spark.ui.showConsoleProgress": "false",
        }
        self.spark = SparkSession.builder.master("local[*]").config(map=settings).getOrCreate()
        self.cached = []
        running.callback(self.spark.stop)

    def keep(self, frame):
        self.cached.append(frame.cache())
        return frame

    def forget(self):
        while self.cached:
            self.cached.pop().unpersist(blocking=True)

    def save(self, frame, output):
        frame.write.parquet(str(output), compression="snappy")

    def read(self, path):
        return self.spark.read.parquet(str(path))

    def over(self, text, **tables):
        for name, table in tables.items():
            table.createOrReplaceTempView(name)
        return self.spark.sql(text)

    def sort(self, data):
        return self.over(sql.SORT, wide=self.read(data / "wide"))

    def distinct(self, table):
        return self.one_for_each(self.read(table), ["a", "b"])

    def group(self, data):
        return self.over(sql.GROUP, wide=self.read(data / "wide"))

    def join(self, data):
        return self.over(sql.JOIN, wide=self.read(data / "wide"), lookup=self.read(data / "lookup"))

    def titanic(self, data):
        rows = self.spark.read.csv(str(data / "passengers"), _PASSENGERS, header=True, escape='"')
        bands = {name: f.udf(band, "long", useArrow=True)(name) for name, band in base.BANDS.items()}
        is_male = (f.col("Sex") == "male").cast("long")
        people = self.keep(rows.drop(*base.UNUSED).dropna().withColumns({"Sex": is_male, **bands}))
        moments = [moment(name) for name in base.SCALED for moment in (f.mean, f.stddev_pop)]
        ports, *found = people.agg(f.collect_set("Embarked"), *moments).first()
        scaled = {
            name: (f.col(name) - mean) / spread
            for name, mean, spread in zip(base.SCALED, found[::2], found[1::2], strict=True)
        }
        indices = (f.when(f.col("Embarked") == port, index) for index, port in enumerate(sorted(ports)))
        return people.withColumns({**scaled, "Embarked": f.coalesce(*indices).cast("long")})

    def people_paths(self, data):
        def timed(name, *columns):
            schema = ", ".join(f"{column} string" for column in ("line", "vehicle", "time", *columns))
            rows = self.spark.read.schema(schema).json(str(data / name))
            rows = rows.withColumn("time", f.to_timestamp("time", "dd/MM/yyyy HH:mm:ss"))
            return rows.withColumn("bin", f.floor(f.unix_seconds("time") / 300))

        facts, locate = base.districts(data)
        degrees = [
            f.replace(name, f.lit(","), f.lit(".")).cast("double").alias(name) for name in ("lon", "lat")
        ]
        positions = self.one_for_each(timed("gps", "lon", "lat").select(*base.BUS, *degrees), base.BUS)
        boardings = self.over(sql.BOARDINGS, tickets=timed("ticketing", "card"), positions=positions)
        code = f.pandas_udf(lambda lon, lat: pd.Series(locate(lon, lat)), "long").asNondeterministic()
        placed = boardings.withColumn("code", code("lon", "lat"))
        return self.over(sql.PATHS, placed=placed, districts=self.spark.createDataFrame(facts))

    def one_for_each(self, rows, keys):
        return rows.dropDuplicates(keys)

    def pagerank(self, links):
        links = self.keep(self.read(links).repartition("src"))
        ids = links.select(f.col("src").alias("id")).union(links.select("dst")).distinct()
        degrees = links.groupBy(f.col("src").alias("id")).agg(f.count("*").alias("out"))
        pages = ids.join(degrees, "id", "left").localCheckpoint()
        size = pages.count()
        ranks = pages.withColumn("rank", f.lit(1 / size))
        for _ in range(base.RANK_ROUNDS):
            stranded = ranks.filter(f.col("out").isNull()).agg(f.sum("rank")).first()[0] or 0
            shares = ranks.select(f.col("id").alias("src"), (f.col("rank") / f.col("out")).alias("share"))
            sums = (
                links.join(shares, "src").groupBy(f.col("dst").alias("id")).agg(f.sum("share").alias("sum"))
            )
            rank = base.DAMPING * (f.coalesce("sum", f.lit(0)) + stranded / size) + (1 - base.DAMPING) / size
            ranks = pages.join(sums, "id", "left").select("id", "out", rank.alias("rank")).localCheckpoint()
        return [row.id for row in ranks.orderBy(f.desc("rank")).limit(base.TOP).collect()]

    def open_tables(self, paths):
        for name, path in paths.items():
            self.read(path).createOrReplaceTempView(name)

    def sql(self, text):
        return self.spark.sql(text).toArrow()

    def load_points(self, folder):
        from pyspark.ml.feature import VectorAssembler

        self.spark.catalog.clearCache()
        assemble = VectorAssembler(inputCols=base.features_of(folder), outputCol="features")
        points = assemble.transform(self.read(folder)).select("features", "label").cache()
        self.penalty = {"regParam": 1 / points.count(), "standardization": False}
        return points

    def kmeans(self, points):
        from pyspark.ml.clustering import KMeans

        return KMeans(k=base.CLUSTERS, maxIter=base.ROUNDS, tol=0, seed=0).fit(points).clusterCenters()

    def linear(self, name, points):
        from pyspark.ml import classification

        model = getattr(classification, name)(**self.penalty).fit(points)
        return np.append(model.coefficients.toArray(), model.intercept)

    def svm(self, points):
        return self.linear("LinearSVC", points)

    def logistic(self, points):
        return self.linear("LogisticRegression", points)


class Sail(Spark):
    def __init__(self, running):
        settings = {
            "MODE": "local-cluster",
            "OPTIMIZER__ENABLE_JOIN_REORDER": "true",
            "CLUSTER__SHUFFLE_BACKEND__FLIGHT__COMPRESSION": "none",
            "EXECUTION__CHECKPOINT__PATH": f"file://{tempfile.gettempdir()}",
            "PARQUET__DICTIONARY_ENABLED": "false",
        }
        for name, value in settings.items():
            os.environ.setdefault(f"SAIL_{name}", value)
        from pysail.spark import SparkConnectServer

        server = SparkConnectServer("127.0.0.1", 0)
        server.start()
        running.callback(server.stop)
        self.spark = SparkSession.builder.remote("sc://{}:{}".format(*server.listening_address)).getOrCreate()
        self.spark.conf.set("spark.sql.session.timeZone", "UTC")
        self.cached = []
        running.callback(self.spark.stop)

    def prepared(self, workload, data, output):
        if workload not in ORDERS:
            return super().prepared(workload, data, output)
        return lambda: self.save_in_order(getattr(self, workload)(data), output)

    def save_in_order(self, frame, output):
        """Its writer deals batches out to four files in turn, except that each partition value gets one."""
        whole = frame.withColumn("part", f.lit(0))
        whole.write.parquet(str(output), partitionBy="part", compression="snappy")
        for path in list(output.glob("part=0/*")):
            path.rename(output / path.name)

    def keep(self, frame):
        return frame.localCheckpoint()  # Its `cache` does nothing.

    def one_for_each(self, rows, keys):
        others = (f.min_by(name, keys[-1]).alias(name) for name in rows.columns if name not in keys)
        return rows.groupBy(*keys).agg(*others)
