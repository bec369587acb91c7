"""The λ lab: sliders over recorded runs, and in a live kernel a button that trains one more."""

from collections.abc import Callable, Mapping, Sequence
from html import escape
from typing import Any

import ipywidgets
import pandas as pd
import traitlets

from parl_lite.viz.curves import TITLES, with_finish_rate
from parl_lite.viz.widgets.views import STYLE, View, box, choice, episode, script, slider

AXES = ("reward", "lambda_parallel", "lambda_finish", "anneal")
FORMS = {"staged": "K2.5's: three terms", "convex": "open-parl's: two terms"}
PANELS = ("f1", "subagents", "finish_rate")

Setting = tuple[str, float, float, float]  # a value for each of AXES
Train = Callable[[dict[str, Any]], tuple[pd.DataFrame, str]]  # settings -> a log, and how the run ended


class LabView(View):
    _esm = script("lab.js")
    own = traitlets.Dict().tag(sync=True)  # the reader's own run


def arm(logs: Sequence[pd.DataFrame], verdict: str, traces: pd.DataFrame) -> dict[str, Any]:
    """What the lab shows for one setting: a log for each seed, and an episode of each family."""
    episodes = {family: episode(trace) for family, trace in traces.groupby("episode")}
    return {"curves": list(map(_curves, logs)), "verdict": verdict, "episodes": episodes}


def lambda_lab(
    arms: Mapping[Setting, dict[str, Any]],
    *,
    landmarks: Mapping[str, Setting],
    families: Sequence[str],
    baselines: Mapping[str, Mapping[str, Any]],
    budget: float,
    train: Train,
) -> Any:
    """A slider stops only at values that `arms` has, so nothing is interpolated. It opens at the first
    landmark."""
    forms = list(FORMS)
    parallel, finish, anneal = (sorted({setting[axis] for setting in arms}) for axis in (1, 2, 3))
    anneal.sort(key=lambda share: share == 0)  # 0 means never, which is the longest of all
    stops: list[list[Any]] = [forms, parallel, finish, anneal]

    def place(setting: Setting) -> list[int]:
        return [values.index(value) for values, value in zip(stops, setting, strict=True)]

    view = LabView(
        data={
            "arms": {",".join(map(str, place(setting))): shown for setting, shown in arms.items()},
            # Pairs, because saving a notebook sorts a dictionary's keys.
            "landmarks": [(name, place(setting)) for name, setting in landmarks.items()],
            "stops": dict(zip(AXES, stops, strict=True)),
            "panels": [(score, TITLES[score]) for score in PANELS],
            "baselines": baselines,
            "families": families,
            "budget": budget,
        }
    )
    start = place(next(iter(landmarks.values())))
    lengths = [f"{share:.0%}" if share else "never" for share in anneal]
    controls = {
        "lambda_parallel": slider("λ1, for spawning", [f"{x:g}" for x in parallel], start[1]),
        "lambda_finish": slider("λ2, for finishing", [f"{x:g}" for x in finish], start[2]),
        "anneal": slider("λ falls to 0 by", lengths, start[3]),
        "reward": choice("reward's form", list(FORMS.values()), start[0]),
        "family": choice("episode's task", families),
    }
    for name, control in controls.items():
        view.follow(name, control)
    for name in ("lambda_finish", "anneal"):
        view.disables(f"fixed_{name}", controls[name])
    own = _own_run(view, train, form=lambda: forms[controls["reward"].index])
    return box("widget", [box("controls", list(controls.values())), view, own])


def _curves(log: pd.DataFrame) -> dict[str, list[float | None]]:
    columns = with_finish_rate(log)[["update", *PANELS]].round(3)
    return {str(name): [None if pd.isna(x) else x for x in column] for name, column in columns.items()}


def _own_run(view: LabView, train: Train, form: Callable[[], str]) -> Any:
    """This part calls Python, so the published page hides it."""
    fields = {
        "lambda_parallel": ipywidgets.FloatText(0.2, step=0.05, description="your λ1", style=STYLE),
        "lambda_finish": ipywidgets.FloatText(0.5, step=0.05, description="your λ2", style=STYLE),
        "anneal": ipywidgets.FloatText(0.5, step=0.05, description="your anneal", style=STYLE),
        "seed": ipywidgets.IntText(0, description="your seed", style=STYLE),
    }
    button = ipywidgets.Button(description="Train your own setting", button_style="primary")
    status = ipywidgets.HTML("The anneal is a share of training, and 0 means never.")

    def run(_: Any) -> None:
        settings = {name: field.value for name, field in fields.items()} | {"reward": form()}
        button.disabled, status.value = True, "Training, which takes some seconds…"
        try:
            log, verdict = train(settings)
            view.own, status.value = _curves(log), escape(verdict)
        except ValueError as error:  # a setting out of range
            status.value = escape(str(error))
        finally:
            button.disabled = False

    button.on_click(run)
    return box("needs-kernel", [ipywidgets.VBox([box("controls", [*fields.values(), button]), status])])
