"""Feedback, copied code, and the way to Canvas and Moodle by the rules in their importers' source."""

import io
import re
import runpy
import zipfile
from datetime import UTC, datetime, timedelta
from pathlib import Path

import nbformat
import pytest

from parl_lite.course.assignment import kind
from parl_lite.course.editions import find_sources
from parl_lite.course.marking import Result
from parl_lite.course.reports import SOLUTION, close_pairs
from parl_lite.course.roster import read_roster

pytestmark = pytest.mark.usefixtures("bookkeeping")

SOURCES = find_sources(None)
OTHER = """
def longest(stages):
    best = [0] * len(stages)
    for number in range(len(stages)):
        for steps in stages[number]["subagents"]:
            if steps > best[number] and not isinstance(steps, bool):
                best[number] = int(steps)
    while best and best[-1] == 0:
        del best[-1]
    return {"each": best, "all": sum(best), "mean": sum(best) / max(len(best), 1)}
"""
CANVAS = """\
Student,ID,SIS User ID,SIS Login ID,Section,HW2: Two Sums (41),Essay plan (42),Writing (43),Total
,,,,,Manual Posting,,,
    Points Possible,,,,,50.00,1.00,8.00,(read only)
"B, A",11,s1,ab,1,,,7,
"D, C",12,s2,cd,1,,,6,
"""
WORKSHEET = """Identifier,Full name,Email address,Status,Group,Grade,Maximum Grade,Last modified (submission)
Participant 71,A B,a@example.org,Submitted,Red_Pandas,,100.00,"Tuesday, 3 March 2020, 9:05 AM"
Participant 72,C D,c@example.org,Submitted,Red_Pandas,,100.00,"Tuesday, 3 March 2020, 9:05 AM"
Participant 5,E F,e@example.org,No submission,Owls,,100.00,-
"""


@pytest.fixture
def roster(tmp_path):
    def write(text):
        (tmp_path / "roster.csv").write_text(text, "utf-8")
        return tmp_path / "roster.csv"

    return write


def unzipped(content):
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def worksheet(course, name="two-sums"):
    return {x["Identifier"]: x["Grade"] for x in course.sheet(f"moodle-worksheet-{name}.csv")}


@pytest.mark.parametrize(
    ("header", "field"),
    [
        ("Student Name,Student ID", "id"),
        ("Name,Student Number", "id"),
        ("student,student_id", "id"),
        ("Name,Email", "email"),
        ("Name,Username", "login"),
        ("Full Name,E-mail", "email"),
    ],
)
def test_a_rosters_usual_headings_are_read(roster, header, field):
    (listed,) = read_roster(roster(f"{header}\nA B,x1\nTotal,1\n")).rows
    assert (listed.student.name, getattr(listed.student, field)) == ("A B", "x1")


def test_a_worksheets_maximum_is_never_guessed(roster):
    sheet = "Identifier,Full name,Maximum Grade\nParticipant 1,A B,{}\nParticipant 2,C D,100.00\nTotal,,200\n"
    assert [read_roster(roster(sheet.format(x))).moodle_points for x in ("100", "")] == [100, 100]
    for other in ("#VALUE!", "50"):
        with pytest.raises(ValueError, match="Maximum Grade must be one number"):
            read_roster(roster(sheet.format(other)))


def test_a_time_that_a_spreadsheet_made_ambiguous_is_refused(roster):
    with pytest.raises(ValueError, match="line 2: '3/4/20 9:05' is not one clear time"):
        read_roster(roster(WORKSHEET.replace("Tuesday, 3 March 2020, 9:05 AM", "3/4/20 9:05")))


@pytest.mark.slow
def test_grades_go_to_canvass_own_column_and_no_blank_erases_one(course, roster):
    half, essay = course.notebook(doubled_answer="doubled = abs"), course.notebook("essay", why="Mine.")
    files = {"ba_11_500_x-1.ipynb": half, "dc_12_501_x.zip": course.zipped({"x.ipynb": course.notebook()})}
    course.grade(course.hand_in(files, "sums.zip"), "--roster", roster(CANVAS))
    assert [x["HW2: Two Sums (41)"] for x in course.sheet("canvas.csv")] == ["50", "25", "50"]
    returned = unzipped((course.out / "canvas-feedback-two-sums.zip").read_bytes())
    assert returned.keys() == files.keys()
    (cell,) = nbformat.reads(returned["ba_11_500_x-1.ipynb"].decode(), 4).cells
    assert "two-sums: 5 of 10" in cell.outputs[0].data["text/html"]
    assert b"10 of 10" in unzipped(returned["dc_12_501_x.zip"])["feedback.html"]

    essays = course.hand_in({"ba_11_600_x.ipynb": essay, "dc_12_601_x.ipynb": essay}, "essays.zip")
    assert "essay: Canvas will make a new column" in course.grade(essays).stdout
    course.settings("[assignments.essay]\ncanvas = 'writing'")
    course.edit("rubric.csv", '"B, A",essay,why,3,,', '"B, A",essay,why,3,1,')
    assert "Import canvas-essay.csv" in course.grade(essays).stdout
    assert [(x["ID"], x["Writing (43)"]) for x in course.sheet("canvas-essay.csv")] == [
        ("", "8"),
        ("11", "6"),
    ]
    assert list(unzipped((course.out / "canvas-feedback-essay.zip").read_bytes())) == ["ba_11_600_x.ipynb"]
    for name in ("canvas.csv", "moodle.csv", "moodle-essay.csv"):
        assert all(
            x[column]
            for x in course.sheet(name)
            for column in x
            if re.search("(?i)sums|essay|writing", column)
        )

    course.settings("[assignments.essay]\ncanvas = 'Later (44)'")
    course.grade(essays)
    assert [x["Later (44)"] for x in course.sheet("canvas-essay.csv")] == ["", "75%"]


@pytest.mark.slow
def test_an_anonymous_export_is_matched_if_it_has_ids_and_else_refused(course):
    coded = course.hand_in(
        {f"{x}_x.ipynb": course.notebook() for x in ("anon_k3Zp9_500", "LATE_anon_qWe12_501")}, "a.zip"
    )
    assert "anonymous grading" in course.grade(coded, code=2).stderr
    course.grade(
        course.hand_in({f"{x}_x.ipynb": course.notebook() for x in ("11_500", "LATE_12_501")}, "b.zip")
    )
    assert course.grades() == {"11": (10, "graded"), "12": (10, "late")}
    assert [x["ID"] for x in course.sheet("canvas.csv")] == ["", "11", "12"]


@pytest.mark.slow
def test_moodle_takes_the_worksheet_after_a_regrade_and_the_feedback(course):
    submissions = course.hand_in(
        {"A B_71_assignsubmission_file/x.ipynb": course.notebook("essay", why="Mine.")}, "x.zip"
    )
    course.grade(submissions)
    assert not worksheet(course, "essay")
    course.edit("rubric.csv", "A B,essay,why,3,,", "A B,essay,why,3,2,Is a <b>?")
    start = datetime.now(UTC) - timedelta(seconds=1)
    course.grade(submissions)
    (row,) = course.sheet("moodle-worksheet-essay.csv")
    assert row["Grade"] == "7" and datetime.fromisoformat(row["Last modified (grade)"]) >= start
    assert row["Feedback comments"] == "Score: 7 of 8 (graded).<br>why: Is a &lt;b&gt;?"
    ((path, page),) = unzipped((course.out / "moodle-feedback-essay.zip").read_bytes()).items()
    assert path.split("_")[1:4] == ["71", "assignsubmission", "file"] and b"7 of 8" in page


@pytest.mark.slow
@pytest.mark.parametrize(
    ("folder", "listed"),
    [("Group A_5", None), ("Default group", None), ("Red Pandas_5", "student,id\nE F,1\n")],
)
def test_a_groups_id_is_not_taken_for_a_participants(course, roster, folder, listed):
    submissions = course.hand_in({f"{folder}_assignsubmission_file/x.ipynb": course.notebook()}, "x.zip")
    printed = course.grade(submissions, *(["--roster", roster(listed)] if listed else [])).stdout
    assert course.grades()[folder.removesuffix("_5")] == (10, "graded") and "may be groups" in printed
    assert not list(course.out.glob("moodle-[wf]*")) and not course.sheet("moodle.csv")


@pytest.mark.slow
def test_the_worksheet_gives_a_groups_grade_to_its_members(course, roster):
    course.settings("[late]\npercent_per_day = 10\n[assignments.essay]\ndue = 2020-03-02")
    files = {"Red Pandas_5_assignsubmission_file/x.ipynb": course.notebook("essay", why="Ours.")}
    submissions = course.hand_in(files, "x.zip")
    course.grade(submissions, "--roster", roster(WORKSHEET))
    course.edit("rubric.csv", "Red Pandas,essay,why,3,,", "Red Pandas,essay,why,3,3,")
    course.edit("rubric.csv", "C D,essay,adjustment,,,", "C D,essay,adjustment,,-2,")
    course.grade(submissions)
    assert worksheet(course, "essay") == {
        "Participant 71": "90",
        "Participant 72": "65",
        "Participant 5": "0",
    }
    others = course.hand_in({"A B_99_assignsubmission_file/x.ipynb": course.notebook()}, "y.zip")
    assert "another assignment's" in course.grade(others, "--roster", roster(WORKSHEET), code=2).stderr


@pytest.mark.slow
def test_feedback_shows_nothing_of_the_hidden_tests_and_keeps_text_as_text(course):
    telltale = "def doubled(x): print(x); raise ValueError(f'<script>{x}')"
    course.grade(course.hand_in({"<b>/x.ipynb": course.notebook(doubled_answer=telltale)}))
    page = course.feedback("b")
    assert "&lt;script&gt;3" in page
    secrets = [line.split()[-1] for line in course.edition().assignment.secrets.splitlines()]
    assert not [x for x in ["<script>", "<b>", "secret name", "_SECRET", *secrets] if x in page]


def pairs(name, **works):
    results = {
        x: Result(assignment=name, statuses=[], problems={}, written={}, work=[("cell", y) for y in cells])
        for x, cells in works.items()
    }
    return {(first, second) for first, second, _ in close_pairs(SOURCES[name].cells, results)}


def disguised(code):
    """With other local names, comments and spacing."""
    for name in set(re.findall(r"(?m)^ +(\w+) = ", code)):
        code = re.sub(rf"(?<![.\w]){name}\b", f"my_{name}", code)
    return re.sub("###.*", "# mine\n", code)


@pytest.mark.parametrize("name", SOURCES)
def test_a_disguised_copy_of_the_solution_is_flagged_and_what_was_handed_out_is_not(name):
    cells = SOURCES[name].cells
    solution = [x.source for x in cells if kind(x) == "answer"]
    handed_out = [x.source + "\n# seen" for x in cells if kind(x) == "given"]
    assert pairs(name, copy=map(disguised, solution), a=handed_out, b=handed_out) == {("copy", SOLUTION)}


def test_two_who_share_code_are_flagged_and_prose_is_not():
    prose = ["The critical path of a swarm is what def and lambda are not about. " * 20]
    wrong = runpy.run_path(Path(__file__).parent / "wrong/rewards.py")["BORROWED"].values()
    assert pairs("rewards", a=[OTHER], b=[disguised(OTHER)], c=prose, d=prose, e=wrong) == {("a", "b")}
