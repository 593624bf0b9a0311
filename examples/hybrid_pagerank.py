"""A graph phase, then a table phase: ten rounds of PageRank, then the top pages.

    python examples/hybrid_pagerank.py [EDGES.parquet] [--hand-over cache://ranks | FOLDER]

The ranks pass between the phases through one URI, and nothing else changes with it. Given no input, it
makes up a graph.
"""

import argparse

import ddf_core as ddf
from ddf_core import col
from ddf_core.graph import Graph


def rank_pages(links: ddf.DDF, hand_over: str) -> None:
    Graph(links).pagerank(max_iter=10, tol=0).save.parquet(hand_over, mode="overwrite")


def top_pages(hand_over: str, count: int = 10) -> ddf.DDF:
    return ddf.read.parquet(hand_over).sort("rank", "id", descending=[True, False]).limit(count)


def made_up_links(edges: int) -> ddf.DDF:
    """Ten links for each page, and a few pages that draw most of them."""

    def page(salt: int, skew: int) -> ddf.Expr:
        mixed = (col("id") * 48271 + salt) % 2147483647
        uniform = mixed * (mixed + salt) % 2147483629 / 2147483629
        return (uniform**skew * (edges // 10)).cast(int) * 7919 % (edges // 10)

    return ddf.range(edges).select(src=page(1, 2), dst=page(104729, 3))


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("input", nargs="?", help="Parquet with the columns src and dst")
    parser.add_argument("--hand-over", default="cache://ranks", metavar="URI")
    parser.add_argument("--generate", type=int, default=100_000, metavar="EDGES", help="edges to make up")
    arguments = parser.parse_args()
    links = ddf.read.parquet(arguments.input) if arguments.input else made_up_links(arguments.generate)
    rank_pages(links, arguments.hand_over)
    top_pages(arguments.hand_over).show()


if __name__ == "__main__":
    main()
