"""Text features, against scikit-learn. Counts are equal, and weights agree to 1e-12."""

import numpy as np
import pyarrow as pa
from sklearn.feature_extraction import text

from ddf_core import ml
from ddf_core.testing.data import random_split
from ddf_core.testing.matrices import matrix_of, random_texts


def test_tfidf_of_text(strategy, rng):
    texts = random_texts(rng)
    frame = random_split(pa.table({"text": texts}), rng)
    mine, theirs = (
        ml.TfidfVectorizer(["text"], "v", min_df=2, max_df=0.3),
        text.TfidfVectorizer(min_df=2, max_df=0.3),
    )
    expected = theirs.fit_transform(texts).toarray()
    np.testing.assert_allclose(matrix_of(mine.fit_transform(frame), "v"), expected, atol=1e-12)
    assert mine.vocabulary_ == theirs.vocabulary_


def test_counts_of_tokens(tiny, rng):
    texts = random_texts(rng)
    steps = [ml.Tokenizer("t"), ml.RemoveStopWords("t"), ml.NGram("t", n=2), ml.CountVectorizer("t", "v")]
    result = ml.Pipeline(steps).fit_transform(random_split(pa.table({"t": texts}), rng))
    expected = text.CountVectorizer(stop_words="english", ngram_range=(2, 2)).fit_transform(texts)
    np.testing.assert_array_equal(matrix_of(result, "v"), expected.toarray())
    assert tiny.last_run.stages == 1
