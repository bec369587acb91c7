"""Moodle names a group's folder as it does a student's. Mistaken, its id would grade a stranger."""

import re
from dataclasses import replace

from parl_lite.course.owners import Handed, Owner
from parl_lite.course.roster import Roster
from parl_lite.course.students import Class, loose

# Before version 4.1 each member had a folder, `Group-Full Name`, which has the participant's id.
GROUP = re.compile(
    r"(?i)\b(group|team|pair|groupe|équipe|gruppe|grupo|equipo|gruppo|groep)(?![^\W\d])(?!.*-[^\W\d]\S* \S)"
)


def tell_groups(handed: list[Handed], roster: Roster, people: Class) -> list[Handed]:
    """An export is all of groups or all of students. The worksheet tells which, or else the names may."""
    owners = {x.owner for x in handed if x.owner and (x.owner.moodle or x.owner.is_group)}
    participants = {x.participant: x.student.name for x in roster.listed if x.participant}
    groups = {loose(x.group) for x in roster.listed if x.group}
    students = {alias for student in people.students.values() for alias in student.aliases}
    names = {loose(x.name) for x in owners}
    if participants:
        are_groups = bool(names & groups)
        if owners and not are_groups and not participants.keys() & {x.moodle for x in owners}:
            raise ValueError(
                "the worksheet has none of this export's students or groups: is it another assignment's?"
            )
    elif students:
        are_groups = not any(name.endswith(alias) for name in names for alias in students if len(alias) > 4)
        are_groups = are_groups and not names & students
    else:
        are_groups = any(x.is_group or GROUP.search(x.name) for x in owners)

    def told(owner: Owner | None) -> Owner | None:
        if owner is None or owner not in owners:
            return owner
        if are_groups:
            return Owner(owner.name, is_group=True)
        return replace(owner, name=participants.get(owner.moodle, owner.name))

    return [replace(x, owner=told(x.owner)) for x in handed]
