"""In-memory tables: the few helpers that every layer needs, and the borders with Arrow and pandas."""

from __future__ import annotations

import functools
import importlib.util
import itertools
import sys
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, TypeAlias

import numpy as np
import polars as pl
import pyarrow as pa

from ddf_core.errors import DataError, PlanError
from ddf_core.python_values import array_of, holds_times, is_period, period_starts
from ddf_core.types import (
    Schema,
    from_arrow_schema,
    plain,
    require_unique,
    to_arrow_schema,
    to_arrow_type,
    trips_polars,
)

Batches: TypeAlias = Iterator[pl.DataFrame]
"""The rows of one partition, in order. There is always at least one batch, so the schema is known."""

# Arrow's string and list types have 32-bit offsets.
_ARROW_CHUNK_BYTES = 2**30
# Polars holds each string as a view of this size, which points into a buffer that many tables may share.
_VIEW_BYTES = 16
_NOT_WORTH_A_COPY_BYTES = 2**16


def column(name: str) -> pl.Expr:
    """The column of exactly this name; `pl.col` would take `*` and `^...$` for patterns."""
    is_pattern = name == "*" or (name.startswith("^") and name.endswith("$"))
    return pl.col(f"^{pl.escape_regex(name)}$" if is_pattern else name)


def columns(names: Iterable[str]) -> list[pl.Expr]:
    return [column(name) for name in names]


def keep(frame: pl.DataFrame, names: Iterable[str]) -> pl.DataFrame:
    """These columns, in this order. With no columns, the row count survives."""
    wanted = list(names)
    if wanted == frame.columns:
        return frame
    return frame[:, wanted] if wanted else pl.DataFrame(height=frame.height)


def concat(frames: Iterable[pl.DataFrame]) -> pl.DataFrame:
    given = list(frames)
    filled = [frame for frame in given if frame.height] or given[:1]
    return filled[0] if len(filled) == 1 else pl.concat(filled, rechunk=False, parallel=False)


def empty(schema: Schema) -> pl.DataFrame:
    return pl.DataFrame(schema=dict(schema))


def size_of(frame: pl.DataFrame) -> int:
    return int(frame.estimated_size())


def memory_of(frame: pl.DataFrame) -> int:
    """About what a `compacted` table takes in memory. `size_of` counts only the characters of text."""
    return size_of(frame) + _VIEW_BYTES * frame.height * sum(map(_holds_text, frame.dtypes))


def least_row_bytes(schema: Schema) -> int:
    """What a row takes in memory besides the contents of its texts and lists."""
    return sum(map(_least_bytes, schema.values()))


@functools.lru_cache(maxsize=256)
def _least_bytes(dtype: Any) -> int:
    if isinstance(dtype, pl.Struct):
        return sum(_least_bytes(field.dtype) for field in dtype.fields)
    if isinstance(dtype, pl.Array):
        return dtype.size * _least_bytes(dtype.inner)
    if isinstance(dtype, pl.List):
        return 8
    return _VIEW_BYTES if _holds_text(dtype) else size_of(pl.Series(dtype=dtype).clear(4).to_frame()) // 4


def compacted(frame: pl.DataFrame) -> pl.DataFrame:
    """The table, fit to be kept: a few rows picked from another would keep all its text in memory."""
    texts = (frame[name] for name, dtype in frame.schema.items() if _holds_text(dtype))
    copies = [_with_own_text(values) for values in texts if _is_loose(values.to_frame())]
    return frame.with_columns(copies) if copies else frame


def _holds_text(dtype: Any) -> bool:
    if isinstance(dtype, pl.Struct):
        return any(_holds_text(field.dtype) for field in dtype.fields)
    if isinstance(dtype, pl.List | pl.Array):
        return _holds_text(dtype.inner)
    return isinstance(dtype, pl.String | pl.Binary)


def _is_loose(frame: pl.DataFrame) -> bool:
    held: int = frame.to_arrow(compat_level=pl.CompatLevel.newest()).get_total_buffer_size()
    return held > 2 * memory_of(frame) + _NOT_WORTH_A_COPY_BYTES


def _with_own_text(values: pl.Series) -> pl.Series:
    # Gathering drops the items that lie outside a slice of lists.
    own = values.gather(np.arange(values.len())) if values.dtype.is_nested() else values
    return pl.Series(own.to_arrow(compat_level=pl.CompatLevel.oldest())).alias(values.name)


def even_spans(length: int, count: int) -> list[tuple[int, int]]:
    """The starts and stops of `count` runs whose lengths differ by at most one."""
    return list(itertools.pairwise(length * index // count for index in range(count + 1)))


def slices(frame: pl.DataFrame, rows: int) -> Batches:
    """Cut a table into even batches of at most `rows` rows."""
    count = max(1, -(-frame.height // rows))
    for start, stop in even_spans(frame.height, count):
        yield frame.slice(start, stop - start)


def gathered(batches: Iterable[pl.DataFrame], rows: int) -> Batches:
    """Join small batches until each has at least `rows` rows."""
    held: list[pl.DataFrame] = []
    count = 0
    for batch in batches:
        held.append(batch)
        count += batch.height
        if count >= rows:
            yield concat(held)
            held, count = [], 0
    if held:
        yield concat(held)


def to_arrow(frame: pl.DataFrame) -> pa.Table:
    """The table with the Arrow types that users see."""
    if not frame.width:
        return frame.to_arrow()
    if frame.height > 1 and size_of(frame) > _ARROW_CHUNK_BYTES:
        return pa.concat_tables([to_arrow(half) for half in slices(frame, (frame.height + 1) // 2)])
    table, schema = to_large_arrow(frame), to_arrow_schema(frame.schema)
    return table if table.schema == schema else table.cast(schema)


def to_large_arrow(frame: pl.DataFrame) -> pa.Table:
    """With 64-bit offsets and no view types, a slice of which would carry all of its parent's buffers."""
    return frame.to_arrow(compat_level=pl.CompatLevel.oldest())


def to_pandas(table: pa.Table) -> Any:
    """A pandas DataFrame. Integers with nulls become floats, as usual there, unless that would round one."""
    objects = {
        index: _objects(series)
        for index, values in enumerate(table.columns)
        if (values.type.num_fields or pa.types.is_time(values.type))
        and _needs_objects(series := from_arrow(table.select([index])).to_series())
    }
    result = table.to_pandas()
    pandas = sys.modules["pandas"]
    nullable = {pa.int64(): pandas.Int64Dtype(), pa.uint64(): pandas.UInt64Dtype()}
    for index, values in enumerate(table.columns):
        if index in objects:
            result.isetitem(index, objects[index])
        elif values.type in nullable and _rounds_as_floats(pl.Series(values)):
            result.isetitem(index, nullable[values.type].__from_arrow__(values))
    return result


def to_numpy(values: pl.Series) -> Any:
    """An array of its own. Integers with nulls become floats, or objects if that would round one."""
    if _rounds_as_floats(values) or _needs_objects(values):
        return _objects(values)
    return values.to_numpy(writable=True)


def to_list(values: pl.Series) -> list[Any]:
    """Python's own times end at microseconds, so a column with nanoseconds gives pandas's."""
    finer = [leaf.dtype for leaf in _leaves(values) if _has_nanoseconds(leaf)]
    if not finer:
        return values.to_list()
    if pl.Time in finer or not importlib.util.find_spec("pandas"):
        raise DataError(
            f"{values.name!r} has nanoseconds, which Python's times cannot hold. Use Arrow, or cast it to "
            "microseconds or to string."
        )
    return list(to_large_arrow(values.to_frame()).column(0).to_pylist())


def _objects(values: pl.Series) -> Any:
    return np.fromiter(to_list(values), object, values.len())


def _leaves(values: pl.Series) -> Iterator[pl.Series]:
    if values.dtype == pl.Struct:
        yield from itertools.chain.from_iterable(map(_leaves, values.struct.unnest()))
    elif values.dtype.is_nested():
        yield from _leaves(values.explode(empty_as_null=False, keep_nulls=values.dtype == pl.Array))
    else:
        yield values


def _has_nanoseconds(values: pl.Series) -> bool:
    is_fine = values.dtype == pl.Time or getattr(values.dtype, "time_unit", None) == "ns"
    return is_fine and (values.to_physical() % 1000 != 0).any()


def _needs_objects(values: pl.Series) -> bool:
    """NumPy and pandas have no type for times of day, and inside lists and structs none for several more."""
    if not values.dtype.is_nested():
        return values.dtype == pl.Time
    return any(_is_lost(leaf, getattr(values.dtype, "inner", None) != leaf.dtype) for leaf in _leaves(values))


def _is_lost(leaf: pl.Series, is_deep: bool) -> bool:
    """Deeper than in a plain list, integers may become floats even without nulls, and times integers."""
    if leaf.dtype.is_temporal():
        return is_deep or leaf.dtype == pl.Time or bool(getattr(leaf.dtype, "time_zone", None))
    return leaf.dtype.is_integer() and _rounds_as_floats(leaf.extend_constant(None, 1) if is_deep else leaf)


def joined_chunks(numbers: pl.Series, dtype: Any) -> Any:
    """An array of its own and of this type, in one copy. There must be no nulls."""
    chunks = (chunk.to_numpy() for chunk in numbers.get_chunks() if chunk.len())
    return np.concatenate([np.zeros(0, dtype), *chunks], dtype=dtype)


def _rounds_as_floats(values: pl.Series) -> bool:
    becomes_floats = values.dtype.is_integer() and values.has_nulls()
    extremes: list[Any] = [values.min(), values.max()] if becomes_floats else []
    return any(abs(extreme or 0) > 2**53 for extreme in extremes)


def from_arrow(table: pa.Table) -> pl.DataFrame:
    """An Arrow table with the types that plans hold."""
    schema = from_arrow_schema(table.schema)
    for index, field in enumerate(table.schema):
        if pa.types.is_dictionary(field.type):
            table = table.set_column(index, field.name, _decoded(table.column(index)))
        if trips_polars(field.type):
            held = table.column(index).cast(to_arrow_type(schema[field.name]))
            table = table.set_column(index, field.name, held)
    frame: pl.DataFrame = pl.from_arrow(table, rechunk=False)  # type: ignore[assignment]
    frame.columns = list(schema)  # Polars makes up a name for an empty one.
    return cast_to(frame, schema)


def _decoded(values: pa.ChunkedArray) -> pa.ChunkedArray:
    dtype = values.type.value_type
    return values.cast(pa.large_string() if pa.types.is_string(dtype) else dtype)


def cast_to(frame: pl.DataFrame, schema: Schema) -> pl.DataFrame:
    found = frame.schema
    casts = [
        (column(name).ext.storage() if isinstance(found[name], pl.BaseExtension) else column(name)).cast(
            dtype
        )
        for name, dtype in schema.items()
        if found[name] != dtype
    ]
    return frame.with_columns(casts) if casts else frame


def copied(values: Any) -> Any:
    """A user's column or table, safe from later changes. Those without `copy` are taken to be immutable."""
    return values.copy() if hasattr(values, "copy") else values


def is_table(value: object) -> bool:
    return isinstance(value, Mapping) or hasattr(type(value), "__arrow_c_stream__")


def from_table(table: Any) -> pl.DataFrame:
    """A user's table: pandas, Polars, a dict of columns, or anything with the Arrow stream protocol."""
    pandas = sys.modules.get("pandas")
    try:
        if isinstance(table, pl.DataFrame):
            return cast_to(table.clone(), {name: plain(dtype) for name, dtype in table.schema.items()})
        if pandas and isinstance(table, pandas.DataFrame):
            return from_arrow(_pandas_to_arrow(table))
        if isinstance(table, Mapping):
            return from_arrow(pa.table({name: _array(name, values) for name, values in table.items()}))
        if is_table(table):
            return from_arrow(table if isinstance(table, pa.Table) else pa.table(table))
    except (pa.ArrowException, OverflowError, TypeError) as error:
        raise DataError(f"The table cannot be read: {'; '.join(map(str, error.args))}") from error
    raise PlanError(f"Expected a pandas, Arrow or Polars table, not {type(table).__name__}.")


def _array(name: str, values: Any) -> pa.Array | pa.ChunkedArray:
    try:
        return array_of(values)
    except ValueError as error:
        raise DataError(f"The table cannot be read. In column {name!r}: {error}") from error


def _pandas_to_arrow(table: Any) -> pa.Table:
    # An index is data, as after groupby, unless it is an unnamed one that only numbers the rows.
    index = table.index
    is_data = [
        index.get_level_values(level).inferred_type not in ("integer", "empty")
        if name is None
        else name not in table
        for level, name in enumerate(index.names)
    ]
    levels = [level for level, kept in enumerate(is_data) if kept]
    flat = (table.reset_index(level=levels) if levels else table).rename(columns=str)
    require_unique(flat.columns)
    periods = [name for name, dtype in flat.dtypes.items() if is_period(dtype)]
    flat = flat.assign(**{name: period_starts(flat[name]) for name in periods})
    result = pa.Table.from_pandas(flat, preserve_index=False)
    for place, field in enumerate(result.schema):
        if flat[field.name].dtype == object and holds_times(field.type):
            result = result.set_column(place, field.name, _array(field.name, flat[field.name]))
    return result
