"""A mistake is raised on the user's line, before any task."""

import re

import pandas as pd
import pytest

import ddf_core as ddf
from ddf_core import col, udf

PEOPLE = ddf.from_dict({"name": ["Ada"], "age": [36], "height": [1.7]})

MISTAKES = {
    "No column 'Age'. Did you mean 'age'?": lambda: PEOPLE.select("Age"),
    "No column 'agee'": lambda: PEOPLE.filter(col("agee") > 1),
    "No column 'x'": lambda: PEOPLE.drop("x"),
    "No column 'y'": lambda: PEOPLE.sort("y"),
    "No column 'z'": lambda: PEOPLE.group_by("z"),
    "No column 'height'": lambda: PEOPLE.join(PEOPLE.drop("height"), on="height"),
    "string and int64 do not mix": lambda: PEOPLE.filter(col("name") == 1),
    "expected a number, not string": lambda: PEOPLE.agg(col("name").sum()),
    "must be true or false": lambda: PEOPLE.filter(col("age") + 1),
    "has no truth value": lambda: PEOPLE.filter(col("age") > 1 and col("age") < 9),
    "More than one column is named 'age'": lambda: PEOPLE.rename({"name": "age"}),
    "neither a key nor inside an aggregate": lambda: PEOPLE.group_by("name").agg(x=col("age")),
    "needs a row order": lambda: PEOPLE.distinct().agg(col("age").first()),
    "cannot be compared exactly": lambda: PEOPLE.join(PEOPLE, left_on="age", right_on="height"),
    "Did you mean 'left'?": lambda: PEOPLE.join(PEOPLE, on="name", how="lefft"),
    "Give another suffix": lambda: PEOPLE.join(PEOPLE, on="name").join(PEOPLE, on="name"),
    "in another order": lambda: PEOPLE.union(PEOPLE.select("name", "height", "age")),
    "Expected a DDF, not DataFrame": lambda: PEOPLE.union(pd.DataFrame()),
    "Did you mean 'int64'?": lambda: PEOPLE.cast({"age": "int46"}),
    "not @udf": lambda: udf(lambda value: value),
    "at least 0": lambda: PEOPLE.limit(-1),
    "at most 100,000 partitions": lambda: PEOPLE.repartition(10**9),
    "different columns": lambda: ddf.from_partitions([{"a": [1]}, {"b": [1]}]),
}


@pytest.mark.parametrize("message", MISTAKES)
def test_a_mistake_is_named(message):
    with pytest.raises(ddf.PlanError, match=re.escape(message)):
        MISTAKES[message]()


def test_a_task_error_points_at_the_line_that_asked_for_it():
    frame = PEOPLE.cast({"name": float})
    with pytest.raises(ddf.TaskError, match=rf"cast \({re.escape(__file__)}:\d+\) failed"):
        frame.with_columns(older=col("age") + 1).to_arrow()


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda age: age / 5, "must return int64"),
        (lambda age: str(age), "must return int64"),
        (lambda age: 2**70, "must return int64"),
        (lambda age: next(iter([])), "StopIteration"),
        (lambda age: exit(1), "SystemExit"),
    ],
)
def test_a_udf_cannot_give_a_wrong_column_in_silence(function, message):
    with pytest.raises(ddf.TaskError, match=message):
        PEOPLE.select(udf("int64")(function)(col("age"))).to_arrow()


@pytest.mark.parametrize("result", [{"x": [1.5]}, {"x": ["1"]}, {"y": [1]}, None])
def test_map_partitions_is_held_to_its_schema(result):
    with pytest.raises(ddf.TaskError, match="does not match its schema"):
        PEOPLE.map_partitions(lambda _: result, {"x": int}).to_arrow()
