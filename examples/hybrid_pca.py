"""Two learning phases: PCA, then ten rounds of logistic regression.

    python examples/hybrid_pca.py [RECORDS.txt] [--hand-over cache://reduced | FOLDER]

Each record is a line of a label and 100 floats, separated by spaces. The reduced rows pass between the
phases through one URI, and nothing else changes with it. Given no input, it makes up some records.
"""

import argparse

import numpy as np
import pyarrow as pa

import ddf_core as ddf
from ddf_core import col
from ddf_core.ml import PCA, LogisticRegression

FEATURES = [f"x{index}" for index in range(100)]


def reduce_records(path: str, hand_over: str) -> None:
    table = ddf.read.csv(path, sep=" ", header=False)
    records = table.rename(dict(zip(table.columns, ["label", *FEATURES], strict=True))).cache()
    reduced = PCA(columns=FEATURES, output="components", n_components=20).fit_transform(records)
    reduced.select("label", "components").save.parquet(hand_over, mode="overwrite")


def train(hand_over: str) -> LogisticRegression:
    return LogisticRegression(features="components", label="label", max_iter=10).fit(
        ddf.read.parquet(hand_over)
    )


def make_up_records(path: str, rows: int) -> None:
    """Two overlapping classes, which differ along a direction of high variance."""

    def records(part: pa.Table) -> dict[str, np.ndarray]:
        rng = np.random.default_rng(part["id"][0].as_py())
        labels = rng.integers(2, size=part.num_rows)
        values = rng.normal(size=(100, part.num_rows)) * np.linspace(3, 0.5, 100)[:, None]
        values[:10] += 2 * labels
        return {"label": labels, **dict(zip(FEATURES, values.round(5), strict=True))}

    schema = {"label": int, **dict.fromkeys(FEATURES, float)}
    made_up = ddf.range(rows, partitions=1 + rows // 100_000).map_partitions(records, schema, format="arrow")
    made_up.save.csv(path, mode="overwrite", sep=" ", header=False)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("input", nargs="?")
    parser.add_argument("--hand-over", default="cache://reduced", metavar="URI")
    parser.add_argument("--generate", type=int, default=5000, metavar="ROWS", help="records to make up")
    arguments = parser.parse_args()
    if arguments.input is None:
        make_up_records(path := "output/records", arguments.generate)
    reduce_records(arguments.input or path, arguments.hand_over)
    predicted = train(arguments.hand_over).transform(ddf.read.parquet(arguments.hand_over))
    predicted.agg(accuracy=(col("prediction") == col("label")).mean()).show()


if __name__ == "__main__":
    main()
