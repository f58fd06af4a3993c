"""Notes what a decision reads from modules, and later tells in one pass whether it would read the same again."""

import weakref
from collections.abc import Callable
from functools import partial
from operator import call
from typing import Any, TypeVar

from torch import Tensor, nn

Answer = TypeVar("Answer")


class Guard:
    """It keeps no module alive, and no tensor that has been replaced."""

    def __init__(self, on_freed: Callable[[], object]) -> None:
        """`on_freed` is called when a module that it has read is freed, after which the guard must be dropped."""
        self._on_freed = on_freed
        self._dicts: list[dict[str, Any]] = []
        self._keys: list[str] = []
        self._ids: list[int] = []
        self._questions: list[Callable[[], object]] = []
        self._answers: list[object] = []
        #: So that no other object takes one of the ids. Tensors are left out, and need a check of their own.
        self._kept_alive: list[object] = []

    def get(self, entries: dict[str, Any], key: str) -> Any:
        """The entry, or None. It must stay the very same object."""
        value = entries.get(key)
        self._dicts.append(entries)
        self._keys.append(key)
        self._ids.append(id(value))
        if not isinstance(value, Tensor):
            self._kept_alive.append(value)
        return value

    def ask(self, function: Callable[..., Answer], *arguments: object) -> Answer:
        """The function's result, which must stay equal."""
        answer = function(*arguments)
        self._questions.append(partial(function, *arguments))
        self._answers.append(answer)
        return answer

    def class_of(self, module: nn.Module) -> type[Any]:
        """It must be asked of each module before that is read."""
        on_freed = self._on_freed
        kind: type[Any] = self.ask(getattr, weakref.proxy(module, lambda _: on_freed()), "__class__")
        return kind

    def position(self, value: object) -> int:
        """Where something that `get` has returned lies in the result of `check`."""
        return self._ids.index(id(value))

    def check(self) -> list[Any] | None:
        """All that `get` has returned, or None if anything has changed."""
        values = [*map(dict.get, self._dicts, self._keys)]
        holds = [*map(id, values)] == self._ids and [*map(call, self._questions)] == self._answers
        return values if holds else None
