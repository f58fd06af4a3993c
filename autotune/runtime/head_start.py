"""Shortens a network's first use, whose slow beginnings would otherwise follow one another.

a thread      probes the device ───────────────┐
the workers   load Python ─────────────────────┴─► open the device ─► build
the caller    reads the shipped results ─► traces or reads the network ─► selects ─► checks
"""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress

import pyopencl as cl

from autotune.algorithms import packaged_spaces
from autotune.common import paths
from autotune.common.errors import AutotuneError
from autotune.common.threads import submit
from autotune.devices import Device, device_of
from autotune.devices.building import early_workers
from autotune.devices.device import reported_facts
from autotune.devices.discovery import device_text, find_here
from autotune.runners import cache
from autotune.runners.opencl.platforms import opencl_devices
from autotune.runners.remote.links import is_address
from autotune.runtime import forks
from autotune.selection import shipped
from autotune.selection.batches import PROGRAMS_FOR_A_LAYER
from autotune.selection.snapshot import Snapshot


@contextmanager
def head_start(layers: Sequence[object], wanted: int | str | None, ordinal: int | None) -> Iterator[None]:
    """Surrounds the planning of a network. It does nothing if one with these convolutions was built before.

    `layers` has a rough description of each. `wanted` is the `device` argument, and `ordinal` the tensors' CUDA card.
    """
    found = _unprobed(wanted, ordinal)
    key = "network", repr(found and (found.name, found.driver_version)), repr(layers)
    if not found or cache.has(key, paths.build_cache()):
        yield
        return
    device = Device(opencl_devices().index(found), found, reported_facts(found))
    probing = submit(thread := ThreadPoolExecutor(1), device_of, found)
    thread.shutdown(wait=False)
    with early_workers(device, PROGRAMS_FOR_A_LAYER * len(layers), probing):
        with suppress(AutotuneError):  # The selection meets it again.
            packaged_spaces(device.facts.profile)
            file = paths.packaged("results.db")
            if shipped.may_have(file, device.facts, or_similar=True) and (results := shipped.opened(file)):
                _ = (snapshot := Snapshot.of(results)).variants, snapshot.searched
        yield
    cache.put(key, b"", paths.build_cache())


def _unprobed(wanted: int | str | None, ordinal: int | None) -> cl.Device | None:
    """The device of this machine that will serve. If there is none, the caller's own search for it says why."""
    with suppress(AutotuneError):
        if forks.after_start or is_address(text := device_text(wanted)):
            return None
        if wanted is not None or ordinal is None:
            return find_here(text)
        from autotune.runners.cuda.gpu import ordinal_of  # Only CUDA tensors need the cuda extra.

        return next((one for one in opencl_devices() if ordinal_of(one) == ordinal), None)
    return None
