"""Tell the topic of a message from its words.

    python examples/text_classification.py [INPUT.csv] [--generate ROWS]

The input has the columns `text` and `topic`. Given none, it makes up some messages. Set DDF_BACKEND to run it
elsewhere.
"""

import argparse

import numpy as np

import ddf_core as ddf
from ddf_core.ml import (
    LogisticRegression,
    MulticlassMetrics,
    Pipeline,
    RemoveStopWords,
    TfidfVectorizer,
    Tokenizer,
)

TOPICS = {
    "cooking": ["oven", "butter", "simmer", "garlic", "dough"],
    "sailing": ["keel", "harbour", "tide", "mast", "anchor"],
    "astronomy": ["orbit", "comet", "nebula", "eclipse", "telescope"],
}
COMMON = ["the", "a", "and", "of", "We", "today", "saw", "made", "long", "good", "night", "again"]


def made_up_messages(rows: int) -> ddf.DDF:
    """Mostly common words, some of the message's topic, and a few of any topic."""
    rng = np.random.default_rng(0)
    strays = [word for words in TOPICS.values() for word in words]
    topics = rng.choice(list(TOPICS), rows).tolist()
    texts = [" ".join(rng.choice(3 * COMMON + 4 * TOPICS[topic] + strays, 16)) + "." for topic in topics]
    return ddf.from_dict({"text": texts, "topic": topics})


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("input", nargs="?")
    parser.add_argument("--generate", type=int, default=3000, metavar="ROWS", help="messages to make up")
    arguments = parser.parse_args()
    messages = ddf.read.csv(arguments.input) if arguments.input else made_up_messages(arguments.generate)
    train, test = messages.dropna(subset=["text", "topic"]).split([0.8, 0.2], seed=1)

    model = Pipeline(
        [
            Tokenizer(columns=["text"], output=["words"]),
            RemoveStopWords(columns=["words"]),
            TfidfVectorizer(columns=["words"], output="weights", min_df=2),
            LogisticRegression(features="weights", label="topic"),
        ]
    ).fit(train)

    predicted = model.transform(test)
    predicted.select("text", "topic", "prediction").show(5)
    scores = MulticlassMetrics(label="topic").evaluate(predicted)
    print(f"{len(model['tfidfvectorizer'].vocabulary_):,} terms")
    print(f"accuracy {scores['accuracy']:.3f}, macro F1 {scores['f1_macro']:.3f}")


if __name__ == "__main__":
    main()
