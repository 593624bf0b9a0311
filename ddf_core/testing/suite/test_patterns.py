"""Frequent patterns, against mlxtend. The sets are equal, and their measures agree to 1e-9."""

import pandas as pd
import pyarrow as pa
from mlxtend import frequent_patterns, preprocessing

from ddf_core import ml
from ddf_core.testing.data import random_split
from ddf_core.testing.matrices import random_baskets
from ddf_core.testing.oracle import assert_same


def _mined(baskets, support):
    encoder = preprocessing.TransactionEncoder()
    table = pd.DataFrame(encoder.fit_transform(baskets), columns=encoder.columns_)
    return frequent_patterns.fpgrowth(table, support, use_colnames=True)


def test_frequent_itemsets(strategy, rng):
    baskets = random_baskets(rng)
    model = ml.FPGrowth(min_support=0.03).fit(random_split(pa.table({"items": baskets}), rng))
    expected = _mined(baskets, 0.03)
    assert expected["itemsets"].map(len).max() >= 3
    columns = {"items": list(map(sorted, expected["itemsets"])), "support": list(expected["support"])}
    assert_same(model.frequent_itemsets_.drop("count"), columns)


def test_rules_and_their_proposals(tiny, rng):
    baskets = random_baskets(rng)
    frame = random_split(pa.table({"items": baskets}), rng)
    model = ml.AssociationRules(min_confidence=0.4321).fit(
        ml.FPGrowth(min_support=0.05).fit(frame).frequent_itemsets_
    )
    rules = frequent_patterns.association_rules(_mined(baskets, 0.05), min_threshold=0.4321)
    sides = {side: list(map(sorted, rules[f"{side}s"])) for side in ("antecedent", "consequent")}
    assert_same(model.rules_, sides | {name: list(rules[name]) for name in ("support", "confidence", "lift")})
    pairs = list(zip(rules["antecedents"], rules["consequents"], strict=True))
    proposed = [{i for left, right in pairs if left <= set(b) for i in right} - set(b) for b in baskets]
    assert any(proposed)
    assert model.transform(frame).to_dict() == {"items": baskets, "prediction": list(map(sorted, proposed))}
