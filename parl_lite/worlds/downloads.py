"""Data sets, fetched on first use and checked against a hash."""

import errno
import os
from pathlib import Path

import pooch

from parl_lite.support.files import cache_folder, sha256


def fetch(name: str, url: str, digest: str) -> Path:
    """The file `name` of the folder `PARL_LITE_DATA` if that is set, and else of the user's cache."""
    if folder := os.environ.get("PARL_LITE_DATA"):
        path = Path(folder, name)
        if sha256(path) != digest:
            raise ValueError(f"{path}, under PARL_LITE_DATA, differs from the published file at {url}")
        return path
    advice = f"download it yourself as FOLDER/{name} and set PARL_LITE_DATA=FOLDER"
    return download(url, cache_folder() / name, f"sha256:{digest}", advice)


def download(url: str, path: Path, known_hash: str | None, advice: str) -> Path:
    """Unless `path` has it already. `advice` is for when the download fails."""
    try:
        return Path(pooch.retrieve(url, known_hash, fname=path.name, path=path.parent))
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EACCES, errno.EROFS):
            raise ValueError(f"cannot write {path}: {error.strerror}") from error
        raise ValueError(f"cannot download {url} ({type(error).__name__}); {advice}") from error
