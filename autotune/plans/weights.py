"""Lets one network's Plans for several input sizes share their weights on the device."""

from collections.abc import Callable, Hashable, Mapping
from dataclasses import replace
from typing import Any, NamedTuple, TypeVar
from weakref import WeakValueDictionary

from numpy.typing import NDArray

from autotune.common.constants import digest_of
from autotune.plans.plan import Image, Plan, Role

Held = TypeVar("Held")


class WeightPool:
    """What one network has on the device, for as long as any of its sizes uses it."""

    def __init__(self) -> None:
        self._held: WeakValueDictionary[Hashable, Any] = WeakValueDictionary()

    def get(self, key: Hashable, make: Callable[[], Held]) -> Held:
        if (held := self._held.get(key)) is None:
            held = self._held[key] = make()
        return held


class Recipe(NamedTuple):
    """How a Plan comes by its weights. Plans with equal keys can share them, whatever they call their buffers."""

    key: Hashable
    #: The Plan's names for the prepared and the supplied weights, in the order that all of those Plans agree on.
    names: list[str]
    #: A digest of each of the weights that came from the host.
    constants: Mapping[str, bytes]

    @classmethod
    def of(cls, plan: Plan, constants: Mapping[str, NDArray[Any]], supplied: Mapping[str, int]) -> "Recipe":
        """`supplied` has the addresses of the caller's weights."""
        digests = {name: digest_of(array) for name, array in constants.items()}
        lasting = [one for one in plan.buffers if one.role == Role.PREPARED or one.name in supplied]
        # Where scratch lies depends on the input's size. What passes through it is the network's own, and does not.
        known: dict[str, Hashable] = {one.name: digests.get(one.name, one.data) for one in plan.buffers}
        known |= {one.name: number for number, one in enumerate(lasting)}

        def meaning(argument: object) -> Hashable:
            if isinstance(argument, Image):
                return replace(argument, buffer=""), known[argument.buffer]
            return ("buffer", known[argument]) if isinstance(argument, str) else argument

        launches = (
            (one.program, one.kernel, one.groups, one.items, *map(meaning, one.arguments)) for one in plan.prepare
        )
        buffers = ((one.size, one.texture, supplied.get(one.name), one.name in plan.called) for one in lasting)
        return cls((tuple(launches), tuple(buffers)), [one.name for one in lasting], digests)
