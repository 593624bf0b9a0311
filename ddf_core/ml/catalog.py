"""Where each built-in class lives. Modules are imported on first use, as some need SciPy or Numba."""

from __future__ import annotations

import importlib
from typing import Any

from ddf_core.errors import needing_extra

_CLASSES_BY_MODULE = {
    "ml.base": "Estimator NotFittedError",
    "ml.scaling": "Binarizer MaxAbsScaler MinMaxScaler StandardScaler",
    "ml.indexing": "IndexToString OneHotEncoder StringIndexer",
    "ml.assembling": "PolynomialExpansion VectorAssembler VectorSlicer",
    "ml.model": "ConvergenceWarning",
    "ml.pca": "PCA",
    "ml.tokens": "NGram RemoveStopWords Tokenizer",
    "ml.vectorizers": "CountVectorizer TfidfVectorizer",
    "ml.linear": "LinearSVC LogisticRegression",
    "ml.bayes": "GaussianNB",
    "ml.neighbors": "KNeighborsClassifier",
    "ml.regression": "GDRegressor LinearRegression Ridge",
    "ml.kmeans": "KMeans",
    "ml.dbscan": "DBSCAN",
    "ml.patterns": "FPGrowth",
    "ml.rules": "AssociationRules",
    "ml.metrics": "BinaryClassificationMetrics MulticlassMetrics RegressionMetrics",
    "ml.pipeline": "Pipeline",
    "ml.validation": "CrossValidator",
    "ml.predictor": "Predictor",
    "geo.stdbscan": "STDBSCAN",
}
MODULES = {
    name: f"ddf_core.{module}" for module, names in _CLASSES_BY_MODULE.items() for name in names.split()
}


def built_in(name: str) -> Any:
    with needing_extra("ml"):
        return getattr(importlib.import_module(MODULES[name]), name)
