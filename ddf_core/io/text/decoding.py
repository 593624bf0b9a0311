"""From a file's bytes to its text: compression and encodings."""

from __future__ import annotations

import codecs
import contextlib
import functools
import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import pyarrow as pa

from ddf_core.errors import DataError, PlanError, first_line, listing
from ddf_core.io.locations import InputFile

_SIGNATURES = {
    "gzip": rb"\x1f\x8b",
    "bz2": rb"BZh[1-9](1AY&SY|\x17rE8P)",
    "zstd": rb"\x28\xb5\x2f\xfd",
    "lz4": rb"\x04\x22\x4d\x18",
    "xz": rb"\xfd7zXZ\x00",
    "zip": rb"PK\x03\x04",
}
_OTHER_FORMATS = {b"PAR1\x15": "parquet", b"ARROW1\0": "arrow"}
_WIDE = ("utf-16", "utf-16-le", "utf-16-be", "utf-32")
_WESTERN = "cp1252"
_CODE_PAGES = (
    *(f"cp{page}" for page in range(1250, 1258)),
    "cp874",
    "cp932",
    "gb18030",
    "cp949",
    "big5hkscs",
)
# Western text is the commonest, so another page must beat it by a factor. Baltic wins many French words.
_HEAD_START, _BALTIC_HEAD_START = 1.5, 8
# The detector cannot tell Polish ń from Spanish ñ, but only the second stands before a vowel.
_POLISH_N = re.compile(rb"(?i)[\xd1\xf1](?![aeiou\xc0-\xff])")
# The winner is taken if it has this confidence, and this many times that of the next reading.
_LEAST_CONFIDENCE, _LEAST_LEAD = 0.05, 2


def compression_of(file: InputFile, start: bytes) -> str | None:
    for signature, reader in _OTHER_FORMATS.items():
        if start.startswith(signature):
            raise DataError(f"{file} is not text. Read it with ddf.read.{reader}.")
    return next((name for name, signature in _SIGNATURES.items() if re.match(signature, start)), None)


@contextlib.contextmanager
def decompressed(file: InputFile, compression: str | None) -> Iterator[Any]:
    with file.open() as stream:
        if compression not in ("xz", "zip"):
            yield pa.CompressedInputStream(stream, compression) if compression else stream
            return
        import lzma
        import zipfile
        import zlib

        try:
            with (
                lzma.open(stream)
                if compression == "xz"
                else _only_member(file, zipfile.ZipFile(stream)) as text
            ):
                yield text
        except (lzma.LZMAError, zipfile.BadZipFile, zlib.error, RuntimeError) as error:
            raise DataError(f"Cannot read {file}: {first_line(error)}") from error


def _only_member(file: InputFile, archive: Any) -> Any:
    names = [name for name in archive.namelist() if not name.endswith("/") and "__MACOSX" not in name]
    if len(names) != 1:
        raise DataError(
            f"{file} is an archive or workbook holding {listing(names, 3)}. Unpack it, or save it as CSV."
        )
    return archive.open(names[0])


def unicode_encoding(evidence: bytes) -> str | None:
    """
    >>> [unicode_encoding("Zoë".encode(name)) for name in ("utf-8", "utf-16", "cp1252")]
    ['utf-8', 'utf-16', None]
    """
    if b"\0" in evidence[:4] or evidence.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return next(iter(_guesses(evidence, _WIDE)), "utf-8")
    # A few broken characters among good ones are a fault for reading to report, not another encoding.
    good = evidence.decode(errors="ignore")
    broken = evidence.decode(errors="replace").count("\ufffd") - good.count("\ufffd")
    return "utf-8" if broken <= len(good) - len(good.encode("ascii", "ignore")) else None


def telling_words(text: bytes) -> list[bytes]:
    """The different words that are not ASCII."""
    return list(dict.fromkeys(word for word in re.split(rb'[\s,;"]+', text) if not word.isascii()))


def code_page(evidence: bytes, locate: Callable[[bytes], str]) -> str:
    """The Windows code page of this text. `locate` gives the file and line of a word."""
    words = telling_words(evidence)

    def disputed(one: str, other: str) -> list[bytes]:
        return [word for word in words if word.decode(one, "replace") != word.decode(other, "replace")]

    def beats_western(name: str) -> bool:
        # Words that read alike, such as José, say nothing about those that do not.
        text = b" ".join(disputed(name, _WESTERN))
        if name == _WESTERN or 20 * text.decode(name, "replace").count("\ufffd") > len(words):
            return False
        scores = _guesses(text, (name, _WESTERN))
        start = 0 if _POLISH_N.search(text) else _BALTIC_HEAD_START if name == "cp1257" else _HEAD_START
        return scores.get(name, 0) > start * scores.get(_WESTERN, 0)

    guesses = _guesses(b" ".join(words), _CODE_PAGES)
    best = next(filter(beats_western, list(guesses)[:3]), None)
    if best is None:
        # Western text is next to never UTF-8 by chance. Read as such, the file's stray bytes get reported.
        return "utf-8" if any(word.decode(errors="ignore").encode() == word for word in words) else _WESTERN
    rival = next((name for name in guesses if disputed(best, name)), None)
    if rival is None or guesses[best] >= max(_LEAST_CONFIDENCE, _LEAST_LEAD * guesses[rival]):
        return best
    word = disputed(best, rival)[0]
    readings = {word.decode(name, "replace"): name for name in (_WESTERN, rival, best)}
    meanings = (f"{text[:40]!r} (encoding={name!r})" for text, name in reversed(readings.items()))
    raise DataError(
        f"{locate(word)}: the file is not UTF-8, and a word could be {' or '.join(meanings)}. "
        "Give the encoding that is right."
    )


def _guesses(text: bytes, encodings: Sequence[str]) -> dict[str, float]:
    """The confidence in each possible encoding, the highest first."""
    # Most files are UTF-8, and a small job should not pay for loading the detector.
    import chardet

    if not text:
        return {}
    found = chardet.detect_all(
        text,
        ignore_threshold=True,
        include_encodings=encodings,
        no_match_encoding=encodings[-1],
        compat_names=False,
    )
    return {encoding_named(each["encoding"]): each["confidence"] for each in found if each["encoding"]}


def encoding_named(name: str) -> str:
    try:
        "".encode(name)
        return codecs.lookup(name).name.removesuffix("-sig")
    except (LookupError, TypeError):
        raise PlanError(f"{name!r} is not an encoding. Give one such as 'utf-8' or 'cp1252'.") from None


@functools.cache
def is_bytewise(encoding: str) -> bool:
    """Whether separators and line ends can be found in the bytes without decoding them."""
    decoder = codecs.getincrementaldecoder(encoding)("replace")
    with contextlib.suppress(UnicodeError):
        each = [decoder.decode(bytes([byte])) for byte in range(256)]
        return encoding == "utf-8" or (all(each) and each[:128] == list(map(chr, range(128))))
    return False
