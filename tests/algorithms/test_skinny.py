"""matrix_skinny. Without tensor cores its instruction is emulated, with the same tiles and packed weights."""

import dataclasses
import itertools
import random

import pytest

from autotune.algorithms import NotApplicable, packaged_spaces
from autotune.algorithms.matrix.skinny import MatrixSkinny
from autotune.problems.limits import Limits
from autotune.selection.fitting import Fitter
from tests.algorithms.test_contract import ROUNDS, check
from tests.algorithms.test_matrix import AMPERE, HOPPER
from tests.helpers import random_configuration, shape

pytestmark = pytest.mark.slow

LAYERS = {
    "three filters": "2,32,19,37,3,3,3,pad=1",
    "depthwise": "3,40,14,14,40,3,3,pad=1,groups=40",
    "depthwise on small images": "7,24,5,5,24,5,5,pad=2,groups=24",
    "depthwise with a stride": "2,16,21,22,16,3,3,pad=1,stride=2,groups=16",
    "depthwise with a multiplier": "2,24,9,9,72,3,3,pad=2,dilation=2,groups=24",
    "depthwise with odd channels": "2,29,9,10,29,3,3,pad=1,groups=29",
    "depthwise in 1-D": "3,16,1,150,16,1,15,pad=0x7,groups=16",
    "groups of 4": "2,48,11,11,48,3,3,pad=1,groups=12",
    "groups of 24": "1,72,9,9,72,3,3,pad=1,groups=3",
    "groups of 3": "1,60,7,9,60,3,3,pad=1,groups=20",
    "a first layer": "2,3,23,23,32,3,3,pad=1,stride=2",
    "pointwise with odd filters": "2,136,9,9,85,1,1",
    "an expansion": "3,24,10,10,144,1,1",
    "strided in 1-D": "2,16,1,99,10,1,4,pad=0x1,stride=1x3",
}


def layer(text, precision="fp16"):
    return shape(text, precision=precision, layout="nhwc")


@pytest.mark.parametrize("kind", LAYERS)
@pytest.mark.parametrize("seed", range(2 * ROUNDS))
def test_each_kind_of_layer(kind, seed, device, queue):
    problem = layer(LAYERS[kind], ("fp16", "bf16")[(seed + len(kind)) % 2])
    algorithm = random_configuration("matrix_skinny", problem, device.facts, random.Random(f"{kind} {seed}"))
    check(algorithm, device, queue, dynamic_shape=seed % 2 == 1 and len(kind) % 3 == 0)


@pytest.mark.parametrize("kind", LAYERS)
@pytest.mark.parametrize("facts", [AMPERE, HOPPER], ids=["ampere", "hopper"])
def test_each_kind_has_a_start_on_tensor_cores(kind, facts):
    fitter = Fitter(layer(LAYERS[kind]), facts, Limits(), packaged_spaces("desktop"))
    assert not next(fitter.starts("matrix_skinny")).algorithm.portable


@pytest.mark.parametrize("kind", LAYERS)
def test_any_eight_consecutive_strips_begin_in_different_banks(kind):
    rng = random.Random(kind)
    for _ in range(20):
        tile = random_configuration("matrix_skinny", layer(LAYERS[kind]), HOPPER, rng).tile
        for layout in (tile.patch, tile.staging):
            band = layout.band_rows * layout.row + layout.band_padding
            strips = itertools.product(range(tile.images), range(tile.bands), range(tile.width))
            banks = [(n * layout.image + y * band + x * layout.pixel) % 8 for n, y, x in strips]
            assert all(len(set(banks[i : i + 8])) == len(banks[i : i + 8]) for i in range(len(banks)))


def test_floats_are_refused():
    with pytest.raises(NotApplicable, match="fp16 and bf16"):
        MatrixSkinny.configure(dataclasses.replace(layer(LAYERS["depthwise"]), precision="fp32"), {}, HOPPER)
