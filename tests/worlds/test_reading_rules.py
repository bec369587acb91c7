import math

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from parl_lite.seeding import seeded
from parl_lite.worlds.reading.policy import Action
from parl_lite.worlds.reading.tasks import draw_tasks
from parl_lite.worlds.reading.world import ReadingWorld, mean_f1, observe, start, step

# Two questions with two paragraphs each. In the first, the more confident reading is the wrong one.
TASK = {
    "exists": torch.ones(1, 2, 2, dtype=torch.bool),
    "bm25": torch.tensor([[[5.0, 1.0], [4.0, 2.0]]]),
    "steps": torch.tensor([[[1.5, 0.5], [1.0, 2.75]]]),
    "confidence": torch.tensor([[[-2.0, -1.0], [9.0, 3.0]]]),
    "f1": torch.tensor([[[1.0, 0.0], [0.5, 1.0]]]),
    "source": torch.tensor([[[True, False], [False, True]]]),
}


@pytest.mark.parametrize(
    ("name", "budget", "f1", "critical_steps", "started", "finished"),
    [
        ("serial", 3, 0.75, 2.5, 0, 0),
        ("serial", 2, 0.25, 1.0, 0, 0),
        ("top-1", 3, 0.75, 0.5 + 1.5, 2, 2),
        ("top-2", 3, 0.25, 3, 4, 3),
        ("flood", 3, 0.25, 1 + 2.75, 4, 4),
        ("oracle", 3, 0.5, 3, 2, 1),
        ("oracle", 4, 1, 0.5 + 2.75, 2, 2),
    ],
)
def test_baselines_by_hand(name, budget, f1, critical_steps, started, finished):
    episode = ReadingWorld(budget=budget, briefing=0.25).baselines(None)[name](TASK)
    outcome = episode.performance, episode.critical_steps, episode.subagents, episode.finished
    assert [x.item() for x in outcome] == [f1, critical_steps, started, finished]


@given(st.integers(0, 10**6), st.floats(0.1, 6))
def test_a_stage_agrees_with_a_plain_loop(seed, budget):
    with seeded(seed, 0):
        steps, confidence, f1, chance = torch.rand(4, 1, 3, 2)
        alone = (torch.arange(6) == torch.randint(-6, 6, ())).view(1, 3, 2)
    tasks = {"exists": chance >= 0, "bm25": chance, "steps": 3 * steps, "confidence": confidence, "f1": f1}
    action = Action(alone, (chance < 0.6) & ~alone.any())
    state = start(tasks)
    state, work = step(0.1, state, observe(tasks, budget, state), action)

    own, handed = ([tuple(at) for at in chosen.nonzero().tolist()] for chosen in action)
    briefed = 0.1 * len(handed)
    ends = {at: briefed + tasks["steps"][at].item() for at in own + handed}
    read = [at for at, end in ends.items() if end <= budget]
    answers = [
        max((at for at in read if at[1] == q), key=confidence.__getitem__, default=None) for q in range(3)
    ]
    assert state.clock.item() == pytest.approx(min(max(ends.values(), default=0), budget), abs=1e-5)
    assert work.finished == len(set(read) & set(handed))
    assert mean_f1(tasks, state).item() == pytest.approx(sum(f1[at].item() for at in answers if at) / 3)


def test_tasks_have_one_to_eight_different_questions_and_a_mean_length_of_one(reading_table):
    with seeded(0, 0):
        tasks = draw_tasks(reading_table, 200)
    assert set(tasks["exists"].any(2).sum(1).tolist()) == set(range(1, 9))
    assert all(len(set(task[:, 0].tolist())) == 8 for task in tasks["bm25"])
    torch.testing.assert_close(tasks["steps"].sum((1, 2)), tasks["exists"].sum((1, 2)).float())


def test_the_orchestrator_never_sees_the_answer_and_keeps_to_the_budget(reading_table):
    world = ReadingWorld()

    def play(hidden):
        with seeded(0, 0):
            policy, tasks = world.build_policy(), draw_tasks(reading_table, 200)
            return policy, world.rollout(policy, tasks | hidden(tasks))

    policy, episodes = play(lambda tasks: {})
    _, blind = play(lambda tasks: {"f1": tasks["f1"] * math.nan, "source": None})
    torch.testing.assert_close(blind.observations, episodes.observations, rtol=0, atol=0)
    _, unread = play(lambda tasks: {"confidence": -tasks["confidence"]})
    assert torch.equal(unread.actions[:, 0], episodes.actions[:, 0])  # a confidence shows only once read

    episodes.check()
    assert episodes.critical_steps.max() == pytest.approx(world.budget)
    torch.testing.assert_close(policy.score(episodes)[0][episodes.mask], episodes.log_probs[episodes.mask])
