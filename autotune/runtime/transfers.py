"""Moves the tensors of a split network between the host and the place where the caller's tensors are."""

from collections.abc import Mapping, Sequence
from copy import deepcopy
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pyopencl.array import Array, to_device

from autotune.runtime import arrays


class Transfers:
    """For a call with NumPy arrays, whose tensors all lie on the host between two stages."""

    def run(self, network: Any, inputs: Sequence[Any]) -> Sequence[Any]:
        """The outputs of a region, whose inputs may lie in either place."""
        return list(network.on_host(inputs))

    def to_host(self, value: Any) -> Any:
        return value

    def results(self, values: Mapping[str, Any], names: Sequence[str], inputs: Sequence[str]) -> list[Any]:
        """The outputs for the caller. None shares memory with an input or with another output."""
        return [
            self._result(deepcopy(self.to_host(values[name])) if name in (*inputs, *names[:place]) else values[name])
            for place, name in enumerate(names)
        ]

    def _result(self, value: Any) -> Any:
        return value


class DeviceTransfers(Transfers):
    """For a call with tensors on a device. Only those that a host step reads leave it."""

    def run(self, network: Any, inputs: Sequence[Any]) -> Sequence[Any]:
        return list(network.on_device(list(map(self._to_device, inputs))))

    def _result(self, value: Any) -> Any:
        return self._to_device(value)

    def _to_device(self, value: Any) -> Any:
        """Strings and sequences stay on the host."""
        is_numeric = isinstance(value, np.ndarray) and value.dtype != object
        return self._upload(np.asarray(value, order="C")) if is_numeric else value

    def _upload(self, array: NDArray[Any]) -> Any:
        raise NotImplementedError


class QueueTransfers(DeviceTransfers):
    def __init__(self, first: Array) -> None:
        self._first = first

    def to_host(self, value: Any) -> Any:
        return arrays.on_host(value)

    def _upload(self, array: NDArray[Any]) -> Array:
        assert self._first.queue
        return to_device(self._first.queue, array, self._first.allocator)
