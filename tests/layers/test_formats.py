"""Layers in other tools' forms, and the way back to our own."""

import json
import os
import re
from dataclasses import replace
from pathlib import Path

import pytest

import autotune
from autotune.common.errors import InputError
from autotune.layers import parse_shape, read_layers
from autotune.layers.files import read_network
from autotune.layers.network import BACKWARD_WEIGHTS, Network
from tests.helpers import error_of, reference_for, shape, tensors
from tests.support.commands import cli

DESCRIPTORS = """# two layers
mb4ic8ih10oc16oh10kh3ph1n"net:first*3"

g2_ic8oc4_ih9kh2sh2_iw7kw1_n"net:second"
"""
LINES = """MIOpenDriver conv -n 2 -c 4 -H 9 -W 7 -k 6 -y 3 -x 1 -p 1 -u 2 -t 1
MIOpenDriver convfp16 --batchsize 1 --in_channels 8 --group_count 8 --in_layout NHWC --conv_stride_d 0
"""


@pytest.fixture
def read(tmp_path):
    def read(content, name="shapes", **overrides):
        (file := tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_network(file, Network(**overrides))

    return read


@pytest.mark.parametrize(
    ("theirs", "ours"),
    [
        ("ic3oc5ih8kh3", "2,3,8,8,5,3,3"),
        ("mb1_kh3_oc5_oh8_ih8_ic3", "1,3,8,8,5,3,3,pad=1"),
        ("g4mb1ic8oc12ih9iw7kh3kw1sh2dh1ph2", "1,8,9,7,12,3,1,groups=4,stride=2x1,dilation=2x1,pad=2x0"),
        ("ic3oc5iw8ow4kw3pw1sw2", "2,3,1,8,5,1,3,stride=1x2,pad=0x1"),
        ("ic3oc5ih8oh4kh3sh2", "2,3,8,8,5,3,3,stride=2,pad=0x0x1x1"),
        ("ic3oc5ih8oh4kh1sh2", "2,3,8,8,5,1,1,stride=2"),
        ("ic3oc5ih8oh5kh3sh2ph3", "2,3,8,8,5,3,3,stride=2,pad=3x3x0x0"),
        ("ic3oc5ih8oh8kh2ph1", "2,3,8,8,5,2,2,pad=1x1x0x0"),
        ("--dt=f16 --stag=axb --mb=7 ic3oc5ih8kh3", "7,3,8,8,5,3,3,precision=fp16,layout=nhwc"),
        ("--dt=f16 --reset ic3oc5ih8kh3", "2,3,8,8,5,3,3"),
        ("MIOpenDriver conv -H 8", "100,3,8,32,32,3,3"),
        (
            "conv -n 1 -g 2 -c 4 -l 2 -j 3 -u 4 -v 5 -p 6 -q 7",
            "1,4,32,32,32,3,3,groups=2,dilation=2x3,stride=4x5,pad=6x7",
        ),
        ("convfp16 -y 5 -z same -F 5 -I NHWC", "100,3,32,32,32,5,3,pad=2x1,precision=fp16,layout=nhwc"),
        ("conv -p 1 -q 1 -z valid -# 1 -_ 2", "100,3,32,32,32,3,3"),
    ],
)
def test_one_layer_in_their_form_and_ours(theirs, ours):
    assert shape(theirs) == shape(ours)


def test_names_counts_and_overrides(read):
    assert [(layer.name, layer.count) for layer in read(DESCRIPTORS).layers] == [("net:first", 3), ("net:second", 1)]
    assert [(layer.name, layer.count) for layer in read(LINES + LINES).layers] == [("line1", 2), ("line2", 2)]
    problems = [layer.problem for layer in read(LINES, batch=5, precision="tf32", layout="nchw").layers]
    assert {(problem.batch, problem.precision, problem.layout) for problem in problems} == {(5, "tf32", "nchw")}
    assert autotune.best('mb1ic8ih8oc8kh3n"small"')["name"] == "small"


@pytest.mark.parametrize(
    ("clean", "saved"),
    [
        *((text, text.encode(encoding)) for text in (DESCRIPTORS, LINES) for encoding in ("utf-8-sig", "utf-16")),
        *((text, text.replace("\n", "\t # a remark, it's -n 5\r\n")) for text in (DESCRIPTORS, LINES)),
        (DESCRIPTORS, DESCRIPTORS.replace("oc16", "oc16\\\n  ").replace('"', "")),
        (DESCRIPTORS, DESCRIPTORS.replace("mb4", "$ OMP_NUM_THREADS=2 ./benchdnn --conv --mode=P mb4")),
        (LINES, LINES.replace("MIOpenDriver", "me@box:~/build$ MIOPEN_FIND_MODE=1 ./bin/MIOpenDriver")),
        (LINES, LINES.replace("MIOpenDriver", "root@box:/# MIOpenDriver")),
        (LINES, LINES.replace("MIOpenDriver", "MIOpen(HIP): Command [LogCmdConvolution] ./bin/MIOpenDriver")),
        (LINES, "export A=1\n" + LINES.replace(" -k", " \\\r\n>   -k").replace("-t 1", "-t 1 2>&1 | tee log")),
        (LINES, LINES.replace("\n", "; ").replace("--batchsize 1", "--batchsize='1'")),
        (LINES, LINES.replace("MIOpenDriver", "$DRIVER")),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_file_as_people_save_it(clean, saved, read):
    assert [layer.problem for layer in read(saved).layers] == [layer.problem for layer in read(clean).layers]


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("--deconv ic3oc5id8kd3", "transposed and has three"),
        ("--dir=BWD_D ic3oc5id8kd3", "transposed and has three"),
        ("--deconv --reset ic3oc5ih8oh20kh3ph0", "output padding"),
        ("--dt=u8:s8:u8 ic3oc5ih8kh3", "integers"),
        ("--dt=f64 ic3oc5ih8kh3", "type is f64"),
        ("--dir=BWD_WB ic3oc5ih8kh3", "gradient of the weights"),
        ("ic3oc5ih8oh2kh3ph0", "crops"),
        ("ic3oc5ih8kh3ph-1", "crops"),
        ("ic4294967311oc1iw1kw1", "2^31"),
        ("ic32oc1iw134217732kw3", "2^31"),
        ("MIOpenDriver conv -_ 3 -m trans", "transposed and has three"),
        ("MIOpenDriver conv -_ 4", "more than three spatial"),
        ("MIOpenDriver convint8 -n 1", "integers"),
        ("MIOpenDriver convfp8 -n 1", "type is fp8"),
        ("MIOpenDriver conv -F 4", "gradient of the weights"),
        ("MIOpenDriver bnorm -n 1", "not a convolution"),
    ],
)
def test_a_layer_that_cannot_run_is_refused_with_its_reason(text, reason, read):
    network = read(text)
    assert (network.layers, len(network.refused)) == ([], 1)
    assert reason in network.refused[0][1]
    with pytest.raises(InputError, match=re.escape(reason)):
        parse_shape(text)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('ic3oc5ih8kh3\nic3oc5ih8kh3kh5n"a"', "shapes: line 2, layer 'a': kh is given twice"),
        ("ic3oc5ih8kh3sh0", "sh must be 1 or more"),
        ("ic3oc-5ih8kh3", "oc must be 1 or more"),
        ("g2ic3oc4ih8kh3", r"groups \(2\) must divide in_channels"),
        ("ic3oc5ih8", "missing kh"),
        ("ic3oc5ih8kh3iw9", "missing kw"),
        ("ic3oc5ih8kh", "kh must be a whole number"),
        ("ic3oc5ih8kh3xh1", "unknown key 'xh'"),
        ("ic3oc5ih8kh3 --batch=more", "includes another file"),
        ("ic1oc1iw1kw1\n" * 10_001, "more than 10000 layers"),
        ("\nMIOpenDriver conv --batchsiz 4", "shapes: line 2: unknown flag '--batchsiz'; did you mean '--batchsize'"),
        ("MIOpenDriver conv -N 4", "unknown flag '-N'"),
        ("MIOpenDriver conv -n 4 --batchsize 5", "--batchsize is given twice"),
        ("MIOpenDriver conv -n four", "--batchsize must be a whole number"),
        ("MIOpenDriver conv -n 4\n  -c 8", "line 2: .* end the line before it with"),
        ("MIOpenDriver conv -n", "-n has no value"),
        ("MIOpenDriver conv -u 0 -z same", "stride must be 1 or more"),
    ],
    ids=lambda value: value[:30],
)
def test_a_bad_layer_is_an_error_that_says_where(text, message, read):
    with pytest.raises(InputError, match=message):
        read(text)


def test_refused_layers_are_never_dropped_silently(tmp_path, db):
    (file := tmp_path / "mixed").write_text(DESCRIPTORS + '--deconv ic3oc5id8kd3n"volume"')
    for command in (["layers", file], ["layers", file, "--json"], ["best", "--layers", file]):
        status, output, errors = cli(*command)
        assert (status, "net:second" in output) == (0, True)
        assert "three spatial dimensions: volume" in errors
    with pytest.warns(RuntimeWarning, match="volume"):
        assert len(read_layers(file)) == 2

    file.write_text('--deconv ic3oc5id8kd3n"volume"')
    status, _, errors = cli("run", "--layers", file)
    assert (status, "volume" in errors, db.exists()) == (2, True, False)


@pytest.mark.parametrize("form", ["yaml", "json"])
def test_what_layers_writes_reads_back_the_same(form, tmp_path, read):
    sizes = {"in_channels": 4, "out_channels": 4, "height": 8, "width": 8, "kernel": [1, 3], "padding": [0, 1, 2, 3]}
    names = ["no", "1.10", "a: b # c\n", "😀 é", "\x1b[2J", "*a"]
    odd = json.dumps([{"name": name, "sparsity": 0.9, **sizes} for name in names], indent="\t")
    assert [layer.name for layer in read(odd).layers] == names
    for text in (DESCRIPTORS + "ic3oc5id8kd3", LINES, odd):
        expected = read(text).layers
        assert read(cli("layers", tmp_path / "shapes", f"--{form}")[1], f"copy.{form}").layers == expected


def corpus(folder):
    if not (root := os.environ.get("AUTOTUNE_CORPUS")):
        pytest.skip("AUTOTUNE_CORPUS does not name the folder of public test files")
    files = [file for file in sorted(Path(root, folder).iterdir()) if file.name != "LICENSE"]
    assert files
    return [(file.read_text(), read_network(file, Network())) for file in files]


def test_every_public_descriptor_is_accepted_or_refused():
    for text, network in corpus("benchdnn"):
        tokens = re.sub("#.*", "", text).split()
        assert len(network.layers) + len(network.refused) == len(tokens)
        assert all("2^31" in reason for _, reason in network.refused)
        refused = [name for name, _ in network.refused]
        accepted = [token for token in tokens if not any(token.rstrip('"').endswith(name) for name in refused)]
        for token, layer in zip(accepted, network.layers, strict=True):
            for key, size in (
                ("od", layer.problem.z.outputs),
                ("oh", layer.problem.out_height),
                ("ow", layer.problem.out_width),
            ):
                assert re.findall(key + r"(\d+)", token.partition("n")[0]) in ([], [str(size)])


def test_the_public_transposed_layers_are_computed_rightly():
    """One image of the smallest layer with each kernel, stride and output padding."""
    layers = (layer for folder in ("benchdnn", "miopen") for _, network in corpus(folder) for layer in network.layers)
    found = sorted((layer.problem for layer in layers if layer.problem.transposed), key=lambda one: -one.flops)
    smallest = {(one.kernel, one.stride, one.output_padding): replace(one, batch=1) for one in found}
    assert len(smallest) >= 3
    for problem in smallest.values():
        given, geometry = tensors(problem), (problem.stride, problem.padding, problem.output_padding, problem.groups)
        y = autotune.conv_transpose2d(*given, *geometry, problem.dilation, layout=problem.layout)
        assert error_of(y, reference_for(problem, *given)) < problem.number_type.budget


def test_the_public_3d_layers_are_computed_rightly():
    """The last layer with each kernel, stride and kind of groups. Those have the most awkward channels."""
    found = (
        layer.problem for _, network in corpus("benchdnn") for layer in network.layers if layer.problem.kind == "3-D"
    )
    kinds = {(one.along("kernel"), one.along("stride"), one.group_channels == 1): one for one in found}
    assert len(kinds) >= 6
    for problem in kinds.values():
        given, stride, dilation, padding = tensors(problem), *map(problem.along, ("stride", "dilation")), problem.pads
        y = autotune.conv3d(*given, stride, padding, dilation, problem.groups)
        assert error_of(y, reference_for(problem, *given)) < problem.number_type.budget


def test_every_public_command_line_is_accepted_or_refused():
    for text, network in corpus("miopen"):
        for direction, transposed in (("--forw 1", False), ("--forw 2", True)):
            counts = (layer.count for layer in network.layers if layer.problem.transposed == transposed)
            assert sum(counts) == text.count(direction)
        assert [reason for _, reason in network.refused] == [BACKWARD_WEIGHTS] * text.count("--forw 4")
