"""`Model`: a whole ONNX network as one Plan, or as several with steps on the host between them."""

import os
import warnings
from collections import defaultdict
from collections.abc import Callable, Hashable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, TypeAlias, TypeVar

import numpy as np
import pyopencl as cl
from pyopencl.array import Array

from autotune.common import paths
from autotune.common.errors import InputError, unknown
from autotune.common.progress import note
from autotune.graph.operations import Graph
from autotune.graph.planning import Planner
from autotune.graph.selecting import layers_to_tune
from autotune.graph.tensors import Shape
from autotune.migrations import pickles
from autotune.plans.outcome import Failure
from autotune.problems.limits import Limits
from autotune.runtime import arrays, dlpack, recording
from autotune.runtime.arrays import Tensor
from autotune.runtime.bound_network import BoundNetwork
from autotune.runtime.choosing import Request
from autotune.runtime.convolution import device_failed, remember
from autotune.runtime.head_start import head_start
from autotune.runtime.overflow import OverflowWatch, Tracing
from autotune.runtime.placement import Placement, model_selector
from autotune.runtime.queues import QueueContext
from autotune.runtime.saving import Saved, db_argument
from autotune.runtime.sizes import Provisional, Sizes
from autotune.runtime.split_network import SplitNetwork
from autotune.runtime.transfers import QueueTransfers, Transfers

if TYPE_CHECKING:
    from onnx import ModelProto

    from autotune.graph.onnx import Computed, Stage
    from autotune.runtime.card import Card, CardNetwork

Place: TypeAlias = "QueueContext | Card"
Bound: TypeAlias = "BoundNetwork | CardNetwork"
Made = TypeVar("Made")
#: A network for one size, and a counter of calls for each of its graphs that is not yet specialised.
Ready: TypeAlias = tuple[Made, list[Provisional]]

#: How many input shapes a model keeps ready.
MAX_SHAPES = 32


class Model(Saved):
    """An ONNX network that runs on an OpenCL device from its inputs to its outputs. It never starts a search.

    `source` is its path, its bytes or an `onnx.ModelProto`. `external_data` holds the files of its weights, by name,
    where they do not lie beside it. `precision="fp16"` runs a float32 model in half inside.
    `outputs` names the tensors to compute, which may lie inside the graph. What the device cannot run goes to
    ONNX Runtime on the host, unless `fallback` is false. Each new shape of the inputs is planned once.
    """

    __module__ = "autotune"
    _migrated = staticmethod(pickles.model_arguments)

    def __init__(
        self,
        source: "str | os.PathLike[str] | bytes | ModelProto | None" = None,
        precision: str | None = None,
        device: int | str | None = None,
        db: str | os.PathLike[str] | None = None,
        portable: bool = False,
        max_error: float | None = None,
        *,
        outputs: Sequence[str] | None = None,
        fallback: bool = True,
        external_data: Mapping[str, bytes] | None = None,
        path: str | os.PathLike[str] | None = None,
    ) -> None:
        if source is not None and path is not None:
            raise InputError("path is another name for source; give only one")
        limits = Limits(None, max_error, portable)
        self._planner = Planner(source if path is None else path, precision, limits, external_data, outputs)
        self._fallback, self._watch = fallback, OverflowWatch() if precision == "fp16" else None
        if not fallback:
            self._planner.model.refuse_early()
        self._device, self._db, self._has_own_db = device, paths.database(db), bool(db)
        self._placement = Placement(device)
        self._bound: dict[Hashable, Ready[Bound | SplitNetwork]] = {}
        #: The stages that follow sizes which depend on the data: by the names of the tensors so far, then their sizes.
        self._rests: dict[tuple[str, ...], dict[Hashable, Ready[SplitNetwork]]] = defaultdict(dict)
        self._sizes = Sizes()
        self._latest: Place | None = None

    def _arguments(self) -> dict[str, Any]:
        planner, (source, external_data) = self._planner, self._planner.model.source()
        return {
            **{"source": source, "external_data": dict(external_data), "precision": planner.precision},
            **{"portable": planner.limits.portable, "max_error": planner.limits.max_error},
            **{"outputs": planner.model.outputs, "fallback": self._fallback},
            **{"device": self._device, "db": db_argument(self._db if self._has_own_db else None)},
        }

    @cached_property
    def inputs(self) -> list[dict[str, Any]]:
        """A dict for each input: its `name`, `dtype` and `shape`. An open size is its name, or None."""
        return self._planner.model.described_inputs()

    @cached_property
    def outputs(self) -> list[dict[str, Any]]:
        """A dict for each output, like those of `inputs`."""
        return self._planner.model.described_outputs()

    @cached_property
    def _has_open_sizes(self) -> bool:
        """Whether an input leaves more than its batch open, as one for frames or sounds of any size does."""
        inputs = self._planner.model.described_inputs()
        return any(not isinstance(size, int) for one in inputs for size in (one["shape"] or ())[1:])

    def __call__(self, /, *positional: Tensor, **named: Tensor) -> Any:
        """Inputs go by position or by name. Several outputs come as a tuple."""
        inputs: list[Any] = self._inputs(positional, named)
        try:
            first = inputs[0] if inputs else None
            with nullcontext() if self._latest else self._head_start(first), (place := self._place(first)).lock:
                results = self._run(place, inputs)
        except (cl.Error, Failure) as error:
            raise device_failed(error) from error
        return results[0] if len(results) == 1 else tuple(results)

    def summary(self, *shapes: Sequence[int]) -> list[dict[str, Any]]:
        """A dict for each step that inputs of these shapes take: its `name`, `operators`, `kernel` and `source`.

        A step on the host also has its `reason`, and its `time_us` in the latest call.
        """
        place = self._latest or self._place(None)
        with place.lock:
            return [step.report() for step in self._bind(place, self._shapes(shapes)).steps]

    def tune(
        self, *shapes: Sequence[int], budget: float | str | None = None, trials: int | None = None
    ) -> list[dict[str, Any]]:
        """Tunes the convolutions that inputs of these shapes run, and gives what `autotune.tune` does.

        It ends with the network's time before and after, on standard error.
        """
        from autotune.runtime.network_round import NetworkRound  # Only tuning needs Optuna.
        from autotune.tuning import Settings, Tuner
        from autotune.tuning.settings import seconds_in

        settings = Settings(budget=seconds_in(budget), trials=trials, limits=self._planner.limits)
        device = (place := self._latest or self._place(None)).device
        graphs = self._graphs(place, self._shapes(shapes))
        if not (
            layers := [layer for graph in graphs for layer in layers_to_tune(graph, device.facts, settings.limits)]
        ):
            return []
        last = NetworkRound(graphs, partial(model_selector, device, settings.limits, self._db), settings)
        try:
            results = Tuner(layers, device, self._db, last.search_settings).run()
            note(last.hold())
        finally:
            self._bound, self._rests, self._sizes = {}, defaultdict(dict), Sizes()
        return [last.serving(one.layer.problem, one.choice).report(one.layer.name) for one in results if one.choice]

    def _inputs(self, positional: Sequence[Tensor], named: dict[str, Tensor]) -> list[Tensor]:
        dtypes = self._planner.model.dtypes
        given = dict(zip(dtypes, positional, strict=False))
        for name in named.keys() - dtypes.keys():
            raise unknown("input", name, dtypes)
        if len(positional) + len(named) != len(dtypes) or len(given | named) != len(dtypes):
            raise InputError(f"the model takes {len(dtypes)} input(s), each once: {', '.join(dtypes):.200}")
        inputs = [(given | named)[name] for name in dtypes]
        if len({(isinstance(x, Array), dlpack.cuda_ordinal(x)) for x in inputs}) > 1:
            raise InputError("the inputs must all be NumPy arrays, all be device arrays, or all be on one CUDA device")
        return inputs

    def _head_start(self, first: object) -> AbstractContextManager[None]:
        if isinstance(first, Array):  # Its queue may be on any device.
            return nullcontext()
        layers = [(sizes, self._planner.precision) for sizes in self._planner.model.filter_sizes()]
        return head_start(layers, self._device, dlpack.cuda_ordinal(first))

    def _place(self, first: object) -> Place:
        """Where a call with this first input runs. On an NVIDIA card that is CUDA, unless it is OpenCL's own array."""
        if isinstance(first, Array):
            if first.queue is None:
                raise InputError("the first input has no queue; give it one with with_queue(queue)")
            return self._placement.queue_context(first.queue)
        if (ordinal := dlpack.cuda_ordinal(first)) is not None:
            return self._placement.card_at(ordinal)
        return self._placement.card() or self._placement.queue_context(None)

    def _run(self, place: Place, inputs: list[Any]) -> Sequence[Any]:
        dtypes = self._planner.model.dtypes
        borrowing = bool(inputs) and dlpack.cuda_ordinal(inputs[0]) is not None
        for number, (name, dtype) in enumerate(dtypes.items()):
            if dtype is None:  # It is no tensor, and ONNX Runtime checks it.
                continue
            if borrowing and not isinstance(place, QueueContext):
                inputs[number] = dlpack.Borrowed(inputs[number], place.gpu.stream, name)
            else:
                arrays.check_array(name, inputs[number])
            if (given := inputs[number].dtype) != dtype and (getattr(given, "kind", ""), dtype.kind) != ("U", "O"):
                raise InputError(f"{name} is {given}, but the model takes {dtype}; convert it with astype")
        bound = self._bind(place, tuple(getattr(x, "shape", ()) for x in inputs))
        if isinstance(bound, SplitNetwork):
            transfers, values = _transfers(place, inputs), dict(zip(dtypes, inputs, strict=True))
            bound.run(values, transfers, partial(self._bind_rest, place))
            results = transfers.results(values, self._planner.model.outputs, list(dtypes))
        else:
            on_device = borrowing or (inputs and isinstance(inputs[0], Array))
            results = bound.on_device(inputs) if on_device else bound.on_host(inputs)
        if self._watch and self._watch.suspects(inputs, results, partial(_on_host, place)):
            self._find_overflow(place, [_on_host(place, x) for x in inputs])
        recording.note_steps(bound.steps)
        return results

    def _find_overflow(self, place: Place, inputs: Sequence[Any]) -> None:
        """Runs the model again step by step, and warns of the step that overflows."""

        def traced(stages: "list[Stage] | Graph") -> SplitNetwork:
            return self._kept({}, None, place, lambda bind: SplitNetwork(stages, partial(Tracing, bind)))

        network = traced(self._stages(place, tuple(getattr(x, "shape", ()) for x in inputs)))
        values = dict(zip(self._planner.model.dtypes, inputs, strict=True))
        network.run(values, Transfers(), lambda computed: traced(self._planner.rest(computed, place.device.facts)))

    def _shapes(self, shapes: Sequence[Sequence[int]]) -> tuple[Shape, ...]:
        """Without any, they are the model's own."""
        model = self._planner.model
        if not shapes:
            return tuple(model.shapes().values())
        sized = all(
            isinstance(one, list | tuple) and all(isinstance(n, int | np.integer) and n >= 0 for n in one)
            for one in shapes
        )
        if not sized or len(shapes) != len(model.dtypes):
            raise InputError(f"give the shape of each input ({', '.join(model.dtypes):.200}), not {shapes!r:.60}")
        return tuple(tuple(map(int, shape)) for shape in shapes)

    def _stages(self, place: Place, shapes: tuple[Shape, ...]) -> "list[Stage] | Graph":
        planner, facts = self._planner, place.device.facts
        named = dict(zip(planner.model.dtypes, shapes, strict=True))
        return planner.stages(named, facts) if self._fallback else planner.graph(named, facts)

    def _graphs(self, place: Place, shapes: tuple[Shape, ...]) -> list[Graph]:
        """All that the device runs for inputs of these shapes. Sizes that depend on the data are the latest call's."""
        if isinstance(stages := self._stages(place, shapes), Graph):
            return [stages]
        bound, _ = self._bound.get((place, shapes), (None, ()))
        for computed in bound.turns if isinstance(bound, SplitNetwork) else ():
            stages += self._planner.rest(computed, place.device.facts)
        if not (isinstance(stages[-1], Graph) or stages[-1].is_planned):
            message = "some convolutions have sizes that depend on the data; to tune those too, call the model first"
            warnings.warn(message, RuntimeWarning, stacklevel=3)
        return [stage for stage in stages if isinstance(stage, Graph)]

    def _bind(self, place: Place, shapes: tuple[Shape, ...]) -> "Bound | SplitNetwork":
        """The network for inputs of these shapes, which is planned if need be. The place's lock is held."""

        def make(bind: Callable[[Graph], Bound]) -> "Bound | SplitNetwork":
            self._latest, stages = place, self._stages(place, shapes)
            return bind(stages) if isinstance(stages, Graph) and not stages.checks else SplitNetwork(stages, bind)

        return self._kept(self._bound, (place, shapes), place, make)

    def _bind_rest(self, place: Place, computed: "Computed") -> SplitNetwork:
        """The stages that follow once a call has computed these tensors."""

        def make(bind: Callable[[Graph], Bound]) -> SplitNetwork:
            return SplitNetwork(self._planner.rest(computed, place.device.facts), bind)

        return self._kept(self._rests[tuple(computed)], (place, *computed.values()), place, make, will_vary=True)

    def _kept(
        self,
        known: dict[Hashable, Ready[Made]],
        key: Hashable,
        place: Place,
        make: Callable[[Callable[[Graph], Bound]], Made],
        *,
        will_vary: bool = False,
    ) -> Made:
        """What was made for a key, which is made again once specialised kernels are ready for it."""
        if (found := known.get(key)) and not (found[1] and all([one.is_outdated() for one in found[1]])):  # noqa: C419
            return found[0]
        through = place.opencl if isinstance(place, QueueContext) else place.launcher
        request, provisional = Request.of(place.device, self._planner.limits, self._db, through), list[Provisional]()

        def bind(graph: Graph) -> Bound:
            network, counter = self._sizes.plan(graph, request, will_vary=will_vary or self._has_open_sizes)
            provisional.extend([counter] if counter else [])
            pool = self._sizes.pool(network)
            return BoundNetwork(place, network, pool) if isinstance(place, QueueContext) else place.bind(network, pool)

        return remember(known, key, (make(bind), provisional), MAX_SHAPES)[0]


def _on_host(place: Place, tensor: Any) -> Any:
    if dlpack.cuda_ordinal(tensor) is not None and not isinstance(place, QueueContext):
        tensor = dlpack.Borrowed(tensor, place.gpu.stream)
    return _transfers(place, [tensor]).to_host(tensor)


def _transfers(place: Place, inputs: Sequence[Any]) -> Transfers:
    first = next(iter(inputs), None)
    if isinstance(first, dlpack.Borrowed) and not isinstance(place, QueueContext):
        from autotune.runtime.card_transfers import CardTransfers

        return CardTransfers(place.gpu, first)
    return QueueTransfers(first) if isinstance(first, Array) else Transfers()
