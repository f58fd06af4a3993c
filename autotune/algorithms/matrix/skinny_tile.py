"""The tile of a work-group of kernels/skinny/matrix_skinny.cl, and how it lies in local memory."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from autotune.algorithms.builder import ceil_div, patch_size, round_up
from autotune.algorithms.matrix.instructions import OCTET, WARP
from autotune.problems.convolution import Problem

#: An instruction has this many pixels, and takes channels and filters in slices and blocks of `OCTET`.
MMA_PIXELS = 16
#: Vectors that the banks of local memory hold side by side.
BANK_VECTORS = 8


class Layout(NamedTuple):
    """The pitches of a patch or of its outputs in local memory, in vectors: see kernels/skinny/tile.h."""

    pixel: int
    row: int
    band_rows: int
    band_padding: int
    image: int


def merged_gemm(problem: Problem) -> tuple[int, int]:
    """The slices of channels and the blocks of filters in one GEMM: see kernels/skinny/weights.h."""
    merged = min(problem.groups, OCTET // math.gcd(OCTET, problem.group_channels, problem.group_filters))
    return ceil_div(merged * problem.group_channels, OCTET), ceil_div(merged * problem.group_filters, OCTET)


@dataclass(frozen=True, kw_only=True)
class SkinnyTile:
    problem: Problem
    images: int
    bands: int
    width: int
    work_height: int
    work_blocks: int
    warps_n: int

    @property
    def warps_m(self) -> int:
        return ceil_div(self.images * self.bands * self.width, MMA_PIXELS)

    @property
    def items(self) -> int:
        return WARP * self.warps_m * self.warps_n

    @property
    def height(self) -> int:
        return self.bands * self.work_height

    @property
    def strip_rows(self) -> int:
        return patch_size(self.problem, self.work_height, 1)[0]

    @property
    def blocks(self) -> int:
        return self.warps_n * self.work_blocks

    @property
    def slices(self) -> int:
        gemm_slices, gemm_blocks = merged_gemm(self.problem)
        return ceil_div(self.blocks, gemm_blocks) * gemm_slices

    @property
    def filter_tiles(self) -> int:
        return ceil_div(self.problem.out_channels, OCTET * self.blocks)

    @property
    def count(self) -> int:
        """The tiles of the whole layer."""
        problem = self.problem
        in_an_image = ceil_div(problem.out_height, self.height) * ceil_div(problem.out_width, self.width)
        return ceil_div(problem.batch, self.images) * in_an_image * self.filter_tiles

    @cached_property
    def patch(self) -> Layout:
        (stride_y, stride_x), (rows, columns) = self.problem.stride, patch_size(self.problem, self.height, self.width)
        return self._layout(rows, round_up(columns, stride_x), self.slices, self.work_height * stride_y)

    @cached_property
    def staging(self) -> Layout:
        return self._layout(self.height, self.width, self.blocks, self.work_height)

    @property
    def local_vectors(self) -> int:
        return self.images * max(self.patch.image, self.staging.image)

    def _layout(self, rows: int, columns: int, vectors: int, band_rows: int) -> Layout:
        """Pads so that each strip begins the same odd number of banks after the last, across bands and images too."""
        pixel = vectors | 1 if self.width > 1 else vectors
        row, band_step = columns * pixel, self.width * (pixel | 1)
        band_padding = (band_step - band_rows * row) % BANK_VECTORS if self.bands > 1 else 0
        image = rows * row + (rows - 1) // band_rows * band_padding
        return Layout(pixel, row, band_rows, band_padding, image + (self.bands * band_step - image) % BANK_VECTORS)

    def defines(self) -> dict[str, int | str]:
        gemm_slices, gemm_blocks = merged_gemm(self.problem)
        return {
            "GEMM_SLICES": gemm_slices,
            "GEMM_BLOCKS": gemm_blocks,
            "TILE_IMAGES": self.images,
            "TILE_BANDS": self.bands,
            "TILE_WIDTH": self.width,
            "TILE_SLICES": self.slices,
            "TILE_BLOCKS": self.blocks,
            "PACKED_BLOCKS": self.filter_tiles * self.blocks,
            "WORK_HEIGHT": self.work_height,
            "WORK_BLOCKS": self.work_blocks,
            "WARPS_M": self.warps_m,
            "WARPS_N": self.warps_n,
            "PATCH_LAYOUT": ", ".join(map(str, self.patch)),
            "STAGING_LAYOUT": ", ".join(map(str, self.staging)),
            "LOCAL_VECTORS": self.local_vectors,
        }
