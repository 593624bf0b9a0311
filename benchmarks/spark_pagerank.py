"""Ten rounds of PageRank and the top ten in Spark DataFrames. Prints the seconds and the ids as JSON."""

import json
import os
import sys
import time

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as f


def top_pages(links: DataFrame) -> list[int]:
    links = links.repartition("src").cache()
    ids = links.select(f.col("src").alias("id")).union(links.select("dst")).distinct()
    degrees = links.groupBy(f.col("src").alias("id")).agg(f.count("*").alias("out"))
    pages = ids.join(degrees, "id", "left").cache()
    size = pages.count()
    ranks = pages.withColumn("rank", f.lit(1 / size))
    for _ in range(10):
        stranded = ranks.filter(f.col("out").isNull()).agg(f.sum("rank")).first()[0] or 0
        shares = ranks.select(f.col("id").alias("src"), (f.col("rank") / f.col("out")).alias("share"))
        received = (
            links.join(shares, "src").groupBy(f.col("dst").alias("id")).agg(f.sum("share").alias("sum"))
        )
        rank = 0.85 * f.coalesce("sum", f.lit(0)) + (0.15 + 0.85 * stranded) / size
        ranks = pages.join(received, "id", "left").select("id", "out", rank.alias("rank")).localCheckpoint()
    return [row.id for row in ranks.orderBy(f.desc("rank")).limit(10).collect()]


def main() -> None:
    cores = len(os.sched_getaffinity(0))
    settings = {
        "spark.driver.memory": "8g",
        "spark.sql.shuffle.partitions": 2 * cores,
        "spark.ui.enabled": False,
    }
    spark = SparkSession.builder.master(f"local[{cores}]").config(map=settings).getOrCreate()
    top_pages(spark.read.parquet(sys.argv[1]).limit(100_000))  # Warms the JVM.
    started = time.perf_counter()
    top = top_pages(spark.read.parquet(sys.argv[1]))
    print(json.dumps([time.perf_counter() - started, top]))


if __name__ == "__main__":
    main()
