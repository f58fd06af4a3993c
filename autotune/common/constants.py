"""Remembers what was worked out from an array that never changes. Each size of a model asks again of its weights."""

import weakref
from collections.abc import Callable, Hashable
from typing import Any, TypeVar

import numpy as np
import xxhash
from numpy.typing import NDArray

Answer = TypeVar("Answer")

#: By the identity of the array that holds the memory, for as long as that lives.
_answers: dict[int, dict[Hashable, Any]] = {}


def once(function: Callable[..., Answer], constant: NDArray[Any], *arguments: Hashable) -> Answer:
    """`function(constant, *arguments)`, computed once for all equal views of the same memory.

    The answer must not refer to that memory, which could then never be freed.
    """
    owner = constant
    while isinstance(owner.base, np.ndarray):
        owner = owner.base
    if (answers := _answers.get(id(owner))) is None:
        answers = _answers[id(owner)] = {}
        weakref.finalize(owner, _answers.pop, id(owner), None).atexit = False
    key = function, constant.ctypes.data, constant.shape, constant.strides, constant.dtype, arguments
    if key not in answers:
        answers[key] = function(constant, *arguments)
    return answers[key]  # type: ignore[no-any-return]


def digest_of(constant: NDArray[Any]) -> bytes:
    """A hash of its elements' bytes, in C's order."""
    return once(_digest, constant)


def _digest(array: NDArray[Any]) -> bytes:
    return xxhash.xxh3_128_digest(np.ascontiguousarray(array).view(np.uint8).data)
