"""A flat table row by row, for runs that are read in so many small slices that Arrow's overhead would show.

Each column is a few lanes of integers, and a record holds a row of every lane in as few bytes as that lane
needs. After the records come each text column's bytes, then where those of every `_MARK_ROWS`th row start,
then the schema with the lanes' widths, then `_FOOTER`.
"""

from __future__ import annotations

import functools
import itertools
import struct
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import numpy.typing as npt
import pyarrow as pa

Lane: TypeAlias = npt.NDArray[np.signedinteger[Any]]

_FOOTER = struct.Struct("<3q")
"""Where the marks and the schema start, and a 0, which `blocks` never end with."""
_MARK_ROWS = 2**7
_ROWS_IN_CACHE = 2**14
_WORD = 8
_TEXT = (pa.large_string(), pa.large_binary())
_FIXED = (pa.types.is_primitive, pa.types.is_decimal128)


def suits_records(table: pa.Table) -> bool:
    flat = (dtype in _TEXT or any(test(dtype) for test in _FIXED) for dtype in table.schema.types)
    return bool(table.num_columns) and all(flat) and pa.null() not in table.schema.types


def holds_records(buffer: pa.Buffer) -> bool:
    return not _FOOTER.unpack_from(buffer, buffer.size - _FOOTER.size)[-1]


class _Shape:
    def __init__(self, described: bytes) -> None:
        schema = pa.ipc.read_schema(pa.py_buffer(described))
        self.schema = schema.remove_metadata()
        self.texts = sum(dtype in _TEXT for dtype in schema.types)
        self._widths = list(schema.metadata[b"widths"])
        # NumPy converts aligned numbers faster, and need not convert the widest.
        self._places, size = [0] * len(self._widths), 0
        for lane in sorted(range(len(self._widths)), key=lambda lane: -self._widths[lane]):
            self._places[lane], size = size, size + self._widths[lane]
        self.record_bytes = max(size + -size % 4, 4)

    def lanes(self, records: Any, rows: int) -> Iterator[Lane | None]:
        """Views of the records. A lane of zeros takes no room, and is None."""
        for place, width in zip(self._places, self._widths, strict=True):
            fits = width and rows
            yield np.ndarray(rows, f"<i{width}", records, place, (self.record_bytes,)) if fits else None


_shape = functools.lru_cache(maxsize=64)(_Shape)


def write_records(table: pa.Table, stream: pa.NativeFile) -> None:
    """The table must have rows."""
    origin, rows = stream.tell(), table.num_rows
    arrays = [column.chunk(0) for column in table.combine_chunks().columns]
    lanes = [lane for array in arrays for lane in _lanes_of(array)]
    described = table.schema.with_metadata({"widths": bytes(map(_width, lanes))}).serialize().to_pybytes()
    shape = _shape(described)
    for start in range(0, rows, _ROWS_IN_CACHE):
        count = min(_ROWS_IN_CACHE, rows - start)
        records = np.zeros(count * shape.record_bytes, np.uint8)
        for target, lane in zip(shape.lanes(records, count), lanes, strict=True):
            if target is not None:
                target[:] = lane[start : start + count]
        stream.write(records)
    marks = []
    for array in (array for array in arrays if array.type in _TEXT):
        offsets = _offsets(array)
        marks += [np.append(offsets[:-1:_MARK_ROWS], offsets[-1]) - offsets[0] + stream.tell() - origin]
        stream.write(memoryview(array.buffers()[2] or b"")[offsets[0] : offsets[-1]])
    stream.write(bytes(-(stream.tell() - origin) % _WORD))
    marks_at = stream.tell() - origin
    stream.write(np.array(marks, "<i8").tobytes())
    stream.write(described + _FOOTER.pack(marks_at, stream.tell() - origin, 0))


def _lanes_of(array: pa.Array) -> Iterator[Lane]:
    """Which rows are null, and then the values; of text, its starts and lengths."""
    valid, values, *_ = array.buffers()
    yield 1 - _bits(array, valid) if array.null_count else np.zeros(0, np.int8)
    if array.type in _TEXT:
        offsets = _offsets(array)
        yield from (offsets[:-1] - offsets[0], np.diff(offsets))
    elif array.type == pa.bool_():
        yield _bits(array, values)
    else:
        word, words = _words(array.type)
        numbers = np.frombuffer(values, word, len(array) * words, array.offset * array.type.byte_width)
        yield from numbers.reshape(-1, words).T


def _words(dtype: pa.DataType) -> tuple[str, int]:
    return f"<i{min(dtype.byte_width, _WORD)}", max(dtype.byte_width // _WORD, 1)


def _bits(array: pa.Array, buffer: pa.Buffer) -> Lane:
    bits = np.unpackbits(np.frombuffer(buffer, np.uint8), count=array.offset + len(array), bitorder="little")
    return bits[array.offset :].view(np.int8)


def _offsets(array: pa.Array) -> Lane:
    return np.frombuffer(array.buffers()[1], np.int64, len(array) + 1, _WORD * array.offset)


def _width(lane: Lane) -> int:
    low, high = int(lane.min(initial=0)), int(lane.max(initial=0))
    return np.min_scalar_type(min(low, ~high)).itemsize if low or high else 0


class Records:
    """The rows from `start` to `stop`."""

    def __init__(self, buffer: pa.Buffer, start: int, stop: int) -> None:
        view, end = memoryview(buffer), buffer.size - _FOOTER.size
        marks_at, schema_at, _ = _FOOTER.unpack_from(view, end)
        self.shape = _shape(bytes(view[schema_at:end]))
        self._start, self._stop = start, stop
        marks = view[marks_at:schema_at].cast("B").cast("q")
        each = len(marks) // max(self.shape.texts, 1)
        self.marks = [marks[text * each : (text + 1) * each] for text in range(self.shape.texts)]
        self.bytes = pa.Array.from_buffers(pa.uint8(), buffer.size, [None, buffer], 0)

    @property
    def spans(self) -> list[tuple[int, int]]:
        """The first byte and the length of each range that holds them."""
        size, low, high = self.shape.record_bytes, self._start // _MARK_ROWS, -(-self._stop // _MARK_ROWS)
        texts = ((marks[low], marks[high] - marks[low]) for marks in self.marks)
        return [(self._start * size, (self._stop - self._start) * size), *texts]

    def piece(self, start: int, stop: int) -> RecordSlice:
        return RecordSlice(self, self._start + start, stop - start)


class RecordSlice(NamedTuple):
    records: Records
    start: int
    rows: int

    @property
    def schema(self) -> pa.Schema:
        return self.records.shape.schema


def tables_of(pieces: Iterator[pa.Table | RecordSlice]) -> Iterator[pa.Table]:
    """The same rows in order, with neighbouring slices of one shape as one table."""
    for shape, group in itertools.groupby(pieces, _shape_of):
        alike = list(group)
        yield from [_decoded(shape, [piece for piece in alike if piece.rows])] if shape else alike


def _shape_of(piece: pa.Table | RecordSlice) -> _Shape | None:
    return piece.records.shape if isinstance(piece, RecordSlice) else None


def _decoded(shape: _Shape, pieces: Sequence[RecordSlice]) -> pa.Table:
    size, rows = shape.record_bytes, sum(piece.rows for piece in pieces)
    records = _joined([own.bytes.slice(start * size, count * size) for own, start, count in pieces])
    lanes, texts, arrays = shape.lanes(records, rows), itertools.count(), []

    def filled() -> Lane:
        return np.zeros(rows, np.int8) if (lane := next(lanes)) is None else lane

    for dtype in shape.schema.types:
        buffers = [None if (nulls := next(lanes)) is None else _bitmap(nulls == 0)]
        if dtype in _TEXT:
            buffers += _text(pieces, next(texts), filled(), filled())
        elif dtype == pa.bool_():
            buffers.append(_bitmap(filled()))
        else:
            word, words = _words(dtype)
            values = pa.allocate_buffer(rows * dtype.byte_width)
            for target in np.frombuffer(values, word).reshape(rows, words).T:
                target[:] = filled()
            buffers.append(values)
        arrays.append(pa.Array.from_buffers(dtype, rows, buffers))
    return pa.Table.from_arrays(arrays, schema=shape.schema)


def _text(pieces: Sequence[RecordSlice], number: int, starts: Lane, lengths: Lane) -> list[pa.Buffer]:
    offsets = np.zeros(len(lengths) + 1, np.int64)
    offsets[1:] = lengths
    offsets.cumsum(out=offsets)
    edges = np.cumsum([0, *(piece.rows for piece in pieces)])
    ranges = zip(pieces, starts[edges[:-1]].tolist(), np.diff(offsets[edges]).tolist(), strict=True)
    parts = [own.bytes.slice(own.marks[number][0] + start, size) for (own, _, _), start, size in ranges]
    return [pa.py_buffer(offsets), _joined(parts)]


def _joined(parts: Sequence[pa.Array]) -> pa.Buffer:
    # Arrow lets go of the interpreter once for all of them, while it waits for the disk.
    return pa.concat_arrays(parts).buffers()[1] if parts else pa.py_buffer(b"")


def _bitmap(flags: npt.NDArray[Any]) -> pa.Buffer:
    return pa.py_buffer(np.packbits(flags, bitorder="little"))
