import json
import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from parl_lite import critical_steps, total_steps
from parl_lite.traces import trace

HEADER = "episode,stage,agent,steps\n"
ROWS = ["é,1,main,1", "é,1,a,4", "é,1,b,5", "é,1,b,2.5", "é,2,main,2", "é,3,a,1", "007,1,main,3"]
CLEAN = HEADER + "\n".join(ROWS) + "\n"
EXPECTED = [
    {"episode": "007", "critical_steps": 3, "total_steps": 3, "subagents": 0},
    {"episode": "é", "critical_steps": 11.5, "total_steps": 15.5, "subagents": 3},
]
RECORDS = [dict(zip(HEADER.strip().split(","), row.split(","), strict=True)) for row in ROWS]
JSON_LINES = "\n".join(
    json.dumps(r | {"stage": int(r["stage"]), "steps": float(r["steps"])}) for r in RECORDS
)

SAVED = {
    "clean": CLEAN,
    "semicolons and decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "quoted decimal comma": CLEAN.replace("2.5", '"2,5"'),
    "padded quotes": CLEAN.replace(",a,", ', "a" ,'),
    "an open quote in the header": CLEAN.replace("steps", 'steps,"note'),
    "tabs": CLEAN.replace(",", "\t"),
    "byte order mark": CLEAN.encode("utf-8-sig"),
    "windows-1252": CLEAN.replace("\n", "\r\n").encode("cp1252"),
    "utf-16": CLEAN.replace("\n", "\r\n").encode("utf-16"),
    "utf-16 unmarked": CLEAN.encode("utf-16-le"),
    "old mac line ends": CLEAN.replace("\n", "\r"),
    "decomposed accent": CLEAN.replace("é", "e\u0301", 2),
    "case and spaces": CLEAN.replace(HEADER, " Episode , STAGE,Agent ,Steps\n").replace("main", " Main "),
    "blank rows": "\n" + CLEAN.replace("\n", "\n,,,\n \n"),
    "title": 'Our trace, "final" (steps; by agent)\nsep=,\n\n' + CLEAN,
    "extra columns": "".join(f'x,{line},"a,\nb"\n' for line in [*ROWS]).join(
        [f"id,{HEADER[:-1]},note\n", ""]
    ),
    "trailing delimiters": CLEAN.replace("\n", ",\n").replace("steps,", "steps"),
    "other column order": "".join(",".join(line.split(",")[::-1]) + "\n" for line in CLEAN.splitlines()),
    "other row order": HEADER + "\n".join(ROWS[::-1]),
    "two files joined": CLEAN.replace("é,2", HEADER + "é,2"),
    "stages as decimals": CLEAN.replace("é,1,b", "é,1.0,b"),
    "a totals row": CLEAN + "Total,10,,18.5\n",
    "totals in another language": CLEAN + "Yhteensä,,,18.5\n",
    "totals with no label": CLEAN + ",,,18.5\n\n",
    "totals as a formula": CLEAN + ",,Grand total,=SUM(D2:D8)\n",
    "totals with no empty cell": CLEAN + "Total,all,all,18.5\n",
    "totals under the last episode": CLEAN + "007,1,Total,18.5\n",
    "json lines": JSON_LINES,
    "json lines, untidy": "# a title\n"
    + JSON_LINES.replace('"agent"', '"x": [1], " Agent"').replace("\n", "\r\n\r\n"),
}


@pytest.mark.parametrize("content", SAVED.values(), ids=SAVED)
def test_files_as_people_save_them(steps, content):
    assert json.loads(steps(content, "--json").stdout) == EXPECTED


@pytest.mark.parametrize(
    ("delimiter", "counts", "total"),
    [
        (",", ["1.250"], 1.25),
        (";", ["1,250"], 1.25),
        (";", ["1.250", "0,5"], 1250.5),
        (";", ["1.250", "0.5"], 1.75),
        (",", ["1.2500", '"2,5"'], 3.75),
        (",", ['"1,250"', "0.5"], 1250.5),
        (",", ['"1,250,000"', "1 000", "1e3", ".5"], 1_252_000.5),
        (",", ["0.1", "0.2"], 0.3),
    ],
)
def test_separators_in_numbers(steps, delimiter, counts, total):
    rows = [delimiter.join(["1", "1", "main", count]) for count in counts]
    result = steps(HEADER.replace(",", delimiter) + "\n".join(rows), "--json")
    assert json.loads(result.stdout)[0]["total_steps"] == total


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("e,1,a,-1", "is negative"),
        ("e,1,a,", "step count is missing"),
        ("e,1,a", "step count is missing"),
        ("e,1,a,many", "not a number"),
        ("e,1,a,nan", "not a number"),
        ("e,1,a,inf", "not a number"),
        ("e,1,a,1_0", "not a number"),
        ("e,1,a,1e999", "limit"),
        ("e,1,a,2,5", "5 values under 4 columns"),
        ('e,1,a,"1,250"', "could mean 1250 or 1.250"),
        ('e,1,"a,3', "quotation mark"),
        (",1,a,3", "episode is missing"),
        ("e,1, ,3", "agent is missing"),
    ],
)
def test_a_bad_row_is_refused_with_its_line(steps, row, cause):
    result = steps(f'A title\n\n{HEADER}e,1,"two\nlines",1\n\n{row}\ne,1,main,1\n')
    assert (result.returncode, result.stdout) == (2, "")
    assert "line 7: " in result.stderr
    assert cause in result.stderr


@pytest.mark.parametrize("count", ["-2", "null", "true", "NaN", '"x"', "[1]", "1,"])
def test_a_bad_json_line_is_refused_with_its_line(steps, count):
    result = steps(JSON_LINES + f'\n\n{{"episode": 1, "stage": 1, "agent": "a", "steps": {count}}}')
    assert result.returncode == 2
    assert "line 9: " in result.stderr


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "empty"),
        (HEADER, "no rows"),
        (HEADER + 'e,1,a,1.250\ne,1,b,"2,5"', "line 2: the step count 1.250 could mean"),
        ("episode,stage,who,steps\n1,1,a,1", "missing: agent"),
        ("episode,stage,agent,steps,Steps\n", "two columns"),
        (json.dumps(RECORDS), "JSON array"),
        (b"PK\x03\x04\x00\x00\x81", "not a text file"),
    ],
)
def test_a_bad_file_is_refused(steps, content, cause):
    result = steps(content)
    assert result.returncode == 2
    assert cause in result.stderr


def test_a_last_row_that_only_resembles_totals_is_kept_or_refused(steps, counted):
    assert counted(CLEAN + "total,1,main,18.5")["total"] == (18.5, 18.5, 0)
    for row in ("new,1,,3", "é,4,,18.5"):
        assert "line 9: the agent is missing" in steps(CLEAN + row).stderr


def test_the_size_limits(cli, steps, tmp_path):
    assert "5,000,000 lines" in steps(HEADER + "\n" * 5_000_000).stderr
    with (tmp_path / "huge.csv").open("wb") as file:
        file.truncate(501 * 10**6)
    assert "500 MB" in cli("steps", tmp_path / "huge.csv").stderr


def test_the_table_is_in_natural_order_and_keeps_text_as_text(steps):
    result = steps(
        HEADER + "run 10,1,main,1\nrun 2,1,main,1\nrun 2,1,a,2\nrun 2,1,b,3\n\x1b[31m[b]NA,1,main,0"
    )
    assert [line.split() for line in result.stdout.splitlines()[2:]] == [
        ["\\x1b[31m[b]NA", "0", "0", "0", "1.00"],
        ["run", "2", "4", "6", "2", "1.50"],
        ["run", "10", "1", "1", "0", "1.00"],
    ]


def test_one_episode_can_be_chosen_and_plotted(steps, tmp_path):
    result = steps(CLEAN, "--json", "--episode", "é", "--plot", tmp_path / "chart.png")
    assert json.loads(result.stdout) == EXPECTED[1:]
    assert (tmp_path / "chart.png").read_bytes().startswith(b"\x89PNG")
    assert "no episode 'x'" in steps(CLEAN, "--episode", "x").stderr
    assert ".png" in steps(CLEAN, "--plot", tmp_path / "trace.txt").stderr


def test_likely_slips_get_a_warning(steps):
    assert steps(CLEAN).stderr == ""
    assert "No agent is named main" in steps(CLEAN.replace("main", "boss")).stderr
    assert "'Main.' counts as a subagent" in steps(CLEAN.replace("main", "Main.", 1)).stderr
    assert "episodes 'É' and 'é'" in steps(CLEAN.replace("é", "É", 1)).stderr


@given(stages=st.lists(st.lists(st.integers(0, 99), min_size=1, max_size=5), min_size=1, max_size=12))
def test_agrees_with_the_equation(tmp_path_factory, stages):
    rows = [f"e,{t},{i or 'main'},{n}" for t, stage in enumerate(stages) for i, n in enumerate(stage)]
    path = tmp_path_factory.getbasetemp() / "random.csv"
    path.write_text(HEADER + "\n".join(random.Random(0).sample(rows, len(rows))))
    main, sub = [stage[0] for stage in stages], [stage[1:] for stage in stages]
    expected = ["e", critical_steps(main, sub), total_steps(main, sub), sum(map(len, sub))]
    assert trace.summarise(trace.read_trace(path)).to_numpy().tolist() == [expected]


def test_tokens_and_seconds_are_checked_only_when_counted(steps, counted):
    rows = [("main", 312, 0.8), ("a", 100, 2.5), ("b", 400, 1.0), ("c", None, 0.25)]
    lines = [
        json.dumps(dict(episode="1", stage=1, agent=agent, steps=1, tokens=tokens, seconds=seconds, ok=True))
        for agent, tokens, seconds in rows
    ]
    assert counted("\n".join(lines)) == {"1": (2, 4, 3)}
    assert counted("\n".join(lines), "seconds") == {"1": (3.3, 4.55, 3)}
    assert counted("\n".join(lines[:3]), "tokens") == {"1": (712, 812, 2)}
    assert "line 4: the token count is missing" in steps("\n".join(lines), "--count", "tokens").stderr
    assert "missing: tokens" in steps(CLEAN, "--count", "tokens").stderr


def test_columns_can_have_other_names(steps):
    renamed = CLEAN.replace("agent,steps", "Who,calls")
    result = steps(renamed, "--json", "--column", "agent=who", "--column", "steps=Calls")
    assert json.loads(result.stdout) == EXPECTED


def test_a_staged_trace_may_also_have_the_fields_of_spans(counted):
    row = dict(episode="e", stage=1, agent="main", steps=7, id=1, start=0, end=1, context={"trace_id": "a"})
    assert counted(json.dumps(row)) == {"e": (7, 7, 0)}
