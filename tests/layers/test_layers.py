import pytest
from hypothesis import given
from hypothesis import strategies as st

from autotune.common.errors import InputError
from autotune.layers import locate, read_layers
from autotune.problems.axis import Axis
from autotune.problems.convolution import Problem
from tests.helpers import shape

CLEAN = """name: net
defaults: {batch: 2, kernel: 3, padding: 1}
layers:
  - {name: first, in_channels: 3, out_channels: 8, height: 10, width: 12}
  - {name: second, in_channels: 8, out_channels: 8, height: 10, width: 12, stride: [2, 1], count: 3}
"""
LAYER = "in_channels: 4, out_channels: 4, height: 8, width: 8, kernel: 3"


@pytest.fixture
def read(tmp_path):
    def read(content, **options):
        file = tmp_path / "net.yaml"
        file.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_layers(file, **options)

    return read


def test_defaults_counts_and_batch(read):
    first, second = read(CLEAN)
    assert first.problem == Problem(
        batch=2, in_channels=3, out_channels=8, axes=tuple(Axis(n, 3, before=1, after=1) for n in (10, 12))
    )
    assert (second.name, second.count, second.problem.output_shape) == ("second", 3, (2, 8, 5, 12))
    assert {layer.problem.batch for layer in read(CLEAN, batch=7)} == {7}


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.replace("\n", "  # remark\r\n"),
        CLEAN.replace("kernel: 3", "Kernel_Size: 3x3").replace("layers", "Layers"),
        CLEAN.replace("height: 10", "height: '10'").replace("width: 12", "width: 012"),
        CLEAN.replace("- {name: first", "- &first {name: first").replace(
            "second, in_channels: 8, out_channels: 8, height: 10,", "second, <<: *first, in_channels: 8,"
        ),
    ],
)
def test_a_file_as_people_save_it(saved, read):
    assert read(saved) == read(CLEAN)


def test_a_bare_list_and_names_that_yaml_would_convert(read):
    assert [layer.name for layer in read(f"- {{{LAYER}}}\n- {{name: no, {LAYER}}}\n- {{name: 1.10, {LAYER}}}")] == [
        "layer1",
        "no",
        "1.10",
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (f"- {{name: a, {LAYER}, strid: 2}}", r"net.yaml: layer 'a': unknown key 'strid'; did you mean 'stride'"),
        (f"- {{{LAYER}, kernel: 5}}", "line 1: the key 'kernel' appears twice"),
        (f"- {{Name: a, {LAYER}, kernel: 5}}", "net.yaml: line 1: the key 'kernel' appears twice in 'a'"),
        ('[{"name": "a", "kernel": 3,\n"kernel": 5}]', "line 2: the key 'kernel' appears twice in 'a'"),
        (f"layers: [{{{LAYER}}}]\nLayers: []", "appears twice"),
        (f"- {{Name: a, {LAYER}, precision: int4}}", "layer 'a': unknown precision"),
        (f"- {{{LAYER}, kernel_size: 5}}", "kernel is given twice"),
        (f"- {{{LAYER}, groups: 3}}", r"groups \(3\) must divide in_channels"),
        (f"- {{{LAYER}, stride: 0}}", "stride must be 1 or more"),
        (f"- {{{LAYER}, padding: -1}}", "padding must be from 0"),
        (f"- {{{LAYER}, padding: [1, 2, 3]}}", "padding takes"),
        (f"- {{{LAYER}, padding: full}}", "same or valid"),
        (f"- {{{LAYER}, batch: 1.5}}", "batch must be a whole number"),
        (f"- {{{LAYER}, count: 0}}", "count must be 1 or more"),
        (f"- {{{LAYER}, dilation: 9}}", "more than the padded input"),
        ("- {in_channels: 4}", "layer 1: missing out_channels"),
        ("- 5", "expected keys"),
        ("", "no layers"),
        ("layers: [", "not valid YAML"),
        ("layers:\n\t- a", r"line 2: not valid YAML.*\\t- a"),
        (b"\x80\x81", "not YAML text"),
        ("[" * 50 + "]" * 50, "nested"),
        ("#" * 5_000_000, "larger than"),
        ("a0: &a0 [1, 1]\n" + "".join(f"a{i}: &a{i} [*a{i - 1}, *a{i - 1}]\n" for i in range(1, 50)), "expands"),
        (f"- &a {{{LAYER}}}\n" + "- *a\n" * 10_000, "more than 10000 layers"),
    ],
    ids=lambda value: str(value)[-30:],
)
def test_a_bad_file_is_explained_in_one_line(text, message, read):
    with pytest.raises(InputError, match=message) as raised:
        read(text)
    assert "\n" not in str(raised.value)


def test_a_real_file_comes_before_the_bundled_network(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert locate("vgg16.yaml")[1]
    (tmp_path / "vgg16.yaml").write_text(CLEAN)
    assert len(read_layers("vgg16.yaml")) == 2
    with pytest.raises(InputError, match=r"no such file.*resnet50"):
        read_layers("missing/vgg16.yaml")


@pytest.mark.parametrize(
    ("network", "convolutions", "giga_products"),
    [
        ("vgg16", 13, 15.35),
        ("resnet50", 53, 4.09),
        ("resnet18", 20, 1.81),
        ("mobilenet_v2", 52, 0.30),
        ("alexnet", 5, 0.66),
        ("inception_v3", 94, 5.71),
        ("resnet_3x3", 4, 0.46),
        ("image_filters", 6, 11.81),
    ],
)
def test_bundled_networks_have_their_known_size(network, convolutions, giga_products):
    layers = read_layers(network)
    assert sum(layer.count for layer in layers) == convolutions
    assert round(sum(layer.count * layer.problem.flops for layer in layers) / 2e9, 2) == giga_products


def test_spellings_of_one_shape():
    expected = shape("n=1,c=64,h=224,w=224,k=32,kernel=3x5,pad=1")
    assert expected.weights_shape == (32, 64, 3, 5)
    assert shape("1,64,224,224,32,3,5,pad=1") == expected
    assert shape("in_channels=64, height=224, width=224, out_channels=32, R=3, S=5, padding=1x1x1x1") == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("c=4,h=8,w=8,k=4,kernel=3,s=2", "needs r"),
        ("1,4,8,8,4,3", "seven leading numbers"),
        ("1,4,8,8,4,3,3,kernel=3", "given twice"),
        ("1,4,8,8,4,3,3,stride=2,2", "has no key"),
        ("1,4,8,8,4,3,3,pda=1", "did you mean 'pad'"),
    ],
)
def test_a_bad_shape_is_explained(text, message):
    with pytest.raises(InputError, match=message):
        shape(text)


@given(size=st.integers(1, 40), kernel=st.integers(1, 7), stride=st.integers(1, 4), dilation=st.integers(1, 3))
def test_same_padding_keeps_the_size_and_puts_the_extra_row_last(size, kernel, stride, dilation):
    problem = shape(f"c=1,k=1,h={size},w={size},kernel={kernel},stride={stride},dilation={dilation},pad=same")
    assert problem.out_height == -(-size // stride)
    assert problem.padding[2] - problem.padding[0] in (0, 1)
