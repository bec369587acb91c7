"""From the paths of a class's files to students and attempts, with no notebook run."""

import unicodedata

import pytest

from parl_lite.course.submissions import File, Owner, find_owners, read_files

ASSIGNMENTS = ["critical-steps", "rewards", "study"]


def placed(*paths, zipped=True):
    return find_owners([File(tuple(x.split("/")), 0) for x in paths], ASSIGNMENTS, zipped)


@pytest.mark.parametrize(
    ("path", "owner"),
    [
        ("Ána b/my work.ipynb", Owner("Ána b")),
        ("s1/rewards/rewards.ipynb", Owner("s1")),
        ("rewards/s1.ipynb", Owner("s1")),
        ("s_1_critical_steps.ipynb", Owner("s_1")),
        ("Critical Steps - Ána b (2).ipynb", Owner("Ána b")),
        ("s1-rewards-final.IPYNB", Owner("s1")),
        ("student-2.ipynb", Owner("student-2")),
        ("s1_v2.ipynb.txt", Owner("s1")),
        ("studyer.ipynb", Owner("studyer")),
        ("=1+1.ipynb", Owner("=1+1")),
        ("-2+3.ipynb", Owner("-2+3")),
        ("s1.zip/x/rewards.ipynb", Owner("s1")),
        ("rewards (1).ipynb", None),
        ("Untitled3.ipynb", None),
        ("bána_41_9001_rewards-1.ipynb", Owner("bána", canvas="41")),
        ("export/b_ana_LATE_41_9001_7_8_x.ipynb", Owner("b_ana", canvas="41")),
        ("Ána B_77_assignsubmission_file_/x_1_2_y.ipynb", Owner("Ána B", moodle="77")),
        ("Ána B_77_assignsubmission_file/x.ipynb", Owner("Ána B", moodle="77")),
        ("Ána B_77_assignsubmission_file_x.ipynb", Owner("Ána B", moodle="77")),
    ],
)
def test_whose_a_file_is(path, owner):
    assert placed(path)[0].owner == owner


@pytest.mark.parametrize(
    ("paths", "names"),
    [
        (["all/s1/x.ipynb", "all/s2/x.ipynb"], ["s1", "s2"]),
        (["a/b/s1.ipynb", "a/b/s2.ipynb"], ["s1", "s2"]),
        (["class/s1/x.ipynb"], ["s1"]),
        (["hw1_rewards_s1.ipynb", "hw1_rewards_s2 (1).ipynb"], ["s1", "s2"]),
        (["s1_rewards.ipynb", "s1_rewards_final.ipynb", "s1_study.ipynb"], ["s1"] * 3),
        (["s1/rewards.ipynb", "s1/study.ipynb"], ["s1", "s1"]),
        (["s1/attempt 1/x.ipynb", "s1/attempt 2/x.ipynb"], ["s1", "s1"]),
    ],
)
def test_a_folder_round_the_whole_class_is_not_a_student(paths, names):
    assert [x.owner.name for x in placed(*paths)] == names


@pytest.mark.parametrize(
    "paths",
    [
        ["s/rewards.ipynb", "s/rewards (2).ipynb", "s/rewards (10).ipynb"],
        ["s/x.ipynb", "s/x-Copy1.ipynb", "s/x_v2.ipynb"],
        ["s/attempt1/x.ipynb", "s/attempt2/x.ipynb"],
        ["s_1_99_x-3.ipynb", "s_LATE_1_100_x.ipynb"],
    ],
)
def test_attempts_are_put_in_order(paths):
    ranks = [x.rank for x in placed(*paths)]
    assert ranks == sorted(set(ranks))


def test_accents_are_read_however_a_zip_stores_them(course):
    apart = unicodedata.normalize("NFD", "é")
    path = course.hand_in({f"{apart}/x.ipynb": b"", "QQ\\x.ipynb": b""}, "class.zip")
    path.write_bytes(path.read_bytes().replace(b"QQ", "ñ".encode()))  # UTF-8 without its flag
    assert [x.path for x in read_files(path, course.out)] == ["é/x.ipynb", "ñ/x.ipynb"]


def test_a_damaged_or_huge_file_in_a_zip_costs_only_itself(course, monkeypatch):
    monkeypatch.setattr("parl_lite.course.submissions.LIMIT_MB", 1)
    monkeypatch.setattr("parl_lite.course.marking.LIMIT_MB", 1)
    files = {"a.ipynb": b"DAMAGE", "b.ipynb": b" " * 2_000_000, "c.ipynb": course.notebook()}
    path = course.hand_in(files, "class.zip")
    path.write_bytes(path.read_bytes().replace(b"DAMAGE", b"damage"))
    assert [x.fault for x in read_files(path, course.out)] == ["unreadable", "too large", None]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_notebook_saved_on_windows_reads_like_a_clean_one(course, encoding):
    clean = course.notebook()
    saved = clean.decode().replace("\n", "\r\n").replace("\\n", "\\r\\n").encode(encoding)
    first, second = read_files(course.hand_in({"a.ipynb": clean, "b.ipynb": saved}), course.out)
    assert [x.source for x in first.attempt.cells] == [x.source for x in second.attempt.cells]
