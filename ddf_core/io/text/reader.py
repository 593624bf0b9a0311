"""What the text formats share: sampling the files, and splitting them by bytes. And plain lines of text."""

from __future__ import annotations

import bisect
import contextlib
import itertools
import threading
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import dataclass, replace
from typing import Any, TypeAlias, TypeVar

import polars as pl

from ddf_core.errors import DataError
from ddf_core.io.bundles import BUNDLED_FILES, Bundle
from ddf_core.io.dataset import FileDataset, Piece
from ddf_core.io.locations import InputFile, Inputs
from ddf_core.io.scan import Scan
from ddf_core.io.selection import Selection
from ddf_core.io.text.decoding import encoding_named
from ddf_core.io.text.files import BLOCK_BYTES, HEAD_BYTES, Block, TextFile
from ddf_core.runtime.flow import Context, Size
from ddf_core.runtime.job import Job
from ddf_core.runtime.resources import usable_cpus
from ddf_core.tables import even_spans, size_of
from ddf_core.types import Schema

Parser: TypeAlias = Callable[[Block, Schema], pl.DataFrame]
_Finding = TypeVar("_Finding")

# Up to this much text, every value is checked against its column's type when the frame is built.
CHECKED_BYTES, CHECKED_REMOTE_BYTES = 256 * 2**20, 16 * 2**20
SAMPLES, SAMPLE_BYTES = 32, 2**14
_FEW_ROWS = 2**12
_LONGEST_ROUND = 16
_BLOCKS_PER_PARTITION, _LARGEST_BLOCK_BYTES = 8, 2**24


def checked_bytes(inputs: Inputs) -> int:
    return CHECKED_BYTES if inputs.is_local else CHECKED_REMOTE_BYTES


def reach_in_each(inputs: Inputs) -> int:
    """How far the driver may look into each file."""
    is_checked = sum(file.size for file in inputs.files) <= checked_bytes(inputs)
    return checked_bytes(inputs) if is_checked else CHECKED_REMOTE_BYTES // len(inputs.files)


def text_opener(inputs: Inputs, encoding: str | None) -> Callable[[InputFile], TextFile]:
    named, reach = None if encoding is None else encoding_named(encoding), reach_in_each(inputs)
    return lambda file: TextFile.inspect(file, named, reach)


def in_threads(examine: Callable[..., _Finding], work: Iterable[tuple[Any, ...]]) -> Iterator[_Finding]:
    """What `examine` finds in each tuple of arguments, in order, using every core.

    It goes in growing rounds, during which the caller waits. So `work` may depend on earlier findings.
    """
    waiting, threads = iter(work), usable_cpus()

    # The thread that reads a block examines it too, while it is in that core's cache.
    def look(turn: threading.Event, next_turn: threading.Event) -> list[_Finding]:
        turn.wait()
        try:
            arguments = next(waiting, None)
        finally:
            next_turn.set()
        return [] if arguments is None else [examine(*arguments)]

    with ThreadPoolExecutor(threads) as pool:
        for number in itertools.count():
            turns = [threading.Event() for _ in range(threads * min(2**number, _LONGEST_ROUND) + 1)]
            turns[0].set()
            looks = [pool.submit(look, *pair) for pair in itertools.pairwise(turns)]
            wait(looks)
            for each in looks:
                yield from each.result()
            if not looks[-1].result():
                return


class Corpus:
    """Text files end to end."""

    def __init__(self, files: Sequence[TextFile]) -> None:
        self.files = files
        self._edges = [0, *itertools.accumulate(file.length for file in files)]
        self.length = self._edges[-1]

    def ranges(self, start: int, stop: int) -> Iterator[tuple[int, int, int]]:
        """The position of each file that a range of the corpus touches, and the range in that file."""
        for position in range(
            bisect.bisect_right(self._edges, start) - 1, bisect.bisect_left(self._edges, stop)
        ):
            first, end = self._edges[position : position + 2]
            if max(start, first) < min(stop, end):
                yield position, max(start, first) - first, min(stop, end) - first

    def blocks(self, most_bytes: int, size: int = BLOCK_BYTES) -> Iterator[tuple[int, Block]]:
        """Every block with its file's position, up to a budget that compressed files might overrun."""
        for position, file in enumerate(self.files):
            for block in file.blocks(0, file.length, size):
                yield position, block
                if (most_bytes := most_bytes - len(block.content)) < 0:
                    return

    def runs(
        self, most_bytes: int, size: int = BLOCK_BYTES, kind_of: Callable[[int], object] = lambda _: None
    ) -> Iterator[list[tuple[int, Block]]]:
        """The `blocks`, with the small ones of neighbouring files of one kind together."""
        for _, alike in itertools.groupby(self.blocks(most_bytes, size), lambda each: kind_of(each[0])):
            run, length = [], 0
            for position, block in alike:
                run.append((position, block))
                if (length := length + len(block.content)) >= size // 2:
                    yield run
                    run, length = [], 0
            yield from [run] * bool(run)

    def sample(self, look: Callable[[int, Block], None], also: Sequence[int] = ()) -> tuple[int, bool]:
        """Show `look` blocks from all over, and the start of the files at `also`.

        Gives the bytes shown, and whether they were all. They depend on the files alone, not on any split.
        """
        whole, shown = SAMPLES * SAMPLE_BYTES, 0
        if self.length <= whole:
            for position, block in self.blocks(whole, SAMPLE_BYTES * 8):
                look(position, block)
                shown += len(block.content)
            return shown, shown <= whole
        starts = ((self.length - SAMPLE_BYTES) * index // (SAMPLES - 1) for index in range(SAMPLES))
        spots = [spot for start in starts for spot in self.ranges(start, start + SAMPLE_BYTES)]
        spots += [(position, 0, min(SAMPLE_BYTES, self.files[position].length)) for position in also]
        spots = [spot if self.files[spot[0]].is_splittable else (spot[0], 0, 0) for spot in spots]
        for position, start, stop in sorted(set(spots)):
            blocks = self.files[position].blocks(start, stop, 2 * HEAD_BYTES, reach=HEAD_BYTES)
            # Past a file's start the block may be cut wrongly. A true fault is met again when it is read.
            with contextlib.suppress(*[DataError] * (start > 0)):
                for block in itertools.islice(blocks, 1):
                    look(position, block)
                    shown += len(block.content)
        return shown, False


@dataclass(frozen=True)
class Density:
    """What a byte of text comes to in memory."""

    rows: float
    widths: Mapping[str, float]

    @classmethod
    def of(cls, sample: Mapping[str, pl.Series], rows: int, length: int) -> Density:
        """Columns that are not in the sample count as eight bytes a row."""
        widths = {name: size_of(each.to_frame()) / max(each.len(), 1) + 16 for name, each in sample.items()}
        return cls(max(rows, 1) / max(length, 1), widths)

    def size(self, length: int, row_bytes: float) -> Size:
        return Size(round(length * self.rows), round(length * self.rows * row_bytes), exact=False)


@dataclass(frozen=True)
class _Range:
    text: TextFile
    parse: Parser
    start: int
    stop: int
    block_bytes: int
    size: Size

    @property
    def file(self) -> InputFile:
        return self.text.file

    def read(self, selection: Selection, context: Context) -> Iterator[pl.DataFrame]:
        for block in self.text.blocks(self.start, self.stop, self.block_bytes):
            context.count("bytes_read", len(block.content))
            yield selection(self.parse(block, selection.stored))


@dataclass(frozen=True)
class _Ranges(Bundle[_Range]):
    def read_at_once(self, selection: Selection, context: Context) -> pl.DataFrame:
        first, texts = self.pieces[0], []
        for piece in self.pieces:
            text = b"".join(block.content for block in piece.text.blocks(piece.start, piece.stop))
            texts.append(text if text.endswith(b"\n") else text + b"\n")
            if piece.text.framing.last_end(texts[-1]) < len(texts[-1]):
                raise DataError(f"{piece.file} ends inside a record.")
        context.count("bytes_read", sum(map(len, texts)))
        return selection(first.parse(Block(first.text, 0, b"".join(texts)), selection.stored))


def _company(piece: _Range) -> Hashable:
    is_whole = piece.text.is_splittable and (piece.start, piece.stop) == (0, piece.text.length)
    is_small = is_whole and piece.stop < 4 * BLOCK_BYTES // BUNDLED_FILES
    return (id(piece.parse), piece.text.encoding, piece.text.evidence) if is_small else None


class TextDataset(FileDataset):
    def __init__(
        self,
        inputs: Inputs,
        sources: Sequence[tuple[TextFile, Parser]],
        density: Density,
        own: Schema,
        declared: Schema | None = None,
    ) -> None:
        super().__init__(inputs, own, declared)
        self._sources, self._density = sources, density

    def expected_rows(self) -> int:
        return round(self._density.rows * sum(text.length for text, _ in self._sources))

    def deal(self, positions: Sequence[int], scan: Scan, job: Job) -> list[list[Piece]]:
        sources = [self._sources[position] for position in positions]
        corpus = Corpus([text for text, _ in sources])
        row_bytes = sum(self._density.widths.get(name, 8) for name in scan.schema)
        whole = self._density.size(corpus.length, row_bytes)
        # Every byte is parsed, however few columns are wanted.
        count = scan.partition_count(job, Size(whole.rows, max(corpus.length, whole.bytes)))
        roomy = min(max(job.partition_bytes // _BLOCKS_PER_PARTITION, BLOCK_BYTES), _LARGEST_BLOCK_BYTES)
        block_bytes = roomy if scan.limit is None or scan.limit > _FEW_ROWS else BLOCK_BYTES // 8
        shares: list[list[_Range]] = []
        for span in even_spans(corpus.length, count):
            shares.append([])
            for position, start, stop in corpus.ranges(*span):
                text, parse = sources[position]
                if text.is_splittable or not start:
                    stop = stop if text.is_splittable else text.length
                    size = self._density.size(stop - start, row_bytes)
                    # Nothing tells how much a compressed file holds until it has been read.
                    size = replace(size, may_grow=bool(text.compression))
                    shares[-1].append(_Range(text, parse, start, stop, block_bytes, size))
        return [list(_Ranges.of(share, _company)) for share in shares if share or scan.partitions] or [[]]


def open_lines(inputs: Inputs, encoding: str | None) -> TextDataset:
    files = inputs.each(text_opener(inputs, encoding))
    own: Schema = {"value": pl.String()}
    tables = [pl.DataFrame(schema=own)]
    length, _ = Corpus(files).sample(lambda _, block: tables.append(_parse_lines(block, own)))
    sample = pl.concat(tables)
    density = Density.of(sample.to_dict(), sample.height, length)
    return TextDataset(inputs, [(file, _parse_lines) for file in files], density, own)


def _parse_lines(block: Block, schema: Schema) -> pl.DataFrame:
    text = block.text()
    if "\r" in text:
        text = text.replace("\r\n", "\n").replace("\r", "\n")
    return pl.Series("value", [text.removesuffix("\n")]).str.split("\n").explode().to_frame()
