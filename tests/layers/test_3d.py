"""3-D layers in every form."""

import pytest

from autotune.common.errors import InputError
from autotune.layers import parse_shape, read_layers
from autotune.layers.native import as_yaml
from tests.helpers import shape

LAYER = "n=2,c=4,k=6,d=7,h=8,w=9,kernel=2x3x4,stride=2x1x3,dilation=3x2x1,pad=2x0x1,groups=2,layout=nhwc"


@pytest.mark.parametrize(
    "text",
    [
        LAYER.replace("kernel=2x3x4", "t=2,r=3,s=4").replace("pad=2x0x1", "padding=2x0x1x2x0x1"),
        "--stag=ndhwc g2mb2ic4oc6_id7kd2sd2dd2pd2_ih8kh3dh1ph0_iw9kw4sw3pw1",
        "onednn_verbose,exec,cpu,convolution,jit,forward_inference,src_f32::blocked:acdeb:f0,,alg:convolution_direct,"
        "mb2_g2ic4oc6_id7od4kd2sd2dd2pd2_ih8oh4kh3sh1dh1ph0_iw9ow3kw4sw3dw0pw1,0.1",
        "MIOpenDriver conv -_ 3 -n 2 -c 4 -k 6 -g 2 -! 7 -H 8 -W 9 -@ 2 -y 3 -x 4 "
        "-# 2 -v 3 -^ 3 -l 2 -$ 2 -q 1 -I NDHWC",
    ],
    ids=["short-keys", "benchdnn", "onednn", "miopen"],
)
def test_every_form_gives_the_same_layer(text):
    assert shape(text) == shape(LAYER)
    assert shape(text).output_shape == (2, 4, 4, 3, 6)


def test_a_descriptor_with_only_a_depth_is_a_cube():
    assert shape("mb1ic3oc5id8od4kd3pd1sd2") == shape("c=3,k=5,d=8,h=8,w=8,kernel=3,stride=2,pad=1")


@pytest.mark.parametrize("padding", ["0", "1", "2x0x1", "1x1x1x0x0x0", "same"])
def test_it_is_written_as_it_is_read(padding, tmp_path):
    layer = parse_shape(LAYER.replace("pad=2x0x1", f"pad={padding}"))
    (file := tmp_path / "net.yaml").write_text(as_yaml([layer]))
    assert read_layers(file) == [layer]


def test_one_slice_is_not_the_2d_layer():
    flat, deep = shape("1,4,8,8,4,3,3"), shape("1,4,8,8,4,3,3,d=1,t=1")
    assert (deep.input_shape, deep.flops) == ((1, 4, 1, 8, 8), flat.flops)
    assert flat.id != deep.id


def test_the_bundled_resnet_has_torchvisions_size():
    """torchvision gives `r3d_18` 33,371,472 parameters. The others are in its batch norms and its last layer."""
    layers = read_layers("r3d_18")
    convolutions = sum(one.count * (one.problem.elements["weights"] + 2 * one.problem.out_channels) for one in layers)
    assert convolutions + 513 * 400 == 33_371_472


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ("d=4,kernel=3x3", r"kernel takes a number or \[depth, height, width\]"),
        ("kernel=3x3x3", r"kernel takes a number or \[height, width\]"),
        ("d=4,kernel=3,pad=1x1x1x1", "front, top, left, back, bottom, right"),
        ("d=4,r=3", "add t="),
        ("t=3,r=3", "the input's depth"),
        ("d=0,kernel=1", "depth must be from 1"),
        ("d=2,kernel=3", "spans 3x3x3, more than the padded input of 2x8x8"),
        ("d=2,kernel=3,pad=2,padding_mode=reflect", "must be less than the input's size"),
        ("d=4,kernel=3,transposed=true", "leave depth out"),
        ("d=4,kernel=3,layout=nc4hw4", "nchw or nhwc"),
        ("d=4,kernel=3,sparsity=0.9", "leave its sparsity out"),
    ],
)
def test_mistakes_are_named(keys, message):
    with pytest.raises(InputError, match=message):
        shape(f"c=2,k=2,h=8,w=8,{keys}")
