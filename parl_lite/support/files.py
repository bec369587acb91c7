"""Reading the files that people bring, and writing ours so that a crash never leaves half of one."""

import codecs
import hashlib
import io
import json
import os
import re
import tomllib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TextIO

PARTIAL = ".partial"
FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")

# UTF-32 comes first, because its little-endian mark starts with UTF-16's.
MARKS = {
    "utf-32": (codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE),
    "utf-16": (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE),
}


def notebooks(kind: str) -> Path:
    """The wheel carries these folders inside the package, and a checkout has them beside it."""
    package = Path(__file__).parents[1]
    return (package if (package / "notebooks").is_dir() else package.parent) / "notebooks" / kind


def open_text(path: Path, limit_mb: int, limit_lines: int | None = None) -> TextIO:
    """A file in UTF-8, UTF-16, UTF-32 or Windows-1252, with or without a mark, and with any line ends."""
    limit = limit_mb * 10**6
    try:
        with path.open("rb") as file:
            size = os.fstat(file.fileno()).st_size  # 0 for a pipe, which is measured by reading it
            raw = b"" if size > limit else file.read(limit + 1)
    except OSError as error:
        raise ValueError(f"cannot read {path}: {error.strerror}") from error
    if max(size, len(raw)) > limit:
        raise ValueError(f"{path} is larger than the limit of {limit_mb} MB")
    if limit_lines and max(raw.count(b"\n"), raw.count(b"\r")) > limit_lines:
        raise ValueError(f"{path} is longer than the limit of {limit_lines:,} lines")
    for encoding in _likely_encodings(raw):
        if _is_text(raw, encoding):
            return io.TextIOWrapper(io.BytesIO(raw), encoding)
    raise ValueError(f"{path} is not a text file in a known encoding; save it as plain text in UTF-8")


def read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(open_text(path, limit_mb=1).read())
    except tomllib.TOMLDecodeError as error:
        raise ValueError(f"{path} is not valid TOML: {error}") from error
    except RecursionError:
        raise ValueError(f"{path} is nested too deeply") from None


def _likely_encodings(raw: bytes) -> list[str]:
    for encoding, marks in MARKS.items():
        if raw.startswith(marks):
            return [encoding]
    if raw[:2].count(0) == 1:  # UTF-16 with no mark: an ASCII letter beside a zero byte
        return ["utf-16-be" if raw[0] == 0 else "utf-16-le"]
    return ["utf-8-sig", "cp1252"]


def _is_text(raw: bytes, encoding: str) -> bool:
    """Decoded piece by piece, because the whole as a string could take four times the memory."""
    text = io.TextIOWrapper(io.BytesIO(raw), encoding)
    try:
        return not any("\0" in piece for piece in iter(lambda: text.read(2**20), ""))
    except UnicodeError:
        return False


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """An error from an open file, such as a full disk, does not say which file. Inside this it does."""
    try:
        yield
    except OSError as error:
        if error.filename or not error.errno:
            raise
        raise OSError(error.errno, error.strerror, str(path)) from error


def write_atomically(path: Path, content: bytes) -> None:
    """A reader sees the old file or the new one, even after `kill -9`."""
    partial = path.with_name(path.name + PARTIAL)
    try:
        with writing(path), partial.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write_json(path: Path, value: Any) -> None:
    write_atomically(path, (json.dumps(value, indent=2, allow_nan=False) + "\n").encode())


def sha256(path: Path) -> str:
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError as error:
        raise ValueError(f"cannot read {path}: {error.strerror}") from error


def as_text(cell: Any) -> Any:
    """A cell that a spreadsheet will not run as a formula."""
    return f"'{cell}" if isinstance(cell, str) and FORMULA.match(cell) else cell
