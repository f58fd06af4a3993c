"""Stands in for a device that is not attached, from what a database knows about it."""

import logging

from autotune.common import paths
from autotune.common.errors import DeviceError, InputError
from autotune.common.wording import some_of
from autotune.devices import Device, choose_device
from autotune.devices.device import remote_instance_id
from autotune.devices.discovery import device_text, is_part_of, name_part
from autotune.plans.facts import Facts
from autotune.runners.remote.links import Link, Unreachable, is_address
from autotune.store import Store

log = logging.getLogger("autotune")


def attached_or_recorded(wanted: int | str | None, db: paths.Location) -> Device:
    """The device itself if it answers, or else the one last tuned at that address or with that name."""
    text = device_text(wanted)
    try:
        return choose_device(text)
    except (DeviceError, InputError) as error:
        facts = None
        if is_address(text):
            facts = _at(text, db) if isinstance(error, Unreachable) else None
        elif part := name_part(text):
            stored = _stored_devices(db)
            if not (facts := next((one for one in stored if is_part_of(part, one.name)), None)):
                names = list(dict.fromkeys(one.name for one in stored))
                raise type(error)(f"{error}. Results are stored for {some_of(names)}") from None
        if facts is None:
            raise
    log.warning("%s is not attached; using the results for %s, driver %s", text, facts.name, facts.driver)
    return Device(None, None, facts)


def _at(address: str, db: paths.Location) -> Facts | None:
    (link, number), store = Link.parse(address), Store.existing(db)
    return store.device_at(remote_instance_id(link, number or 0)) if store else None


def _stored_devices(db: paths.Location) -> list[Facts]:
    """The devices in the user's database, and then in the shipped results."""
    stores = filter(None, map(Store.existing, (db, paths.packaged("results.db"))))
    return [facts for store in stores for facts in store.devices()]
