"""One engine's fits for ml_models.py, in a process of its own. Only that engine has to be installed.

    python benchmarks/ml_engines.py ENGINE FOLDER WIDTH REPEATS RESULT.json MODEL...

An engine loads the Parquet files into its own form in memory, and gives a function for each model. That
returns the rounds and the model: k-means' centres, or a classifier's weights and then its intercept.
"""

import json
import os
import re
import sys
import time
import warnings
from pathlib import Path

import numpy as np
from harness import best_of

CLUSTERS, ROUNDS = 8, 20


def load_ddf(folder, names, cache=True):
    import ddf_core as ddf
    from ddf_core import ml

    frame = ddf.read.parquet(folder).select(*names, "label")
    if cache:
        frame.cache().count()

    def k_means():
        model = ml.KMeans(names, n_clusters=CLUSTERS, max_iter=ROUNDS, tol=0, random_state=0).fit(frame)
        return model.n_iter_, model.cluster_centers_

    def linear(model):
        return model.fit(frame).n_iter_, np.append(model.coef_, model.intercept_)

    return {
        "KMeans": k_means,
        "LogisticRegression": lambda: linear(ml.LogisticRegression(names, "label")),
        "LinearSVC": lambda: linear(ml.LinearSVC(names, "label", loss="hinge")),
        "LinearSVC-squared": lambda: linear(ml.LinearSVC(names, "label")),
    }


def read_matrices(folder, names):
    import pyarrow.parquet as pq

    for path in sorted(Path(folder).glob("*.parquet")):
        table = pq.read_table(path)
        yield np.column_stack([table[name].to_numpy() for name in names]), table["label"].to_numpy()


def load_scikit_learn(folder, names):
    from sklearn import cluster, linear_model

    x, y = map(np.concatenate, zip(*read_matrices(folder, names), strict=True))

    def k_means():
        model = cluster.KMeans(CLUSTERS, max_iter=ROUNDS, tol=0, random_state=0).fit(x)
        return model.n_iter_, model.cluster_centers_

    def logistic():
        model = linear_model.LogisticRegression().fit(x, y)
        return model.n_iter_[0], np.append(model.coef_, model.intercept_)

    return {"KMeans": k_means, "LogisticRegression": logistic}


def load_dask_ml(folder, names):
    import dask.array
    from dask_ml import cluster

    x = dask.array.concatenate(
        [dask.array.from_array(x, -1, name=False) for x, _ in read_matrices(folder, names)]
    )
    x = x.persist()

    def k_means():
        # Two rounds of k-means||, as in Spark. Its default takes about ten times as many.
        model = cluster.KMeans(CLUSTERS, max_iter=ROUNDS, tol=0, init_max_iter=2, random_state=0).fit(x)
        return model.n_iter_, model.cluster_centers_

    return {"KMeans": k_means}


def load_spark(folder, names):
    from pyspark.ml import classification, clustering, feature
    from pyspark.sql import SparkSession

    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") * 2 // 3
    options = {
        "spark.driver.memory": f"{memory // 2**20}m",
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.driver.host": "127.0.0.1",
        "spark.memory.fraction": "0.8",
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
    }
    spark = SparkSession.builder.master("local[*]").config(map=options).getOrCreate()
    spark.sparkContext.setLogLevel("ERROR")
    assemble = feature.VectorAssembler(inputCols=names, outputCol="features")
    frame = assemble.transform(spark.read.parquet(str(folder))).select("features", "label").cache()
    penalty = {"regParam": 1 / frame.count(), "standardization": False}

    def k_means():
        model = clustering.KMeans(k=CLUSTERS, maxIter=ROUNDS, tol=0, seed=0).fit(frame)
        return model.summary.numIter, np.array(model.clusterCenters())

    def linear(estimator):
        model = estimator(**penalty).fit(frame)
        summary = model.summary() if callable(model.summary) else model.summary
        return summary.totalIterations, np.append(model.coefficients.toArray(), model.intercept)

    return {
        "KMeans": k_means,
        "LogisticRegression": lambda: linear(classification.LogisticRegression),
        "LinearSVC": lambda: linear(classification.LinearSVC),
    }


ENGINES = {
    "ddf": load_ddf,
    "ddf-uncached": lambda folder, names: load_ddf(folder, names, cache=False),
    "scikit-learn": load_scikit_learn,
    "dask-ml": load_dask_ml,
    "spark": load_spark,
}


def peak_bytes():
    """Of this process's resident memory, mapped files included. Linux only."""
    return 1024 * int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1])


def main(engine, folder, width, repeats, result, *models):
    warnings.filterwarnings("ignore", message=".*did not converge in 20 rounds")
    names = [f"f{index}" for index in range(int(width))]
    warm_up = ENGINES[engine](Path(folder, "warm-up"), names)
    models = [name for name in models if name in warm_up]
    for name in models:
        warm_up[name]()
    idle, started = peak_bytes(), time.perf_counter()
    fits = ENGINES[engine](Path(folder, "data"), names) if models else {}
    load, found = time.perf_counter() - started, {}
    for name in models:
        outcomes = []
        seconds = best_of(int(repeats), lambda: outcomes.append(fits[name]()))  # noqa: B023
        rounds, model = outcomes[-1]
        found[name] = {"load": load, "fit": seconds, "rounds": int(rounds), "model": model.tolist()}
        found[name] |= {"idle": idle, "peak": peak_bytes()}
    Path(result).write_text(json.dumps(found))


if __name__ == "__main__":
    main(*sys.argv[1:])
