"""The frozen subagent: a pretrained model that marks the answer to a question in one paragraph.

It always says the same of the same text, so `read_all` keeps its readings on disk.
"""

import hashlib
import json
import sqlite3
from contextlib import closing, suppress
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import torch
from huggingface_hub import snapshot_download

from parl_lite.support.files import cache_folder, sha256
from parl_lite.support.terminal import progress_bar

MODEL_FILES = ["*.json", "*.txt", "*.model", "*.safetensors"]
WINDOW, OVERLAP = 512, 128  # tokens; a longer paragraph is read in overlapping windows
LONGEST_QUESTION, LONGEST_ANSWER = 128, 30
CACHE_VERSION = 1  # part of every key: raise it when `Reader.read` would answer differently


class Reading(NamedTuple):
    answer: str
    confidence: float  # the span's start logit plus its end logit


class Reader:
    """Loads its model only when asked to read, so that a run with every reading cached starts at once."""

    def __init__(self, name: str, device: torch.device) -> None:
        self.name, self.device = name, device
        self.folder = _find(name)

    @cached_property
    def fingerprint(self) -> str:
        """A hash of the model's files, which unlike its name changes when the model does."""
        files = sorted(path for pattern in MODEL_FILES for path in self.folder.glob(pattern))
        return hashlib.sha256(" ".join(map(sha256, files)).encode()).hexdigest()

    @cached_property
    def model(self) -> Any:
        options = {"use_safetensors": True, "output_loading_info": True}
        model, report = self._load("AutoModelForQuestionAnswering", **options)
        if report["missing_keys"]:
            raise ValueError(f"{self.name} was not trained to answer questions: it lacks weights for that")
        return model.to(self.device).eval().requires_grad_(False)

    @cached_property
    def tokenizer(self) -> Any:
        return self._load("AutoTokenizer")

    def _load(self, kind: str, **options: Any) -> Any:
        import transformers

        transformers.logging.disable_progress_bar()
        try:
            return getattr(transformers, kind).from_pretrained(self.folder, **options)
        except (OSError, ValueError) as error:
            raise ValueError(f"cannot load {self.name} as a reader: {str(error).splitlines()[0]}") from error

    @torch.no_grad()
    def read(self, question: str, paragraph: str) -> Reading:
        """One pair at a time: with no padding, a reading does not depend on what was read beside it."""
        best = Reading("", 0.0)
        for window in self._windows(question, paragraph):
            inputs = {"input_ids": window.ids, "token_type_ids": window.type_ids}
            names = inputs.keys() & self.tokenizer.model_input_names
            output = self.model(**{name: torch.tensor([inputs[name]], device=self.device) for name in names})

            inside = [i for i, part in enumerate(window.sequence_ids) if part == 1]
            spans = (output.start_logits[0, inside, None] + output.end_logits[0, None, inside]).cpu()
            allowed = torch.ones_like(spans, dtype=torch.bool).triu().tril(LONGEST_ANSWER - 1)
            first, last = divmod(int(spans.masked_fill(~allowed, -torch.inf).argmax()), len(inside))
            if not best.answer or spans[first, last] > best.confidence:
                start, end = window.offsets[inside[first]][0], window.offsets[inside[last]][1]
                best = Reading(paragraph[start:end], float(spans[first, last]))
        return best

    def _windows(self, question: str, paragraph: str) -> list[Any]:
        encoder = self.tokenizer.backend_tokenizer
        encoder.no_truncation()
        encoder.no_padding()
        asked, text = (encoder.encode(part, add_special_tokens=False) for part in (question, paragraph))
        asked.truncate(LONGEST_QUESTION)
        text.truncate(WINDOW - len(asked) - encoder.num_special_tokens_to_add(True), stride=OVERLAP)
        return [encoder.post_process(asked, part) for part in (text, *text.overflowing) if len(part)]


def _find(name: str) -> Path:
    """The folder of a model's files. The network is asked only if this machine has no whole copy."""
    if Path(name).is_dir():
        return Path(name)
    with suppress(Exception):  # whatever is wrong with a local copy, the network is asked next
        return _snapshot(name, local_files_only=True)
    try:
        return _snapshot(name, local_files_only=False)
    except Exception as error:  # the hub's client raises its HTTP library's errors as well as its own
        cause = str(error).splitlines()[0]
        raise ValueError(f"model {name} is not a folder and cannot be fetched: {cause}") from error


def _snapshot(name: str, local_files_only: bool) -> Path:
    folder = Path(snapshot_download(name, allow_patterns=MODEL_FILES, local_files_only=local_files_only))
    if not any(folder.glob("*.safetensors")):
        raise ValueError("it has no weights in the safetensors format")
    return folder


def read_all(reader: Reader, pairs: list[tuple[str, str]]) -> list[Reading]:
    """A reading of each (question, paragraph). Each is saved at once, so an interruption loses nothing."""
    path = cache_folder() / "readings.sqlite"
    path.parent.mkdir(parents=True, exist_ok=True)
    keys = [
        hashlib.sha256(json.dumps([CACHE_VERSION, reader.fingerprint, *p]).encode()).hexdigest()
        for p in pairs
    ]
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
