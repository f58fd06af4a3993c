"""Attention in the forms that PyTorch gives it on a card, traced on fake tensors. The graphs run in NumPy."""

import pytest

from autotune.graph.passes import optimised
from autotune.layers.network import Unsupported
from tests.helpers import error_of
from tests.support.compilers import HOPPER
from tests.support.graphs import run_graph
from tests.torch.models import nn, torch

F, aten = nn.functional, torch.ops.aten


def flash(query, key, value, mask):
    padded = (F.pad(x, (0, 4)) for x in (query, key, value))
    return aten._scaled_dot_product_flash_attention(*padded, 0.0, True, scale=12**-0.5)[0][..., :12]


def graph_of(form, qkv, mask, facts):
    from torch.fx.experimental.proxy_tensor import make_fx

    from autotune.graph.aten import AtenReader

    def function(qkv, mask):
        return form(*qkv.permute(2, 0, 3, 1, 4), mask).transpose(1, 2).flatten(2)

    graph = make_fx(function, tracing_mode="fake")(qkv.to("meta"), mask.to("meta")).graph
    graph.eliminate_dead_code()
    *nodes, output = graph.nodes
    reader = AtenReader("nhwc", int, lambda node: "fp16", ())
    for node in nodes:
        (reader.input if node.op == "placeholder" else reader.add)(node)
    return optimised(reader.finish(output.all_input_nodes), facts)


FORMS = {
    "flash": flash,
    "efficient": lambda *tensors: aten._scaled_dot_product_efficient_attention(*tensors, False)[0],
    "cudnn": lambda *tensors: aten._scaled_dot_product_cudnn_attention(*tensors, False)[0],
    "two products": lambda query, key, value, mask: ((query * 12**-0.5) @ key.mT + mask).softmax(-1) @ value,
}


@pytest.mark.parametrize("name", FORMS)
def test_each_form_is_one_step_with_no_copy(name):
    qkv, mask = torch.randn(2, 9, 3, 4, 12).half(), torch.randn(2, 4, 9, 9).half()
    assert [type(one).__name__ for one in graph_of(FORMS[name], qkv, mask, HOPPER).operations] == ["Attention"]
    graph = graph_of(FORMS[name], qkv, mask, None)
    (found,) = run_graph(graph, {name: x.numpy() for name, x in zip(graph.inputs, (qkv, mask), strict=True)})
    options = {"is_causal": True} if name == "flash" else {"attn_mask": mask.double()}
    exact = F.scaled_dot_product_attention(*qkv.double().permute(2, 0, 3, 1, 4), **options)
    assert error_of(found, exact.transpose(1, 2).flatten(2).numpy()) < 1e-3


def test_a_long_sequence_stays_with_pytorch():
    qkv = torch.empty(2, 8192, 3, 4, 12, dtype=torch.half, device="meta")
    with pytest.raises(Unsupported, match="PyTorch's kernel is faster"):
        graph_of(flash, qkv, torch.empty(1), HOPPER)
