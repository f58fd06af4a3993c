"""What GPUs other than the one in the shipped results are offered."""

import dataclasses

import pytest

from autotune.algorithms import ALGORITHMS, NotApplicable, packaged_spaces
from autotune.algorithms.spaces import overridden
from autotune.common.errors import InputError
from autotune.devices import Device
from autotune.migrations.facts import with_default_registers
from autotune.problems.limits import Limits
from autotune.selection import Selector
from autotune.selection.fitting import fitter_for
from autotune.store import Store
from tests.helpers import GPU, measured, shape
from tests.support.compilers import AMPERE, ARC, MATRIX_TARGETS, RADEON

LAYERS = "32,64,224,224,64,3,3,pad=1", "32,256,56,56,256,3,3,pad=1", "32,256,56,56,64,1,1"
PROBLEM = shape(LAYERS[1])
HOPPER = dataclasses.replace(AMPERE, name="Another Hopper", features=("mma", "wgmma"))
WAVE_64 = dataclasses.replace(RADEON, name="gfx90a", subgroup_size=64)


def select(facts, problem, db=None, **options):
    return Selector.open(Device(0, None, facts), Limits(), db).select(problem, **options)


@pytest.mark.parametrize("layer", LAYERS)
def test_the_shipped_winners_serve_only_their_own_vendor(layer):
    sources = [select(facts, shape(layer)).source for facts in (HOPPER, AMPERE, RADEON, ARC)]
    assert sources == ["nearest", "nearest", "default", "default"]


@pytest.mark.parametrize("layer", [*LAYERS, "32,3,224,224,64,7,7,stride=2,pad=3", "1,512,7,7,2048,1,1"])
@pytest.mark.parametrize("precision", ["fp16", "tf32"])
@pytest.mark.parametrize("layout", ["nchw", "nhwc"])
def test_mma_sync_is_given_a_pipeline(layer, precision, layout):
    chosen = select(AMPERE, shape(layer, precision=precision, layout=layout)).algorithm
    assert not chosen.portable
    assert chosen.schedule.stages >= 2


def test_each_architecture_begins_with_its_own_starts():
    space = packaged_spaces("desktop")["fused"]
    for facts, architecture in ((RADEON, "amd"), (ARC, "intel"), (AMPERE, "mma_sync")):
        starts = fitter_for(PROBLEM, facts, Limits()).starts("fused")
        assert [start.algorithm.config for start in starts] == list(space.starts_on[architecture])
    assert space.starts_for(HOPPER) == space.starts_for(GPU) == space.starts


def test_a_files_starts_replace_those_of_every_architecture_that_it_does_not_name(tmp_path):
    file = tmp_path / "space.yaml"
    file.write_text("gemm: {starts: [{unroll: 4}], starts_on: {intel: [{unroll: 32}]}}")
    space = overridden(packaged_spaces("desktop"), file, "desktop")["gemm"]
    assert [start["unroll"] for facts in (RADEON, ARC) for start in space.starts_for(facts)] == [4, 32]
    file.write_text("gemm: {starts_on: {radeon: []}}")
    with pytest.raises(InputError, match="radeon"):
        overridden(packaged_spaces("desktop"), file, "desktop")


@pytest.mark.parametrize(
    ("facts", "config"),
    [
        (ARC, {"tile_filters": 128, "tile_pixels": 128, "work_filters": 16, "work_pixels": 8}),
        (WAVE_64, {"tile_filters": 32, "tile_pixels": 16}),
    ],
    ids=["registers", "subgroup"],
)
def test_what_does_not_fit_the_device_is_not_searched_but_serves_once_measured(facts, config, db):
    with pytest.raises(NotApplicable, match="whole subgroups, and all fits the registers"):
        ALGORITHMS["gemm"].configure(PROBLEM, config, facts)
    older = ALGORITHMS["gemm"].configure(PROBLEM, config, with_default_registers(facts))
    Store.create(db).add(PROBLEM, older.facts, [measured(older, 5.0)])
    chosen = select(facts, PROBLEM, db, exact=True)
    assert (chosen.algorithm.config, chosen.algorithm.facts, chosen.outdated) == (older.config, facts, False)


@pytest.mark.parametrize("target", MATRIX_TARGETS)
@pytest.mark.parametrize("layer", LAYERS)
def test_wmma_and_dpas_serve_only_16_bit_layers(layer, target):
    facts = MATRIX_TARGETS[target].facts
    chosen = [select(facts, shape(layer, precision=precision)).algorithm for precision in ("fp32", "fp16", "bf16")]
    assert [algorithm.portable for algorithm in chosen] == [True, False, False]
