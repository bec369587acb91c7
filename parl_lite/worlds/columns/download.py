"""T2Dv2, fetched on first use from pinned commits and checked against hashes."""

import hashlib
import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pooch

from parl_lite.support.files import sha256
from parl_lite.worlds.columns.tables import LISTS, read_list
from parl_lite.worlds.downloads import fetch

GITHUB = "https://raw.githubusercontent.com"
TYPES = "alan-turing-institute/SemAIDA/9f4f65b845822d8dda14e94b3c274a79c5d1937c/IJCAI19/SemColHNN_Codes/T2D"
PROPERTIES = "olehmberg/T2KMatch/2dadfa1a5e7f147de49215337f7721e62e7c4d81/data"
SHA256 = {
    "types": "51d270f1a514c439f7e461e895afe142a46b4f66ef6421c0806177e1aae046a6",
    "properties": "70a581364f91718eb6cffb6559d50460da6acd789aa76a70ee1df75dd7b1d8d0",
    "tables": "975fcbf139b28900b4d13232e9d6db2cedd586e8898e4c219d55598702537cee",
}


def t2dv2(target: str) -> Path:
    """Its folder under `PARL_LITE_DATA` if that is set, and else in the user's cache."""
    types = _list("types", TYPES)
    if target == "properties":
        _list(target, PROPERTIES)
    folder = types.parent / "tables"
    paths = sorted({folder / f"{table}.json" for table, _ in read_list(types, "types")})
    if not os.environ.get("PARL_LITE_DATA"):
        folder.mkdir(exist_ok=True)
        with ThreadPoolExecutor(8) as pool:
            list(pool.map(_download, [path for path in paths if not path.exists()]))
    if digest(paths) != SHA256["tables"]:
        advice = "delete that folder to download them again, or give tables of your own as the setting `data`"
        raise ValueError(f"the tables in {folder} differ from the published ones; {advice}")
    return types.parent


def digest(paths: list[Path]) -> str:
    """One hash for many files: that of their own hashes, in the order of their names."""
    return hashlib.sha256(
        "".join(sha256(x) for x in sorted(paths, key=lambda x: x.name)).encode()
    ).hexdigest()


def _list(target: str, place: str) -> Path:
    return fetch(f"t2dv2/{LISTS[target]}", f"{GITHUB}/{place}/{LISTS[target]}", SHA256[target])


def _download(path: Path) -> None:
    """Each table is saved when it is whole, so an interruption loses nothing."""
    url = f"{GITHUB}/{TYPES}/tables/{path.name}"
    try:
        pooch.retrieve(url, None, fname=path.name, path=path.parent)
    except OSError as error:
        advice = "try again, or put the data in FOLDER/t2dv2 and set PARL_LITE_DATA=FOLDER"
        raise ValueError(f"cannot download {url} ({type(error).__name__}); {advice}") from error
