from ddf_core.testing.data import parts


def test_drop_null_columns_counts_over_all_partitions(tiny):
    frame = parts([(1, None, None)], [], [(2, 3, None)], names="a b c")
    assert frame.drop_null_columns().columns == ["a"]
    assert frame.drop_null_columns(how="all").columns == ["a", "b"]
    assert frame.drop_null_columns(["a", "b"], thresh=2).columns == ["a", "c"]
