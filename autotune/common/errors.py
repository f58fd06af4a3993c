"""The errors that users see. Each message is one line that names the cause and the remedy."""

import difflib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager


class AutotuneError(Exception):
    """The base of every error that this package raises."""


class InputError(AutotuneError, ValueError):
    """An argument or a file is wrong."""


class DeviceError(AutotuneError):
    """There is no OpenCL device, or it failed."""


class StoreError(AutotuneError):
    """A database cannot be read or written."""


class NotTunedError(AutotuneError):
    """An exact result was asked for, and the problem was neither tuned nor shipped."""


class MissingExtraError(AutotuneError, ImportError):
    """An optional dependency is not installed."""


@contextmanager
def extra(name: str) -> Iterator[None]:
    """Wraps the import of an optional dependency, to name the extra that installs it if it is missing."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise MissingExtraError(
            f"this needs {error.name}; install the {name} extra (pip install 'opencl-autotune[{name}]')"
        ) from None


def unknown(kind: str, name: object, known: Iterable[str]) -> InputError:
    """The error for a name that is not among `known`, with the nearest one that is."""
    names = list(known)
    nearest = difflib.get_close_matches(str(name), names, n=1)
    advice = f"did you mean {nearest[0]!r}?" if nearest else f"use one of {', '.join(names):.1000}"
    return InputError(f"unknown {kind} {name!r:.60}; {advice}")
