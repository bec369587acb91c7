"""Sheets that a spreadsheet saved, and sheets that go to one."""

import pytest

from parl_lite.support.sheets import read_sheet, write_sheet


def read(tmp_path, text=None):
    if text is not None:
        (tmp_path / "sheet.csv").write_text(text, "utf-8")
    return read_sheet(tmp_path / "sheet.csv", lambda names: {"student id", "note"} <= {*names}, "an id")


@pytest.mark.parametrize("delimiter", ",;\t|")
@pytest.mark.parametrize("title", ["", "Marks; week 1, final\n\n", '"An open quote\n'])
def test_any_delimiter_under_any_title(tmp_path, delimiter, title):
    rows = '"Student\nID",Note\n007,"two\nlines"\n,\n8,"Good" work\n9\n'.replace(",", delimiter)
    sheet, above = read(tmp_path, title + rows), title.count("\n")
    assert sheet.headings == {"student id": "Student\nID", "note": "Note"}
    assert [(line - above, *row.values()) for line, row in sheet.rows] == [
        (3, "007", "two\nlines"),
        (6, "8", "Good work"),
        (7, "9", ""),
    ]


def test_a_formula_is_written_as_text_and_reads_back(tmp_path):
    notes = ["=1+1", "-2 for style", 'say "x" , then y', "'quoted'"]
    write_sheet(tmp_path / "sheet.csv", [["student id", "note"], *enumerate(notes)], for_excel=True)
    assert "'=1+1" in (tmp_path / "sheet.csv").read_text("utf-8")
    assert [row["note"] for _, row in read(tmp_path).rows] == notes


@pytest.mark.parametrize(
    ("text", "cause"),
    [("", "needs a header row with an id"), ("student id,note\n1,a,b", "sheet.csv, line 2 has more cells")],
)
def test_a_bad_sheet_is_named(tmp_path, text, cause):
    with pytest.raises(ValueError, match=cause):
        read(tmp_path, text)
