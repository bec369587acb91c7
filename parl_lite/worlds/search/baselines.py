"""Scripted orchestrators to measure the trained one against. They see what it sees, and no more."""

import torch

from parl_lite.worlds.search.stage import ITEMS_ALONE, Action, View


def serial(view: View) -> Action:
    """Never delegate. Costs are hidden, so no order of work beats taking the layers from the top."""
    return flood(view)._replace(delegate=torch.zeros_like(view.active))


def flood(view: View) -> Action:
    """Hand everything over at once, ready or not, one item to a subagent."""
    return Action(view.active, torch.ones_like(view.active, dtype=torch.long), view.hint.argmax(-1))


def expert(view: View) -> Action:
    """Hand over just the ready items, when there are enough to pay, in shares that the context can hold."""
    ready, todo, specialists = view.ready.sum(1), view.todo.sum(1), view.hint.shape[-1]
    share = torch.where(todo <= view.context_left, 1, 2)
    return Action(ready > ITEMS_ALONE, share, torch.where(view.ready, view.hint.argmax(-1), specialists))
