"""Parameters, fitted state, and saving."""

import datetime as dt
import decimal
import json
import subprocess
import sys

import numpy as np
import polars as pl
import pytest

import ddf_core as ddf
from ddf_core.ml import Estimator, NotFittedError, OneHotEncoder, StandardScaler, StringIndexer, load


class Holder(Estimator):
    """Learns whatever it is given."""

    def __init__(self, value=None, *, inner=None):
        self.value, self.inner = value, inner

    def _fit(self, frame):
        self.value_ = self.value


@pytest.fixture
def frame():
    return ddf.from_dict({"x": [1.0, 3.0], "word": ["b", "a"]})


def test_parameters_come_from_the_constructor(frame):
    outer = Holder(1, inner=StandardScaler("x").fit(frame))
    copy = outer.clone().set_params(value=2, inner__with_mean=False)
    assert (outer.value, outer.inner.with_mean, copy.value, copy.inner.with_mean) == (1, True, 2, False)
    assert copy.get_params()["inner__columns"] == ["x"]
    assert repr(copy) == "Holder(value=2, inner=StandardScaler(columns=['x'], with_mean=False))"


def test_set_params_checks_names_and_values():
    with pytest.raises(ddf.PlanError, match="Did you mean 'with_mean'"):
        StandardScaler("x").set_params(with_men=False)
    with pytest.raises(ddf.PlanError, match="handle_unknown must be"):
        StringIndexer("x").set_params(handle_unknown="skip")


def test_nothing_works_unless_fitted(frame, tmp_path):
    failed = StandardScaler("x").fit(frame)
    with pytest.raises(ddf.PlanError):
        failed.fit(frame.drop("x"))
    for scaler in (StandardScaler("x"), failed, StandardScaler("x").fit(frame).set_params(with_std=False)):
        with pytest.raises(NotFittedError, match="StandardScaler is not fitted"):
            scaler.transform(frame)
        with pytest.raises(NotFittedError):
            scaler.save(tmp_path)
        assert not hasattr(scaler, "mean_")


@pytest.mark.parametrize(
    "value",
    [
        [None, True, 2**70, float("inf"), "é", (1, [2]), {3: "a", "dict": {}}],
        [dt.date(2020, 1, 2), [decimal.Decimal("1.50")], (b"\xff",), {dt.time(3): dt.timedelta(1)}],
        np.arange(6, dtype=np.float32).reshape(2, 3),
        np.array(["a", "bc"]),
        np.array(["a", None], dtype=object),
        pl.Series("", [[1], None]),
        pl.DataFrame({"a": ["x"], "b": [1.5]}),
    ],
)
def test_values_survive_saving(value, frame, tmp_path):
    Holder(value).fit(frame).save(tmp_path / "model")
    loaded = load(tmp_path / "model")
    assert repr(loaded.value) == repr(loaded.value_) == repr(value)


def test_frames_and_estimators_survive_saving(frame, tmp_path):
    Holder(frame, inner=StringIndexer("word").fit(frame)).fit(frame).save(tmp_path)
    loaded = load(tmp_path)
    assert loaded.inner.transform(loaded.value_).to_dict() == {"x": [1.0, 3.0], "word": [1, 0]}


def test_saving_to_a_uri(frame, tmp_path):
    uri = f"local://{tmp_path}/model"
    for value in (1, [np.ones(2), frame]):
        Holder(value).fit(frame).save(uri, mode="overwrite")
    array, stored = load(uri).value_
    assert (array.tolist(), stored.to_dict()) == ([1, 1], frame.to_dict())
    assert (tmp_path / "model" / "model.json").exists()


def test_overwriting_is_asked_for_and_atomic(frame, tmp_path):
    Holder(np.ones(2)).fit(frame).save(tmp_path)
    with pytest.raises(ddf.DataError, match="exists already"):
        Holder(2).fit(frame).save(tmp_path)
    with pytest.raises(ddf.PlanError, match="cannot be saved"):
        Holder([np.zeros(2), print]).fit(frame).save(tmp_path, mode="overwrite")
    assert load(tmp_path).value_.tolist() == [1, 1]
    Holder(3).fit(frame).save(tmp_path, mode="overwrite")
    assert load(tmp_path).value_ == 3
    assert len(list(tmp_path.iterdir())) == 2


@pytest.mark.parametrize("name", ["notes.txt", "model.json"])
def test_other_files_are_never_replaced(name, frame, tmp_path):
    (tmp_path / name).write_text("mine")
    with pytest.raises(ddf.DataError, match=f"holds {name}"):
        Holder().fit(frame).save(tmp_path, mode="overwrite")
    assert (tmp_path / name).read_text() == "mine"


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"version": 2}, "format 2"),
        ({"data": ".."}, "damaged"),
        ({"model": {"array": 7}}, "damaged"),
        ({"model": {"estimator": ["pathlib.Path", {"dict": [[], []]}, {"dict": [[], []]}]}}, "not a known"),
    ],
)
def test_a_wrong_manifest_is_refused(change, message, frame, tmp_path):
    Holder().fit(frame).save(tmp_path)
    manifest = tmp_path / "model.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | change))
    with pytest.raises(ddf.DataError, match=message):
        load(tmp_path)


def test_a_missing_library_names_its_extra(frame, monkeypatch):
    monkeypatch.setitem(sys.modules, "scipy", None)
    with pytest.raises(ddf.PlanError, match=r"needs scipy.*ddf-core\[ml\]"):
        OneHotEncoder("word", "v").fit_transform(frame)


def test_the_basic_transformers_import_nothing_heavy():
    script = """
import sys, ddf_core as ddf
from ddf_core.ml import StandardScaler, StringIndexer
frame = StringIndexer("a").fit_transform(ddf.range(3).select(a=ddf.col("id").cast(str)))
StandardScaler("a").fit_transform(frame).to_dict()
print(*{"scipy", "sklearn", "numba", "pandas"} & set(sys.modules), end="")
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == ""
