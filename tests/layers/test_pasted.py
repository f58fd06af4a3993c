"""Layers as people paste them: command lines with their shell syntax and output, logs, and YAML with anchors."""

import os

import pytest

from autotune.common.errors import InputError
from autotune.layers.files import read_network
from autotune.layers.network import Network
from tests.helpers import run_command, shape

SIZES = "mb1ic16ih8oc32oh8kh3ph1"
BENCHDNN = f"./benchdnn --conv --engine=gpu -v5 {SIZES}"
MIOPEN = "MIOpenDriver conv -n 1 -c 16 -H 8 -W 8 -k 32 -p 1 -q 1 -F 1"
FIND, RUN = (f"MIOpen(HIP): Command [LogCmd{kind}Convolution] ./bin/{MIOPEN}\n" for kind in ("Find", ""))
LOGGED_SIZES = "mb1_ic16oc32_ih8oh8kh3sh1dh0ph1_iw8ow8kw3sw1dw0pw1"
LOGGED = (
    "onednn_verbose,v1,primitive,exec,cpu,convolution,jit:avx2,forward_inference,src:f32:a:blocked:aBcd8b::f0 "
    f"wei:f32:a:blocked:ABcd8b8a::f0 dst:f32:a:blocked:aBcd8b::f0,,alg:convolution_direct,{LOGGED_SIZES},0.02\n"
)
KEYS = "in_channels: 16, out_channels: 32, height: 8, width: 8, kernel: 3, padding: 1"
OURS = "1,16,8,8,32,3,3,pad=1"
LAYER = shape(OURS)


@pytest.fixture
def read(tmp_path):
    def read(text):
        (file := tmp_path / "pasted").write_text(text)
        return read_network(file, Network())

    return read


def counted(network):
    return [(layer.problem, layer.count) for layer in network.layers]


@pytest.mark.parametrize(
    "text",
    [
        BENCHDNN,
        f"root@box:/build# {BENCHDNN}",
        f"(env) me@box:~/oneDNN$ OMP_NUM_THREADS=4 numactl -m 0 taskset -c 0-3 {BENCHDNN} # the first layer",
        f"PS C:\\build> .\\benchdnn.exe --conv {SIZES}",
        f'#!/bin/sh\nexport A=1\ncd tests/benchdnn && "$BENCHDNN" --conv {SIZES}; echo done',
        f"{BENCHDNN} 2>&1 | tee log",
        f"{BENCHDNN}>log",
        f"./benchdnn --conv \\\n>   --mode=P \\\n> {SIZES}",
        f"./benchdnn --conv\n{SIZES}",
        f"./benchdnn --conv '--dt=f32' --attr-post-ops=\"'sum;relu'\" --stag='abx' --dir= --mb=1,32 '{SIZES}'",
        f"$ {BENCHDNN}\nrun: --conv {SIZES}\n{LOGGED}0:PASSED __REPRO: --conv {SIZES}\ntests:1 passed:1\n$",
        f"0:FAILED (errors:3 total:2048) __REPRO: --conv --engine=gpu {SIZES}\ntests:1 passed:0",
        f"-v1 --dt=f16 --reset {SIZES}",
        f"$ ./bin/{MIOPEN}\n{MIOPEN}\nForward Convolution Verifies OK",
        f"$ ./bin/{MIOPEN} -t 1\n{MIOPEN} -t 1\n{FIND}{RUN * 10}",
        f"{MIOPEN} -g 0 --gpubuffer_check 0",
        FIND,
        FIND + RUN,
        RUN + FIND + FIND,
        LOGGED,
        "onednn_verbose,v1,info,oneDNN v3.6.0\nepoch 1\n" + LOGGED.replace("exec", "create:cache_miss") + LOGGED,
        "onednn_verbose,v1,primitive,create:dispatch,convolution,cpu,convolution,jit:avx2,unsupported isa\n" + LOGGED,
        LOGGED.replace("convolution,jit", "reorder,jit") + LOGGED,
        LOGGED.replace("exec", "create:cache_hit") * 2,
        "[rank 0] " + LOGGED.replace("v1,", "v1,1700000000000.25,").replace("cpu", "gpu:0"),
        f"dnnl_verbose,exec,cpu,convolution,gemm:jit,forward_training,src_f32::blocked:abcd:f0,,,{LOGGED_SIZES},1",
        f"mkldnn_verbose,exec,convolution,jit:avx2,forward_training,fsrc:nChw8c fwei:OIhw8i8o,,{LOGGED_SIZES},1",
    ],
    ids=lambda text: text[:24],
)
def test_one_layer_is_read_once(text, read):
    network = read(text)
    assert (counted(network), network.refused) == ([(LAYER, 1)], [])
    assert shape(text) == LAYER


@pytest.mark.parametrize(
    "text", [FIND + RUN + FIND + RUN, f"$ {MIOPEN}\n{MIOPEN}\n" * 2, f"{MIOPEN}\n" * 2, LOGGED * 2], ids=range(4)
)
def test_a_layer_that_ran_twice_counts_twice(text, read):
    assert counted(read(text)) == [(LAYER, 2)]


def test_options_end_with_their_command(read):
    network = read(f"./benchdnn --conv --dt=f16 {SIZES} && ./benchdnn --pool mb1ic16ih8kh2\n./benchdnn {SIZES}")
    assert [layer.problem.precision for layer in network.layers] == ["fp16", "fp32"]
    assert network.refused == [("mb1ic16ih8kh2", "pool is not a convolution")]


def test_a_log_gives_the_type_and_the_layout_and_what_cannot_run(read):
    half = LOGGED.replace("src:f32:a:blocked:aBcd8b", "src:f16::blocked:acdb")
    backward = LOGGED.replace("forward_inference", "backward_weights")
    network = read(half + backward * 2 + LOGGED.replace("src:f32", "src:u8"))
    assert counted(network) == [(shape(OURS, precision="fp16", layout="nhwc"), 1)]
    assert network.refused == [
        ("line2", "it computes the gradient of the weights"),
        ("line4", "it computes in integers"),
    ]


@pytest.mark.parametrize(
    "text",
    [
        f"common: &common {{{KEYS}}}\nlayers: [*common]",
        f"default: &default {{{KEYS}}}\nlayers: [{{<<: *default}}]",
        f"templates: {{used: &a {{{KEYS}}}, spare: &b {{kernel: 5}}}}\nx-spare: &c 3\nLayers: [*a]",
        f"one: &one 1\ndefaults: &d {{{KEYS}}}\nlayers: [{{batch: *one}}]",
    ],
    ids=range(4),
)
def test_a_top_level_key_may_hold_anchors(text, read):
    assert counted(read(text)) == [(LAYER, 1)]


def test_a_long_chain_of_merges_is_not_deep(read):
    chain = "".join(f"- &a{n + 1} {{<<: *a{n}}}\n" for n in range(50))
    assert counted(read(f"- &a0 {{{KEYS}}}\n{chain}")) == [(LAYER, 1)] * 51


NESTED = "a0: &a0 1\n" + "".join(f"a{n + 1}: &a{n + 1} {'[' * 18}*a{n}{']' * 18}\n" for n in range(100))
BAD = {
    "cut log": (LOGGED + LOGGED[:120], "line 2: it is cut short"),
    "short option": (f"{BENCHDNN} -x", "line 1, layer '-x'"),
    "batch file": ("./benchdnn --conv --batch=shapes_alexnet", "includes another file"),
    "misspelt key": (f"default: &d {{batch: 8}}\nlayers: [{{{KEYS}}}]", "did you mean 'defaults'"),
    "key without anchor": (f"common: {{batch: 8}}\nlayers: [&a {{{KEYS}}}, *a]", "unknown key 'common'"),
    "aliased text": (f"- [&a {'x' * 3_000_000}{', *a' * 2000}]", "MiB of text"),
    "aliased list of text": (f"- [&a [{'x' * 3_000_000}]{', *a' * 2000}]", "MiB of text"),
    "nested aliases": (NESTED + "layers: [*a100]", "nested more than 20"),
    "merged nested aliases": (NESTED + "layers: [{<<: *a100}]", "nested more than 20"),
    "long number": (f"- {{{KEYS}, sparsity: {'9' * 1_000_000}!}}", "sparsity takes"),
    "long gap": (f"- {{{KEYS}, sparsity: 0.9{' ' * 1_000_000}!}}", "sparsity takes"),
}


@pytest.mark.parametrize("case", BAD)
def test_bad_text_is_refused_in_one_short_line(case, read):
    text, message = BAD[case]
    with pytest.raises(InputError, match=message) as raised:
        read(text)
    assert len(str(raised.value)) < 400


def test_written_names_survive_an_ascii_locale(read, tmp_path):
    (file := tmp_path / "net.yaml").write_text(f"- {{name: é层😀, {KEYS}}}", encoding="utf-8")
    done = run_command("layers", file, "--yaml", env=os.environ | {"PYTHONIOENCODING": "ascii"})
    assert [layer.name for layer in read(done.stdout).layers] == ["é层😀"]
