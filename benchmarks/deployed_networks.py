"""Four networks that need more than convolutions, written after designs that are widely deployed."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from benchmarks.plain_networks import Module, NormedBlock, decoder, unit


class Residual(Module):  # type: ignore[misc]
    def __init__(self, *layers: nn.Module) -> None:
        super().__init__()
        self.body = nn.Sequential(*layers)

    def forward(self, x: Tensor) -> Tensor:
        return x + self.body(x)


class Partial(Module):  # type: ignore[misc]
    """A cross-stage block: half of the channels pass `inner`. With `dense`, that half is also kept as it was."""

    def __init__(self, channels: int, half: int, filters: int, inner: nn.Module, *, dense: bool) -> None:
        super().__init__()
        self.first, self.inner, self.last = unit(channels, 2 * half), inner, unit((2 + dense) * half, filters)
        self.dense = dense

    def forward(self, x: Tensor) -> Tensor:
        kept, passed = self.first(x).chunk(2, 1)
        return self.last(torch.cat([kept, *[passed] * self.dense, self.inner(passed)], 1))


def stage(channels: int, half: int, filters: int, *, deep: bool = False) -> nn.Module:
    def bottleneck(outer: int, inner: int) -> nn.Module:
        return Residual(unit(outer, inner, 3), unit(inner, outer, 3))

    if not deep:
        return Partial(channels, half, filters, bottleneck(half, half // 2), dense=True)
    pair = nn.Sequential(*(bottleneck(half // 2, half // 2) for _ in range(2)))
    return Partial(channels, half, filters, Partial(half, half // 2, half, pair, dense=False), dense=True)


class PixelAttention(Module):  # type: ignore[misc]
    """Attention among an image's pixels. A head has keys of 32 channels and values of 64."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.qkv, self.last = unit(channels, 2 * channels, linear=True), unit(channels, channels, linear=True)
        self.position = unit(channels, channels, 3, groups=channels, linear=True)

    def forward(self, x: Tensor) -> Tensor:
        batch, channels, height, width = x.shape
        q, k, v = self.qkv(x).reshape(batch, channels // 64, 128, height * width).split([32, 32, 64], 2)
        weights = (q.transpose(2, 3) @ k * 32**-0.5).softmax(-1)
        return self.last((v @ weights.transpose(2, 3)).reshape(x.shape) + self.position(v.reshape(x.shape)))


class Yolo(Module):  # type: ignore[misc]
    """The shape of YOLO11s. For each anchor it gives a box's centre and size, and a score for each of 80 classes."""

    def __init__(self, w: int = 32) -> None:
        super().__init__()
        self.p3 = nn.Sequential(
            *(unit(3, w, 3, 2), unit(w, 2 * w, 3, 2), stage(2 * w, w, 4 * w)),
            *(unit(4 * w, 4 * w, 3, 2), stage(4 * w, 2 * w, 8 * w)),
        )
        self.p4 = nn.Sequential(unit(8 * w, 8 * w, 3, 2), stage(8 * w, 4 * w, 8 * w, deep=True))
        self.p5 = nn.Sequential(unit(8 * w, 16 * w, 3, 2), stage(16 * w, 8 * w, 16 * w, deep=True), unit(16 * w, 8 * w))
        mixing = Residual(PixelAttention(8 * w)), Residual(unit(8 * w, 16 * w), unit(16 * w, 8 * w, linear=True))
        self.pooled = unit(32 * w, 16 * w)
        self.attended = Partial(16 * w, 8 * w, 16 * w, nn.Sequential(*mixing), dense=False)
        self.neck = nn.ModuleList(
            stage(c * w, k * w // 2, k * w, deep=k == 16) for c, k in ((24, 8), (16, 4), (12, 8), (24, 16))
        )
        self.down = nn.ModuleList(unit(c * w, c * w, 3, 2) for c in (4, 8))
        self.boxes, self.classes = nn.ModuleList(), nn.ModuleList()
        for c in (4 * w, 8 * w, 16 * w):
            self.boxes.append(nn.Sequential(unit(c, 64, 3), unit(64, 64, 3), nn.Conv2d(64, 64, 1)))
            separable = (one for k in (c, 4 * w) for one in (unit(k, k, 3, groups=k), unit(k, 4 * w)))
            self.classes.append(nn.Sequential(*separable, nn.Conv2d(4 * w, 80, 1)))
        # A box's side is the mean of a distribution over 16 distances.
        self.mean = nn.Conv2d(16, 1, 1, bias=False)
        self.mean.weight.data = torch.arange(16.0).view(1, 16, 1, 1)

    def forward(self, x: Tensor) -> Tensor:
        p4 = self.p4(p3 := self.p3(x))
        pools = [self.p5(p4)]
        for _ in range(3):
            pools.append(functional.max_pool2d(pools[-1], 5, 1, 2))
        p5 = self.attended(self.pooled(torch.cat(pools, 1)))
        p4 = self.neck[0](torch.cat([functional.interpolate(p5, scale_factor=2.0), p4], 1))
        p3 = self.neck[1](torch.cat([functional.interpolate(p4, scale_factor=2.0), p3], 1))
        p4 = self.neck[2](torch.cat([self.down[0](p3), p4], 1))
        p5 = self.neck[3](torch.cat([self.down[1](p4), p5], 1))
        levels = zip((p3, p4, p5), self.boxes, self.classes, strict=True)
        found = torch.cat([torch.cat([boxes(p), classes(p)], 1).flatten(2) for p, boxes, classes in levels], 2)
        sides, scores = found.split([64, 80], 1)
        before, after = self.mean(sides.unflatten(1, (4, 16)).transpose(1, 2).softmax(1)).flatten(1, 2).chunk(2, 1)
        centres = torch.cat([pixels(p).flatten(1) + 0.5 for p in (p3, p4, p5)], 1)
        strides = torch.cat([x.new_full((p.shape[2] * p.shape[3],), 8 << n) for n, p in enumerate((p3, p4, p5))])
        boxes = torch.cat([centres + (after - before) / 2, before + after], 1) * strides
        return torch.cat([boxes, scores.sigmoid()], 1)


def pixels(image: Tensor) -> Tensor:
    """The column and the row of each pixel, as [2][height][width]."""
    rows, columns = (torch.arange(size, dtype=image.dtype, device=image.device) for size in image.shape[2:])
    return torch.stack(torch.meshgrid(columns, rows, indexing="xy"))


class TokenAttention(Module):  # type: ignore[misc]
    """Attention on [batch][tokens][channels]."""

    def __init__(self, channels: int, heads: int) -> None:
        super().__init__()
        self.qkv, self.last, self.heads = nn.Linear(channels, 3 * channels), nn.Linear(channels, channels), heads

    def forward(self, x: Tensor) -> Tensor:
        q, k, v = self.qkv(x).unflatten(2, (3, self.heads, -1)).permute(2, 0, 3, 1, 4).unbind()
        return self.last(functional.scaled_dot_product_attention(q, k, v).transpose(1, 2).flatten(2))


class OnTokens(Module):  # type: ignore[misc]
    """Layers that take an image's pixels as tokens."""

    def __init__(self, *layers: nn.Module) -> None:
        super().__init__()
        self.body = nn.Sequential(*layers)

    def forward(self, x: Tensor) -> Tensor:
        return self.body(x.flatten(2).transpose(1, 2)).transpose(1, 2).reshape(x.shape)


def attention_decoder(w: int = 128) -> nn.Module:
    """An image autoencoder's decoder, with the attention block in its middle."""
    first, *rest = decoder(w)
    attention = Residual(nn.GroupNorm(32, 4 * w), OnTokens(TokenAttention(4 * w, 1)))
    return nn.Sequential(first, NormedBlock(4 * w, 4 * w), attention, NormedBlock(4 * w, 4 * w), *rest)


class Interpolator(Module):  # type: ignore[misc]
    """The frame between two that are stacked on their channels. Three scales refine the flows that warp them."""

    def __init__(self, w: int = 64) -> None:
        super().__init__()

        def layer(channels: int, filters: int, stride: int = 1) -> nn.Module:
            return nn.Sequential(nn.Conv2d(channels, filters, 3, stride, 1), nn.PReLU(filters))

        def estimator(channels: int, c: int) -> nn.Module:
            body = Residual(*(layer(c, c) for _ in range(4)))
            return nn.Sequential(
                layer(channels, c // 2, 2), layer(c // 2, c, 2), body, nn.ConvTranspose2d(c, 5, 4, 2, 1)
            )

        self.estimators = nn.ModuleList([estimator(6, 3 * w), estimator(17, 2 * w), estimator(17, w)])

    def forward(self, x: Tensor) -> Tensor:
        seen, motion = x, x.new_zeros(())
        size = torch.tensor([x.shape[3] - 1, x.shape[2] - 1], dtype=x.dtype, device=x.device)
        for scale, estimator in zip((4, 2, 1), self.estimators, strict=True):
            step = estimator(functional.interpolate(seen, scale_factor=1 / scale, mode="bilinear"))
            motion = motion + functional.interpolate(step, scale_factor=2.0 * scale, mode="bilinear") * (2 * scale)
            *flows, mask = motion.split(2, 1)
            grids = ((pixels(x) + flow).permute(0, 2, 3, 1) * (2 / size) - 1 for flow in flows)
            first, second = (
                functional.grid_sample(frame, grid, padding_mode="border", align_corners=True)
                for frame, grid in zip(x.chunk(2, 1), grids, strict=True)
            )
            seen = torch.cat([x, first, second, motion], 1)
        return first * mask.sigmoid() + second * (1 - mask.sigmoid())


class Recogniser(Module):  # type: ignore[misc]
    """A reader of one line of text: separable convolutions, two transformer blocks, and each column's characters."""

    def __init__(self, w: int = 120, characters: int = 97) -> None:
        super().__init__()
        layers, channels = [unit(3, 16, 3, 2)], 16
        for filters, size, stride in (
            (32, 3, 1),
            (64, 3, (2, 1)),
            (128, 3, (1, 2)),
            (240, 5, (2, 1)),
            (480, 5, (2, 1)),
        ):
            layers += [unit(channels, channels, size, stride, channels, linear=True), nn.Hardswish()]
            layers += [unit(channels, channels := filters, linear=True), nn.Hardswish()]
        blocks = []
        for _ in range(2):
            blocks.append(Residual(nn.LayerNorm(w), TokenAttention(w, 8)))
            blocks.append(Residual(nn.LayerNorm(w), nn.Linear(w, 2 * w), nn.SiLU(), nn.Linear(2 * w, w)))
        self.body = nn.Sequential(*layers, nn.AvgPool2d((3, 2)), unit(channels, w), OnTokens(*blocks, nn.LayerNorm(w)))
        self.head = nn.Linear(w, characters)

    def forward(self, x: Tensor) -> Tensor:
        return self.head(self.body(x).squeeze(2).transpose(1, 2)).softmax(2)
