"""The kit's checks with the strategies and keys that are too slow to run on every backend."""

import contextlib

import pytest

import ddf_core as ddf
from ddf_core.testing.suite import (
    test_geography,
    test_grouping,
    test_partitioning,
    test_reshaping,
    test_sets,
    test_windows,
)


@pytest.fixture(scope="module")
def backend_session():
    with contextlib.closing(ddf.Session("local")) as session:
        yield session


@pytest.mark.parametrize("keys", [[], ["flag"], ["word", "odd"], ["flag", "key"]])
def test_aggregates(strategy, rng, keys):
    test_grouping.check_aggregates(rng, keys, test_grouping.AGGREGATES)


@pytest.mark.parametrize("keys", [[], ["key"], ["flag"]])
def test_holistic_aggregates(strategy, rng, keys):
    test_grouping.check_aggregates(rng, keys, test_grouping.HOLISTIC)


@pytest.mark.parametrize("subset", [["key", "flag"], ["odd"]])
def test_distinct(strategy, rng, subset):
    test_grouping.test_distinct_keeps_the_first_row(strategy, rng, subset)


def test_awkward_keys(strategy):
    test_grouping.test_signed_zeros_are_one_group(strategy)
    test_grouping.test_a_null_in_a_key(strategy)


def test_set_operations(strategy, rng):
    test_sets.check("except_all", rng, ["key", "flag"])


@pytest.mark.parametrize(
    "check",
    [
        test_partitioning.test_hash_partition_brings_equal_keys_together,
        test_reshaping.test_add_columns_pairs_frames_that_are_split_differently,
        test_reshaping.test_map_groups_sees_whole_groups_in_order,
        test_reshaping.test_pivot,
        test_windows.test_scans_by_key_and_order,
    ],
)
def test_each_strategy(strategy, rng, check):
    check(strategy, rng)


@pytest.mark.parametrize(
    ("check", "arguments"),
    [
        (test_windows.test_scans, ([], "day")),
        (test_windows.test_a_few_large_groups_meet_in_no_task, (None,)),
        (test_windows.test_ties_in_a_frame_without_order_go_by_the_other_columns, ([],)),
        (test_windows.test_aggregates, (["flag"],)),
        (test_windows.test_ranks, (["flag"],)),
    ],
)
def test_other_windows(tiny, rng, check, arguments):
    check(tiny, rng, *arguments)


@pytest.mark.parametrize(("how", "size"), [("left", "session"), ("inner", "tiny")])
def test_within(session, request, rng, tmp_path, how, size):
    test_geography.test_within(session, request, rng, tmp_path, how, size)
