"""Readings kept on disk. A frozen reader always says the same of the same text, so it reads it once."""

import hashlib
import json
import sqlite3
from contextlib import closing

from parl_lite.support.terminal import progress_bar
from parl_lite.worlds.downloads import cache_folder
from parl_lite.worlds.reading.reader import Reader, Reading

VERSION = 1  # part of every key: raise it when `Reader.read` would answer differently


def read_all(reader: Reader, pairs: list[tuple[str, str]]) -> list[Reading]:
    """A reading of each (question, paragraph). Each is saved at once, so an interruption loses nothing."""
    path = cache_folder() / "readings.sqlite"
    path.parent.mkdir(parents=True, exist_ok=True)
    keys = [hashlib.sha256(json.dumps([VERSION, reader.fingerprint, *p]).encode()).hexdigest() for p in pairs]
    try:
        with closing(sqlite3.connect(path, timeout=60, isolation_level=None)) as cache:
            cache.execute("CREATE TABLE IF NOT EXISTS readings (key TEXT PRIMARY KEY, answer, confidence)")

            def look_up(key: str) -> tuple[str, float]:
                return cache.execute("SELECT answer, confidence FROM readings WHERE key=?", [key]).fetchone()

            missing = {key: pair for key, pair in zip(keys, pairs, strict=True) if not look_up(key)}
            with progress_bar("reading paragraphs", len(missing), show=bool(missing)) as report:
                for done, (key, pair) in enumerate(missing.items(), 1):
                    cache.execute("INSERT OR IGNORE INTO readings VALUES (?,?,?)", [key, *reader.read(*pair)])
                    report(done)
            return [Reading(*look_up(key)) for key in keys]
    except sqlite3.DatabaseError as error:
        advice = "delete it, or set PARL_LITE_CACHE to another folder"
        raise ValueError(f"cannot use the cache {path} ({error}); {advice}") from error
