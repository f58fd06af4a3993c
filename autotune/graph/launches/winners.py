"""The sizings that tuning has found, which the cache keeps for each database and device."""

import json
from collections.abc import Mapping
from typing import NamedTuple

from autotune.runners import cache
from autotune.selection import Selector


class Winner(NamedTuple):
    """The fields of a `Sizing`, and the digest of the Plan with which it passed its check."""

    vector: int
    items: int
    digest: str


#: By the digest of the Plan that the rules give, which is the same for equal operations of any network.
Winners = Mapping[str, Winner]


def stored_winners(selector: Selector) -> Winners:
    stored = cache.get(_key(selector)) if selector.user else None
    return {digest: Winner(*fields) for digest, fields in json.loads(stored or "{}").items()}


def store_winners(selector: Selector, winners: Winners) -> None:
    cache.put(_key(selector), json.dumps({**stored_winners(selector), **winners}).encode())


def _key(selector: Selector) -> tuple[str, ...]:
    assert selector.user
    database, facts = str(selector.user.database.location), selector.device.facts
    return "sizings", database, facts.name, facts.driver, selector.launcher.name if selector.launcher else ""
