"""A tool that searches a folder of the user's documents."""

import json
import os
import re
import sys
from collections.abc import Callable, Iterator
from pathlib import Path

from parl_lite.support.errors import missing_extra
from parl_lite.support.files import open_text
from parl_lite.support.terminal import printable
from parl_lite.support.words import words

SUFFIXES = (".txt", ".md", ".markdown", ".rst", ".csv", ".tsv", ".json", ".jsonl", ".tex", ".log")
MOST_FILES, LIMIT_MB = 20_000, 50
PASSAGE, FOUND = 1_000, 3  # characters in a passage, and passages in a result


def document_search(folder: str | os.PathLike[str]) -> Callable[[str], str]:
    """A tool, `search(query)`, which gives the three passages of a folder's text files that match best.

    It reads the files once, now. Hidden files and links are left out, and files of other kinds are named.
    """
    try:
        from rank_bm25 import BM25Plus  # plain BM25 scores a word below 0 if most passages have it
    except ModuleNotFoundError as error:
        raise missing_extra("searching documents needs", error, "llm") from error

    passages = _passages(Path(folder).expanduser())
    index = BM25Plus([words(f"{name} {text}") for name, text in passages], delta=0)

    def search(query: str) -> str:
        """Look something up in the documents."""
        scores = index.get_scores(words(query)[:100])
        best = [i for i in (-scores).argsort(kind="stable")[:FOUND] if scores[i] > 0]
        return "\n\n".join("[{}] {}".format(*passages[i]) for i in best) or "Nothing matches."

    return search


def _passages(folder: Path) -> list[tuple[str, str]]:
    paths = sorted(_files(folder))
    texts = [path for path in paths if path.suffix.lower() in SUFFIXES]
    if sum(path.stat().st_size for path in texts) > LIMIT_MB * 10**6:
        raise ValueError(f"the text files in {folder} are past the limit of {LIMIT_MB} MB")
    passages, skipped = [], sorted(set(paths) - set(texts))
    for path in texts:
        try:
            name = printable(path.relative_to(folder).as_posix())
            passages += [(name, part) for part in _read(path)]
        except ValueError:
            skipped.append(path)
    if not passages:
        raise ValueError(f"{folder} holds no text to search; it reads {', '.join(SUFFIXES)}")
    if skipped:
        names = printable(", ".join(path.name for path in skipped[:5]))
        print(
            f"Not searched, as they are not plain text: {len(skipped)} file(s), such as {names}",
            file=sys.stderr,
        )
    return passages


def _read(path: Path) -> list[str]:
    text, kind = open_text(path, LIMIT_MB).read(), path.suffix.lower()
    if kind in (".json", ".jsonl"):
        text = re.sub(r"(\\u[0-9a-fA-F]{4})+", lambda escapes: json.loads(f'"{escapes[0]}"'), text)
    if kind in (".csv", ".tsv"):  # rows mean little without their headings
        headings, _, rows = text.strip().partition("\n")
        return [f"{headings[:PASSAGE]}\n{part}" for part in _cut(rows)] or list(_cut(text))
    return list(_cut(text))


def _files(folder: Path) -> Iterator[Path]:
    if not folder.is_dir():
        raise ValueError(f"{folder} is not a folder")
    count = 0
    for parent, folders, names in os.walk(folder):
        folders[:] = [name for name in folders if not name.startswith(".")]
        if (count := count + len(names)) > MOST_FILES:
            raise ValueError(f"{folder} is past the limit of {MOST_FILES:,} files")
        paths = (Path(parent, name) for name in names if not name.startswith("."))
        yield from (path for path in paths if path.is_file() and not path.is_symlink())


def _cut(text: str) -> Iterator[str]:
    """At the last blank line that fits, or else the last line end, full stop or space."""
    start = 0
    while start < len(text):
        end = start + PASSAGE
        if end < len(text):
            breaks = (text.rfind(mark, start + PASSAGE // 4, end) for mark in ("\n\n", "\n", ". ", " "))
            end = next((place + 1 for place in breaks if place >= 0), end)
        if part := text[start:end].strip():
            yield part
        start = end
