"""A user's own PyTorch code, which the saved converted models name. Its names must stay as they are."""

from torch import nn


class Doubled(nn.Conv2d):
    def forward(self, x):
        return 2 * super().forward(x)


class Adapter:
    """A `forward` for one module, which adds 1 to its result."""

    def __init__(self, module):
        self.module = module

    def __call__(self, x):
        return type(self.module).forward(self.module, x) + 1
