"""Which file counts for each student and assignment, and what became of every other."""

from collections import Counter, defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from parl_lite.course.attempts import Attempt
from parl_lite.course.inbox import IGNORED, NO_NOTEBOOK
from parl_lite.course.owners import Handed

WRONG, NOT_PLACED, SUPERSEDED = "wrong assignment", "not placed", "another attempt counts"

Key = tuple[str, str]  # student, assignment


@dataclass(frozen=True)
class Entry:
    handed: Handed
    student: str | None
    holds: str | None  # the assignment that its content is

    @property
    def from_export(self) -> bool:
        return bool(self.handed.owner and self.handed.owner.from_export)


@dataclass
class Choice:
    due: str | None = None  # the assignment that all these files are for, if that is certain
    graded: dict[Key, Entry] = field(default_factory=dict)
    failed: dict[Key, tuple[Entry, str]] = field(default_factory=dict)  # with its status
    listing: list[tuple[str, str, str, str]] = field(default_factory=list)  # file, student, assignment, fate


def choose(
    entries: list[Entry],
    known: Mapping[str, object],
    only: str | None,
    is_blank: Callable[[str, Attempt], bool],
) -> Choice:
    usual = [only] if only else _usual(entries, known)
    sole = usual[0] if len(usual) == 1 else None
    exported = {(x.student, x.holds) for x in entries if x.from_export and x.holds in usual}
    if not sole and exported and len(exported) == len(dict(exported)):
        raise ValueError(f"this export holds {' and '.join(usual)}; say which is due, with --assignment")
    choice = Choice()
    rivals: dict[Key, list[Entry]] = defaultdict(list)
    for entry in entries:
        file, named = entry.handed.file, entry.handed.named
        if sole and (only or entry.from_export):  # an export is of one assignment
            meant: str | None = sole
        elif entry.holds in known:
            meant = entry.holds
        else:
            meant = named or sole
        if entry.student is None or meant is None:
            why = "no student's name in its path" if entry.student is None else "no assignment is recognised"
            fate = f"{NOT_PLACED}: {file.fault or why}"
            choice.listing.append((file.path, entry.student or "", "", _fate_of_litter(entry) or fate))
        else:
            rivals[entry.student, meant].append(entry)

    choice.due = only or (sole if len({name for _, name in rivals}) == 1 else None)
    for key, group in rivals.items():
        _settle(choice, key, group, is_blank)
    for (student, _), entry in choice.graded.items():  # the name or the class says that another was meant
        meant = entry.handed.named if entry.handed.named != entry.holds else None
        if (meant := meant or sole) and (student, meant) not in choice.graded:
            choice.failed.setdefault((student, meant), (entry, WRONG))
    choice.listing.sort()
    return choice


def _fate_of_litter(entry: Entry) -> str | None:
    return IGNORED if entry.handed.file.fault == IGNORED else None


def _usual(entries: list[Entry], known: Mapping[str, object]) -> list[str]:
    """Those that at least half of the students with a notebook handed in, or else the commonest.

    They place a file that names no assignment, and tell a wrong one. They do not say what is due.
    """
    pairs = {(x.student, x.holds) for x in entries if x.student and x.holds in known}
    pairs = pairs or {(x.student, x.handed.named) for x in entries if x.student and x.handed.named}
    counts = Counter(str(assignment) for _, assignment in pairs)
    enough = min(len({student for student, _ in pairs}) / 2, max(counts.values(), default=0))
    return sorted(name for name, count in counts.items() if count >= enough)


def _settle(choice: Choice, key: Key, group: list[Entry], is_blank: Callable[[str, Attempt], bool]) -> None:
    """The latest attempt counts, unless it cannot be read or is still blank."""

    def fault(entry: Entry) -> str | None:
        return entry.handed.file.fault or (None if entry.holds == key[1] else WRONG)

    def rank(entry: Entry) -> tuple[object, ...]:
        attempt = entry.handed.file.attempt
        has_work = attempt is not None and not fault(entry) and not is_blank(key[1], attempt)
        return has_work, not fault(entry), fault(entry) != NO_NOTEBOOK, entry.handed.rank

    best = max(group, key=rank)
    if status := fault(best):
        choice.failed[key] = best, status
    else:
        choice.graded[key] = best
    for entry in group:
        fate = fault(entry) or ("graded" if entry is best else f"{SUPERSEDED}: {best.handed.file.path}")
        choice.listing.append((entry.handed.file.path, *key, fate))
