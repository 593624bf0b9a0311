"""Transformers, patterns, metrics and composition, beside scikit-learn and mlxtend.

    python benchmarks/ml_features.py [--scale FRACTION] [--cases StandardScaler ...]

Each side starts from its own form of the data in memory, fits, and leaves its whole result in memory: for
DDF, as cached partitions. DDF_BACKEND picks the backend.
"""

import argparse
import functools
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import polars as pl
from harness import best_of, print_table
from mlxtend import frequent_patterns
from mlxtend.preprocessing import TransactionEncoder
from sklearn import linear_model, metrics, model_selection, pipeline, preprocessing
from sklearn.feature_extraction import text
from sklearn.utils import check_array

import ddf_core as ddf
from ddf_core import ml

NAMES = [f"x{index}" for index in range(10)]
SMALL_SHARE = 0.01
SUPPORT, CONFIDENCE = 0.002, 0.3
ALPHAS = {"alpha": [0.1, 10.0]}


class Numbers:
    """Ten features, as columns and as one vector, with a category, labels and predictions."""

    rows = 2_000_000

    def __init__(self, rows: int, rng: np.random.Generator) -> None:
        self.x = rng.normal(size=(rows, len(NAMES)))
        self.y = self.x.sum(axis=1) + rng.normal(size=rows)
        self.guess = self.y + rng.normal(size=rows)
        self.names = np.array([f"kind {index}" for index in range(100)], dtype=object)
        self.codes = rng.integers(len(self.names), size=rows)
        self.words = self.names[self.codes]
        self.classes = self.codes % 5
        self.guessed_classes = (self.classes + (self.x[:, 0] > 1)) % 5
        self.model = linear_model.Ridge().fit(self.x[:1000], self.y[:1000])
        self.columns = dict(zip(NAMES, self.x.T.copy(), strict=True))
        others = {
            "v": self.x,
            "y": self.y,
            "guess": self.guess,
            "code": self.codes,
            "word": self.words.tolist(),
        }
        labels = {
            "class": self.classes,
            "guessed": self.guessed_classes,
            "up": self.y > 0,
            "rose": self.guess > 0,
        }
        self.frame = ddf.from_arrow(pl.DataFrame(self.columns | others | labels))


class Texts:
    """Forty words each, of a Zipf distribution."""

    rows = 50_000

    def __init__(self, rows: int, rng: np.random.Generator) -> None:
        words = pl.Series(
            [*sorted(text.ENGLISH_STOP_WORDS)[:20], *(f"Word{index}" for index in range(50_000))]
        )
        tokens = words.gather(rng.zipf(1.2, rows * 40) % words.len()).reshape((rows, 40)).arr.to_list()
        self.tokens, self.texts = tokens.to_list(), tokens.list.join(" ").to_list()
        self.frame = ddf.from_arrow(pl.DataFrame({"text": self.texts, "tokens": tokens}))


class Baskets:
    """About ten of 500 items each, of skewed frequency."""

    rows = 50_000

    def __init__(self, rows: int, rng: np.random.Generator) -> None:
        items = (500 * rng.random(rows * 10) ** 3).astype(int)
        self.baskets = [
            each.tolist() for each in np.split(items, np.sort(rng.integers(len(items), size=rows - 1)))
        ]
        self.table = pd.DataFrame(TransactionEncoder().fit_transform(self.baskets))
        self.frame = ddf.from_arrow(pl.DataFrame({"items": pl.Series(self.baskets, dtype=pl.List(pl.Int64))}))
        # Few baskets would make every pair in them frequent.
        self.support = max(SUPPORT, 10 / rows)

    @functools.cached_property
    def itemsets(self) -> tuple[ddf.DDF, pd.DataFrame]:
        frame = ml.FPGrowth(min_support=self.support).fit(self.frame).frequent_itemsets_
        found = frame.to_dict()
        return frame, pd.DataFrame({"support": found["support"], "itemsets": map(frozenset, found["items"])})


@dataclass(frozen=True)
class Case:
    data: type
    mine: Callable[[Any], object]
    theirs: Callable[[Any], object]


def compute(frame: ddf.DDF) -> None:
    frame.cache().count()
    frame.unpersist()


def transforming(data: type, estimator: Any, inputs: list[str], theirs: Callable[[Any], object]) -> Case:
    return Case(data, lambda d: compute(estimator.fit_transform(d.frame.select(inputs))), theirs)


def scaling(name: str) -> Case:
    theirs = getattr(preprocessing, name)()
    return transforming(Numbers, getattr(ml, name)(NAMES), NAMES, lambda d: theirs.fit_transform(d.x))


def analyzing(estimator: Any, **options: Any) -> Case:
    """scikit-learn has these steps only inside its vectorizers' analyzer."""
    with warnings.catch_warnings(action="ignore"):  # It checks its stop words by tokenizing them as text.
        analyze = text.CountVectorizer(**options).build_analyzer()
    if options:
        return transforming(Texts, estimator, ["tokens"], lambda d: list(map(analyze, d.tokens)))
    return transforming(Texts, estimator, ["text"], lambda d: list(map(analyze, d.texts)))


def vectorizing(name: str) -> Case:
    theirs = getattr(text, name)()
    return transforming(
        Texts, getattr(ml, name)("text", "v"), ["text"], lambda d: theirs.fit_transform(d.texts)
    )


def measuring(mine: Any, theirs: Callable[[Any], object]) -> Case:
    return Case(Numbers, lambda d: mine.evaluate(d.frame), theirs)


AS_GIVEN = {"tokenizer": lambda tokens: tokens, "lowercase": False, "token_pattern": None}
CASES = {
    **{name: scaling(name) for name in ("StandardScaler", "MinMaxScaler", "MaxAbsScaler", "Binarizer")},
    "StringIndexer": transforming(
        Numbers,
        ml.StringIndexer("word"),
        ["word"],
        lambda d: preprocessing.LabelEncoder().fit_transform(d.words),
    ),
    "IndexToString": Case(
        Numbers,
        lambda d: compute(
            ml.IndexToString("code", categories=d.names.tolist()).transform(d.frame.select("code"))
        ),
        lambda d: preprocessing.LabelEncoder().fit(d.names).inverse_transform(d.codes),
    ),
    "OneHotEncoder": transforming(
        Numbers,
        ml.OneHotEncoder("word", "v"),
        ["word"],
        lambda d: preprocessing.OneHotEncoder().fit_transform(d.words[:, None]),
    ),
    "PolynomialExpansion": transforming(
        Numbers,
        ml.PolynomialExpansion(NAMES[:5], "v"),
        NAMES[:5],
        lambda d: preprocessing.PolynomialFeatures().fit_transform(d.x[:, :5]),
    ),
    "VectorAssembler": transforming(
        Numbers,
        ml.VectorAssembler(NAMES, "v"),
        NAMES,
        lambda d: check_array(np.column_stack([*d.columns.values()])),
    ),
    "VectorSlicer": transforming(
        Numbers, ml.VectorSlicer("v", "v", indices=[7, 0, 3]), ["v"], lambda d: check_array(d.x)[:, [7, 0, 3]]
    ),
    "RegressionMetrics": measuring(
        ml.RegressionMetrics("y", "guess"),
        lambda d: [
            f(d.y, d.guess)
            for f in (metrics.mean_squared_error, metrics.mean_absolute_error, metrics.r2_score)
        ],
    ),
    "MulticlassMetrics": measuring(
        ml.MulticlassMetrics("class", "guessed"),
        lambda d: metrics.precision_recall_fscore_support(d.classes, d.guessed_classes),
    ),
    "BinaryClassificationMetrics": measuring(
        ml.BinaryClassificationMetrics("up", "rose", "guess"),
        lambda d: metrics.roc_auc_score(d.y > 0, d.guess),
    ),
    "Pipeline": transforming(
        Numbers,
        ml.Pipeline([ml.StandardScaler(NAMES), ml.Ridge(NAMES, "y")]),
        [*NAMES, "y"],
        lambda d: (
            pipeline.make_pipeline(preprocessing.StandardScaler(), linear_model.Ridge())
            .fit(d.x, d.y)
            .predict(d.x)
        ),
    ),
    "CrossValidator": Case(
        Numbers,
        lambda d: ml.CrossValidator(ml.Ridge(NAMES, "y"), ALPHAS, cv=3).fit(d.frame.select(*NAMES, "y")),
        lambda d: model_selection.GridSearchCV(linear_model.Ridge(), ALPHAS, cv=3).fit(d.x, d.y),
    ),
    "Predictor": Case(
        Numbers,
        lambda d: compute(ml.Predictor(d.model, NAMES).transform(d.frame).select("prediction")),
        lambda d: d.model.predict(np.column_stack([*d.columns.values()])),
    ),
    "Tokenizer": analyzing(ml.Tokenizer("text")),
    "RemoveStopWords": analyzing(
        ml.RemoveStopWords("tokens", case_sensitive=True), stop_words="english", **AS_GIVEN
    ),
    "NGram": analyzing(ml.NGram("tokens"), ngram_range=(2, 2), **AS_GIVEN),
    **{name: vectorizing(name) for name in ("CountVectorizer", "TfidfVectorizer")},
    "FPGrowth": Case(
        Baskets,
        lambda d: ml.FPGrowth(min_support=d.support).fit(d.frame),
        lambda d: frequent_patterns.fpgrowth(d.table, d.support),
    ),
    "AssociationRules": Case(
        Baskets,
        lambda d: compute(ml.AssociationRules(min_confidence=CONFIDENCE).fit(d.itemsets[0]).rules_),
        lambda d: frequent_patterns.association_rules(d.itemsets[1], min_threshold=CONFIDENCE),
    ),
}


def measure(names: list[str], scale: float, repeats: int) -> Iterator[list[object]]:
    @functools.lru_cache(maxsize=2)
    def made(data: Any, rows: int) -> Any:
        return data(rows, np.random.default_rng(0))

    for name in names:
        case, row = CASES[name], [name]
        for share in (SMALL_SHARE, 1):
            rows = int(case.data.rows * scale * share)
            mine, theirs = (
                best_of(repeats, functools.partial(f, made(case.data, rows)))
                for f in (case.mine, case.theirs)
            )
            row += [f"{rows:,}", mine, theirs, mine / theirs]
        yield row


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--scale", type=float, default=1.0, help="multiplies the numbers of rows")
    parser.add_argument("--repeats", type=int, default=2)
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES))
    arguments = parser.parse_args()
    sizes = [
        title for size in ("Small", "Large") for title in (f"{size}: rows", "DDF, s", "Peer, s", "DDF / peer")
    ]
    print_table(["Estimator", *sizes], measure(arguments.cases, arguments.scale, arguments.repeats))


if __name__ == "__main__":
    main()
