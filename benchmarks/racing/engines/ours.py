"""DDF, on the backend that DDF_BACKEND names."""

import sys
import warnings
from pathlib import Path

from tpch_queries import QUERIES

import ddf_core as ddf
from ddf_core import col, ml, when
from ddf_core.graph import Graph
from racing.engines import base

sys.path.append(str(Path(__file__).parents[3] / "examples"))


class Ddf(base.Engine):
    def __init__(self, running, **settings):
        warnings.filterwarnings("ignore", message=".*did not converge in")
        self.session = running.enter_context(ddf.Session(**settings))

    def save(self, frame, output):
        frame.save.parquet(output)

    def sort(self, data):
        return ddf.read.parquet(data / "wide").sort("a", "b")

    def distinct(self, table):
        return ddf.read.parquet(table).distinct("a", "b")

    def group(self, data):
        return (
            ddf.read.parquet(data / "wide").group_by("key").agg(b=col("b").sum(), value=col("value").mean())
        )

    def join(self, data):
        return ddf.read.parquet(data / "wide").join(ddf.read.parquet(data / "lookup"), on="key")

    def titanic(self, data):
        people = (
            ddf.read.csv(data / "passengers")
            .drop(*base.UNUSED)
            .dropna()
            .with_columns(Sex=when(col("Sex") == "male").then(1).otherwise(0))
            .with_columns(**{name: ddf.udf("int64")(band)(col(name)) for name, band in base.BANDS.items()})
            .cache()
        )
        people = ml.StringIndexer(columns=["Embarked"]).fit_transform(people)
        return ml.StandardScaler(columns=base.SCALED).fit_transform(people)

    def people_paths(self, data):
        from people_paths import people_paths

        return people_paths(data)

    def pagerank(self, links):
        ranks = Graph(ddf.read.parquet(links)).pagerank(base.DAMPING, max_iter=base.RANK_ROUNDS, tol=0)
        return ranks.sort("rank", descending=True).limit(base.TOP).to_dict()["id"]

    def open_tables(self, paths):
        return {name: ddf.read.parquet(path) for name, path in paths.items()}

    def query(self, tables, number):
        return QUERIES[number](tables.__getitem__).to_arrow()

    def load_points(self, folder):
        points = ddf.read.parquet(folder).cache()
        points.count()
        return points

    def kmeans(self, points):
        options = {"n_clusters": base.CLUSTERS, "max_iter": base.ROUNDS, "tol": 0, "random_state": 0}
        return ml.KMeans(points.columns[:-1], **options).fit(points).cluster_centers_

    def svm(self, points):
        return base.weights_of(ml.LinearSVC(points.columns[:-1], "label", loss="hinge").fit(points))

    def logistic(self, points):
        return base.weights_of(ml.LogisticRegression(points.columns[:-1], "label").fit(points))


class OnPlainDask(Ddf):
    def __init__(self, running):
        from racing.engines.dask_dataframe import plain_cluster

        super().__init__(running, address=plain_cluster(running).scheduler_address)
