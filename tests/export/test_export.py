"""Exported bundles, built and run as C programs on the CPU device."""

import dataclasses
import json
import os
import random
import re
import subprocess

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from autotune.algorithms import ALGORITHMS, configured
from autotune.algorithms.direct import Direct
from autotune.common.errors import InputError
from autotune.export import Bundle, Target, names, write
from autotune.layers import Layer
from autotune.plans.plan import Buffer, Image, Launch, Program, Role, Variable
from autotune.problems.precisions import BUDGETS
from autotune.selection import Choice
from benchmarks import exported
from tests.helpers import GPU, ROOT, error_of, json_of, random_configuration, reference_for, run_command, shape, tensors
from tests.support.remotes import SANITIZERS, STRICT, sanitizer_environment, sanitizer_reports, tool

SHAPE = "2,8,12,12,8,3,3,pad=1"


def choice_of(algorithm):
    return Choice(algorithm=algorithm, plan=algorithm.plan(), source="default", reason="")


def sample(name, problem, facts, wanted=lambda plan: True):
    rng = random.Random(name)
    choices = (choice_of(random_configuration(name, problem, facts, rng)) for _ in range(500))
    return next(choice for choice in choices if wanted(choice.plan))


def bundle_of(choices, layer_names=None, name="net"):
    layer_names = layer_names or [choice.algorithm.name for choice in choices]
    layers = [Layer(n, choice.algorithm.problem) for n, choice in zip(layer_names, choices, strict=True)]
    candidates = dict(zip(layers, choices, strict=True))
    return Bundle(name, layers, [Target(choices[0].algorithm.facts, lambda layer: [candidates[layer]])])


def build_and_run(folder, *sources, flags=SANITIZERS, library="net_layers.c", arguments=()):
    command = [tool("cc"), *STRICT, *flags, "-I.", *sources, library, "-ldl", "-o", "program"]
    subprocess.run(command, cwd=folder, check=True)
    environment = os.environ | exported.opencl_environment() | sanitizer_environment(folder)
    done = subprocess.run(
        ["./program", *arguments], cwd=folder, env=environment, input="", capture_output=True, text=True
    )
    assert (done.returncode, sanitizer_reports(folder)) == (0, ""), done.stderr
    return done.stdout


@pytest.mark.slow
def test_every_kind_of_plan_passes_its_check_and_gives_the_right_outputs(tmp_path, cpu_device):
    def having(test):
        return lambda plan: any(map(test, plan.buffers))

    def viewing(plan):
        return any(isinstance(argument, Image) for launch in plan.launches for argument in launch.arguments)

    facts = cpu_device.facts
    choices = [
        sample("winograd", shape(SHAPE), facts),
        sample("winograd", shape("1,12,20,20,16,3,3"), facts),  # Its scratch is larger, and shared.
        sample("split", shape(SHAPE, layout="nhwc"), facts),
        sample("filter", shape("1,1,16,16,1,3,3"), facts, viewing),
        choice_of(configured(Direct, shape("1,3,4,5,2,3,2,stride=2,transposed=true"), {}, facts)),
        choice_of(configured(Direct, shape("2,3,4,5,2,3,2,d=4,t=2,precision=bf16"), {}, facts)),
        sample("filter2d", shape("c=3,h=6,w=7,kernel=3,image_type=float32,separable=true,padding_mode=reflect"), facts),
        sample("mobile_direct", shape("1,6,5,5,7,3,3", layout="nc4hw4"), facts),
        sample("mobile_direct", shape(SHAPE), facts, having(lambda b: b.texture and b.role == Role.SCRATCH)),
        sample(
            "mobile_direct",
            shape(SHAPE, precision="fp16"),
            facts,
            having(lambda b: b.texture and b.role == Role.PREPARED),
        ),
    ]
    write(bundle_of(choices), tmp_path)
    given = [tensors(choice.algorithm.problem, seed) for seed, choice in enumerate(choices)]
    for number, own in enumerate(given):
        for name, tensor in zip(("input", "weights", "bias"), own, strict=True):
            tensor.tofile(tmp_path / f"{number}.{name}")

    build_and_run(tmp_path, exported.DRIVER)
    for number, (choice, own) in enumerate(zip(choices, given, strict=True)):
        problem = choice.algorithm.problem
        y = np.fromfile(tmp_path / f"{number}.output", problem.dtype).reshape(problem.output_shape)
        assert error_of(y, np.maximum(reference_for(problem, *own), 0)) < BUDGETS[problem.precision], number


def test_an_int8_layer_takes_its_scales(tmp_path, cpu_device):
    problem = shape("1,1,1,3,2,1,1,precision=int8")
    write(bundle_of([sample("mobile_direct", problem, cpu_device.facts)]), tmp_path)
    assert build_and_run(tmp_path, ROOT / "tests/export/quantized.c").splitlines() == [
        "an int8 layer needs its scales too; call set_quantized_weights",
        "8 20 255 9 5 0",
    ]


def test_a_layer_is_exported_with_its_epilogue(tmp_path, cpu_device):
    problem = shape("1,1,1,1,1,1,1,activation=leaky_relu,residual=before")
    write(bundle_of([choice_of(Direct.configure(problem, {}, cpu_device.facts))]), tmp_path)
    assert build_and_run(tmp_path, ROOT / "tests/export/fused.c").splitlines() == [
        "-2.5",
        "the residual needs 4 bytes, and its buffer has 0",
        "the output overlaps the residual",
    ]


def test_a_kernels_file_keeps_the_first_letters_of_a_long_name():
    stem = names.file_stem("/layer4/layer4.0/downsample/downsample.0/Conv", "matrix_convolution")
    assert stem == "layer4_layer4_0_downsample_do_matrix_convolution"


@pytest.fixture
def small(tmp_path, cpu_device):
    write(bundle_of([sample("gemm", shape(SHAPE), cpu_device.facts)]), tmp_path)
    return tmp_path


def test_an_app_shares_its_queue_and_its_mistakes_are_refused(small):
    assert build_and_run(small, ROOT / "tests/app.c").splitlines() == [
        "there is no such layer",
        "the layer has no weights yet",
        "the weights are NULL",
        "the input needs 9216 bytes, and its buffer has 4",
        "the output needs 9216 bytes, and its buffer has 0",
        "the output overlaps the input",
        "there is no such activation",
        # An inner output sums 72 products.
        "linear 18, relu 18, relu6 6",
        "linear -17, relu 0, relu6 0",
    ]


@pytest.mark.parametrize("release", ["OpenCL", "v1.r40p0"], ids=["the same", "another"])
def test_a_bundle_notices_another_release_of_a_driver_that_keeps_its_version(release, tmp_path, cpu_device):
    facts = dataclasses.replace(cpu_device.facts, driver=f"{cpu_device.facts.driver}, release {release}")
    write(bundle_of([choice_of(ALGORITHMS["direct"].configure(shape(SHAPE), {}, facts))]), tmp_path)
    printed = build_and_run(tmp_path, "example.c", flags=())
    assert ("another device or driver" in printed) == (release not in cpu_device.opencl.version)


@pytest.mark.slow
def test_the_command_writes_what_the_library_uses_and_cmake_builds_it(tmp_path, cpu_device):
    file, out = tmp_path / "My net (v2).json", tmp_path / "an app"
    hostile = ['a"; */ \\ ??/\n$(x) bundle_ INSERT_PLANS', "conv/1", "Conv.1", "层"]
    layer = {"in_channels": 4, "out_channels": 4, "height": 8, "width": 8, "kernel": 3}
    file.write_text(json.dumps([{"name": name, **layer} for name in hostile]))
    options = "--layers", file, "--device", cpu_device.index
    rows = json_of("export", *options, "--out", out)
    assert [row.pop("identifier") for row in rows][1:] == [
        f"MY_NET_V2_LAYER_{end}" for end in ("CONV_1", "CONV_1_2", "UNNAMED")
    ]
    assert rows == json_of("best", *options)
    assert all(row["verified"] for row in rows)

    done = run_command("export", *options, "--out", tmp_path / "exact", "--exact")
    assert (done.returncode, "is not tuned" in done.stderr, (tmp_path / "exact").exists()) == (1, True, False)

    for arguments in (["-B", "build", f"-DCMAKE_C_FLAGS={' '.join(STRICT)}"], ["--build", "build"]):
        subprocess.run([tool("cmake"), *arguments], cwd=out, check=True, capture_output=True)
    environment = os.environ | exported.opencl_environment()
    printed = subprocess.run(
        [out / "build/example"], env=environment, check=True, capture_output=True, text=True
    ).stdout
    assert re.fullmatch("".join(rf"{re.escape(name)} +[\d.]+ us\n" for name in hostile), printed)


def test_the_manifest_and_the_kernel_files_are_the_whole_plan(tmp_path):
    """This reader is that of version 1, and must go on working."""
    choices = [sample("winograd", shape(SHAPE), GPU), sample("filter", shape("1,1,16,16,1,3,3"), GPU)]
    write(bundle_of(choices), tmp_path)
    manifest = json.loads((tmp_path / "manifest.json").read_text())
    assert (manifest["format"], manifest["version"], manifest["device"]) == ("autotune bundle", 1, GPU.name)
    assert manifest["shared_workspace_bytes"] == choices[0].plan.workspace_bytes
    kinds = {"buffer": str, "value": bytes.fromhex, "variable": Variable, "view": lambda view: Image(**view)}

    def launch(row):
        program = Program("", (tmp_path / row["file"]).read_text(), row["options"])
        groups = tuple(size // items for size, items in zip(row["global"], row["local"], strict=True))
        arguments = tuple(kinds[kind](value) for argument in row["arguments"] for kind, value in argument.items())
        return Launch(program, row["kernel"], groups, tuple(row["local"]), arguments)

    def joined(launch):
        return dataclasses.replace(launch, program=Program("", launch.program.text, launch.program.options))

    for layer, choice in zip(manifest["layers"], choices, strict=True):
        buffers = [
            Buffer(row["name"], Role[row["role"].upper()], row["bytes"], bytes.fromhex(row["data"] or ""), row["image"])
            for row in layer["buffers"]
        ]
        assert tuple(buffers) == choice.plan.buffers
        for stage in ("prepare", "launches"):
            assert list(map(launch, layer[stage])) == list(map(joined, getattr(choice.plan, stage)))


def test_two_bundles_link_into_one_aarch64_program(tmp_path):
    for name in ("net", "at"):
        write(bundle_of([sample("gemm", shape(SHAPE), GPU)], name=name), tmp_path / name)
    sources = "net/example.c", "net/net_layers.c", "at/net_at_layers.c"
    subprocess.run([tool("aarch64-linux-gnu-gcc"), *STRICT, "-O2", *sources, "-ldl"], cwd=tmp_path, check=True)
    command = [tool("qemu-aarch64"), "-L", "/usr/aarch64-linux-gnu", "a.out"]
    done = subprocess.run(
        command, cwd=tmp_path, env={"AUTOTUNE_OPENCL_LIBRARY": "none"}, capture_output=True, text=True
    )
    assert (done.returncode, "no OpenCL 1.2 library" in done.stderr) == (1, True)


def test_an_export_replaces_an_earlier_one_and_nothing_else(tmp_path):
    def contents():
        return {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}

    first, second = (bundle_of([sample(name, shape(SHAPE), GPU)]) for name in ("winograd", "gemm"))
    (tmp_path / "notes.txt").write_text("mine")
    write(second, tmp_path)
    expected = contents()
    write(first, tmp_path)
    write(second, tmp_path)
    assert contents() == expected

    for name, text, complaint in [
        ("example.c", "edited", "was edited"),
        ("manifest.json", '{"format": "autotune bundle", "version": 2, "files": {}}', "newer autotune"),
        ("manifest.json", "[1]", "not a bundle's manifest"),
    ]:
        (tmp_path / name).write_text(text)
        before = contents()
        with pytest.raises(InputError, match=complaint):
            write(first, tmp_path)
        assert contents() == before
    with pytest.raises(InputError, match="cannot write"):
        write(first, tmp_path / "notes.txt")


@given(st.lists(st.text() | st.sampled_from(["a", "A", "a_2", "a-3", "x" * 99, ""]), min_size=1))
def test_any_names_become_distinct_identifiers(texts):
    words = names.distinct(texts)
    assert len(set(words)) == len(texts)
    assert all(re.fullmatch(r"[a-z0-9]+(_[a-z0-9]+)*", word) for word in words)
    assert re.fullmatch(r"[a-z][a-z0-9_]*", names.prefix(texts[0]))


@pytest.mark.parametrize("name", ["sem", "pthread", "AT", "at-x", "3d"])
def test_a_prefix_keeps_clear_of_the_c_library_and_the_runtime(name):
    assert names.prefix(name).startswith("net_")
    assert names.prefix("semantic") == "semantic"
