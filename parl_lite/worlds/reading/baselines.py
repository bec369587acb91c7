"""Scripted orchestrators to measure the trained one against."""

import torch
from torch import Tensor

from parl_lite.worlds.reading.stage import Action, View


def serial(view: View) -> Action:
    """Alone, BM25's best paragraph for each question: the shortest first, for as long as one fits."""
    wanted = _best(view, 1) & (view.steps <= view.steps_left[:, None, None])
    shortest = torch.where(wanted, view.steps, torch.inf).flatten(1).argmin(1, keepdim=True)
    alone = torch.zeros_like(wanted).flatten(1).scatter(1, shortest, True).view_as(wanted) & wanted
    return Action(alone, handed=torch.zeros_like(alone))


def top(count: int, view: View) -> Action:
    """Hand BM25's best `count` paragraphs of every question to readers, all at once."""
    return hand_over(_best(view, count), view)


def hand_over(paragraphs: Tensor, view: View) -> Action:
    return Action(alone=torch.zeros_like(view.unread), handed=paragraphs & view.unread)


def _best(view: View, count: int) -> Tensor:
    return view.unread & (torch.arange(view.unread.shape[2], device=view.unread.device) < count)
