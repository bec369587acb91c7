"""Files in SQuAD's format, and SQuAD's F1."""

import json
import re
import string
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated

from pydantic import BaseModel, StringConstraints, ValidationError

from parl_lite.files import open_text
from parl_lite.worlds.downloads import fetch

LIMIT_MB = 200  # SQuAD's own training set is 30
XQUAD_URL = (
    "https://raw.githubusercontent.com/google-deepmind/xquad/"
    "7d30520c717524000f0d9d2f9c10a069acd9d285/xquad.en.json"
)
XQUAD_SHA256 = "e4c57d1c9143aaa1c5d265ba5987a65f4e69528d2a98f29d6e75019b10344f29"

Text = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=100_000)]


class _Answer(BaseModel, coerce_numbers_to_str=True):
    text: str


class _Question(BaseModel):
    question: Text
    answers: list[_Answer]


class _Paragraph(BaseModel):
    context: Annotated[str, StringConstraints(strip_whitespace=True, max_length=100_000)]
    qas: list[_Question]


class _Article(BaseModel, coerce_numbers_to_str=True):
    title: str | None = None
    paragraphs: list[_Paragraph]


class _File(BaseModel):
    data: list[_Article]


@dataclass(frozen=True)
class Question:
    text: str
    answers: tuple[str, ...]
    paragraph: str  # the one that it was written about


@dataclass
class Article:
    paragraphs: list[str] = field(default_factory=list)
    questions: list[Question] = field(default_factory=list)


def xquad() -> Path:
    return fetch("xquad/xquad.en.json", XQUAD_URL, XQUAD_SHA256)


def load(path: Path) -> tuple[list[Article], int]:
    """The articles that have questions, and how many questions were left out for having no answer.

    Entries that share a title, or a paragraph with questions, are one article: none may fall on both sides
    of the split.
    """
    articles: dict[str | int, Article] = {}
    homes: dict[str, str | int] = {}
    unanswerable = 0
    for position, entry in enumerate(_parse(path).data):
        asked_about = [paragraph.context for paragraph in entry.paragraphs if paragraph.qas]
        key = next((homes[text] for text in asked_about if text in homes), entry.title or position)
        homes |= dict.fromkeys(asked_about, key)
        article = articles.setdefault(key, Article())
        for paragraph in entry.paragraphs:
            if paragraph.context and paragraph.context not in article.paragraphs:
                article.paragraphs.append(paragraph.context)
            for qa in paragraph.qas:
                answers = tuple(answer.text for answer in qa.answers if answer.text.strip())
                if answers and paragraph.context:
                    article.questions.append(Question(qa.question, answers, paragraph.context))
                else:
                    unanswerable += 1
    return [article for article in articles.values() if article.questions], unanswerable


def _parse(path: Path) -> _File:
    try:
        content = json.load(open_text(path, LIMIT_MB), strict=False)
        return _File.model_validate(content if isinstance(content, dict) else {"data": content})
    except json.JSONDecodeError as error:
        raise ValueError(
            f"{path}, line {error.lineno}: not valid JSON ({error.msg}); SQuAD's format is one object"
        ) from error
    except RecursionError as error:
        raise ValueError(f"{path} is not in SQuAD's format: it is nested too deeply") from error
    except ValidationError as error:
        first = error.errors()[0]
        place = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in first["loc"])
        problem = "should be an object" if first["type"] == "model_type" else first["msg"].lower()
        raise ValueError(f"{path} is not in SQuAD's format, at {place[1:]}: {problem}") from error


def squad_f1(prediction: str, answers: tuple[str, ...]) -> float:
    """The F1 of the words shared with the closest right answer."""
    predicted = _words(prediction)
    return max(
        2 * (predicted & right).total() / max(predicted.total() + right.total(), 1)
        for right in map(_words, answers)
    )


def _words(text: str) -> Counter[str]:
    text = text.lower().translate(str.maketrans("", "", string.punctuation))
    return Counter(re.sub(r"\b(a|an|the)\b", " ", text).split())
