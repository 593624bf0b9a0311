"""Choose a classifier's parameters by cross-validation, then save it and use it again.

    python examples/cross_validation.py [MODEL_FOLDER] [--generate ROWS]

It makes up machines that fail when they run far from their best temperature and load. Set DDF_BACKEND to run
it elsewhere.
"""

import argparse

import numpy as np

import ddf_core as ddf
from ddf_core import ml

READINGS = ["temperature", "load"]


def made_up_machines(rows: int) -> ddf.DDF:
    heat, load, luck = np.random.default_rng(0).normal(size=(3, rows))
    state = np.where(heat**2 + load**2 + 0.3 * heat + 0.7 * luck > 2.5, "worn", "sound")
    return ddf.from_dict({"temperature": 70 + 8 * heat, "load": 4000 + 900 * load, "state": state})


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("model", nargs="?", default="output/wear-model")
    parser.add_argument("--generate", type=int, default=5000, metavar="ROWS", help="machines to make up")
    arguments = parser.parse_args()
    train, test = made_up_machines(arguments.generate).split([0.8, 0.2], seed=1)

    pipeline = ml.Pipeline(
        [
            ("scale", ml.StandardScaler(columns=READINGS)),
            ("expand", ml.PolynomialExpansion(columns=READINGS, output="terms", include_bias=False)),
            ("classify", ml.LogisticRegression(features="terms", label="state", probability="probability")),
        ]
    )
    grid = {"expand__degree": [1, 2], "classify__C": [0.001, 1.0]}
    search = ml.CrossValidator(pipeline, grid, cv=3, scoring="accuracy").fit(train)
    for parameters, score in zip(
        search.cv_results_["params"], search.cv_results_["mean_test_score"], strict=True
    ):
        print(f"{score:.3f} {parameters}")

    search.best_estimator_.save(arguments.model, mode="overwrite")
    scores = ml.BinaryClassificationMetrics(label="state").evaluate(ml.load(arguments.model).transform(test))
    print(f"best {search.best_params_}: accuracy {scores['accuracy']:.3f}, AUC {scores['roc_auc']:.3f}")


if __name__ == "__main__":
    main()
