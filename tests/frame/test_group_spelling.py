import pytest

import ddf_core as ddf


def test_a_slip_on_groups_gets_a_hint():
    groups = ddf.range(3).group_by("id")
    with pytest.raises(AttributeError, match="Use agg"):
        groups.count()
    with pytest.raises(ddf.PlanError, match="Did you mean 'format'"):
        groups.map_groups(len, {"id": "int64"}, fromat="polars")
