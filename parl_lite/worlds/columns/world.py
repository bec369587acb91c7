"""The columns world: the data, the networks and the rules put together."""

import hashlib
from collections.abc import Callable
from copy import copy
from functools import cached_property, partial
from typing import Any, ClassVar

import torch
from torch import Tensor

from parl_lite.episodes import Episodes, Player, Tasks
from parl_lite.seeding import seeded
from parl_lite.worlds.columns import baselines, episode, pretraining, split, tables
from parl_lite.worlds.columns.corpus import Corpus, corpus_of
from parl_lite.worlds.columns.download import t2dv2
from parl_lite.worlds.columns.network import CELLS_A_STEP, MOST_STEPS, SPECIALIST_STEPS
from parl_lite.worlds.columns.policy import Swarm
from parl_lite.worlds.columns.settings import ColumnsSettings

LONGER = 2  # a network that works alone gets this many times the practice


class ColumnsWorld(ColumnsSettings):
    """Web tables whose columns need labels, and a router that chooses which frozen specialists read each."""

    prefers_gpu = False
    defaults: ClassVar[dict[str, Any]] = {
        "preset": "phased",
        "steps": 100,
        "learning_rate": 0.0003,
        "clip": "ppo",
        "beta": 1.2,
        "clip_narrowing": 0.5,
    }
    rate: float | None = None  # a baseline's chance of running each specialist, in place of the router

    @cached_property
    def _loaded(self) -> tuple[list[tables.Column], int]:
        return tables.load(self.data or t2dv2(self.target), self.target)

    @cached_property
    def corpus(self) -> Corpus:
        return corpus_of(tuple(self._loaded[0]), self.target)

    @cached_property
    def parts(self) -> split.Split:
        return split.deal(self.corpus.sources, self)

    def prepare(self, device: torch.device) -> dict[str, Any]:
        """Read the tables, and say what was used."""
        columns, left_out = self._loaded
        return {
            "columns_sha256": hashlib.sha256(ascii(columns).encode()).hexdigest(),
            "labels": len(self.corpus.labels),
            **{f"{name}_columns": len(part) for name, part in self.parts._asdict().items()},
            "columns_left_out_for_having_no_table_or_no_cells": left_out,
        }

    def draw_tasks(self, count: int, held_out: bool) -> Tasks:
        part = self.parts.held_out if held_out else self.parts.routing
        return self.tasks_of(self.corpus.draw_tables(part, count), held_out)

    def tasks_of(self, columns: Tensor, held_out: bool) -> Tasks:
        """For tables given as the numbers of their columns. The policy does not explore on held-out ones."""
        return {
            "columns": columns,
            "gold": self.corpus.gold[columns],
            "cells": self.corpus.sample_cells(columns, (MOST_STEPS + SPECIALIST_STEPS) * CELLS_A_STEP),
            "held_out": torch.full((len(columns),), held_out),
        }

    def build_policy(self) -> Swarm:
        corpus, part = self.corpus, self.parts.practice
        primary = pretraining.generalist(corpus, part, self.vocabulary, self.practice)
        team = pretraining.specialists(corpus, part, primary.head, self.specialist_vocabulary, self.practice)
        return Swarm(primary, team, corpus.domains, self)

    def rollout(self, policy: Swarm, tasks: Tasks) -> Episodes:
        return episode.play(self, self.rate, policy, tasks)

    def trained_baselines(self, policy: Swarm, train: Callable[[Any], Any]) -> dict[str, Player]:
        """Each has learnt from all the training tables, as the swarm has between its two parts."""
        seen = self.parts.practice + self.parts.routing

        def alone(vocabulary: int) -> Player:
            network = pretraining.generalist(self.corpus, seen, vocabulary, LONGER * self.practice)
            return partial(baselines.alone, network, self.budget)

        def at_rate(rate: float) -> Player:
            world = copy(self)
            world.rate = rate
            return partial(world.rollout, train(world))

        if not self.compare:
            return {"primary": alone(self.vocabulary)}
        return {
            "primary": alone(self.vocabulary),
            "always-on": at_rate(1),
            "random": at_rate(self.activation_rate(policy)),
            "tfidf": partial(baselines.tfidf, self.corpus, seen),
            "large-primary": alone(self.specialist_vocabulary),
        }

    @torch.no_grad()
    def activation_rate(self, policy: Swarm) -> float:
        """The share of switches that the router turns on for held-out tables."""
        with seeded(0, 0, held_out=True):
            tasks = {name: x.to(policy.domains.device) for name, x in self.draw_tasks(500, True).items()}
            return self.rollout(policy, tasks).actions.active.float().mean().item()
