"""Transposed layers in each form that is read."""

import pytest

from autotune.common.errors import InputError
from autotune.layers import read_layers
from autotune.layers.native import as_yaml
from tests.helpers import shape

UP = "2,6,4,5,3,3,3,stride=2,pad=1,output_padding=1x0,transposed=true"
DOWN = "2,3,8,9,6,3,3,stride=2,pad=1"
DRIVER = "MIOpenDriver conv -n 2 -y 3 -x 3 -p 1 -q 1 -u 2 -v 2"
LOG = "onednn_verbose,exec,cpu,{}volution,jit,{},src_f32::blocked:abcd:f0,,alg:direct,mb2_{},0.1"


@pytest.mark.parametrize(
    ("text", "same"),
    [
        (f"{DRIVER} -c 6 -H 4 -W 5 -k 3 -m trans -Y 1", UP),
        (f"{DRIVER} -c 3 -H 8 -W 9 -k 6 -F 2", UP),
        (f"{DRIVER} -c 3 -H 8 -W 9 -k 6 -F 6", UP),
        (f"{DRIVER} -c 3 -H 8 -W 9 -k 6 -F 3", DOWN),
        (f"{DRIVER} -c 6 -H 4 -W 5 -k 3 -m trans --trans_output_pad_h 1 -F 2", DOWN),
        ("--dir=BWD_D ic3oc6ih8iw9kh3kw3sh2sw2ph1pw1", UP),
        ("--deconv ic6oc3ih4oh8kh3sh2ph1iw5kw3sw2pw1", UP),
        ("--deconv --dir=BWD_D ic6oc3ih4oh8kh3sh2ph1iw5kw3sw2pw1", DOWN),
        ("--deconv ic6oc3iw5ow10kw4sw2", "2,6,1,5,3,1,4,stride=1x2,pad=0x1,transposed=yes"),
        (LOG.format("con", "backward_data", "ic3oc6_ih8oh4kh3sh2dh0ph1_iw9ow5kw3sw2dw0pw1"), UP),
        (LOG.format("decon", "forward_inference", "ic6oc3_ih4oh8kh3sh2dh0ph1_iw5ow9kw3sw2dw0pw1"), UP),
    ],
)
def test_other_tools_forms(text, same):
    assert shape(text) == shape(same)


@pytest.mark.parametrize("kernel", [1, 2, 3, 4, 7])
def test_same_padding_multiplies_the_size_by_the_stride(kernel):
    problem = shape(f"c=1,k=1,h=5,w=4,kernel={kernel},stride=2x3,pad=same,transposed=true")
    assert (problem.out_height, problem.out_width) == (10, 12)


def test_a_layers_file_is_written_and_read_again(tmp_path):
    layers = read_layers("unet") + read_layers("hifigan_upsampling")
    (tmp_path / "both.yaml").write_text(as_yaml(layers))
    assert read_layers(tmp_path / "both.yaml") == layers
    assert sum(layer.count for layer in layers if layer.problem.transposed) == 8
    assert layers[-1].problem.output_shape == (1, 32, 1, 256 * 256)


def test_only_a_transposed_layer_has_the_new_keys():
    assert shape("1,64,56,56,64,3,3,pad=1,transposed=false").id == "ab8c397b8454ae6bafe3f428a699a086"
    assert shape("1,64,56,56,64,3,3,pad=1,transposed=true").id != "ab8c397b8454ae6bafe3f428a699a086"


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ("output_padding=1,stride=2", "output_padding is for transposed layers"),
        ("transposed=maybe", "transposed must be true or false"),
        ("transposed=true,stride=2,output_padding=2", "must be less than the stride"),
        ("transposed=true,stride=2,output_padding=-1", "output_padding must be 0 or more"),
        ("transposed=true,pad=3", "crops all of the 6x6 output"),
        ("transposed=true,sparsity=0.9", "leave its sparsity out"),
        ("transposed=true,stride=40000", "stride is at most"),
    ],
)
def test_mistakes_are_named(keys, message):
    with pytest.raises(InputError, match=message):
        shape(f"1,2,4,4,2,3,3,{keys}")
