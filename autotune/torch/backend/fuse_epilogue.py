"""Finds the residual add and the activation that a convolution's kernel can do itself, in either order."""

from dataclasses import dataclass

from torch import Tensor, fx
from torch.fx.experimental.symbolic_shapes import statically_known_true, sym_eq

from autotune.problems.epilogue import ActivationName
from autotune.torch.backend.nodes import aten, only_user, value

ACTIVATIONS = {getattr(aten, name).default: name for name in ("relu", "silu", "hardswish", "sigmoid", "tanh")}


@dataclass
class Fusion:
    #: The convolution, and then the nodes that are fused with it.
    nodes: list[fx.Node]
    residual: fx.Node | None = None
    activation: ActivationName = None
    residual_last: bool = False

    @property
    def names(self) -> list[str]:
        activation = self.activation[0] if isinstance(self.activation, tuple) else self.activation
        names = [name for name in ("residual" if self.residual else None, activation) if name]
        return names[::-1] if self.residual_last else names


def fusion_after(convolution: fx.Node) -> Fusion:
    fusion = Fusion([convolution])
    while node := only_user(result := fusion.nodes[-1]):
        if fusion.activation is None and (activation := _activation(node)):
            fusion.activation = activation
        elif fusion.residual is None and (residual := _residual(node, result)):
            fusion.residual, fusion.residual_last = residual, fusion.activation is not None
        elif not (node.target is aten.clone.default and not node.kwargs):  # Dropout, in evaluation mode.
            break
        fusion.nodes.append(node)
    return fusion


def _activation(node: fx.Node) -> ActivationName:
    constants = node.args[1:]
    if node.target in (aten.hardtanh.default, aten.clamp.default):
        return "relu6" if constants == (0, 6) else None
    if node.target is aten.leaky_relu.default:
        (slope,) = constants or [0.01]
        return ("leaky_relu", float(slope)) if isinstance(slope, int | float) else None
    if node.target is aten.gelu.default:
        return "gelu_tanh" if node.kwargs.get("approximate") == "tanh" else "gelu"
    return ACTIVATIONS.get(node.target)


def _residual(node: fx.Node, result: fx.Node) -> fx.Node | None:
    """The other operand of an add that neither broadcasts nor promotes."""
    if node.target is not aten.add.Tensor or node.kwargs.get("alpha", 1) != 1:
        return None
    other = node.args[1] if node.args[0] is result else node.args[0]
    if other is result or not isinstance(other, fx.Node) or not isinstance(value(other), Tensor):
        return None
    ours, theirs = value(result), value(other)
    alike = (ours.dtype, ours.device, ours.dim()) == (theirs.dtype, theirs.device, theirs.dim())
    return other if alike and statically_known_true(sym_eq(ours.shape, theirs.shape)) else None
