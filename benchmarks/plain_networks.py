"""Three networks that are all convolutions, written after well-known designs."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

Module: Any = nn.Module


def unit(
    channels: int, filters: int, size: int = 1, stride: Any = 1, groups: int = 1, linear: bool = False
) -> nn.Module:
    convolution = nn.Conv2d(channels, filters, size, stride, size // 2, groups=groups, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(filters), *[nn.SiLU()] * (not linear))


class SplitBlock(Module):  # type: ignore[misc]
    def __init__(self, channels: int, filters: int, repeats: int, *, add: bool = True) -> None:
        super().__init__()
        half = filters // 2
        self.first, self.last, self.add = unit(channels, filters), unit((2 + repeats) * half, filters), add
        self.inner = nn.ModuleList(nn.Sequential(unit(half, half, 3), unit(half, half, 3)) for _ in range(repeats))

    def forward(self, x: Tensor) -> Tensor:
        parts = list(self.first(x).chunk(2, 1))
        for block in self.inner:
            parts.append(parts[-1] + block(parts[-1]) if self.add else block(parts[-1]))
        return self.last(torch.cat(parts, 1))


class Detector(Module):  # type: ignore[misc]
    """The size and shape of a small one-stage detector."""

    def __init__(self, w: int = 32) -> None:
        super().__init__()

        def stage(channels: int, repeats: int) -> tuple[nn.Module, nn.Module]:
            return unit(channels, 2 * channels, 3, 2), SplitBlock(2 * channels, 2 * channels, repeats)

        def heads(hidden: int, outputs: int) -> nn.Module:
            return nn.ModuleList(
                nn.Sequential(unit(c * w, hidden, 3), unit(hidden, hidden, 3), nn.Conv2d(hidden, outputs, 1))
                for c in (4, 8, 16)
            )

        self.p3, self.p4 = (
            nn.Sequential(unit(3, w, 3, 2), *stage(w, 1), *stage(2 * w, 2)),
            nn.Sequential(*stage(4 * w, 2)),
        )
        self.p5, self.pooled = nn.Sequential(*stage(8 * w, 1), unit(16 * w, 8 * w)), unit(32 * w, 16 * w)
        self.neck = nn.ModuleList(
            SplitBlock(c * w, k * w, 1, add=False) for c, k in ((24, 8), (12, 4), (12, 8), (24, 16))
        )
        self.down = nn.ModuleList(unit(c * w, c * w, 3, 2) for c in (4, 8))
        self.boxes, self.classes = heads(64, 64), heads(4 * w, 80)

    def forward(self, x: Tensor) -> Tensor:
        p4 = self.p4(p3 := self.p3(x))
        pools = [self.p5(p4)]
        for _ in range(3):
            pools.append(functional.max_pool2d(pools[-1], 5, 1, 2))
        p5 = self.pooled(torch.cat(pools, 1))
        p4 = self.neck[0](torch.cat([functional.interpolate(p5, scale_factor=2.0), p4], 1))
        p3 = self.neck[1](torch.cat([functional.interpolate(p4, scale_factor=2.0), p3], 1))
        p4 = self.neck[2](torch.cat([self.down[0](p3), p4], 1))
        p5 = self.neck[3](torch.cat([self.down[1](p4), p5], 1))
        levels = zip((p3, p4, p5), self.boxes, self.classes, strict=True)
        return torch.cat([torch.cat([boxes(p), classes(p).sigmoid()], 1).flatten(2) for p, boxes, classes in levels], 2)


class NormedBlock(Module):  # type: ignore[misc]
    def __init__(self, channels: int, filters: int) -> None:
        super().__init__()
        steps = ((nn.GroupNorm(32, c), nn.SiLU(), nn.Conv2d(c, filters, 3, padding=1)) for c in (channels, filters))
        self.body = nn.Sequential(*(module for step in steps for module in step))
        self.skip = nn.Conv2d(channels, filters, 1) if channels != filters else nn.Identity()

    def forward(self, x: Tensor) -> Tensor:
        return self.skip(x) + self.body(x)


def decoder(w: int = 128) -> nn.Module:
    """An image autoencoder's decoder, without its one attention block."""
    layers, channels = [nn.Conv2d(4, 4 * w, 3, padding=1)], 4 * w
    for stage, filters in enumerate((4 * w, 4 * w, 2 * w, w)):
        layers += [NormedBlock(channels, filters), NormedBlock(filters, filters)]
        layers += [nn.Upsample(scale_factor=2.0), nn.Conv2d(filters, filters, 3, padding=1)] * (stage < 3)
        channels = filters
    return nn.Sequential(*layers, nn.GroupNorm(32, w), nn.SiLU(), nn.Conv2d(w, 3, 3, padding=1))


class DenseBlock(Module):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        self.convs = nn.ModuleList(nn.Conv2d(64 + 32 * i, 32 if i < 4 else 64, 3, padding=1) for i in range(5))

    def forward(self, x: Tensor) -> Tensor:
        parts = [x]
        for conv in self.convs[:4]:
            parts.append(functional.leaky_relu(conv(torch.cat(parts, 1)), 0.2))
        return self.convs[4](torch.cat(parts, 1)) * 0.2 + x


def upscaler(blocks: int = 9) -> nn.Module:
    layers = [nn.Conv2d(3, 64, 3, padding=1), *(DenseBlock() for _ in range(blocks))]
    for _ in range(2):
        layers += [nn.Upsample(scale_factor=2.0), nn.Conv2d(64, 64, 3, padding=1), nn.LeakyReLU(0.2)]
    return nn.Sequential(*layers, nn.Conv2d(64, 3, 3, padding=1))
