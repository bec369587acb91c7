"""Make the pretrained model that the multihop world ships. Record its reproduction again afterwards."""

import torch

from parl_lite.worlds.multihop import MultihopSettings
from parl_lite.worlds.multihop.pretraining import SHIPPED, pretrain, write_weights

if __name__ == "__main__":
    write_weights(pretrain(MultihopSettings(), torch.device("cpu")), SHIPPED)
