"""Countdown's rules, its checker and its problems."""

from itertools import combinations, permutations

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from parl_lite.seeding import seeded
from parl_lite.worlds.countdown.rules import (
    TEST,
    TRAINING,
    VALIDATION,
    divisor_distance,
    draw_tasks,
    is_solution,
    moves,
    part_of,
    problem,
    solvable,
)
from parl_lite.worlds.countdown.world import CountdownWorld, consensus


def reachable(numbers):
    if len(numbers) == 1:
        return set(numbers)
    found = set()
    for i, j in combinations(range(len(numbers)), 2):
        a, b = sorted((numbers[i], numbers[j]))
        for result in [a + b, a * b, b - a] + ([b // a] if a and b % a == 0 else []):
            found |= reachable([x for k, x in enumerate(numbers) if k not in (i, j)] + [result])
    return found


@pytest.mark.parametrize(
    ("numbers", "results"),
    [([3, 12], [15, 36, 9, 4]), ([7, 2], [9, 14, 5]), ([5, 0], [5, 0, 5]), ([0, 0], [0] * 3)],
)
def test_moves_by_hand(numbers, results):
    after, legal = moves(torch.tensor(numbers))
    assert after[legal, 0].tolist() == results


@given(st.lists(st.integers(1, 99), min_size=4, max_size=4))
def test_solvable_agrees_with_a_plain_search(numbers):
    targets = torch.arange(10, 101)
    found = targets[solvable(torch.tensor([numbers]), targets)]
    assert set(found.tolist()) == reachable(numbers) & set(range(10, 101))


@given(st.integers(0, 300), st.integers(10, 100))
def test_the_distance_to_a_divisor(number, target):
    nearest = min(abs(number - x) for x in range(2, target + 1) if target % x == 0)
    assert divisor_distance(torch.tensor(number), torch.tensor(target)) == nearest


@pytest.mark.parametrize(
    ("steps", "right"),
    [
        (["8 ÷ 2 = 4", "3 + 3 = 6", "6 × 4 = 24"], True),
        (["8/2=4", "3+3=6", "4*6=24"], True),
        (["3 − 3 = 0", "8 × 2 = 16", "16 - 0 = 16"], False),  # not the target
        (["8 × 3 = 24"], False),  # two numbers are left over
        (["8 × 3 = 24", "2 ÷ 2 = 1", "24 × 1 = 24"], False),  # there is one 2
        (["3 ÷ 2 = 1", "8 × 3 = 24", "24 × 1 = 24"], False),  # with a remainder
        (["2 − 3 = 1", "8 × 3 = 24", "24 × 1 = 24"], False),  # smaller minus larger
        (["3 − 3 = 0", "8 ÷ 0 = 12", "12 × 2 = 24"], False),
        (["8 + 2 = 4", "3 + 3 = 6", "6 × 4 = 24"], False),
        (["8 ÷ 2 = 4", "3 + 3 = 6", "6 × 4 = 24", "24 × 1 = 24"], False),
        (["(8 / 2) * (3 + 3) = 24"], False),
        (["print(24)"], False),
        (["9" * 5000 + " + 3 = 24"], False),
        ([], False),
    ],
)
def test_the_checker(steps, right):
    assert is_solution([3, 8, 2, 3], 24, steps) is right


def test_zero_over_zero_is_not_whatever_one_likes():
    assert not is_solution([3, 3, 5, 5], 24, ["3 − 3 = 0", "5 − 5 = 0", "0 ÷ 0 = 24"])


@given(st.lists(st.integers(1, 99), min_size=4, max_size=4), st.integers(10, 100))
def test_a_problem_is_in_one_part_in_any_order(numbers, target):
    assert len(part_of(torch.tensor(list(permutations(numbers))), torch.tensor(target)).unique()) == 1


def test_problems_can_be_solved_and_come_from_their_own_part():
    worlds = {TRAINING: CountdownWorld(), TEST: CountdownWorld(), VALIDATION: CountdownWorld(validation=True)}
    for part, world in worlds.items():
        with seeded(0, 0):
            tasks = world.draw_tasks(40, held_out=part != TRAINING)
        assert (part_of(**tasks) == part).all()
        assert all(t in reachable(x) for x, t in zip(*(x.tolist() for x in tasks.values()), strict=True))


def test_imitation_sees_only_training_problems(monkeypatch):
    seen, solve = [], CountdownWorld.solve
    monkeypatch.setattr(CountdownWorld, "solve", lambda self, x: seen.append(part_of(**x)) or solve(self, x))
    with seeded(0, 0):
        CountdownWorld(imitation=11, context=33).build_policy()
    assert torch.cat(seen).unique().tolist() == [TRAINING]


def test_problems_span_the_rules_and_a_tenth_is_held_out():
    with seeded(0, 0):
        tasks = draw_tasks(1000, TRAINING)
        parts = part_of(torch.randint(1, 100, (20_000, 4)), torch.randint(10, 101, (20_000,)))
    assert [[int(end) for end in x.aminmax()] for x in tasks.values()] == [[1, 99], [10, 100]]
    assert (parts.bincount() / len(parts)).tolist() == pytest.approx([0.1, 0.1, 0.8], abs=0.015)


@pytest.mark.parametrize(
    ("numbers", "target", "cause"),
    [
        ([1, 2, 3], 24, "four"),
        ([1, 2, 3, 100], 24, "1 to 99"),
        ([1, 2, 3, 4.5], 24, "whole"),
        ([1] * 4, 9, "target"),
    ],
)
def test_a_problem_outside_the_rules_is_refused(numbers, target, cause):
    with pytest.raises(ValueError, match=cause):
        problem(numbers, target)


def test_a_vote_leaves_out_failures_and_gives_a_tie_to_the_first():
    assert consensus([(), (), (), ("a",), ("b",), ("b",)]) == ("b",)
    assert consensus([("a",), ("b",)]) == ("a",)
    assert consensus([(), ()]) == ()
