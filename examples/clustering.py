"""Find the depots that deliveries gather around, with KMeans, and the stray deliveries, with DBSCAN.

python examples/clustering.py
DDF_BACKEND=dask python examples/clustering.py
"""

import numpy as np

import ddf_core as ddf
from ddf_core import col
from ddf_core.ml import DBSCAN, KMeans

DEPOTS = np.array([[10.0, 10.0], [40.0, 15.0], [25.0, 45.0]])


def deliveries(each: int = 3000, strays: int = 30) -> ddf.DDF:
    """Made-up addresses, in kilometres: most near a depot, and a few anywhere."""
    rng = np.random.default_rng(0)
    near = np.repeat(DEPOTS, each, axis=0) + rng.normal(0, 2, (each * len(DEPOTS), 2))
    east, north = np.vstack([near, rng.uniform(0, 60, (strays, 2))]).T
    return ddf.from_dict({"east": east, "north": north}).repartition(4)


def summary(addresses: ddf.DDF) -> ddf.DDF:
    """For each depot, its place and its number of deliveries, leaving out the strays."""
    place = ["east", "north"]
    zones = DBSCAN(features=place, prediction="zone", eps=1.5, min_samples=10).fit_transform(addresses)
    regular = zones.filter(col("zone") >= 0).cache()
    depots = KMeans(features=place, prediction="depot", n_clusters=3, random_state=0).fit(regular)
    return (
        depots.transform(regular)
        .group_by("depot")
        .agg(east=col("east").mean(), north=col("north").mean(), deliveries=ddf.count())
        .sort("north")
    )


if __name__ == "__main__":
    summary(deliveries()).show()
