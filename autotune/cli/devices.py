"""`autotune devices`."""

from collections.abc import Sequence
from typing import Annotated

from typer import Option

from autotune.cli import options
from autotune.cli.output import print_json, print_table
from autotune.common.wording import size
from autotune.devices import Device, choose_device, list_devices
from autotune.runners.remote.links import is_address


def devices(
    device: Annotated[
        str | None,
        Option("--device", help="List the devices at adb:SERIAL or ssh:HOST, or show one of this machine's."),
    ] = None,
    json: options.Json = False,
) -> None:
    """List the OpenCL devices, and the features that each was found to have."""
    found = list_devices(device) if device is None or is_address(device) else [choose_device(device)]
    if not json:
        return _print_devices(found)
    print_json(list(map(_report, found)))


def _report(device: Device) -> dict[str, object]:
    keys = "name", "vendor", "driver", "profile", "compute_units", "memory_bytes", "features"
    return {"index": device.index, "platform": device.platform} | {key: getattr(device.facts, key) for key in keys}


def _print_devices(devices: Sequence[Device]) -> None:
    headers = ">device", "name", "platform", "driver", "class", ">compute units", ">memory", "features"
    rows = []
    for device in devices:
        facts, number = device.facts, device.instance_id if device.remote else device.index
        capacity = facts.compute_units, size(facts.memory_bytes), " ".join(facts.features) or None
        rows.append((number, facts.name, device.platform, facts.driver, facts.profile, *capacity))
    print_table(headers, rows)
