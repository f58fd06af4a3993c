"""A transposed convolution in 3-D, spelled as one in 2-D and a sum along the depth. Every reader uses this."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from autotune.graph.builder import GraphBuilder
from autotune.graph.operations import Taps
from autotune.graph.tensors import View
from autotune.layers.transposed import with_output_size
from autotune.problems.convolution import size_fields


def transposed_3d(
    builder: GraphBuilder, x: View, weights: View, outputs: Sequence[int], fields: Mapping[str, Any]
) -> View:
    """`fields` are the `groups`, any `precision`, and along each axis the `stride`, `dilation` and `padding` before it.

    Each slice of the input is an image, which gives a slice of sums for each tap along the depth.
    """
    (batch, channels, depth, *size), (_, filters, taps, *kernel) = x.shape, weights.shape
    (stride, *strides), (gap, *gaps), (before, *befores) = (fields[key] for key in ("stride", "dilation", "padding"))
    filters *= fields["groups"]
    layer = {**fields, "batch": batch * depth, "in_channels": channels, "out_channels": filters * taps}
    layer |= {"kernel": kernel, "stride": strides, "dilation": gaps, **size_fields(size)}
    images = builder.reshape(x.transposed((0, 2, 1, 3, 4)), (batch * depth, channels, *size))
    sums = builder.convolve(images, weights, None, with_output_size(layer, befores, outputs[1:]))
    sums = builder.reshape(sums, (batch, depth, filters, taps, *outputs[1:])).transposed((0, 1, 3, 4, 5, 2))
    # The copy that joins slices and taps keeps the channels where the layout has them.
    if builder.layout == "nhwc":
        y = builder.reshape(sums, (batch, depth * taps, *outputs[1:], filters)).transposed((0, 4, 1, 2, 3))
    else:
        y = builder.reshape(sums.transposed((0, 5, 1, 2, 3, 4)), (batch, filters, depth * taps, *outputs[1:]))

    source, rest = np.divmod(np.arange(outputs[0])[:, None] + before - gap * np.arange(taps), stride)
    indices = np.where((rest == 0) & (source >= 0) & (source < depth), source * taps + np.arange(taps), -1)
    indices = np.sort(indices)[:, -max(1, (indices >= 0).sum(axis=1).max()) :]
    return y if np.array_equal(indices, np.arange(depth * taps)[:, None]) else builder.window(y, {2: Taps(indices)})
