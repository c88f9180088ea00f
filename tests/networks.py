"""A classifier whose figures are known by hand, and ways to write it.

Eight rows have 16 equal entries c, the label c > 0.5 and the score sum(x) - 8. All are right, and
the four nearest to c = 0.5 fall to each of the BUDGETS.
"""

import torch
from torch import nn

from games import NeuralGame

C = torch.tensor([0.1, 0.3, 0.42, 0.45, 0.55, 0.58, 0.7, 0.9])
X, Y = C[:, None].repeat(1, 16), (C > 0.5).long()
BUDGETS = {"inf": 0.1, 2: 0.4, 1: 1.6}
HALF = {"accuracy": 1, "estimated_robust_accuracy": 0.5}


def summing():
    layer = nn.utils.skip_init(nn.Linear, 16, 1)
    layer.weight.data.fill_(1)
    layer.bias.data.fill_(-8)
    return layer


class Written(nn.Module):
    """`write(score, x)`, where `score` is the layer that gives the (rows, 1) scores."""

    def __init__(self, write, layer=None):
        super().__init__()
        self.layer, self.write = layer or summing(), write

    def forward(self, x):
        return self.write(self.layer, x)


def both(score):
    return torch.cat([-score, score], 1) / 2


def figures(module, X=X, y=Y, eps=0.1, **options):
    return NeuralGame(module, X, y, eps, **{"device": "cpu"} | options).evaluate(module)
