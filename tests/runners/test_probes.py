"""Probes that crash or hang run on a CPU device only."""

import dataclasses
import struct
import uuid

import pytest

from autotune.algorithms.probe import Probe
from autotune.devices.probing import probed
from autotune.plans.outcome import Failure, Status
from autotune.plans.plan import Buffer, Launch, Plan, Program, Role
from autotune.runners.base import Timeouts
from autotune.runners.workers.runner import IsolatedRunner

pytestmark = pytest.mark.slow


def probe(name, body):
    source = f"kernel void probe(volatile global int* found) {{ {body} }}"
    launch = Launch(Program(f"#define UNIQUE_{uuid.uuid4().hex}\n", source), "probe", (1,), (1,), ("found",))
    return Probe(name, Plan((Buffer("found", Role.OUTPUT, 4),), (), (launch,)), struct.pack("<i", 7))


@pytest.fixture
def find(cpu_device):
    def worker(timeouts):
        find.workers += 1
        return IsolatedRunner(cpu_device.index, Timeouts(run=3))

    def find(*probes, **changes):
        return probed(dataclasses.replace(cpu_device.facts, **changes), worker, probes).features

    find.workers = 0
    return find


def test_a_probe_that_fails_in_any_way_only_lacks_its_feature_and_is_remembered(find):
    bodies = {
        "first": "*found = 7;",
        "wrong": "*found = 8;",
        "does not build": "not OpenCL;",
        "crashes": "found[1L << 44] = *found = 7;",
        "hangs": "for (;;) *found = 7;",
        "last": "*found = 3 + 4;",
    }
    probes = [probe(*item) for item in bodies.items()]
    assert find(*probes) == find(*probes) == ("first", "last")
    assert find.workers == 1
    assert find(probes[0], driver="another") == ("first",)
    assert find.workers == 2


def test_a_probe_that_is_not_worth_trying_starts_no_worker(find):
    assert find(dataclasses.replace(probe("a", "*found = 7;"), worth_trying=lambda facts: False)) == ()
    assert find.workers == 0


def test_a_probe_is_worth_trying_or_not_by_those_before_it(find):
    probes = [dataclasses.replace(probe(name, "*found = 7;"), worth_trying=lambda f: not f.features) for name in "ab"]
    assert find(*probes) == ("a",)


def test_an_interrupted_probe_is_not_remembered(find, monkeypatch):
    def interrupted(*arguments):
        raise Failure(Status.INTERRUPTED, "out of memory")

    good = probe("good", "*found = 7;")
    with monkeypatch.context() as patch:
        patch.setattr(IsolatedRunner, "allocate", interrupted)
        assert find(good) == ()
    assert find(good) == ("good",)


def test_half_arithmetic_is_found_where_it_is_advertised(device):
    if "cl_khr_fp16" not in device.opencl.extensions or "Oclgrind" in device.facts.name:
        pytest.skip("the device does not advertise half arithmetic")
    assert "half" in device.facts.features


@pytest.mark.parametrize(("status", "limit"), [(Status.INVALID, 32), (Status.TIMED_OUT, 1024)])
def test_only_a_refused_launch_lowers_the_limit_on_work_groups(status, limit, cpu_device):
    class Narrow(IsolatedRunner):
        def load(self, name, plan, *others):
            if plan.launches[0].items[0] > 32:
                raise Failure(status, "not with so many")
            super().load(name, plan, *others)

    facts = dataclasses.replace(cpu_device.facts, driver=uuid.uuid4().hex, max_work_items=1024)
    assert probed(facts, lambda timeouts: Narrow(cpu_device.index, timeouts), ()).max_work_items == limit
