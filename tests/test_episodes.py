import math

import pytest
import torch

GOOD = dict(subagents=[2, 0], finished=[1, 0], performance=[0.5, 1.0], success=[False, True])


def test_steps_by_hand(episodes):
    batch = episodes(**GOOD, sub_steps=torch.tensor([[[3.0, 5.0]], [[0.0, 0.0]]]))
    assert batch.critical_steps.tolist() == [6, 1]
    assert batch.total_steps.tolist() == [9, 1]


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ({"success": [[False], [True]]}, "success"),
        ({"performance": [0.5]}, "performance"),
        ({"mask": torch.ones(2, 3)}, "shapes"),
        ({"token_weights": torch.ones(2)}, "shapes"),
        ({"sub_steps": torch.ones(2, 4, 1)}, "stages"),
        ({"main_steps": [[1], [1]]}, "must be a tensor"),
        ({"finished": [3, 0]}, "more subagents finished"),
        ({"performance": [50.0, 100.0]}, "from 0 to 1"),
        ({"performance": torch.tensor([0.5, 1 + 1e-9], dtype=torch.float64)}, "from 0 to 1"),
        ({"sub_steps": -torch.ones(2, 1, 1)}, "sub_steps"),
        ({"log_probs": torch.full((2, 1), math.nan)}, "log_probs"),
    ],
)
def test_faults_are_named(episodes, fault, cause):
    with pytest.raises(ValueError, match=cause):
        episodes(**GOOD | fault).check()
