"""Which questions are trained on, and which are kept for scoring. The split is the same for every seed."""

import random
import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from parl_lite.worlds.reading.squad import Article, Question

# Characters. Each question and answer has to be written out, a token at a time, so short ones train faster.
SHORT_QUESTION, SHORT_ANSWER = 60, 25
LONGEST_QUESTION, LONGEST_ANSWER = 400, 200  # about the most that the reader takes, and gives

TOO_LONG, REPEATED = "questions_left_out_for_being_long", "repeated_questions_merged"

Homes = dict[Question, int]  # each question's article


class Parts(NamedTuple):
    training: list[Question]
    validation: list[Question]
    held_out: list[Question]


class Split(NamedTuple):
    parts: Parts
    facts: dict[str, Any]  # how it was made, and what it left out
    short_only: bool


def split_short(articles: Sequence[Article], several: int) -> Split | None:
    """The short questions of a large file, or None if a part would have too few for a task.

    A third of the articles are held out, and a sixth are for validation.
    """
    shuffled = random.Random(0).sample(articles, len(articles))
    third, half = len(articles) // 3, len(articles) // 2
    groups = shuffled[half:], shuffled[third:half], shuffled[:third]
    parts = Parts(*([q for article in group for q in article.questions if _is_short(q)] for group in groups))
    if min(map(len, parts)) < several:
        return None
    left_out = sum(len(x.questions) for x in articles) - sum(map(len, parts))
    trained = {_wording(x) for x in parts.training}
    alike = sum(_wording(x) in trained for x in parts.held_out)
    facts = {"split_by": "article", TOO_LONG: left_out, "held_out_questions_worded_as_in_training": alike}
    return Split(parts, facts, short_only=True)


def split_all(articles: Sequence[Article], several: int, validation: bool) -> Split:
    """Every question that a reply can hold, once. About a third are held out.

    Validation takes about a quarter of the rest, so the held-out questions are the same with it and without.
    """
    homes, facts = _usable(articles)
    if len(homes) < (needed := several * (2 + validation)):
        uses = "to train on, to validate on and to hold out" if validation else "to train on and to hold out"
        counts = "".join(f"; {name.replace('_', ' ')}: {x:,}" for name, x in facts.items() if x)
        if facts[TOO_LONG]:
            counts += f" (a question may have {LONGEST_QUESTION} characters, and an answer {LONGEST_ANSWER})"
        raise ValueError(
            f"the data has {len(homes)} different question(s) with an answer and a context, and needs "
            f"{needed}: a task of several={several} each {uses}{counts}"
        )
    held_out, rest, facts["split_by"] = _set_aside(homes, 1 / 3, several)
    if not validation:
        return Split(Parts(list(rest), [], held_out), facts, short_only=False)
    if len(rest) < 2 * several:
        raise ValueError(
            f"validation=true needs {2 * several} questions beside the {len(held_out)} that are held out, "
            f"and the data has {len(rest)}; add questions, or lower several from {several}"
        )
    validating, rest, facts["validation_split_by"] = _set_aside(rest, 1 / 4, several)
    return Split(Parts(list(rest), validating, held_out), facts, short_only=False)


def _usable(articles: Sequence[Article]) -> tuple[Homes, dict[str, Any]]:
    """Each question on one line. The model sees only a question's words, so those worded alike are one."""
    found: dict[str, tuple[Question, int]] = {}
    counts = {TOO_LONG: 0, REPEATED: 0}
    for number, article in enumerate(articles):
        for asked in article.questions:
            text, *answers = (" ".join(x.split()) for x in (asked.text, *asked.answers))
            fitting = [x for x in answers if len(x) <= LONGEST_ANSWER]
            if len(text) > LONGEST_QUESTION or not fitting:
                counts[TOO_LONG] += 1
                continue
            counts[REPEATED] += (key := _wording(asked)) in found
            first, home = found.get(key, (Question(text, (), asked.paragraph), number))
            found[key] = replace(first, answers=tuple(dict.fromkeys([*first.answers, *fitting]))), home
    return dict(found.values()), counts


def _set_aside(homes: Homes, share: float, least: int) -> tuple[list[Question], Homes, str]:
    """About this share of the questions, the rest, and the largest unit that gave enough.

    It takes at least `least` and at most half, so there must be twice `least` to begin with.
    """
    units: dict[str, Callable[[Question], Hashable]] = {
        "article": homes.__getitem__,
        "paragraph": lambda question: question.paragraph,
        "question": lambda question: question,
    }
    for name, unit_of in units.items():
        groups = defaultdict(list)
        for question in homes:
            groups[unit_of(question)].append(question)
        taken: list[Question] = []
        for group in random.Random(0).sample(list(groups.values()), len(groups)):
            if (
                len(taken) < max(least, round(share * len(homes)))
                and len(taken) + len(group) <= len(homes) / 2
            ):
                taken += group
        if len(taken) >= least:
            gone = set(taken)
            return taken, {x: home for x, home in homes.items() if x not in gone}, name
    raise AssertionError("single questions always give enough")


def _is_short(question: Question) -> bool:
    short = len(question.text) <= SHORT_QUESTION and len(question.answers[0]) <= SHORT_ANSWER
    return short and "\n" not in question.text


def _wording(question: Question) -> str:
    """Without what differs when a question is typed twice: case, spaces, quotes, commas and the last mark."""
    text = unicodedata.normalize("NFKC", question.text).casefold()
    return re.sub(r"""[\s,'"\u2018-\u201f]""", "", text).rstrip("?.!。")
