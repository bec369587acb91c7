"""One episode of a swarm over a server, written to a folder as it goes."""

import json
import os
import secrets
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

import pandas as pd
import torch
from pydantic import ConfigDict, Field

from parl_lite.experiments.folder import FORMAT, LOCK, claim
from parl_lite.experiments.settings import Checked, validate
from parl_lite.rewards import DEFAULT_CAP, finish_reward, instantiation_reward
from parl_lite.support.errors import missing_extra, unknown
from parl_lite.support.files import write_atomically, write_json, writing
from parl_lite.support.terminal import printable
from parl_lite.traces.trace import MAIN, summarise

TRACE, TRANSCRIPT, ANSWER, SUMMARY, CHART = (
    "trace.jsonl",
    "transcript.jsonl",
    "answer.txt",
    "summary.json",
    "gantt.png",
)


class SwarmSettings(Checked):
    """The book's page on swarms says what each one means."""

    model_config = ConfigDict(str_strip_whitespace=True, str_min_length=1)

    endpoint: str
    model: str
    subagent_endpoint: str | None = None
    subagent_model: str | None = None
    calls: Literal["native", "text"] = "native"
    budget: int = Field(30, ge=1, le=10_000)
    subagent_limit: int = Field(10, ge=1, le=10_000)
    concurrency: int = Field(100, ge=1)
    max_tokens: int = Field(4_096, ge=1)
    timeout: float = Field(300.0, gt=0)
    temperature: float | None = Field(None, ge=0, le=2)
    subagent_cap: int = Field(DEFAULT_CAP, ge=1, le=1_000_000)
    expected: str | None = None


@dataclass(frozen=True)
class SwarmRun:
    """A finished episode of a swarm."""

    answer: str
    ending: str  #: "answered", "cut off", "empty reply" or "out of steps"
    scores: dict[str, Any]  #: steps, counts of calls and subagents, and the reward's three terms
    trace: pd.DataFrame = field(repr=False)  #: a row for each agent in each stage


def swarm(
    task: str,
    *,
    endpoint: str,
    model: str,
    out: str | os.PathLike[str],
    tools: Sequence[Callable[..., Any]] = (),
    progress: bool = False,
    **settings: Any,
) -> SwarmRun:
    """Let a model at an OpenAI-compatible `endpoint` do a task, with or without subagents.

    The episode is saved in the new folder `out`. `tools` are functions that the orchestrator and its
    subagents may call. `progress` prints each agent as it ends. If the orchestrator's server fails, this
    raises `ValueError`, and the folder keeps what was done.
    """
    try:
        from anyio.from_thread import start_blocking_portal

        from parl_lite.llm.chat import Tool
        from parl_lite.llm.episode import ASSIGN, CREATE, Episode, Limits
        from parl_lite.llm.server import Server, find_keys
    except ModuleNotFoundError as error:
        raise missing_extra("a swarm needs", error, "llm") from error

    if not isinstance(tools, list | tuple):
        raise ValueError("tools must be a list of functions")
    asked, own = _check(task, {"endpoint": endpoint, "model": model} | settings), [Tool(x) for x in tools]
    if len({tool.name for tool in (CREATE, ASSIGN, *own)}) < len(own) + 2:
        raise ValueError("two tools have the same name, or one has that of create_subagent or assign_task")
    keys = find_keys(asked.endpoint, asked.subagent_endpoint)
    options = asked.model_dump(include={"max_tokens", "temperature", "concurrency"})
    options |= {"hide": keys.hide, "native": asked.calls == "native"}
    main = Server(keys.orchestrator, asked.model, **options)
    same = keys.subagents == keys.orchestrator and asked.subagent_model in (None, asked.model)
    helper = main if same else Server(keys.subagents, asked.subagent_model or asked.model, **options)

    folder = _Folder(Path(out).expanduser(), keys.hide, progress)
    limits = Limits(asked.budget, asked.subagent_limit, asked.timeout)
    name = f"{folder.path.resolve().name}-{secrets.token_hex(4)}"  # so that joined traces stay apart
    episode = Episode(main, helper, own, own, limits, folder.say, folder.log, name)

    async def play() -> Any:
        async with main.client, helper.client:
            return await episode.play(task)

    with claim(folder.path, TRACE, resume=False):
        # A loop in a thread of its own, since Jupyter has one running.
        with start_blocking_portal() as portal:
            outcome = portal.call(play)
        if not outcome.trace:
            raise ValueError(f"the orchestrator {outcome.ending}")
        trace = pd.DataFrame(outcome.trace).sort_values("stage", kind="stable", ignore_index=True)
        scores = _scores(trace, outcome.answer, asked) | {
            "calls": outcome.calls,
            "malformed": outcome.malformed,
        }
        run = SwarmRun(outcome.answer, outcome.ending, scores, trace)
        folder.finish(run, {"task": task, **asked.model_dump(), "tools": [tool.name for tool in own]})
    if run.ending.startswith("failed"):
        raise ValueError(f"the orchestrator {run.ending}; what it had done is in {folder.path}")
    return run


def _check(task: str, settings: dict[str, Any]) -> SwarmSettings:
    if not isinstance(task, str) or not task.strip():
        raise ValueError("the task must be some text")
    for name in settings.keys() - SwarmSettings.model_fields.keys():
        raise unknown("setting", name, SwarmSettings.model_fields)
    return validate(SwarmSettings, settings)


def _scores(trace: pd.DataFrame, answer: str, asked: SwarmSettings) -> dict[str, Any]:
    from parl_lite.worlds.reading.squad import squad_f1

    scores = {str(name): int(x) for name, x in summarise(trace).drop(columns="episode").iloc[0].items()}
    finished = int(trace.loc[trace["agent"] != MAIN, "finished"].sum())
    started, ended = torch.tensor([[scores["subagents"]], [finished]], dtype=torch.float64)
    return scores | {
        "finished": finished,
        "r_parallel": instantiation_reward(started, asked.subagent_cap).item(),
        "r_finish": finish_reward(ended, started).item(),
        "r_perf": None if asked.expected is None else squad_f1(answer, (asked.expected,)),
    }


class _Folder:
    """Nothing is written before the first reply, so a mistyped address leaves it free."""

    def __init__(self, path: Path, hide: Callable[[str], str], progress: bool) -> None:
        self.path, self.hide, self.progress = path, hide, progress
        self.unwritten: list[dict[str, Any]] = []
        if path.is_dir() and any(x.name != LOCK for x in path.iterdir()):
            raise ValueError(f"{path} is not empty: choose another folder")

    def say(self, message: dict[str, Any]) -> None:
        self.unwritten.append(message)
        while self.unwritten and ("reply" in message or (self.path / TRANSCRIPT).exists()):
            self._append(TRANSCRIPT, self.unwritten.pop(0))

    def log(self, row: dict[str, Any]) -> None:
        self._append(TRACE, row)
        if self.progress:
            cost = f"{row['steps']} step{'s' * (row['steps'] != 1)}, {row['seconds']:.1f} s"
            fault = f", unfinished: {row['fault']}" if "fault" in row else ""
            line = f"stage {row['stage']}  {row['agent']}: {cost}{fault}"
            print(printable(self.hide(line)), file=sys.stderr, flush=True)

    def finish(self, run: SwarmRun, settings: dict[str, Any]) -> None:
        from parl_lite.viz.gantt import gantt
        from parl_lite.viz.style import save

        write_atomically(self.path / ANSWER, self.hide(run.answer + "\n").encode())
        summary = {"format": FORMAT, "config": settings, "ending": run.ending, "scores": run.scores}
        write_json(self.path / SUMMARY, json.loads(self.hide(json.dumps(summary))))
        save(gantt(run.trace), self.path / CHART)

    def _append(self, name: str, record: dict[str, Any]) -> None:
        with writing(self.path / name), (self.path / name).open("a", encoding="utf-8") as file:
            file.write(self.hide(json.dumps(record, default=str)) + "\n")
