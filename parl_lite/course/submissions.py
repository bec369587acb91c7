"""Every file that was handed in, and whose it is and which attempt, as far as its path tells.

A zip is read in memory and never unpacked, so it cannot write anywhere.
"""

import contextlib
import io
import os
import re
import time
import unicodedata
import zipfile
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from pathlib import Path
from typing import IO

from parl_lite.course.marking import EMPTY, LIMIT_MB, TOO_LARGE, UNREADABLE, Attempt, BadFile, read_attempt

LIMIT_FILES, LIMIT_INNER = 50_000, 1000  # in all, and in a zip of one student
LITTER = re.compile(r"(?i)\..*|__MACOSX|__pycache__|Thumbs\.db|desktop\.ini")
NOTEBOOK = re.compile(r"(?i)\.ipynb(\.(txt|json|ipynb))?$|\.json$")
IGNORED, NO_NOTEBOOK = "ignored: left by an editor or the system", "not a notebook"
UNSAFE = "not read: a link, or a path that leaves the folder"
UTF8_FLAG = 0x800

# Canvas: name, "LATE" if it was, the user's id, the file's id, and the file's own name.
CANVAS = re.compile(r"(?P<name>[^\sA-Z]+?)_(?P<late>(?i:late)_)?(?P<id>\d+)_(?P<upload>\d+)_(?P<rest>.+)")
# With anonymous grading, a code stands for the name and the id. Older versions drop only the name.
ANONYMOUS = re.compile(r"(?i:late_)?anon_(?!\d{5})[^\W_]{5}_\d+_.+")
NAMELESS = re.compile(r"(?P<late>LATE_)?(?P<id>(?P<name>\d+))_(?P<upload>\d{3,})_(?P<rest>.+)")
# Moodle, as a folder or before the file's own name: full name, and an id that is for this assignment only.
# A group's folder looks the same, with the group's name and id. The default group has no id.
MOODLE = re.compile(r"(?P<name>.+?)(?:_(?P<id>\d+))?_assignsubmission_(?:file|onlinetext)_?(?P<rest>.*)")
AGAIN = r"\((\d{1,3})\)|(?<![^\W_])(?:v|copy|attempt|try)[ _-]?(\d{1,3})(?!\d)"
ENDINGS = re.compile(r"(?i)(\.(ipynb|txt|json|zip|pdf|html|py|docx))+$")
GAPS = " _-.,"


@dataclass(frozen=True)
class Owner:
    name: str
    canvas: str = ""  # the user's id
    moodle: str = ""  # the participant's id
    is_group: bool = False  # in Moodle

    @property
    def from_export(self) -> bool:
        return bool(self.canvas or self.moodle or self.is_group)


@dataclass(frozen=True)
class File:
    parts: tuple[str, ...]
    saved: float
    attempt: Attempt | None = None
    fault: str | None = None  # why there is no attempt
    packed: float | None = None  # the time of the student's own zip, inside which they choose the times
    # What `find_owners` reads in its path.
    owner: Owner | None = None
    named: str | None = None  # an assignment
    number: int = 0  # of the attempt
    upload: int = 0  # Canvas's number for the file, which grows with time
    late: bool = False
    # What grading adds.
    student: str | None = None  # the owner, as the sheets name them
    holds: str | None = None  # the assignment that its content is

    @property
    def path(self) -> str:
        return "/".join(self.parts)

    @property
    def rank(self) -> tuple[float, ...]:
        """The greatest is the latest attempt."""
        return self.upload, self.number, self.saved

    @property
    def from_export(self) -> bool:
        return bool(self.owner and self.owner.from_export)


def read_files(submissions: Path, skip: Path) -> list[File]:
    """From a folder, a zip or a single notebook, leaving out the folder `skip`."""
    if submissions.is_dir():
        files = _in_folder(submissions, skip.resolve())
    elif not submissions.is_file():
        raise ValueError(f"there is no folder or zip called {submissions}")
    elif NOTEBOOK.search(submissions.name):
        files = _read((submissions.name,), submissions.stat().st_mtime, partial(io.FileIO, submissions))
    else:
        files = _in_zip(submissions)
    try:
        found = list(islice(files, LIMIT_FILES + 1))
    except zipfile.BadZipFile as error:
        raise ValueError(f"{submissions} is not a zip, or is damaged: download it again") from error
    if len(found) > LIMIT_FILES:
        raise ValueError(f"{submissions} holds more than the limit of {LIMIT_FILES:,} files")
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
                yield from _read(parts, path.stat().st_mtime, partial(io.FileIO, path))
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
                yield from _read(parts, saved, partial(archive.open, entry), unzip=not within)


def _read(
    parts: tuple[str, ...], saved: float, opener: Callable[[], IO[bytes]], unzip: bool = True
) -> Iterator[File]:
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


def find_owners(files: list[File], assignments: Collection[str], zipped: bool) -> list[File]:
    paths = {file.parts: _without_assignments(file.parts, assignments) for file in files}
    real = [paths[file.parts] for file in files if file.fault not in (IGNORED, UNSAFE, NO_NOTEBOOK)]
    if real and all(any(map(ANONYMOUS.fullmatch, parts)) for parts in real):
        raise ValueError(
            "this export is from Canvas with anonymous grading, whose codes match no gradebook. Post the "
            "assignment's grades or switch anonymous grading off, and download the submissions again"
        )
    tops = {parts[0] for parts in real}
    uploads = {found["upload"] for found in map(NAMELESS.fullmatch, tops) if found}
    canvas = NAMELESS if zipped and real and len(uploads) == len(tops) else CANVAS
    depth = _wrappers(real, assignments, zipped)
    wrapper, label = real[0][:depth] if real else (), _shared_label([x[depth:] for x in real], assignments)
    own_folders = _own_folders([x[depth:] for x in real], canvas)

    def find(file: File) -> File:
        parts = paths[file.parts]
        if file.fault in (IGNORED, UNSAFE):
            return file
        if not own_folders & set(parts[depth:][:1]) and (found := _from_export(file, assignments, canvas)):
            return found
        if parts[:depth] != wrapper or len(parts) == depth:
            return file
        first, *rest = parts[depth:]
        return _from_folders(file, (first if rest else first.removeprefix(label), *rest), assignments)

    return [find(file) for file in files]


def _without_assignments(parts: tuple[str, ...], assignments: Collection[str]) -> tuple[str, ...]:
    folders = [x for x in parts[:-1] if not any(_pattern(name).fullmatch(x) for name in assignments)]
    return (*folders, parts[-1])


def _wrappers(paths: list[tuple[str, ...]], assignments: Collection[str], zipped: bool) -> int:
    """How many folders hold the whole class, as when a folder is zipped. A lone student's is not one."""
    depth = most = 0
    while paths and all(len(x) > depth + 1 for x in paths) and len({x[depth] for x in paths}) == 1:
        depth += 1
        folders = {x[depth] for x in paths if len(x) > depth + 1 and not re.search(f"(?i){AGAIN}", x[depth])}
        loose = {_student_in(x[depth], assignments) for x in paths if len(x) == depth + 1} - {""}
        generic = re.fullmatch(r"(?i)submissions?|submitted|class", paths[0][depth - 1])
        if generic or len(folders) > 1 or (zipped and len(loose) > 1):
            most = depth
    return most


def _own_folders(paths: list[tuple[str, ...]], canvas: re.Pattern[str]) -> set[str]:
    """Those of a student, and not an export. A file there is theirs, even under a classmate's name."""
    named: dict[str, set[str]] = {}
    for first, *rest in paths:
        if not (MOODLE.fullmatch(first) or canvas.fullmatch(first)):
            matches = (MOODLE.fullmatch(x) or canvas.fullmatch(x) for x in rest)
            named.setdefault(first, set()).update(x["name"].casefold() for x in matches if x)
    plain = {first.casefold() for first, names in named.items() if not names}
    return {first for first, names in named.items() if names and (len(names) <= len(plain) or names & plain)}


def _shared_label(paths: list[tuple[str, ...]], assignments: Collection[str]) -> str:
    """The `hw1` of `hw1_rewards_NAME.ipynb`, if all loose notebooks start with it and end differently."""
    splits = [_pattern(x).split(p[0], 1) for p in paths if len(p) == 1 for x in assignments]
    befores = {x[0] for x in splits if len(x) == 2}
    afters = {_student_in(x[1].lstrip(GAPS), assignments) for x in splits if len(x) == 2} - {"", "final"}
    return befores.pop() if len(befores) == 1 and len(afters) > 1 else ""


def _from_export(file: File, assignments: Collection[str], canvas: re.Pattern[str]) -> File | None:
    for place, part in enumerate(file.parts):
        if found := MOODLE.fullmatch(part):
            owner = Owner(found["name"], moodle=found["id"] or "", is_group=not found["id"])
        elif (found := canvas.fullmatch(part)) and ENDINGS.search(part) and not _is_dated(found):
            owner = Owner(found["name"], canvas=found["id"])
            file = replace(file, upload=int(found["upload"]), late=bool(found["late"]))
        else:
            continue
        rest = [found["rest"], *file.parts[place + 1 :]]
        return replace(file, owner=owner, named=_named(rest, assignments), number=_number(rest))
    return None


def _is_dated(found: re.Match[str]) -> bool:
    """`name_2026_03_14.ipynb` is not Canvas's."""
    return bool(re.fullmatch(r"20\d\d_[01]\d", f"{found['id']}_{found['upload']}"))


def _from_folders(file: File, parts: tuple[str, ...], assignments: Collection[str]) -> File:
    """A folder's name is its student's. A loose file's is too, less the assignment and the attempt."""
    loose = len(parts) == 1 or parts[0].casefold().endswith(".zip")
    name = _student_in(parts[0], assignments) if loose else parts[0]
    rest = [part.replace(name, "", 1) for part in parts] if loose else list(parts[1:])
    owner = Owner(name) if name.strip() and (len(parts) > 1 or file.fault != NO_NOTEBOOK) else None
    return replace(file, owner=owner, named=_named(file.parts, assignments), number=_number(rest))


def _student_in(filename: str, assignments: Collection[str]) -> str:
    stem = re.sub(rf"(?i)^copy of |(?<=.)(?:{AGAIN})| - copy$", "", ENDINGS.sub("", filename))
    for assignment in sorted(assignments, key=len, reverse=True):
        before, *after = _pattern(assignment).split(stem, maxsplit=1)
        if after:
            rest = re.sub(r"^[ _-]*(\d\d?|final|copy)$", "", after[0]).lstrip(GAPS)
            stem = before if before.strip(GAPS) else rest
            break
    return "" if re.fullmatch(r"(?i)untitled\d*|notebook|assignment[ _-]?\d*", stem) else stem.rstrip(GAPS)


def _pattern(assignment: str) -> re.Pattern[str]:
    words = "[ _-]?".join(map(re.escape, re.split(r"[ _-]", assignment)))
    return re.compile(rf"(?i)(?<![^\W_]){words}(?![^\W\d_])")


def _named(parts: Collection[str], assignments: Collection[str]) -> str | None:
    longest_first = sorted(assignments, key=len, reverse=True)
    return next((x for part in list(parts)[::-1] for x in longest_first if _pattern(x).search(part)), None)


def _number(parts: list[str]) -> int:
    """A browser adds (2) to a second download, Canvas adds -2, and people add v2."""
    text = "/".join(ENDINGS.sub("", part) for part in parts)
    found = re.findall(rf"(?i){AGAIN}|[ _-](\d\d?)(?=/|$)", text)
    return int("".join(found[-1])) if found else 0
