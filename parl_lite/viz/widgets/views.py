"""The small widgets, and what all share: a view drawn by a script, and controls that are tied to it."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import anywidget
import ipywidgets
import pandas as pd
import traitlets
from torch import Tensor

from parl_lite.traces.trace import MAIN
from parl_lite.viz.gantt import schedule
from parl_lite.worlds.countdown.policy import Searcher
from parl_lite.worlds.countdown.world import CountdownWorld
from parl_lite.worlds.multihop.transcripts import Transcript

FOLDER = Path(__file__).parent
STYLE = {"description_width": "8.5em"}
LENGTHS = (3, 5, 2, 4, 3, 2, 4, 3)
SUBAGENTS, LONGEST = 3, 12
TERMS = ["performance", "parallel", "finish"]


def script(name: str) -> str:
    """A view's script behind the drawing routines: a module in a page's data cannot import another."""
    return "\n".join((FOLDER / file).read_text("utf-8") for file in ("draw.js", name))


class View(anywidget.AnyWidget):
    _css = (FOLDER / "widgets.css").read_text("utf-8")
    data = traitlets.Dict().tag(sync=True)

    def follow(self, name: str, control: Any) -> Any:
        """Keep the view's trait `name` equal to the control's value, or to its index if it has options."""
        source = "index" if control.has_trait("index") else "value"
        self.add_traits(**{name: traitlets.Any(getattr(control, source)).tag(sync=True)})
        ipywidgets.jslink((control, source), (self, name))
        return control

    def disables(self, name: str, control: Any) -> None:
        """Let the script switch the control off, by setting the trait `name`."""
        self.add_traits(**{name: traitlets.Bool(control.disabled).tag(sync=True)})
        ipywidgets.jsdlink((self, name), (control, "disabled"))


def slider(description: str, labels: Sequence[str], index: int = 0) -> Any:
    return ipywidgets.SelectionSlider(options=labels, index=index, description=description, style=STYLE)


def choice(description: str, labels: Sequence[str], index: int = 0) -> Any:
    return ipywidgets.Dropdown(options=labels, index=index, description=description, style=STYLE)


def box(kind: str, children: Sequence[Any]) -> Any:
    """A box that `widgets.css` lays out by its kind."""
    return ipywidgets.Box(children).add_class(f"parl-{kind}")


def episode(trace: pd.DataFrame) -> dict[str, Any]:
    """One episode as the script's `gantt` takes it. Row 0 is the orchestrator's."""
    bars = schedule(trace)
    row = (bars["agent"] != MAIN).groupby(bars["stage"]).cumsum() * (bars["agent"] != MAIN)
    columns = bars.assign(row=row)[["row", "start", "steps", "critical", "finished"]]
    return {"f1": round(float(trace["f1"].iloc[0]), 3), "bars": columns.astype(float).to_numpy().tolist()}


class PathView(View):
    _esm = script("path.js")


def critical_path() -> Any:
    """The critical path of one stage, with a slider for each agent's steps."""
    view = PathView(data={"most": len(LENGTHS), "until": 2 * LONGEST})

    def control(name: str, description: str, value: int, most: int) -> Any:
        return view.follow(name, ipywidgets.IntSlider(value, 1, most, description=description, style=STYLE))

    controls = [
        control("count", "subagents", SUBAGENTS, len(LENGTHS)),
        control("main", "orchestrator", 1, LONGEST),
    ]
    for i, length in enumerate(LENGTHS, 1):
        controls.append(control(f"length{i}", f"subagent {i}", length, LONGEST))
        controls[-1].disabled = i > SUBAGENTS
        view.disables(f"unused{i}", controls[-1])
    return box("widget", [view, box("controls", controls)])


class RankingView(View):
    _esm = script("ranking.js")


def ranking(rewards: pd.DataFrame) -> Any:
    """How a schedule ranks a few episodes, at each point of training.

    `rewards` has a row for each `schedule`, `percent` of training and `episode`, in that order, with the
    two λ and the reward's three terms.
    """
    names, percents, episodes = (rewards[x].unique().tolist() for x in ("schedule", "percent", "episode"))
    shape = len(names), len(percents), len(episodes), -1
    lambdas = rewards[["lambda_parallel", "lambda_finish"]].to_numpy().reshape(shape)[:, :, 0]
    terms = rewards[TERMS].to_numpy().reshape(shape)
    data = {"lambdas": lambdas.round(4).tolist(), "terms": terms.round(4).tolist()}
    view = RankingView(data=data | {"percents": percents, "episodes": episodes})
    controls = [
        view.follow("schedule", choice("schedule", names)),
        view.follow("moment", slider("training done", [f"{percent}%" for percent in percents])),
    ]
    return box("widget", [box("controls", controls), view])


class ReplayView(View):
    _esm = script("replay.js")


def replay(traces: pd.DataFrame, budget: float) -> Any:
    """One task, played by a run's checkpoints from early to late.

    `traces` has an episode for each `run`, `update` and family of task, which its `episode` names.
    """
    runs, updates, families = (traces[name].unique().tolist() for name in ("run", "update", "episode"))
    played = {key: episode(trace) for key, trace in traces.groupby(["run", "episode", "update"])}
    episodes = [[[played[run, family, u] for u in updates] for family in families] for run in runs]
    view = ReplayView(data={"episodes": episodes, "updates": updates, "families": families, "budget": budget})
    controls = [
        view.follow("update", slider("after update", list(map(str, updates)))),
        view.follow("family", choice("task", families)),
    ]
    run = view.follow("run", choice("reward", runs))
    return box("widget", [box("controls", [*controls, run] if len(runs) > 1 else controls), view])


class ThreadsView(View):
    _esm = script("countdown.js") + (FOLDER / "threads.js").read_text("utf-8")
    _css = "\n".join((FOLDER / file).read_text("utf-8") for file in ("widgets.css", "threads.css"))


def thread_tree(
    players: Mapping[str, tuple[CountdownWorld, Searcher]], noise: list[Tensor], numbers: str, target: str
) -> Any:
    """A Countdown problem of the reader's own, searched in the browser by policies trained in Python.

    `noise` is from `draw_noise`, with a row for each attempt that the reader can choose.
    """
    carried = [
        {"context": world.context, "spawn": world.spawn, "forced": world.forced}
        | {"weights": {name: _short(x) for name, x in policy.state_dict().items()}}
        for world, policy in players.values()
    ]
    view = ThreadsView(data={"players": carried, "noise": [_short(x) for x in noise]})
    controls = [
        view.follow("numbers", ipywidgets.Text(numbers, description="four numbers", style=STYLE)),
        view.follow("target", ipywidgets.Text(target, description="target", style=STYLE)),
        view.follow("player", choice("policy", list(players))),
        view.follow("attempt", slider("attempt", [str(x + 1) for x in range(len(noise[0]))])),
    ]
    return box("widget", [box("controls", controls), view])


class TranscriptsView(View):
    _esm = script("transcripts.js")
    _css = "\n".join((FOLDER / file).read_text("utf-8") for file in ("widgets.css", "transcripts.css"))


def transcripts(
    played: Mapping[str, Mapping[int, Sequence[Transcript]]], tasks: Sequence[str], answers: Sequence[str]
) -> Any:
    """`played[reward][update]` has a transcript for each of the tasks, which have these names and answers."""
    updates = [str(update) for update in next(iter(played.values()))]
    view = TranscriptsView(
        data={"transcripts": [list(x.values()) for x in played.values()], "answers": answers}
    )
    controls = [
        view.follow("reward", choice("reward", list(played))),
        view.follow("task", choice("task", tasks)),
        view.follow("update", slider("after update", updates)),
    ]
    return box("widget", [box("controls", controls), view])


def _short(values: Tensor) -> Any:
    """Single precision holds no more digits than these, and JSON would print twice as many."""
    return values.cpu().double().round(decimals=8).tolist()
