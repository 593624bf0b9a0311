"""Floats whose intermediate results would round or overflow."""

import statistics

import numpy as np
import pytest

import ddf_core as ddf
from ddf_core import col

X = col("x")


def test_powers_in_float32_have_whole_logarithms():
    powers = ddf.from_dict({"x": np.array([10**n for n in range(11)], np.float32)})
    assert powers.select(X.log10()).to_dict()["x"] == list(range(11))


def test_a_rolling_median_lies_between_its_values():
    found = ddf.from_dict({"x": [1.7e308, -1.7e308, 1.7e308]}).select(X.rolling_median(2))
    assert found.to_dict()["x"] == [None, 0, 0]


@pytest.mark.parametrize("scale", [1e-100, 1e100])
def test_correlation_does_not_depend_on_scales(scale):
    x, y = [1, 2, 4], [1, 3, 2]
    scaled = ddf.from_dict({"x": np.array(x) * scale, "y": np.array(y) / scale})
    assert scaled.correlation("x", "y") == pytest.approx(statistics.correlation(x, y))


def test_close_percentiles_have_their_own_labels():
    labels = ddf.range(3).describe(percentiles=[0.07, 0.9999991, 0.9999992]).to_dict()["statistic"]
    assert labels[5:-1] == ["7%", "99.99991%", "99.99992%"]
