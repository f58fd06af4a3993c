"""Maps with statistics of their rows, which a desktop GPU runs in one launch."""

import pytest

from tests.graph.test_desktop_kernels import checked  # noqa: F401

pytestmark = pytest.mark.slow


def spelled_layer_norm(net, x):
    centred = net.Sub(x, net.ReduceMean(x, [-1]))
    deviation = net.Sqrt(net.Add(net.ReduceMean(net.Pow(centred, 2.0), [-1]), 1e-5))
    return net.Add(net.Div(centred, deviation), net.noise(144))


@pytest.mark.parametrize(
    ("shape", "rows", "precision", "launches"),
    [
        ((3, 11, 144), lambda net, x: net.LayerNormalization(x, net.noise(144), net.noise(144)), "fp16", 1),
        ((3, 11, 144), spelled_layer_norm, None, 1),
        ((70, 5, 7), lambda net, x: net.LogSoftmax(net.Flatten(x)), None, 1),
        ((3, 16, 101), lambda net, x: net.Softmax(x, axis=1), None, 1),
        ((2, 2, 9000), lambda net, x: net.Softmax(x), None, 3),
    ],
)
def test_a_short_row_is_normalised_in_one_launch(checked, shape, rows, precision, launches):  # noqa: F811
    kernels = checked(lambda net: rows(net, net.input(*shape)), precision, 1)
    assert kernels == (["rows"] if launches == 1 else ["map"] * launches)
