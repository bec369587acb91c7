"""Countdown: its moves, its problems, and the checker of an answer.

A problem is four numbers and a target that can be made from them. A state is the numbers that are left, and a
move replaces two of them by one.
"""

import re
from collections.abc import Sequence
from itertools import combinations

import torch
from torch import Tensor

from parl_lite.episodes import Tasks

NUMBERS = range(1, 100)
TARGETS = range(10, 101)
SIGNS = "+×−÷"
TEST, VALIDATION, TRAINING = range(3)
PRIME, MULTIPLIER = 2**31 - 1, 1_103_515_245
TRIES = 4  # sets of numbers for each target in a round
STEP = re.compile(r" *([0-9]{1,12}) *([-+*/−×÷]) *([0-9]{1,12}) *= *([0-9]{1,12}) *")
PLAIN = str.maketrans("−×÷", "-*/")


def pairings(count: int) -> list[list[int]]:
    """For each way to take two of `count` numbers: their places, and then those of the others."""
    places = range(count)
    return [[*pair, *(x for x in places if x not in pair)] for pair in combinations(places, 2)]


def moves(numbers: Tensor) -> tuple[Tensor, Tensor]:
    """The state after each move, with the result last, and whether the move is legal.

    (..., n) -> (..., M, n − 1), (..., M). Each pair has a move for each of `SIGNS`, so M is 24, 12 or 4.
    """
    taken = numbers.sort().values[..., torch.tensor(pairings(numbers.shape[-1])).to(numbers.device)]
    small, large, others = taken[..., 0], taken[..., 1], taken[..., 2:]
    quotient = large // small.clamp(min=1)
    results = torch.stack([large + small, large * small, large - small, quotient], -1).flatten(-2)
    exact = (small > 0) & (quotient * small == large)
    legal = torch.stack([torch.ones_like(exact)] * 3 + [exact], -1).flatten(-2)
    return torch.cat([others.repeat_interleave(len(SIGNS), -2), results[..., None]], -1), legal


def solvable(numbers: Tensor, target: Tensor) -> Tensor:
    """By trying every legal move. (..., n), (...) -> (...)"""
    if numbers.shape[-1] == 1:
        return numbers[..., 0] == target
    after, legal = moves(numbers)
    return (legal & solvable(after, target[..., None])).any(-1)


def _distances() -> Tensor:
    number = torch.arange(TARGETS.stop)
    divides = (number[:, None] % number.clamp(min=1) == 0) & (number >= 2)  # (target, divisor)
    return torch.where(divides[:, None], (number[:, None] - number).abs(), TARGETS.stop).amin(-1)


DISTANCES = _distances()  # (target, number)


def divisor_distance(number: Tensor, target: Tensor) -> Tensor:
    """How far a number is from the nearest divisor of the target, 1 aside. The shapes broadcast."""
    return DISTANCES.to(number.device)[target, torch.minimum(number, target)] + (number - target).clamp(min=0)


def part_of(numbers: Tensor, target: Tensor) -> Tensor:
    """A tenth of all problems are `TEST` and a tenth `VALIDATION`, whatever the order of their numbers."""
    mixed = target
    for number in numbers.sort().values.unbind(-1):
        mixed = (mixed * TARGETS.stop + number) % PRIME * MULTIPLIER % PRIME
    return (mixed % 10).clamp(max=TRAINING)


def draw_tasks(count: int, part: int) -> Tasks:
    """As APR does: draw a target, and then numbers until they can make it."""
    target = torch.randint(TARGETS.start, TARGETS.stop, (count,))
    numbers, waiting = torch.zeros(count, 4, dtype=torch.long), torch.arange(count)
    while len(waiting):
        tries = TRIES * (1 if part == TRAINING else 8)  # the other parts are an eighth of its size
        tried = torch.randint(NUMBERS.start, NUMBERS.stop, (len(waiting), tries, 4))
        wanted = target[waiting, None].expand(-1, tries)
        good = part_of(tried, wanted) == part
        good[good.clone()] = solvable(tried[good], wanted[good])
        numbers[waiting] = tried[torch.arange(len(waiting)), good.long().argmax(1)]
        waiting = waiting[~good.any(1)]
    return {"numbers": numbers, "target": target}


def problem(numbers: Sequence[int], target: int) -> Tasks:
    """One problem of your own, which need not have a solution."""
    if len(numbers) != 4 or any(x not in NUMBERS for x in numbers):
        raise ValueError(f"give four whole numbers from {NUMBERS[0]} to {NUMBERS[-1]}, not {list(numbers)}")
    if target not in TARGETS:
        raise ValueError(
            f"the target must be a whole number from {TARGETS[0]} to {TARGETS[-1]}, not {target}"
        )
    return {"numbers": torch.tensor([numbers]).long(), "target": torch.tensor([target]).long()}


def is_solution(numbers: Sequence[int], target: int, steps: Sequence[str]) -> bool:
    """Steps such as "7 × 3 = 21" must use up every number and every result once, and leave the target.

    A step is read with a pattern and worked in whole numbers, never run as code.
    """
    left = list(numbers)
    for step in steps:
        if not (match := STEP.fullmatch(step)):
            return False
        first, second, result = (int(match[group]) for group in (1, 3, 4))
        for number in (first, second):
            if number not in left:
                return False
            left.remove(number)
        true = {
            "+": first + second == result,
            "-": first - second == result,
            "*": first * second == result,
            "/": second != 0 and first == second * result,
        }
        if not true[match[2].translate(PLAIN)]:
            return False
        left.append(result)
    return left == [target]
