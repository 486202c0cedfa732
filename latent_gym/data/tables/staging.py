"""A user's file, copied to a scratch folder as Parquet or plain UTF-8.

DuckDB reads only the copy, so it never takes a user's path for a URL or a pattern.
"""

import gzip
import io
import itertools
import logging
import re
import zlib
from pathlib import Path
from typing import IO, Any, cast

from charset_normalizer import from_bytes
from charset_normalizer.utils import identify_sig_or_bom

MAX_BYTES = 16 * 10**9
_BLOCK = 2**22
# What Windows saves "ANSI" text in, outside Western Europe and the Americas.
_OTHER_CODE_PAGES = ["cp1250", "cp1251", "cp1253", "cp1254", "cp1255", "cp1256", "cp932", "gb18030", "cp949"]
# How those look if read as Western text: long runs of accented letters, or rare signs within words.
_NOT_WESTERN = re.compile(r"[^\0-\x7f]{4}|[\xc0-\xff]{3}|[ƒ\ufffd]|[³¹¾Ÿšžþýð][a-zà-ÿ]|[a-z][¿¹þý]")

logger = logging.getLogger("latent_gym")


def stage(path: Path, folder: Path, encoding: str | None) -> Path:
    """The copy of `path` in `folder`: unpacked, and if it is text, in UTF-8 with Unix line ends."""
    if path.exists() and not path.is_file():
        raise ValueError(f"{path} is a folder or a pipe, not a file")
    _check_size(path.stat().st_size, path)
    try:
        with _unpacked(path) as file:
            start = file.read(4)
        if start in (b"PK\x03\x04", b"\xd0\xcf\x11\xe0"):
            raise ValueError(f"{path} is a workbook or a zip archive; save the table as CSV")
        if start.startswith((b"BZh9", b"\xfd7zX", b"\x28\xb5\x2f\xfd", b"7z\xbc\xaf")):
            raise ValueError(f"{path} is compressed, but not with gzip; unpack it first")
        if start == b"PAR1":
            with _unpacked(path) as file, (folder / "table.parquet").open("wb") as copy:
                _copy(file, copy, path)
            return folder / "table.parquet"
        _copy_text(path, folder / "table.txt", encoding or identify_sig_or_bom(start)[0])
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise ValueError(f"{path} is a damaged gzip file ({error})") from error
    return folder / "table.txt"


def _copy_text(path: Path, target: Path, encoding: str | None) -> None:
    try:
        with (
            io.TextIOWrapper(_unpacked(path), encoding or "utf-8") as text,
            target.open("w", encoding="utf-8", newline="") as copy,
        ):
            start = text.read(1024).removeprefix("\ufeff")
            if "\0" in start:
                raise ValueError(
                    f"{path} holds NUL bytes, so it is not text; if it is UTF-16, give its encoding"
                )
            copy.write(start)
            _copy(text, copy, path)
    except (UnicodeError, LookupError) as error:
        if encoding:
            raise ValueError(f"{path} cannot be read as {encoding} ({error}); give its encoding") from error
        _copy_text(path, target, _code_page(path))


def _code_page(path: Path) -> str:
    """A few names say too little for a guess (élève would become élčve), so Western text gets no guess."""
    with _unpacked(path) as file:
        lines = b"".join(itertools.islice((line for line in file if not line.isascii()), 1000))
    words = [word for word in dict.fromkeys(re.split(rb"[\s,;]", lines)) if not word.isascii()]
    sample, encoding = b" ".join(words), "cp1252"
    if _NOT_WESTERN.search(sample.decode(encoding, "replace")):
        matches = from_bytes((sample + b" ") * 8, cp_isolation=_OTHER_CODE_PAGES, threshold=1.0)
        # The library takes these signs for letters.
        encoding = next((each.encoding for each in matches if not re.search("[³¹¾]", str(each))), encoding)
    example = b"".join(words[:1]).decode(encoding, "replace")[:40]
    logger.info("%s is not UTF-8; reading it as %s, as in %r (--encoding overrides)", path, encoding, example)
    return encoding


def _unpacked(path: Path) -> IO[bytes]:
    with path.open("rb") as file:
        is_packed = file.read(2) == b"\x1f\x8b"
    return cast(IO[bytes], gzip.open(path)) if is_packed else path.open("rb")


def _copy(source: IO[Any], target: IO[Any], path: Path) -> None:
    size = 0
    while block := source.read(_BLOCK):
        size += target.write(block)
        _check_size(size, path)


def _check_size(size: int, path: Path) -> None:
    if size > MAX_BYTES:
        raise ValueError(f"{path} holds more than {MAX_BYTES / 1e9:g} GB, the limit for a table")
