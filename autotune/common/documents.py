"""Reads the YAML files that users write, within limits."""

import difflib
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import yaml

from autotune.common.errors import InputError, unknown

MAX_BYTES = 4 * 2**20
MAX_NESTING = 20
#: Limits on a document once its aliases are expanded.
MAX_VALUES = 500_000
MAX_CHARACTERS = 32 * 2**20
TOO_DEEP = f"it is nested more than {MAX_NESTING} deep; flatten it"


class _Loader(getattr(yaml, "CBaseLoader", yaml.BaseLoader)):  # type: ignore[misc]
    """A YAML loader that keeps every scalar as text. YAML would read `0x3` as 3, `010` as 8 and `no` as false."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[str, Any]:
        own: dict[str, Any] = {}
        merged: dict[str, Any] = {}
        for key_node, value_node in node.value:
            key, value = self.construct_object(key_node, True), self.construct_object(value_node, True)
            with context(f"line {key_node.start_mark.line + 1}"):
                if not isinstance(key, str):
                    raise InputError("a key must be a plain word")
                if key in own:
                    name = name_in((first.value, second.value) for first, second in node.value)
                    owner = f" in {name!r:.60}" if name else ""
                    raise InputError(f"the key {key!r:.60} appears twice{owner}; remove one")
                if key == "<<":
                    for source in value if isinstance(value, list) else [value]:
                        merged = mapping(source) | merged
                else:
                    own[key] = value
        return merged | own


def name_in(pairs: Iterable[tuple[object, object]]) -> str:
    """The text under the key `name` among a mapping's pairs, or an empty string."""
    return next((value for key, value in pairs if str(key).lower() == "name" and isinstance(value, str)), "")


def read(path: Path) -> Any:
    return parse(contents(path))


def contents(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise InputError(f"cannot read it ({error.strerror}); check the path") from None
    if len(data) > MAX_BYTES:
        raise InputError(f"the file is larger than {MAX_BYTES // 2**20} MiB; split it")
    return data


def parse(data: bytes, top_keys: Collection[str] = ()) -> Any:
    """A document as lists, dicts and strings. With `top_keys`, other top-level keys that hold anchors are dropped."""
    try:
        _check_size(data)
        document = yaml.load(data, _Loader)
    except RecursionError:
        raise InputError(TOO_DEEP) from None
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line if error.problem_mark else 0
        # Quoted with the line before it, where an unseen tab or no-break space then shows.
        near = b"\n".join(data.splitlines()[max(line - 1, 0) : line + 1]).decode(errors="replace")
        raise InputError(f"line {line + 1}: not valid YAML ({error.problem}) near {near!r:.160}") from None
    except yaml.YAMLError:
        raise InputError("it is not YAML text; save it as UTF-8") from None
    if is_too_deep(document):  # Aliases can nest it more deeply than its text is.
        raise InputError(TOO_DEEP)
    if top_keys and isinstance(document, dict) and any(key.lower() not in top_keys for key in document):
        for key, used in _anchor_holders(data).items():
            # With anchors that nothing uses, a key such as `default` is more likely a misspelling.
            if key.lower() not in top_keys and (used or not difflib.get_close_matches(key.lower(), top_keys)):
                document.pop(key, None)
    return document


def is_too_deep(value: object, levels: int = MAX_NESTING) -> bool:
    if not isinstance(value, list | dict):
        return False
    items = value.values() if isinstance(value, dict) else value
    return levels == 0 or any(is_too_deep(item, levels - 1) for item in items)


def _check_size(data: bytes) -> None:
    """Counts values and characters as aliases would expand them, without expanding anything."""
    values = characters = 0
    sizes: dict[str | None, tuple[int, int]] = {}
    open_collections: list[tuple[str | None, int, int]] = []
    for event in yaml.parse(data, _Loader):
        added = 1, 0
        if isinstance(event, yaml.CollectionStartEvent):
            open_collections.append((event.anchor, values, characters))
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, values_before, characters_before = open_collections.pop()
            sizes[anchor] = values - values_before, characters - characters_before
        elif isinstance(event, yaml.ScalarEvent):
            added = sizes[event.anchor] = 1, len(event.value)
        elif isinstance(event, yaml.AliasEvent):
            added = sizes.get(event.anchor, added)
        values, characters = values + added[0], characters + added[1]
        if len(open_collections) > MAX_NESTING:
            raise InputError(TOO_DEEP)
        if values > MAX_VALUES:
            raise InputError(f"it expands to more than {MAX_VALUES} values; use fewer aliases")
        if characters > MAX_CHARACTERS:
            raise InputError(f"it expands to more than {MAX_CHARACTERS // 2**20} MiB of text; use fewer aliases")


def _anchor_holders(data: bytes) -> dict[str, bool]:
    """The top-level keys whose values define anchors, and for each whether an alias refers to one of those."""
    holders: dict[str, bool] = {}
    holder_of: dict[str | None, str] = {}
    key, depth, at_key = "", 0, False
    for event in yaml.parse(data, _Loader):
        if depth == 1 and isinstance(event, yaml.NodeEvent):  # Keys and values alternate.
            at_key = not at_key
            key = getattr(event, "value", "") if at_key else key
        if isinstance(event, yaml.AliasEvent):
            holders[holder_of.get(event.anchor, "")] = True
        elif depth and isinstance(event, yaml.NodeEvent) and event.anchor:
            holder_of[event.anchor] = key
            holders.setdefault(key, False)
        depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
    return holders


def mapping(value: object, known: tuple[str, ...] | None = None) -> dict[str, Any]:
    """Returns `value` after checking that it is a dict, and that its keys are all `known`."""
    if not isinstance(value, dict):
        raise InputError(f"expected keys with values, not {value!r:.60}")
    for key in value:
        if known is not None and key not in known:
            raise unknown("key", key, known)
    return value


@contextmanager
def context(place: object) -> Iterator[None]:
    """Puts `place` in front of any `InputError` raised inside."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{place}: {error}") from None
