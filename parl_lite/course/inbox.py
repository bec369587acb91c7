"""Every file that was handed in. A zip is read in memory and never unpacked, so it cannot write anywhere."""

import contextlib
import io
import os
import re
import time
import unicodedata
import zipfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from pathlib import Path
from typing import IO

from parl_lite.course.attempts import EMPTY, LIMIT_MB, TOO_LARGE, UNREADABLE, Attempt, BadFile, read_attempt

LIMIT_FILES, LIMIT_INNER = 50_000, 1000  # in all, and in a zip of one student
LITTER = re.compile(r"(?i)\..*|__MACOSX|__pycache__|Thumbs\.db|desktop\.ini")
NOTEBOOK = re.compile(r"(?i)\.ipynb(\.(txt|json|ipynb))?$|\.json$")
IGNORED, NO_NOTEBOOK = "ignored: left by an editor or the system", "not a notebook"
UNSAFE = "not read: a link, or a path that leaves the folder"
UTF8_FLAG = 0x800

Opener = Callable[[], IO[bytes]]


@dataclass(frozen=True)
class File:
    parts: tuple[str, ...]
    saved: float
    attempt: Attempt | None = None
    fault: str | None = None  # why there is no attempt
    packed: float | None = None  # the time of the student's own zip, inside which they choose the times

    @property
    def path(self) -> str:
        return "/".join(self.parts)


def read_inbox(submissions: Path, skip: Path) -> list[File]:
    """From a folder, a zip or a single notebook, leaving out the folder `skip`."""
    if submissions.is_dir():
        files = _in_folder(submissions, skip.resolve())
    elif not submissions.is_file():
        raise ValueError(f"there is no folder or zip called {submissions}")
    elif NOTEBOOK.search(submissions.name):
        files = _opened((submissions.name,), submissions.stat().st_mtime, partial(io.FileIO, submissions))
    else:
        files = _in_zip(submissions)
    found = []
    try:
        for file in files:
            found.append(file)
            if len(found) > LIMIT_FILES:
                raise ValueError(f"{submissions} holds more than the limit of {LIMIT_FILES:,} files")
    except zipfile.BadZipFile as error:
        raise ValueError(f"{submissions} is not a zip, or is damaged: download it again") from error
    if not found:
        raise ValueError(f"{submissions} holds no files")
    return sorted(found, key=lambda file: file.parts)


def _in_folder(root: Path, skip: Path) -> Iterator[File]:
    def refuse(error: OSError) -> None:
        closed.append(File(_tidy(Path(error.filename, "*").relative_to(root).parts), 0, fault=UNREADABLE))

    closed: list[File] = []
    for folder, folders, names in os.walk(root, onerror=refuse):
        folders[:] = [x for x in folders if Path(folder, x).resolve() != skip]
        if not folders and not names and Path(folder) != root:
            yield File(_tidy((*Path(folder).relative_to(root).parts, "")), 0, fault=NO_NOTEBOOK)
        for path in (Path(folder, name) for name in names + folders):
            parts = _tidy(path.relative_to(root).parts)
            if path.is_symlink() or not (path.is_file() or path.is_dir()):
                yield File(parts, 0, fault=UNSAFE)
            elif path.is_file():
                yield from _opened(parts, path.stat().st_mtime, partial(io.FileIO, path))
    yield from closed


def _in_zip(source: Path | IO[bytes], within: tuple[str, ...] = ()) -> Iterator[File]:
    with zipfile.ZipFile(source) as archive:
        for entry in archive.infolist():
            name = entry.filename.replace("\\", "/")
            if not entry.flag_bits & UTF8_FLAG:  # many tools write UTF-8 and do not say so
                with contextlib.suppress(UnicodeError):
                    name = name.encode("cp437").decode()
            parts = within + _tidy(tuple(x for x in name.split("/") if x != "."))
            if ".." in parts or re.match(r"/|\w:", name):
                yield File(parts, 0, fault=UNSAFE)
            elif not name.endswith("/"):
                saved = time.mktime((*entry.date_time, 0, 0, -1))
                yield from _opened(parts, saved, partial(archive.open, entry), unzip=not within)


def _opened(parts: tuple[str, ...], saved: float, opener: Opener, unzip: bool = True) -> Iterator[File]:
    """One file, or the contents of a student's own zip."""
    is_zip = unzip and parts[-1].casefold().endswith(".zip")
    if any(LITTER.fullmatch(part) for part in parts):
        yield File(parts, saved, fault=IGNORED)
    elif not (is_zip or NOTEBOOK.search(parts[-1])):
        yield File(parts, saved, fault=NO_NOTEBOOK)
    else:
        try:
            with opener() as file:
                raw = file.read(LIMIT_MB * 10**6 + 1)
            if is_zip and len(raw) <= LIMIT_MB * 10**6:
                inner = list(islice(_in_zip(io.BytesIO(raw), parts), LIMIT_INNER + 1))
                if not 0 < len(inner) <= LIMIT_INNER:
                    raise BadFile(TOO_LARGE if inner else EMPTY)
                yield from (replace(file, packed=saved) for file in inner)
            else:
                yield File(parts, saved, read_attempt(raw))
        except Exception as error:  # each way of packing has errors of its own
            fault = str(error) if isinstance(error, BadFile) else UNREADABLE
            yield File(parts, saved, fault=fault if is_zip or ".ipynb" in parts[-1].lower() else NO_NOTEBOOK)


def _tidy(parts: tuple[str, ...]) -> tuple[str, ...]:
    """macOS stores an accent apart from its letter, and Linux allows names that are not text."""
    return tuple(unicodedata.normalize("NFC", part.encode(errors="replace").decode()) for part in parts)
