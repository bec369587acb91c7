"""The class: one name for each student, however they were spelt, and the ids that Canvas and Moodle know."""

import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable

from pydantic import BaseModel

from parl_lite.course.owners import Owner
from parl_lite.support.terminal import printable


class Student(BaseModel):
    name: str
    folder: str = ""  # safe as a file's name, and theirs alone
    id: str = ""  # the school's
    canvas: str = ""
    login: str = ""
    email: str = ""
    moodle: dict[str, str] = {}  # the participant's id, for each assignment
    aliases: list[str] = []  # from the roster
    is_group: bool = False


class Class(BaseModel):
    students: dict[str, Student] = {}  # by the name that the sheets use

    def enrol(self, roster: list[Student]) -> list[str]:
        """Give those who are here the roster's ids, add the rest, and return the label of each."""
        spellings, labels = Counter(alias for entry in roster for alias in entry.aliases), []
        for entry in roster:
            label = (
                self._only(x for x, y in self.students.items() if entry.canvas and y.canvas == entry.canvas)
                or self._only(x for x, y in self.students.items() if y.aliases == entry.aliases)
                or self._only(x for x, y in self.students.items() if entry.id and y.id == entry.id)
                or self._only(
                    x
                    for x, y in self.students.items()
                    if loose(y.name) in entry.aliases
                    and spellings[loose(y.name)] == 1
                    and not (y.canvas and entry.canvas)
                    and not (y.aliases and y.id and entry.id)
                )
                or self._add(entry, entry.id or entry.canvas or entry.email or entry.login or "2")
            )
            self.students[label] = self.students[label].model_copy(
                update=entry.model_dump(exclude_defaults=True)
            )
            labels.append(label)
        return labels

    def labels(self, owners: Collection[Owner], assignment: str) -> dict[Owner, str]:
        """Each owner's name in the sheets. Namesakes are told apart by their ids."""
        known = {y.moodle[assignment]: x for x, y in self.students.items() if assignment in y.moodle}
        namesakes = Counter(owner.name for owner in owners if owner.moodle)
        names, labels = {owner.name for owner in owners}, {}
        for owner in sorted(owners, key=lambda x: (x.name, x.canvas, x.moodle)):
            label = known.get(owner.moodle)
            if label is None or not self._answers_to(label, owner):
                taken = any(self._answers_to(x, owner) for x in known.values())
                label = self._label(owner, bool(owner.moodle) and (namesakes[owner.name] > 1 or taken), names)
            labels[owner] = label
            self.students[label].is_group = owner.is_group and not self.students[label].aliases
        return labels

    def spelt(self, text: str) -> str | None:
        """The label that a spreadsheet saved as `text`: it drops the zeros of 007."""
        text = unicodedata.normalize("NFC", text)
        if text in self.students:
            return text
        return self._only(x for x in self.students if x.casefold().lstrip("0") == text.casefold().lstrip("0"))

    def find(self, text: str) -> str | None:
        """The student whom an instructor means by a name, an id, a login or an address."""
        names = {x: {loose(x), loose(y.id), y.canvas, *y.aliases} for x, y in self.students.items()}
        return self.spelt(text) or self._only(x for x in names if loose(text) in names[x] - {""})

    def _answers_to(self, label: str, owner: Owner) -> bool:
        student = self.students[label]
        return loose(owner.name) in (
            loose(student.name.removesuffix(f" ({owner.moodle})")),
            *student.aliases,
        )

    def _label(self, owner: Owner, has_namesake: bool, names: Collection[str]) -> str:
        name, everyone = printable(owner.name).strip(), self.students.items()
        if has_namesake:
            name = f"{name} ({owner.moodle})"
        free = [(x, y) for x, y in everyone if not (owner.canvas and y.canvas)]
        label = (
            self._only(x for x, y in everyone if owner.canvas and y.canvas == owner.canvas)
            or self._only(x for x, y in free if x == name and not y.aliases)
            or self._only(x for x, y in free if loose(name) in y.aliases)
            or self._only(x for x, y in free if y.name == name and not y.aliases)
            or self._only(x for x, y in free if y.name.casefold() == name.casefold() and y.name not in names)
            or self._add(Student(name=name, id="" if owner.from_export else name), owner.canvas or "?")
        )
        self.students[label].canvas = owner.canvas or self.students[label].canvas
        return label

    def _add(self, student: Student, detail: str) -> str:
        label = student.name
        while label in self.students:
            label = f"{label} ({detail})"
        taken = {x.folder.casefold() for x in self.students.values()}
        stem = re.sub(r"\W+", "-", label).strip("-")[:50] or "student"
        folders = (stem if n == 1 else f"{stem}-{n}" for n in range(1, len(taken) + 2))
        folder = next(x for x in folders if x.casefold() not in taken)
        self.students[label] = student.model_copy(update={"folder": folder})
        return label

    @staticmethod
    def _only(labels: Iterable[str]) -> str | None:
        found = list(labels)
        return found[0] if len(found) == 1 else None


def loose(name: str) -> str:
    """Without accents, capitals or gaps."""
    return "".join(c for c in unicodedata.normalize("NFKD", name).casefold() if c.isalnum())
