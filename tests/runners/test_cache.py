import os

import pyopencl as cl
import pytest

from autotune.algorithms import sources
from autotune.common import paths
from autotune.runners import cache
from autotune.runners.opencl import programs


@pytest.fixture(autouse=True)
def entries(tmp_path, monkeypatch):
    monkeypatch.setenv("AUTOTUNE_CACHE", str(tmp_path / "cache"))
    monkeypatch.delenv("AUTOTUNE_BUILD_CACHE")
    return lambda: list((paths.cache() / "entries").iterdir())


def test_the_cache_is_bounded_and_keeps_what_is_used(entries, monkeypatch):
    monkeypatch.setattr(cache, "MAX_BYTES", 100_000)
    cache.put(("used",), b"x" * 10_000)
    for number in range(30):
        for entry in entries():  # File times are too coarse to tell these steps apart.
            os.utime(entry, (0, entry.stat().st_mtime - 1))
        assert cache.get(("used",))
        cache.put((str(number),), b"y" * 10_000)
    assert sum(entry.stat().st_size for entry in entries()) <= 100_000
    assert cache.get(("0",)) is None


def test_a_damaged_binary_is_built_again(entries, context, device):
    program, build = sources.program("device/spin.cl", {}), programs.build.__wrapped__
    build(context, device.opencl, program)
    (entry,) = entries()
    damaged = entry.read_bytes()[:-100]
    entry.write_bytes(damaged)
    assert cl.Kernel(build(context, device.opencl, program), "spin").num_args == 2
    assert entry.read_bytes() != damaged


def test_an_intact_entry_that_the_driver_refuses_is_built_again(context, device, monkeypatch):
    monkeypatch.setattr(cache, "get", lambda key, folder: b"another driver's binary")
    built = programs.build.__wrapped__(context, device.opencl, sources.program("device/spin.cl", {}))
    assert cl.Kernel(built, "spin").num_args == 2


def test_a_full_disk_keeps_no_part_of_an_entry(entries):
    resource = pytest.importorskip("resource")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1000, limits[1]))
    try:
        cache.put(("key",), b"x" * 100_000)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert entries() == []


def test_a_cache_that_cannot_be_written_only_costs_time(tmp_path):
    (tmp_path / "cache").write_text("a file in the way")
    cache.put(("key",), b"value")
    assert cache.get(("key",)) is None
