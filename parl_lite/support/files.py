"""Reading the files that people bring, and writing ours so that a crash never leaves half of one."""

import hashlib
import io
import json
import os
import tomllib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TextIO

import charset_normalizer
import platformdirs

PARTIAL = ".partial"
ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252"]


def notebooks(kind: str) -> Path:
    """The wheel carries these folders inside the package, and a checkout has them beside it."""
    package = Path(__file__).parents[1]
    return (package if (package / "notebooks").is_dir() else package.parent) / "notebooks" / kind


def cache_folder() -> Path:
    return Path(os.environ.get("PARL_LITE_CACHE") or platformdirs.user_cache_dir("parl-lite"))


def open_text(path: Path, limit_mb: int, limit_lines: int | None = None) -> TextIO:
    """A file in UTF-8, UTF-16, UTF-32 or Windows-1252, and with any line ends."""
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
    # Offered for any file, UTF-16 with no mark would turn some Windows-1252 into Chinese.
    allowed = ["utf_16_le" if raw[0] else "utf_16_be"] if raw[:2].count(0) == 1 else ENCODINGS
    # With no sample to judge, only whether the bytes decode counts, and not how much they look like prose.
    match = charset_normalizer.from_bytes(
        raw, steps=1, chunk_size=0, cp_isolation=allowed, preemptive_behaviour=False
    ).best()
    if match is None or "\0" in str(match):
        raise ValueError(f"{path} is not a text file in a known encoding; save it as plain text in UTF-8")
    # Decoded again as it is read, because the whole as a string can take four times the memory.
    return io.TextIOWrapper(io.BytesIO(raw), "utf_8_sig" if match.encoding == "utf_8" else match.encoding)


def read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(open_text(path, limit_mb=1).read())
    except tomllib.TOMLDecodeError as error:
        raise ValueError(f"{path} is not valid TOML: {error}") from error
    except RecursionError:
        raise ValueError(f"{path} is nested too deeply") from None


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
