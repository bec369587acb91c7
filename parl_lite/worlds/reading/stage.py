"""One stage of a reading episode, over a batch of B tasks with Q questions of P paragraphs each."""

from typing import NamedTuple

import torch
from torch import Tensor

from parl_lite.episodes import Tasks
from parl_lite.worlds.rollout import Work


class State(NamedTuple):
    read: Tensor  # (B, Q, P) readings that came back
    clock: Tensor  # (B,) critical steps spent
    over: Tensor  # (B,) the orchestrator has answered, or has run out of time


class View(NamedTuple):
    """All that the orchestrator sees: no text, no answer and no score."""

    active: Tensor  # (B,)
    unread: Tensor  # (B, Q, P)
    bm25: Tensor  # (B, Q, P), best first
    steps: Tensor  # (B, Q, P) the length of each paragraph
    answered: Tensor  # (B, Q) some reading of the question has come back
    confidence: Tensor  # (B, Q) of the best of those, or 0
    steps_left: Tensor  # (B,)


class Action(NamedTuple):
    """Choosing no paragraph at all is the final answer."""

    alone: Tensor  # (B, Q, P) at most one paragraph, to read itself
    handed: Tensor  # (B, Q, P) or any number, each to a reader of its own


def start(tasks: Tasks) -> State:
    read = torch.zeros_like(tasks["exists"])
    return State(read, clock=torch.zeros_like(tasks["steps"][:, 0, 0]), over=read[:, 0, 0])


def observe(tasks: Tasks, budget: float, state: State) -> View:
    unread = tasks["exists"] & ~state.read & ~state.over[:, None, None]
    answered = state.read.any(2)
    confidence = torch.where(answered, _confidences(tasks, state).amax(2), 0)
    active = unread.flatten(1).any(1)
    return View(active, unread, tasks["bm25"], tasks["steps"], answered, confidence, budget - state.clock)


def step(briefing: float, state: State, view: View, action: Action) -> tuple[State, Work]:
    """Whoever is still reading when the budget ends returns nothing."""
    alone, handed = (action.alone & view.unread).flatten(1), (action.handed & view.unread).flatten(1)
    steps, started = view.steps.flatten(1), handed.sum(1)

    wanted = (steps * alone).sum(1) + briefing * started
    main_steps = torch.minimum(wanted, view.steps_left.clamp(min=0))
    limit = (view.steps_left - main_steps).clamp(min=0)[:, None]
    finished = handed & (steps <= limit)
    sub_steps = torch.minimum(steps, limit) * handed

    read = finished | (alone & (wanted <= view.steps_left)[:, None])
    chosen = alone | handed
    after = State(
        read=state.read | read.view(state.read.shape),
        clock=state.clock + main_steps + sub_steps.amax(1),
        over=state.over | ~chosen.any(1) | (chosen & ~read).any(1),
    )
    return after, Work(main_steps, sub_steps, started, finished.sum(1))


def mean_f1(tasks: Tasks, state: State) -> Tensor:
    """Each question gets its most confident reading's answer, and scores 0 if it has none."""
    best = _confidences(tasks, state).argmax(2, keepdim=True)
    f1 = (tasks["f1"] * state.read).gather(2, best)
    return f1.sum((1, 2)) / tasks["exists"].any(2).sum(1)


def _confidences(tasks: Tasks, state: State) -> Tensor:
    return torch.where(state.read, tasks["confidence"], -torch.inf)
