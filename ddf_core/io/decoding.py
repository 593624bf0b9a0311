"""From a file's bytes to its text: compression and encodings."""

from __future__ import annotations

import codecs
import contextlib
import functools
import re
from collections.abc import Iterator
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
# Unicode, and the Windows code pages that Excel saves in.
_ENCODINGS = (
    *("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"),
    *("cp1252", "cp1250", "cp1251", "cp1253", "cp1255", "cp1256", "cp932", "gb18030", "cp949", "big5hkscs"),
)
# Below this the detector's choice between code pages is chance, and the commonest is the better bet.
_LEAST_CONFIDENCE = 0.05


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


def encoding_of(evidence: bytes) -> str:
    """
    >>> encoding_of("Zoë".encode()), encoding_of("Zoë".encode("utf-16"))
    ('utf-8', 'utf-16')
    """
    # Most files are UTF-8, and a small job should not pay for loading the detector. A few broken
    # characters among good ones are a fault for reading to report, not another encoding.
    text = evidence.decode(errors="replace")
    is_wide = "\0" in text[:4] or evidence.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    if not is_wide and 2 * text.count("\ufffd") <= len(text) - len(text.encode("ascii", "ignore")):
        return "utf-8"
    import chardet

    words = b" ".join(word for word in re.split(rb'[\s,;"]+', evidence) if not word.isascii())
    guess = chardet.detect(evidence if is_wide else words, include_encodings=_ENCODINGS)
    is_sure = guess["confidence"] >= _LEAST_CONFIDENCE
    return encoding_named(guess["encoding"] if guess["encoding"] and is_sure else "cp1252")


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
