"""The hand-over through `cache://`, and word count as MapReduce.

python benchmarks/hybrid.py [--parts hand-over words]
"""

import argparse
import functools
import sys
import tempfile
from pathlib import Path

import numpy as np
import polars as pl
from harness import best_of, print_table

import ddf_core as ddf
from ddf_core import col
from ddf_core.dataflow import map_reduce

sys.path.append(str(Path(__file__).parents[1] / "examples"))
import hybrid_pagerank
import hybrid_pca


def hand_over(folder: Path, arguments: argparse.Namespace) -> None:
    """The hand-over alone is saving the first phase's finished rows and loading them into tasks again."""
    records, links = str(folder / "records"), folder / "hand-over-links"
    programs = {
        "PCA, logistic regression": lambda uri: (
            hybrid_pca.reduce_records(records, uri),
            hybrid_pca.train(uri),
        ),
        "PageRank, top-k": lambda uri: (
            hybrid_pagerank.rank_pages(ddf.read.parquet(links), uri),
            hybrid_pagerank.top_pages(uri).to_dict(),
        ),
    }

    def pass_on(rows: ddf.DDF, uri: str) -> None:
        rows.save.parquet(uri, mode="overwrite")
        ddf.read.parquet(uri).partition_sizes()

    def measured(name: str) -> list[object]:
        uris = str(folder / "hand-over"), "cache://hand-over"
        whole = [best_of(2, functools.partial(programs[name], uri)) for uri in uris]
        alone = [best_of(3, functools.partial(pass_on, ddf.read.parquet(uris[1]), uri)) for uri in uris]
        return [name, *alone, alone[0] / alone[1], *whole, whole[0] / whole[1]]

    with ddf.Session(arguments.backend):
        hybrid_pca.make_up_records(records, arguments.edges // 20)
        hybrid_pagerank.made_up_links(arguments.edges).save.parquet(links)
        header = [
            "Seconds",
            "Hand-over: Parquet",
            "cache://",
            "Gain",
            "Whole job: Parquet",
            "cache://",
            "Gain",
        ]
        print_table(header, map(measured, programs))


def words(folder: Path, arguments: argparse.Namespace) -> None:
    numbers = np.random.default_rng(0).zipf(1.2, (arguments.edges // 5, 10)) % 200_000
    text = pl.DataFrame(numbers).select(pl.concat_str("w" + pl.all().cast(pl.String), separator=" "))
    text.write_csv(folder / "text.txt", include_header=False)

    def split(lines: pl.DataFrame) -> pl.DataFrame:
        return lines.select(word=pl.col("value").str.split(" ").explode(), n=pl.lit(1, pl.Int64))

    def total(pairs: pl.DataFrame) -> pl.DataFrame:
        return pairs.group_by("word", maintain_order=True).sum()

    with ddf.Session(arguments.backend):
        lines = ddf.read.text(folder / "text.txt")
        jobs = {
            "operators": lines.select(word=col("value").str.split(" "))
            .explode("word")
            .group_by("word")
            .agg(n=ddf.count()),
            "map_reduce": map_reduce(lines, split, total, "word", total, format="polars"),
        }
        first, second = (job.sort("word").to_arrow() for job in jobs.values())
        if first != second:
            raise SystemExit("The two word counts disagree.")
        seconds = {name: best_of(3, job.to_polars) for name, job in jobs.items()}
    print_table(
        ["Word count", "Seconds", "Ratio"],
        ([n, time, time / seconds["operators"]] for n, time in seconds.items()),
    )


PARTS = {"hand-over": hand_over, "words": words}


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS))
    parser.add_argument("--edges", type=int, default=10_000_000, help="the other parts' sizes follow it")
    parser.add_argument("--backend", default="local")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        for part in arguments.parts:
            PARTS[part](Path(folder), arguments)


if __name__ == "__main__":
    main()
