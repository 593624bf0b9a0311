"""The Titanic example gives what pandas and scikit-learn give, on every backend."""

import os
import runpy
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
from sklearn.preprocessing import LabelEncoder, StandardScaler

import ddf_core as ddf

EXAMPLE = Path(__file__).parents[2] / "examples" / "titanic.py"


def with_pandas(folder):
    people = pd.concat(map(pd.read_csv, sorted(folder.glob("*.csv"))), ignore_index=True)
    people = people.drop(columns=["PassengerId", "Cabin", "Ticket"]).dropna().reset_index(drop=True)
    people["Embarked"] = LabelEncoder().fit_transform(people["Embarked"])
    people["Sex"] = (people["Sex"] == "male").astype(int)
    titles = people["Name"].str.split(", ").str[1].str.split(".").str[0]
    people["Name"] = titles.map({"Mr": 1, "Miss": 2, "Mrs": 3, "Master": 4, "Dr": 5})
    for name, edges in {"Age": [11, 18, 27, 40, 66], "Fare": [7.91, 14.454, 31, 99]}.items():
        people[name] = pd.cut(people[name], [-1, *edges, 1000], labels=False)
    people[["Age", "Fare"]] = StandardScaler().fit_transform(people[["Age", "Fare"]])
    return people


@pytest.mark.parametrize("backend", ["local", "dask", "ray"])
def test_the_script_runs_unchanged(tmp_path, backend):
    command = [sys.executable, EXAMPLE, "--generate", "20000"]
    subprocess.run(command, cwd=tmp_path, env={**os.environ, "DDF_BACKEND": backend}, check=True)
    found = pd.read_parquet(tmp_path / "output" / "titanic-features")
    pd.testing.assert_frame_equal(found, with_pandas(tmp_path / "output" / "titanic-passengers"))


def test_its_narrow_steps_are_one_stage(tmp_path):
    example = runpy.run_path(str(EXAMPLE))
    example["made_up_passengers"](100).save.csv(tmp_path / "in")
    plan = example["features"](ddf.read.csv(tmp_path / "in")).explain()
    assert plan.count("Stage") == 1
    assert all(
        step in plan for step in ("read.csv", "StringIndexer", "dropna", "with_columns", "StandardScaler")
    )
