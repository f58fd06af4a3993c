"""Maps that are fused through transposes, slices and reshapes."""

import numpy as np

from autotune.graph.planning import Planner
from autotune.problems.limits import Limits
from tests.helpers import GPU
from tests.support.graphs import run_graph
from tests.support.models import Net


def graph_of(net):
    planner = Planner(net.model(), None, Limits())
    return planner.graph(planner.model.shapes(), GPU)


def test_random_chains_keep_every_element_in_its_place():
    for seed in range(150):
        net, rng = Net(), np.random.default_rng(seed)
        x, values = net.input(4, 6, 6), net.data["x0"]
        for _ in range(3):
            order = rng.permutation(3).tolist()
            x, values = net.Transpose(net.Add(x, added := net.noise(values.shape[2])), perm=order), values + added
            values = values.transpose(order)
            if values.shape[axis := int(rng.integers(3))] > 2 and rng.random() < 0.3:
                first, step = int(rng.integers(2)), int(rng.choice([-1, 1, 2]))
                end = 99 if step > 0 else -99
                x = net.Slice(x, [first], [end], [axis], [step])
                values = values[(*[slice(None)] * axis, slice(first, end, step))]
            shape = [1, 1, 1]
            for prime in (2, 2, 2, 2, 3, 3):
                shape[rng.integers(3)] *= prime if values.size % (np.prod(shape) * prime) == 0 else 1
            shape[0] *= values.size // int(np.prod(shape))
            x, values = net.Reshape(x, shape), values.reshape(shape)
        np.testing.assert_allclose(run_graph(graph_of(net), net.data)[0], values, atol=1e-5, err_msg=str(seed))


def test_an_image_is_cut_into_patches_by_one_copy():
    net = Net()
    blocks = net.Transpose(net.Reshape(net.Relu(net.input(2, 8, 6, 6)), [48, 2, 3, 2]), perm=[0, 2, 1, 3])
    net.Reshape(net.Transpose(net.Reshape(blocks, [2, 8, 9, 4]), perm=[0, 3, 2, 1]), [8, 9, 8])
    assert len(graph_of(net).operations) == 1
