"""`filter2d`, beside float64 and OpenCV."""

import numpy as np
import pytest
from pyopencl.array import to_device

import autotune
from autotune.common.errors import InputError
from autotune.layers import read_layers
from autotune.layers.native import as_yaml
from autotune.runtime.image_filter import separated
from tests.helpers import NUMPY_MODES, error_of, shape
from tests.support.commands import cli

BINOMIAL = np.outer([1, 4, 6, 4, 1], [1, 2, 1]) / 64
GAUSSIAN = np.exp(-np.add.outer(np.arange(-3, 4) ** 2, np.arange(-3, 4) ** 2) / 4.5)


def photograph(*size):
    """A ramp, an edge and some grain."""
    y, x = np.indices(size)[:2]
    return (x * 3 + 90 * (y > x) + np.random.default_rng(0).integers(60, size=size)).clip(0, 255).astype(np.uint8)


def correlated(image, kernel, border):
    pads = [(taps // 2, (taps - 1) // 2) for taps in kernel.shape] + [(0, 0)] * (image.ndim - 2)
    padded = np.pad(image.astype(np.float64), pads, NUMPY_MODES[border])
    return np.tensordot(np.lib.stride_tricks.sliding_window_view(padded, kernel.shape, (0, 1)), kernel, 2)


@pytest.mark.parametrize(
    ("border", "theirs"),
    [("reflect", "REFLECT_101"), ("replicate", "REPLICATE"), ("zeros", "CONSTANT"), ("circular", "WRAP")],
)
def test_every_border_is_within_a_grey_level_of_opencv(border, theirs):
    cv2 = pytest.importorskip("cv2", reason="OpenCV is not installed")
    image, kernel = photograph(23, 41, 3), np.random.default_rng(1).standard_normal((4, 5)) / 5 + 0.05
    y, mode = autotune.filter2d(image, kernel, border), getattr(cv2, f"BORDER_{theirs}")
    if border == "circular":  # Its filter2D refuses this one.
        expected = cv2.filter2D(cv2.copyMakeBorder(image, 4, 4, 4, 4, mode), -1, kernel)[4:-4, 4:-4]
    else:
        expected = cv2.filter2D(image, -1, kernel, borderType=mode)
    assert (y.dtype, y.shape) == (image.dtype, image.shape)
    assert np.abs(y.astype(int) - expected).max() <= 1
    assert np.abs(y - correlated(image, kernel, border).clip(0, 255)).max() < 0.501


def test_an_integer_kernel_is_exact_and_halves_round_to_even():
    image = photograph(30, 50)[::-1, 3:]  # A view, with strides.
    assert np.array_equal(autotune.filter2d(image, BINOMIAL), np.rint(correlated(image, BINOMIAL, "reflect")))


def test_a_device_array_gives_one_of_another_type(queue):
    image, sobel = photograph(9, 14, 2).astype(np.uint16) * 257, [[-1, 0, 1], [-2, 0, 2], [-1, 0, 1]]
    y = autotune.filter2d(to_device(queue, image)[1:], sobel, "replicate", dtype=np.float32)
    assert (y.queue, y.dtype) == (queue, np.float32)
    assert np.array_equal(y.get(), correlated(image[1:], np.array(sobel), "replicate"))


def test_a_kernel_may_be_much_larger_than_the_image():
    image, kernel = photograph(5, 4).astype(np.float32), np.random.default_rng(1).random((41, 37))
    assert error_of(autotune.filter2d(image, kernel), correlated(image, kernel, "reflect")) < 1e-5


@pytest.mark.slow
def test_tuned_stored_and_reported(tmp_path):
    image = photograph(20, 33, 3)
    with autotune.record(tmp_path / "seen.yaml"):
        y = autotune.filter2d(image, GAUSSIAN / GAUSSIAN.sum())
    layers = read_layers(tmp_path / "seen.yaml")
    problem = shape("c=3,h=20,w=33,kernel=7,image_type=uint8,separable=true,padding_mode=reflect")
    assert [layer.problem for layer in layers] == [problem]
    with pytest.raises(autotune.AutotuneError, match="not tuned"):
        autotune.filter2d(image, GAUSSIAN, exact=True)

    (tmp_path / "short.yaml").write_text(as_yaml(layers))
    (tuned,) = autotune.tune(tmp_path / "short.yaml", trials=2)
    assert (tuned["algorithm"], tuned["source"], tuned["shape"]["image_type"]) == ("filter2d", "tuned", "uint8")
    assert np.array_equal(autotune.filter2d(image, GAUSSIAN / GAUSSIAN.sum(), exact=True), y)
    pytest.importorskip("plotly", reason="the report extra is not installed")
    assert cli("report", "--out", tmp_path / "report.html")[0] == 0
    assert "uint8" in (tmp_path / "report.html").read_text()


def test_a_nan_under_a_zero_tap_is_not_seen_in_a_nearly_separable_kernel():
    image, kernel = np.ones((9, 9), np.float32), (GAUSSIAN**40).astype(np.float32)
    image[4, 4] = np.nan
    assert not kernel.all()
    assert np.array_equal(np.isnan(autotune.filter2d(image, kernel, "zeros")), np.pad(kernel != 0, 1))


def test_which_kernels_are_separable():
    for kernel in (BINOMIAL, GAUSSIAN, GAUSSIAN**40, -np.ones((2, 9)) / 18, np.outer([0, 1, -3], [0, 0, 7, 1])):
        column, row = np.split(separated(kernel.astype(np.float32)), kernel.shape[:1])
        assert error_of(np.outer(column, row), kernel) < 3e-7
    for kernel in (np.eye(3), GAUSSIAN + 1e-5 * np.eye(7), np.ones((1, 5)), np.zeros((3, 3))):
        assert separated(kernel.astype(np.float32)) is None


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"image": np.ones((4, 4))}, "image is float64"),
        ({"image": np.ones((4, 4), ">u2")}, "image is >u2"),
        ({"image": np.ones((4, 0), np.uint8)}, "not empty"),
        ({"image": np.ones(4, np.uint8)}, "must be H×W"),
        ({"image": [[1]]}, "must be a NumPy array"),
        ({"kernel": [1, 2, 1]}, "rows and columns"),
        ({"kernel": [[1j]]}, "real numbers"),
        ({"kernel": [[1e60]]}, "finite"),
        ({"kernel": np.ones((1, 256))}, "at most 255 taps"),
        ({"border": "wrap"}, "border 'wrap'"),
        ({"dtype": np.int16}, "dtype is int16"),
        ({"dtype": "grey"}, "must be a NumPy type"),
    ],
)
def test_mistakes_are_named(changes, message):
    with pytest.raises(InputError, match=message):
        autotune.filter2d(**{"image": photograph(4, 4), "kernel": BINOMIAL} | changes)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ("k=3,separable=true", "separable is for image filters"),
        ("image_type=int8", "image_type 'int8'"),
        ("image_type=uint8,stride=2", "an image filter's stride"),
        ("image_type=uint8,precision=fp16", "an image filter's precision"),
    ],
)
def test_mistakes_in_a_layer_are_named(keys, message):
    with pytest.raises(InputError, match=message):
        shape(f"c=3,h=9,w=9,kernel=3,{keys}")
