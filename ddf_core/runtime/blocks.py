"""A table as an Arrow IPC stream of blocks, so that a few of its rows are one short range of bytes.

After the stream come 64-bit integers: each block's first row, each block's first byte, and how many each
of those lists has. Both lists end with an entry for the end.
"""

from __future__ import annotations

import numpy as np
import polars as pl
import pyarrow as pa

# Smaller blocks cost more to describe than to read.
_BLOCK_BYTES, _BLOCK_BYTES_PER_COLUMN = 2**16, 2**13


def write_blocks(table: pa.Table, stream: pa.NativeFile, *, small: bool) -> None:
    """Unless they must be `small`, the blocks are the table's own chunks."""
    block_rows = None
    if small and table.num_rows:
        block_bytes = max(_BLOCK_BYTES, _BLOCK_BYTES_PER_COLUMN * table.num_columns)
        block_rows = max(1, table.num_rows * block_bytes // max(table.nbytes, 1))
    origin = stream.tell()
    rows, places = [0], [0]
    with pa.ipc.new_stream(stream, table.schema) as writer:
        for block in table.to_batches(block_rows):
            writer.write_batch(block)
            rows.append(rows[-1] + block.num_rows)
            places.append(stream.tell() - origin)
    stream.write(np.array([*rows, *places, len(rows)], dtype="<i8").tobytes())


class Blocks:
    """Those blocks that hold the rows from `start` to `stop`."""

    def __init__(self, buffer: pa.Buffer, start: int, stop: int) -> None:
        numbers = np.frombuffer(buffer, "<i8")
        count = int(numbers[-1])
        rows, self._places = numbers[-1 - 2 * count : -1 - count], numbers[-1 - count : -1]
        first, last = rows.searchsorted((start, stop - 1), "right").tolist()
        self._wanted = range(first - 1, last) if stop > start else range(0)
        self._buffer, self._skipped, self._rows = buffer, start - int(rows[first - 1]), stop - start
        self._table: pa.Table | None = None

    @property
    def spans(self) -> list[tuple[int, int]]:
        """The first byte and the length of each range that holds them."""
        first = int(self._places[self._wanted.start])
        return [(first, int(self._places[self._wanted.stop]) - first)]

    def piece(self, start: int, stop: int) -> pa.Table | pl.DataFrame:
        table = self._table = self._read() if self._table is None else self._table
        return table.slice(start, stop - start) if table.num_columns else pl.DataFrame(height=stop - start)

    def _read(self) -> pa.Table:
        source = pa.BufferReader(self._buffer)
        reader = pa.ipc.open_stream(source)
        if self._wanted.start:
            reader.read_next_batch()  # Any dictionaries come with the first block.
            source.seek(int(self._places[self._wanted.start]))
        blocks = [reader.read_next_batch() for _ in self._wanted]
        return pa.Table.from_batches(blocks, reader.schema).slice(self._skipped, self._rows)
