"""Options and refusals of the text transformers."""

import numpy as np
import pyarrow as pa
import pytest
from sklearn.feature_extraction import text

import ddf_core as ddf
from ddf_core import ml
from ddf_core.testing.data import parts, random_split
from ddf_core.testing.matrices import matrix_of, random_texts


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("CountVectorizer", {"binary": True, "lowercase": False, "min_df": 0.05, "max_df": 30}),
        ("CountVectorizer", {"token_pattern": r"\S+", "stop_words": ["the", "w1"], "ngram_range": (1, 3)}),
        ("TfidfVectorizer", {"norm": "l1", "sublinear_tf": True, "stop_words": "english"}),
        ("TfidfVectorizer", {"norm": None, "smooth_idf": False, "ngram_range": (2, 2)}),
        ("TfidfVectorizer", {"use_idf": False, "binary": True}),
    ],
)
def test_vectorizers_on_new_text(name, options, rng, tmp_path):
    seen, new = random_texts(rng), [*random_texts(rng), "unheard of"]
    theirs = getattr(text, name)(**options).fit(seen)
    getattr(ml, name)("t", "v", **options).fit(random_split(pa.table({"t": seen}), rng)).save(tmp_path)
    mine = ml.load(tmp_path)
    assert mine.vocabulary_ == theirs.vocabulary_
    result = mine.transform(random_split(pa.table({"t": new}), rng))
    np.testing.assert_allclose(matrix_of(result, "v"), theirs.transform(new).toarray(), atol=1e-12)


def test_max_features_breaks_ties_by_term_and_a_new_fit_replaces_the_vocabulary():
    vectorizer = ml.CountVectorizer("x", "v", max_features=2)
    assert vectorizer.fit(parts(["zz zz cc"], ["bb dd"])).vocabulary_ == {"bb": 0, "zz": 1}
    assert vectorizer.fit(parts(["new"])).vocabulary_ == {"new": 0}


def test_batches_without_any_token():
    frame = parts([""], ["a b", "the"], ["one cat sat"])
    steps = [ml.Tokenizer("x"), ml.RemoveStopWords("x", stop_words=["THE"]), ml.NGram("x", n=3)]
    result = ml.Pipeline([*steps, ml.TfidfVectorizer("x", "v")]).fit_transform(frame)
    assert result.to_dict()["x"] == [[], [], [], ["one cat sat"]]
    assert matrix_of(result, "v").tolist() == [[0], [0], [0], [1]]


@pytest.mark.parametrize(
    ("transformer", "frame", "message"),
    [
        (ml.Tokenizer("x"), parts(["aa", None]), "'x' holds a null"),
        (ml.NGram("x"), parts([["aa", None]]), "'x' holds a null"),
        (ml.CountVectorizer("x", "v"), parts([["aa"], None]), "'x' holds a null"),
        (ml.CountVectorizer("x", "v"), parts(["aa"]).limit(0), "'x' holds no values"),
        (ml.CountVectorizer("x", "v", min_df=2), parts(["aa"]), "'x' has no terms"),
        (ml.CountVectorizer("x", "v"), parts([1]), "not text or a list"),
        (ml.RemoveStopWords("x"), parts(["aa"]), "Use Tokenizer first"),
    ],
)
def test_bad_columns(transformer, frame, message):
    with pytest.raises(ddf.DDFError, match=message):
        transformer.fit_transform(frame).to_arrow()


@pytest.mark.parametrize(
    "options",
    [
        {"token_pattern": "("},
        {"token_pattern": "a(b)"},
        {"stop_words": "latin"},
        {"max_df": 1.5},
        {"ngram_range": (2, 1)},
    ],
)
def test_bad_options(options):
    with pytest.raises(ddf.PlanError):
        ml.TfidfVectorizer("x", "v", **options)
