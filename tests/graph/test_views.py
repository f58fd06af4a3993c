"""Views agree with NumPy's, and no two live tensors share memory."""

import itertools
import math
import weakref

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from autotune.graph.memory import ALIGNMENT, Usage, lay_out, most_alive
from autotune.graph.tensors import Tensor, View, converted
from autotune.plans.plan import Region


def places(view):
    indices = np.indices(view.shape)
    return view.offset + sum((index * stride for index, stride in zip(indices, view.strides, strict=True)), 0)


@given(st.lists(st.sampled_from([1, 2, 3, 4, 6]), min_size=1, max_size=4), st.randoms(use_true_random=False))
def test_a_view_has_the_elements_that_numpy_gives(shape, rng):
    array = np.arange(math.prod(shape)).reshape(shape)
    view = View.dense(Tensor(array.size, "float32"), shape)
    axes, part = rng.sample(range(len(shape)), len(shape)), slice(None, None, rng.choice([1, 1, 2, -1]))
    array, view = array.transpose(axes)[part], view.transposed(axes).sliced(0, range(shape[axes[0]])[part])
    np.testing.assert_array_equal(places(view), array)

    first = rng.choice([size for size in range(1, array.size + 1) if array.size % size == 0])
    new_shape = first, 1, array.size // first
    reshaped, expected = view.reshaped(new_shape), array.reshape(new_shape)
    assert (reshaped is not None) == np.shares_memory(array, expected)
    if reshaped:
        np.testing.assert_array_equal(places(reshaped), expected)


@given(
    st.lists(st.tuples(st.integers(0, 20), st.integers(0, 5), st.integers(1, 5 * ALIGNMENT)), max_size=30),
    st.sampled_from([0, 8 * ALIGNMENT, 2**30]),
)
def test_tensors_fit_their_arenas_and_overlap_only_if_never_alive_together(tensors, capacity):
    usages = {key: Usage(first, first + steps, size) for key, (first, steps, size) in enumerate(tensors)}
    arenas, buffers = lay_out(usages, "arena", capacity)
    sizes = {arena.name: arena.size for arena in arenas}
    regions = {key: buffer.region or Region(buffer.name, 0) for key, buffer in buffers.items()}
    ends = {key: regions[key].offset + buffer.size for key, buffer in buffers.items()}
    for key, usage in usages.items():
        assert buffers[key].size >= usage.size
        assert regions[key].offset % ALIGNMENT == 0
        assert ends[key] <= sizes[regions[key].arena] <= (capacity or 5 * ALIGNMENT)
        assert capacity or not buffers[key].region
    for (a, first), (b, second) in itertools.combinations(usages.items(), 2):
        apart = regions[a].arena != regions[b].arena or ends[a] <= regions[b].offset or ends[b] <= regions[a].offset
        assert apart or first.last < second.first or second.last < first.first


def test_small_tensors_lie_side_by_side_where_a_large_one_was():
    usages = {"large": Usage(0, 1, 3 * ALIGNMENT)} | {n: Usage(2, 3, ALIGNMENT) for n in range(3)}
    (arena,), _ = lay_out(usages, "arena", 2**30)
    assert arena.size == most_alive(usages.values()) == 3 * ALIGNMENT


def test_equal_weights_share_their_halves_only_while_those_are_held():
    values = np.arange(6, dtype=np.float32).reshape(2, 3) / 7
    halves = converted(values.T, "float16")
    np.testing.assert_array_equal(halves.ravel(), values.T.astype(np.float16).ravel())
    assert converted(values.T.copy(), "float16") is halves
    for other in (values, values.T.ravel(), values.T + 1, np.array(3.0)):
        np.testing.assert_array_equal(converted(other, "float16"), other.astype(np.float16), strict=True)
    held = weakref.ref(halves)
    del halves
    assert held() is None
