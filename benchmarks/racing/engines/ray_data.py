"""Ray Data. It has no distinct and aggregates one group at a time, so Polars does those on each block."""

import polars as pl
import ray
from ray.data.aggregate import Mean, Std, Unique

from racing.engines import base
from racing.engines.single_polars import banded, grouped

_PARTITIONS = 4 * base.CORES


def _on_blocks(rows, function):
    def apply(block):
        return function(pl.from_arrow(block)).to_arrow() if block.num_rows else block

    return rows.map_batches(apply, batch_size=None, batch_format="pyarrow")


class RayData(base.Engine):
    def __init__(self, running):
        ray.init(address="local", include_dashboard=False, log_to_driver=False)
        running.callback(ray.shutdown)
        context = ray.data.DataContext.get_current()
        context.enable_progress_bars, context.use_polars_sort = False, True
        context.default_hash_shuffle_parallelism = context.read_op_min_num_blocks = _PARTITIONS

    def save(self, frame, output):
        frame.write_parquet(str(output), compression="snappy", use_dictionary=False)

    def read(self, folder):
        return ray.data.read_parquet(str(folder))

    def sort(self, data):
        return self.read(data / "wide").sort(["a", "b"])

    def distinct(self, table):
        def unique(rows):
            return rows.unique(["a", "b"])

        return _on_blocks(
            _on_blocks(self.read(table), unique).repartition(_PARTITIONS, keys=["a", "b"]), unique
        )

    def group(self, data):
        rows = self.read(data / "wide").select_columns(["key", "b", "value"])
        return _on_blocks(rows.repartition(_PARTITIONS, keys=["key"]), grouped)

    def join(self, data):
        return self.read(data / "wide").join(self.read(data / "lookup"), "inner", _PARTITIONS, on=("key",))

    def titanic(self, data):
        rows = ray.data.read_csv(str(data / "passengers"), file_extensions=["csv"])
        people = _on_blocks(rows, lambda block: banded(block.filter(pl.col("Embarked") != ""))).materialize()
        moments = [moment for name in base.SCALED for moment in (Mean(name), Std(name, ddof=0))]
        found = people.aggregate(Unique("Embarked"), *moments)
        ports = pl.Enum(sorted(found["unique(Embarked)"]))
        scaled = [(pl.col(name) - found[f"mean({name})"]) / found[f"std({name})"] for name in base.SCALED]
        index = pl.col("Embarked").cast(ports).to_physical().cast(pl.Int64)
        return _on_blocks(people, lambda block: block.with_columns(*scaled, index))
