"""What an algorithm is: parameters, constraints, and a description of its Plan."""

import dataclasses
import inspect
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Container, Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, ClassVar, Self, TypeVar

from autotune.algorithms.builder import PlanBuilder, vector_width
from autotune.algorithms.counts import Counts, traffic
from autotune.algorithms.dot_products import PLAIN_BYTES, Dot
from autotune.algorithms.slices import through_copies
from autotune.algorithms.sources import device_defines
from autotune.algorithms.storage import storage_defines
from autotune.common import paths
from autotune.common.errors import InputError, unknown
from autotune.migrations.parameters import current_name
from autotune.plans.facts import Facts
from autotune.plans.plan import Plan, Role
from autotune.problems.convolution import PADDING_MODES, Problem
from autotune.problems.operand import MAX_ELEMENTS
from autotune.problems.phases import phases_of
from autotune.problems.precisions import FLOAT_PRECISIONS
from autotune.problems.tunable import Tunable

Config = Mapping[str, int]
Value = TypeVar("Value", bound=int)
Predicate = TypeVar("Predicate", bound=Callable[..., bool])

SWITCH = (False, True)
VECTORS = (1, 2, 4, 8, 16)


class NotApplicable(Exception):
    """An algorithm, or one configuration of it, cannot serve a problem on a device."""


def parameter(default: Value, allowed: Container[int] = range(1, 1025), *, meaning: str = "") -> Value:
    """A tunable field. `allowed` is what the kernel can take; the search spaces say what is worth trying."""
    return dataclasses.field(default=default, metadata={"allowed": allowed, "meaning": meaning})


def constraint(reason: str) -> Callable[[Predicate], Predicate]:
    """Marks a method that must be true of a valid configuration. They are asked in the order written."""

    def mark(predicate: Predicate) -> Predicate:
        predicate.reason = reason  # type: ignore[attr-defined]
        return predicate

    return mark


@dataclass(frozen=True)
class Algorithm(ABC):
    """A subclass is a family of kernels, and an instance is one configuration for a problem and a device."""

    name: ClassVar[str]
    #: What its kernels take. The kinds are those of `Problem.kind`, and a transposed layer comes as 2-D phases.
    kinds: ClassVar[tuple[str, ...]] = ("2-D",)
    layouts: ClassVar[tuple[str, ...]] = ("nchw", "nhwc")
    precisions: ClassVar[tuple[str, ...]] = ("fp32", "tf32", "fp16")
    padding_modes: ClassVar[tuple[str, ...]] = ("zeros",)
    #: Whether its kernels run any epilogue. Otherwise they only clamp, and the rest follows as a launch of its own.
    fuses_epilogue: ClassVar[bool] = False
    #: Whether `mad` may take the place of its kernels' `fma`, on devices where that is slow.
    allows_mad: ClassVar[bool] = False
    #: Whether its speed depends on zero weights. It then serves only pruned layers, and only once measured.
    skips_zeros: ClassVar[bool] = False

    problem: Problem
    facts: Facts
    #: Whether loads and stores may be as wide as this image's size allows. If not, they suit an image of any size.
    aligned: bool = dataclasses.field(default=True, kw_only=True)

    @classmethod
    def refusal(cls, problem: Problem) -> str | None:
        """Why no configuration can compute `problem`, if that is so."""
        return None

    @classmethod
    def runs_on(cls, facts: Facts) -> bool:
        """Whether it is worth searching on a device."""
        return True

    @classmethod
    def searched_by_default(cls, problem: Problem, facts: Facts) -> bool:
        """Whether it has a chance against the others. If not, it is searched only when it is asked for by name."""
        return True

    @classmethod
    def is_good_default(cls, problem: Problem, facts: Facts) -> bool:
        """Whether it is a good choice for `problem` before anything has been measured."""
        return True

    @property
    def local_bytes(self) -> int:
        """The most local memory that one of its kernels declares."""
        return 0

    @property
    def local_limit(self) -> int:
        return self.facts.local_bytes

    @property
    def dot(self) -> Dot:
        """How it multiplies the integers of a quantised layer."""
        return PLAIN_BYTES

    @property
    def portable(self) -> bool:
        """Whether its kernels are standard OpenCL C."""
        return not (self.problem.quantized and self.dot.vendors)

    @property
    def takes_slices(self) -> bool:
        """Whether its kernels include common/slices.h. Otherwise slices of wider tensors are copied in and out."""
        return False

    @property
    def takes_storages(self) -> tuple[bool, bool]:
        """Whether its kernels read this problem's input, and write its output, as stored. Otherwise that is copied."""
        return False, False

    @property
    def takes_prologue(self) -> bool:
        """Whether its kernels apply this problem's prologue. Otherwise that runs as a launch before them."""
        return False

    @property
    def takes_pool(self) -> bool:
        """Whether its kernels for this one size apply the problem's pooling. Otherwise that is a launch after them."""
        return False

    @abstractmethod
    def describe(self, plan: PlanBuilder) -> None:
        """Adds the buffers and launches."""

    @property
    def expected_error(self) -> float:
        """An estimate that spares the search the configurations which cannot meet their budget."""
        return 0.0

    @property
    def tap_major_sums(self) -> tuple[int, int, int] | None:
        """How each sum is shared, if it adds tap by tap: the arguments of `will_miss` in checking/foresight.py."""
        return None

    @property
    def worst_error(self) -> float:
        """A bound for data that a check is unlikely to hit. Even a measured configuration must keep it in budget."""
        return 0.0

    @property
    def waste(self) -> float:
        """The work done over the work needed, where tiles overhang the problem."""
        return 1.0

    @classmethod
    def suited_values(cls, problem: Problem, facts: Facts) -> dict[str, int]:
        """Values that suit this layer better than those of the space's starts, and replace them in the default."""
        return {}

    def workload(self) -> Counts:
        """Counts the work of one call, without making its Plan. A family that knows its loops counts more."""
        return traffic(self) | {"padded_flops": self.problem.flops * self.waste / self.facts.compute_units}

    @classmethod
    def least_flops(cls, problem: Problem) -> int:
        """The fewest operations that any configuration does outside the tensor cores. A dot product counts once."""
        return problem.flops // 4 if problem.quantized else problem.flops

    @classmethod
    def is_searched(cls, problem: Tunable, facts: Facts) -> bool:
        """`searched_by_default`, for a problem of any kind."""
        return isinstance(problem, Problem) and cls.searched_by_default(problem.forward, facts)

    @classmethod
    def why_unsupported(cls, problem: Tunable) -> str | None:
        """Returns why it cannot compute `problem`, by what it declares or by its `refusal`, or else None."""
        if not isinstance(problem, Problem):
            return "it is for convolutions"
        if problem.kind not in (*cls.kinds, "transposed"):
            given = "the image filters of filter2d" if problem.kind == "image" else f"{problem.kind} ones"
            return f"it is for {' and '.join(cls.kinds)} layers, and not for {given}"
        if problem.layout not in cls.layouts:
            return f"it takes only {' and '.join(cls.layouts)}"
        if problem.precision not in cls.precisions:
            return f"it takes only {' and '.join(cls.precisions)}"
        if problem.transposed:
            reason = next(filter(None, (cls.why_unsupported(phases.forward) for phases in phases_of(problem))), None)
            return reason and f"for the forward convolution of a phase, {reason}"
        if not problem.pads_with_zeros and problem.padding_mode not in cls.padding_modes:
            return f"its padding_mode can only be {' or '.join(cls.padding_modes)}"
        if cls.skips_zeros and not problem.pruned:
            return "it is for pruned weights; give the weights or a sparsity"
        return cls.refusal(problem)

    @classmethod
    @cache
    def folder(cls) -> Path:
        """Where its kernels and its space are looked for first."""
        return Path(inspect.getfile(cls)).resolve().parent

    @classmethod
    @cache
    def parameters(cls) -> dict[str, dataclasses.Field[int]]:
        return {field.name: field for field in dataclasses.fields(cls) if "allowed" in field.metadata}

    @classmethod
    def with_current_names(cls, config: Mapping[str, Any]) -> dict[str, Any]:
        """A configuration from a database or a file, whose parameters may have the names of an earlier release."""
        if config.keys() <= cls.parameters().keys():
            return dict(config)
        return {current_name(name, cls.parameters()): value for name, value in config.items()}

    @classmethod
    def validate(cls, config: Mapping[str, Any]) -> None:
        """Refuses anything but known parameters with allowed integers, so that nothing else reaches a compiler."""
        parameters = cls.parameters()
        for name, value in config.items():
            if name not in parameters:
                raise unknown(f"{cls.name} parameter", name, parameters)
            allowed = parameters[name].metadata["allowed"]
            if not isinstance(value, int) or value not in allowed:
                choices = f"{allowed[0]} to {allowed[-1]}" if isinstance(allowed, range) else list(allowed)
                raise InputError(f"{name} cannot be {value!r:.60}; it takes {choices}")

    @classmethod
    def configure(cls, problem: Problem, config: Config, facts: Facts) -> Self:
        """Returns the configuration, or raises `NotApplicable` with the first constraint that it breaks."""
        assert not problem.transposed, "see transposed.configured"
        if reason := cls.why_unsupported(problem):
            raise NotApplicable(reason)
        config = cls.with_current_names(config)
        try:
            cls.validate(config)
        except InputError as error:
            raise NotApplicable(str(error)) from None
        self = cls(problem, facts, **config)
        for holds in cls._constraints():
            if not holds(self):
                raise NotApplicable(f"{holds.__name__}: {holds.reason}")
        if self.local_bytes > self.local_limit:
            raise NotApplicable("it needs more local memory than the device has")
        return self

    @classmethod
    @cache
    def _constraints(cls) -> list[Any]:
        members = {name: member for base in reversed(cls.__mro__) for name, member in vars(base).items()}
        return [member for member in members.values() if hasattr(member, "reason")]

    @property
    def config(self) -> dict[str, int]:
        return {name: getattr(self, name) for name in self.parameters()}

    def for_any_size(self) -> Self:
        """The form of it whose dynamic-shape programs serve the most sizes."""
        if self.problem.layout != "nchw":
            return self
        general = dataclasses.replace(self, aligned=False)
        return general if all(holds(general) for holds in self._constraints()) else self

    def along_pixels(self, *lengths: int) -> int:
        """`vector_width`, where one of the lengths depends on the image's size."""
        return vector_width(*lengths) if self.aligned else 1

    def plan(self, *, dynamic_shape: bool = False) -> Plan:
        """Makes the Plan. With `dynamic_shape`, its programs take batch, height and width as arguments."""
        if self.problem.pool and (dynamic_shape or not self.takes_pool):
            return self._before_pool(dynamic_shape)
        if self.problem.prologue and not self.takes_prologue:
            return self._after_prologue(dynamic_shape)
        if (served := self._served(dynamic_shape)) != self.problem:
            inner = dataclasses.replace(self, problem=served).plan(dynamic_shape=dynamic_shape)
            return through_copies(inner, served, self.problem, self.facts)
        fused = self.problem if self.fuses_epilogue else self.problem.plain
        builder = PlanBuilder(fused, self.facts, self.config, self.folder(), dynamic_shape=dynamic_shape)
        builder.aligned = self.aligned
        builder.define(**storage_defines(fused))
        if self.allows_mad:
            builder.define(**device_defines(self.facts))
        if self.problem.quantized:
            builder.prepare_requantization(self.dot)
        self.describe(builder)
        if fused != self.problem:
            builder.append_epilogue(self.problem)
        plan = builder.finish() if self.problem.has_constant_weights else builder.finish().preparing_in_each_call()
        if any(math.prod(launch.items) > self.facts.max_work_items for launch in plan.launches):
            raise NotApplicable("its work-groups are larger than the device allows")
        if any(math.prod(launch.global_size) >= 2**32 for launch in plan.launches):
            raise NotApplicable("it needs more work-items than 32 bits can number")
        for buffer in plan.buffers:
            if not buffer.role.external and buffer.size > min(4 * MAX_ELEMENTS, self.facts.max_buffer_bytes):
                raise NotApplicable(f"its buffer {buffer.name!r} is past 2^31 elements or the device's largest buffer")
            if buffer.texture and max(buffer.texture.width, buffer.texture.height) > self.facts.max_image_side:
                raise NotApplicable(f"its image {buffer.name!r} is larger than the device allows")
        if sum(buffer.size for buffer in plan.buffers) > self.facts.memory_bytes:
            raise NotApplicable("it needs more memory than the device has")
        return plan

    def _served(self, dynamic_shape: bool) -> Problem:
        """The problem without the slices and storages that its kernels do not take."""
        problem = self.problem
        if any(problem.tensor_channels) and not (self.takes_slices and problem.kind in ("2-D", "transposed", "block")):
            problem = dataclasses.replace(problem, tensor_channels=(0, 0))
        if any(problem.storages):
            (source, target), (reads, writes) = problem.storages, self.takes_storages
            writes = writes and not (dynamic_shape and target and target.is_part)  # Its place depends on the size.
            problem = dataclasses.replace(problem, storages=(source if reads else None, target if writes else None))
        return problem

    def _before_pool(self, dynamic_shape: bool) -> Plan:
        problem = self.problem
        rest = dataclasses.replace(problem, pool=None, tensor_channels=(problem.tensor_channels[0], 0))
        builder = PlanBuilder(problem, self.facts, {}, self.folder(), dynamic_shape=dynamic_shape)
        builder.buffer("unpooled", Role.SCRATCH, rest.operands["output"].bytes)
        plan = dataclasses.replace(self, problem=rest).plan(dynamic_shape=dynamic_shape)
        builder.include(plan, "", {"output": "unpooled"})
        file = paths.packaged("kernels") / "common/max_pool.cl"
        builder.launch_plain(file, "unpooled", "output", elements=problem.operands["output"].bytes // 16)
        return builder.finish()

    def _after_prologue(self, dynamic_shape: bool) -> Plan:
        problem = self.problem
        rest = dataclasses.replace(problem, prologue=None, tensor_channels=(0, problem.tensor_channels[1]))
        plan = dataclasses.replace(self, problem=rest).plan(dynamic_shape=dynamic_shape)
        builder = PlanBuilder(problem, self.facts, {}, self.folder(), dynamic_shape=dynamic_shape)
        builder.launch_prologue("prologue result")
        builder.include(plan, "", {"input": "prologue result"})
        return builder.finish()


class BuiltIn(Algorithm):
    """An algorithm whose kernels load and store through the package's shared headers, and so take all that those do."""

    precisions = tuple(FLOAT_PRECISIONS)
    padding_modes = PADDING_MODES
    fuses_epilogue = allows_mad = True

    @property
    def takes_slices(self) -> bool:
        return True


def check_size(problem: Tunable, facts: Facts) -> None:
    """Refuses a problem that no kernel can index or the device cannot hold, before anything is allocated."""
    for name, count in problem.elements.items():
        if count > MAX_ELEMENTS:
            raise InputError(
                f"the {name} has {count} elements, and the limit is 2^31 - 1; split the batch or the image"
            )
        # The reference keeps its output, and any tensor of int8, in the accumulator's type.
        is_widened = name == "output" or problem.precision == "int8"
        size = count * problem.number_type.accumulator_bytes if is_widened else problem.operands[name].bytes
        if size > facts.max_buffer_bytes:
            raise InputError(
                f"the {name} takes {size} bytes, and {facts.name} allows {facts.max_buffer_bytes} in one "
                "buffer; split the batch or the image"
            )
