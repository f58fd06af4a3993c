"""All that the tuner, the checker, the store and the selection know of a problem.

A new kind of problem is a subclass of `Tunable`, with a `Reference` in `checking` and its keys in `layers/fields.py`.
"""

import hashlib
import json
from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple, Self, TypeVar

from autotune.common.errors import unknown
from autotune.problems.epilogue import PLAIN, Epilogue
from autotune.problems.operand import LAYOUTS, Operand, Storage
from autotune.problems.pool import Pool
from autotune.problems.precisions import PRECISIONS, Precision
from autotune.problems.prologue import Prologue

DENSE = "dense"

Kind = TypeVar("Kind", bound="Tunable")


class Traits(NamedTuple):
    """What decides which kernel wins a problem. The selection compares problems by these."""

    #: A winner serves another kind only where a cost model can judge it.
    kind: tuple[Hashable, ...]
    #: The problem as `groups` matrix products of m×k by k×n, where m consists of rows of `row` outputs.
    m: int
    row: int
    k: int
    n: int
    groups: int
    #: Further properties by name: how far apart a difference puts two problems, in doublings of a size, and the value.
    details: Mapping[str, tuple[float, Hashable]]


@dataclass(frozen=True, kw_only=True)
class Tunable(ABC):
    """A computation that kernels are tuned for."""

    precision: str = "fp32"
    layout: str = "nchw"
    #: What is fused after the sums. With another than the plain one, it is a variant of the plain problem.
    epilogue: Epilogue = PLAIN
    #: The channels of the tensors that its input and its output are slices of, or 0 for a whole one. Slices are no part
    #: of its identity, since they do not change which kernel wins.
    tensor_channels: tuple[int, int] = (0, 0)
    #: How its input and its output are stored, if not in its layout and type. That is no part of its identity either.
    storages: tuple[Storage | None, Storage | None] = (None, None)
    #: What is applied to its input as that is loaded. Like slices, it is no part of its identity.
    prologue: Prologue | None = None
    #: What pools its outputs before they are stored. That is no part of its identity either.
    pool: Pool | None = None
    #: The names of the biases that are followed by a gain for each filter, which multiplies the sum with its bias.
    #: Gains make up for the range of half-precision weights, and are no part of its identity either.
    gains: tuple[str, ...] = ()
    #: The class of its zero weights, such as "0.9 kernels": see layers/pruning.py.
    sparsity: str = DENSE
    #: A bit for each real weight, set unless it is zero. Without them, the class is tuned on a random pattern.
    pattern: bytes = field(default=b"", compare=False, repr=False)

    def __post_init__(self) -> None:
        if self.precision not in tuple(PRECISIONS):
            raise unknown("precision", self.precision, PRECISIONS)
        if self.layout not in LAYOUTS:
            raise unknown("layout", self.layout, LAYOUTS)

    @abstractmethod
    def shape(self) -> dict[str, Any]:
        """Its sizes and fusions, as layers files spell them. A new key is left out while it has its default."""

    @property
    @abstractmethod
    def operands(self) -> Mapping[str, Operand]:
        """The caller's tensors, by the names of a Plan's buffers. Only its `outputs` are written."""

    @property
    def outputs(self) -> tuple[str, ...]:
        """The names of the operands that it computes. The last depends on all the others."""
        return ("output",)

    @property
    @abstractmethod
    def flops(self) -> int:
        """The operations of the textbook algorithm."""

    @property
    @abstractmethod
    def traits(self) -> Traits: ...

    @property
    def forward(self) -> Any:
        """The problem that algorithms are asked about, whose type only they know. Most stand for themselves."""
        return self

    def identity(self) -> dict[str, Any]:
        """What tells it from every other problem, as the database and `--json` spell it."""
        return {"shape": self.shape(), "precision": self.precision, "layout": self.layout, "sparsity": self.sparsity}

    @cached_property
    def id(self) -> str:
        return digest(self.identity())

    @cached_property
    def elements(self) -> dict[str, int]:
        return {name: operand.elements for name, operand in self.operands.items()}

    @property
    def bytes(self) -> int:
        """The size of all its operands."""
        return sum(operand.bytes for operand in self.operands.values())

    @cached_property
    def number_type(self) -> Precision:
        return PRECISIONS[self.precision]

    @cached_property
    def element_bytes(self) -> int:
        return self.number_type.storage_bytes

    @cached_property
    def dtype(self) -> str:
        return self.number_type.storage

    @cached_property
    def plain(self) -> Self:
        """The same problem with nothing fused into it."""
        return self.whole if self.epilogue == PLAIN else self._whole_with(PLAIN)

    @cached_property
    def whole(self) -> Self:
        """The same problem with no slices, storages, prologue, gains or pooling, which is how it is tuned."""
        if not (any(self.tensor_channels) or any(self.storages) or self.prologue or self.gains or self.pool):
            return self
        return self._whole_with(self.epilogue)

    def _whole_with(self, epilogue: Epilogue) -> Self:
        return replace(
            self, epilogue=epilogue, tensor_channels=(0, 0), storages=(None, None), prologue=None, gains=(), pool=None
        )

    def variants_among(self, problems: Iterable[Kind]) -> list[Kind]:
        """The problems that differ from it at most in their fusions, in the order in which their results serve it."""
        variants = {one for one in problems if one.plain == self.plain}
        return sorted(variants, key=lambda one: (one != self, one != self.plain, one.id))

    @property
    def pruned(self) -> bool:
        return self.sparsity != DENSE

    @property
    def dense(self) -> Self:
        """The same problem without zeros."""
        return replace(self, sparsity=DENSE, pattern=b"") if self.pruned else self

    @property
    def density(self) -> float:
        """The share of the weights that are not zero, as its class has it."""
        return 1 - float(self.sparsity.split()[0]) if self.pruned else 1.0


def digest(value: object) -> str:
    """An id for a JSON value, on which all databases agree."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:32]
