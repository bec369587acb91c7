"""Traces that real frameworks wrote. `frameworks/record.py` made them, and says what each shape is."""

from pathlib import Path

import pytest

from parl_lite.traces.trace import read_trace
from parl_lite.viz.gantt import gantt

FOLDER = Path(__file__).with_name("frameworks")
FILES = sorted(FOLDER.glob("*.json"))
LOOKUPS = (0, 1, 1, 2)
TOKENS = 110  # in every model call


def truth(framework, shape, count):
    """The critical count, the total and the subagents, from what the stand-in told each agent to do."""

    def agent(replies, tools):
        answer = framework == "smolagents"  # which answers with one more tool call
        return replies * TOKENS if count == "tokens" else replies + tools + answer

    if shape in ("alone", "handoff"):
        cost = agent(4, 3) + (agent(1, 1) if shape == "handoff" else 0)
        return cost, cost, 0
    team = [agent(n + 1, n) for n in LOOKUPS]
    planner = agent(5 if shape == "series" else 2, 0)
    return planner + (sum(team) if shape == "series" else max(team)), planner + sum(team), 4


def test_each_framework_has_its_files():
    frameworks = ("agents_sdk", "langgraph", "pydantic_ai", "smolagents")
    shapes = ("parallel", "series", "alone", "twice")
    assert {f"{x}-{shape}" for x in frameworks for shape in shapes} <= {path.stem for path in FILES}


@pytest.mark.parametrize("count", ["steps", "tokens"])
@pytest.mark.parametrize("path", FILES, ids=lambda path: path.stem)
def test_the_counts_are_what_the_agents_were_told_to_do(steps, counted, path, count):
    assert [*counted(path.read_bytes(), count).values()] == [truth(*path.stem.split("-"), count)]
    assert steps(path.read_bytes(), "--count", count).stderr == ""


@pytest.mark.parametrize("path", FILES, ids=lambda path: path.stem)
def test_only_parallel_work_has_more_seconds_than_the_clock(counted, path):
    ((critical, total, _),) = counted(path.read_bytes(), "seconds").values()
    serial = path.stem.split("-")[1] in ("series", "alone", "handoff")
    assert total == pytest.approx(critical) if serial else total > 1.5 * critical


@pytest.mark.parametrize("path", sorted(FOLDER.glob("*-parallel.json")), ids=lambda path: path.stem)
def test_the_chart_has_a_row_for_each_agent_and_a_box_for_each_call(path):
    figure = gantt(read_trace(path))
    names = [label.get_text() for label in figure.axes[0].get_yticklabels()]
    assert names[0] == "planner" and sorted(names[1:]) == ["ferries", "harbours", "tides", "winds"]
    boxes = [x for x in figure.axes[0].collections if type(x).__name__ == "PatchCollection"]
    assert sum(len(x.get_paths()) for x in boxes) == truth(*path.stem.split("-"), "steps")[1]
    assert {"model call", "tool call"} <= {text.get_text() for text in figure.legends[0].get_texts()}
