"""Keeps Ctrl-C from being lost.

Python raises `KeyboardInterrupt` in whatever code is running. If that is a weak reference's callback or a `__del__`,
of which SQLAlchemy has many, the exception is only printed, and the program goes on.
"""

import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

_lost = threading.Event()


@contextmanager
def catching_lost() -> Iterator[None]:
    """Notes an interrupt that Python drops inside the block, and raises it at the next `raise_lost` or at the end."""
    if threading.current_thread() is not threading.main_thread():  # Only that one is ever interrupted.
        yield
        return
    previous = sys.unraisablehook

    def note(dropped: "sys.UnraisableHookArgs") -> None:
        if issubclass(dropped.exc_type, KeyboardInterrupt):
            _lost.set()
        else:
            previous(dropped)

    sys.unraisablehook = note
    try:
        yield
        raise_lost()
    finally:
        sys.unraisablehook = previous
        _lost.clear()


def raise_lost() -> None:
    """Raises the interrupt that Python dropped, if any. Long loops call this wherever they report their progress."""
    if _lost.is_set() and threading.current_thread() is threading.main_thread():
        _lost.clear()
        raise KeyboardInterrupt
