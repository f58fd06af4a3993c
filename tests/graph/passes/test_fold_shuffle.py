"""Shuffles that fold into the order of a layer's filters."""

import numpy as np
import pytest

from tests.support.models import Net
from tests.support.rewrites import checked_steps, outline, start


@pytest.mark.parametrize("layout", ["nchw", "nhwc"])
def test_a_channel_shuffle_is_no_copy(layout):
    x = (net := Net()).Reshape(start(net, 24), np.array([2, 3, 8, 6, 4]))
    net.conv(net.Reshape(net.Transpose(x, perm=[0, 2, 1, 3, 4]), np.array([2, 24, 6, 4])), 24, 24, group=3)
    assert outline(checked_steps(net, layout=layout)) == [(8, 24), (24, 24)]


def test_a_pixel_shuffle_copies_whole_pixels():
    (net := Net()).conv(net.DepthToSpace(start(net, 32), blocksize=2, mode="CRD"), 8, 8)
    _, _, copy, *_ = checked_steps(net, facts=None)
    assert copy.output.order[-1] == copy.value.order[-1]
    assert copy.value.shape[copy.value.order[-1]] == 8
