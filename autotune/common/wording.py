"""Names and figures as people read them, in the terminal and in reports."""

from collections.abc import Mapping, Sequence

#: A list of names in a message is cut after about this many characters.
MAX_LISTED = 100


def printable(text: str) -> str:
    """Escapes control characters, so that a name from a user's file cannot send commands to the terminal."""
    return "".join(character if character.isprintable() else repr(character)[1:-1] for character in text)


def some_of(names: Sequence[str]) -> str:
    """Lists the first names and counts the rest, as in `conv1, conv2 and 48 more`."""
    shown = [name if len(name) <= MAX_LISTED else f"{name[:MAX_LISTED]}..." for name in names[:MAX_LISTED]]
    while len(shown) > 1 and len(", ".join(shown)) > MAX_LISTED:
        shown.pop()
    return ", ".join(shown) + (f" and {len(names) - len(shown)} more" if len(names) > len(shown) else "")


def duration(microseconds: float | None) -> str | None:
    if microseconds is None:
        return None
    return f"{microseconds:.1f} us" if microseconds < 1000 else f"{microseconds / 1000:.2f} ms"


def size(count: float) -> str:
    for unit in ("B", "KiB", "MiB"):
        if count < 1024:
            return f"{count:.0f} {unit}"
        count /= 1024
    return f"{count:.1f} GiB"


def relative_error(error: float | None) -> str | None:
    return None if error is None else f"{error:.1e}"


def settings(config: Mapping[str, object]) -> str:
    return " ".join(f"{key}={str(value).lower()}" for key, value in config.items())


def rate(value: float, unit: str) -> str:
    """Formats a rate with an SI prefix, as in `65.5 TFLOP/s`."""
    value = float(f"{value:.3g}")
    power = sum(value >= 1000**step for step in range(1, 6))
    return f"{value / 1000**power:.3g} {' kMGTP'[power].strip()}{unit}".strip()
