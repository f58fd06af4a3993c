"""Several devices in one run. Each of the cards here is really the CPU device."""

import dataclasses
import os
import threading
from collections import Counter
from functools import partial

import pytest

import autotune
from autotune.common.errors import DeviceError, InputError
from autotune.devices import Device, choose_devices, list_devices
from autotune.layers import parse_shape
from autotune.plans.outcome import Failure, Status
from autotune.runners.opencl.platforms import is_simulator
from autotune.store import Store
from autotune.tuning import LocalMeasurer, Settings
from autotune.tuning.benchmarker import Benchmarker
from autotune.tuning.measurer import Member
from autotune.tuning.multi_device import MultiDeviceTuner
from tests.support.processes import children_of, needs_proc, wait_until

pytestmark = pytest.mark.slow

LAYERS = [parse_shape("1,8,12,12,8,3,3"), parse_shape("1,8,12,12,8,1,1")]


@dataclasses.dataclass(frozen=True)
class Card(Device):
    slot: str

    instance_id = hardware = property(lambda self: self.slot)


@pytest.fixture
def tuner_for(cpu_device, db):
    """Takes a card's slot, whose letter is its model. Its measurers overlap their work as on a GPU."""

    def opened(card, timeouts):
        measurer = LocalMeasurer(card, timeouts, sharers=64)
        measurer.overlaps = True
        return measurer

    def tuner_for(*slots, **settings):
        facts = {slot: dataclasses.replace(cpu_device.facts, name=f"model {slot[0]}") for slot in slots}
        cards = [Card(cpu_device.index, cpu_device.handle, facts[slot], slot) for slot in slots]
        members = [Member(card, partial(opened, card)) for card in cards]
        return MultiDeviceTuner(LAYERS, members, db, Settings(algorithms=("cpu_direct",), **settings))

    return tuner_for


@pytest.fixture
def before_trial(monkeypatch):
    """Calls a function with the card's slot and the number of its trial. Gives the trials of each card."""
    trial, counts = Benchmarker._trial, Counter()

    def install(action):
        def watched(self, *arguments):
            counts[self._device.instance_id] += 1
            action(self._device.instance_id, counts[self._device.instance_id])
            return trial(self, *arguments)

        monkeypatch.setattr(Benchmarker, "_trial", watched)
        return counts

    return install


def test_all_devices_measure_at_once_and_identical_ones_share_the_work(tuner_for, before_trial, db):
    together = threading.Barrier(3, timeout=120)
    counts = before_trial(lambda slot, number: number == 1 and together.wait())
    tuning = tuner_for("a1", "b1", "a2", trials=3)
    tuning.run()
    assert (counts["a1"] + counts["a2"], counts["b1"]) == (6, 6)
    assert [(result.choice.algorithm.facts.name, result.layer, result.choice.trials) for result in tuning.results] == [
        (name, layer, 3) for name in ("model a", "model b") for layer in LAYERS
    ]
    store, facts = Store.existing(db), tuning.models[0].device.facts
    rounds = [(held.unit, len(held.times)) for layer in LAYERS for held in store.rounds(layer.problem, facts)]
    assert rounds == [("a1", 3), ("a2", 3)]
    assert store.device_at("a2") == facts


@pytest.mark.parametrize("fault", [DeviceError("it fell off the bus"), Failure(Status.INTERRUPTED, "no memory")])
def test_a_failing_card_leaves_its_work_to_its_twin(fault, tuner_for, before_trial, caplog):
    def fail(slot, number):
        if slot == "a1":
            raise fault

    counts = before_trial(fail)
    tuning = tuner_for("a1", "a2", trials=2)
    tuning.run()
    assert (tuning.failure, counts["a2"]) == (None, 4)
    assert [result.choice.trials for result in tuning.results] == [2, 2]
    assert caplog.text.count("Going on without a1") == 1


@needs_proc
def test_an_interrupt_stops_every_model_and_stores_no_interrupted_trial(tuner_for, db):
    def interrupt(progress):
        if progress.trials > 1:
            raise KeyboardInterrupt

    before = set(children_of(os.getpid())), threading.active_count()
    with pytest.raises(KeyboardInterrupt):
        tuner_for("a1", "b1", trials=5000).run(interrupt)
    wait_until(lambda: (set(children_of(os.getpid())), threading.active_count()) == before)
    store = Store.existing(db)
    assert {found.status for pair in store.searched() for found in store.measurements(*pair)} == {Status.OK}


def test_all_is_every_device_but_a_simulator_and_each_counts_once(device, monkeypatch):
    real = [found for found in list_devices() if not is_simulator(found.opencl)]
    assert choose_devices(["all"]) == choose_devices([0, "ALL", "0"]) == real
    assert choose_devices([device.index, device.facts.name]) == choose_devices([]) == [device]
    monkeypatch.setenv("AUTOTUNE_DEVICE", "all")
    assert choose_devices([]) == real


def test_the_library_takes_a_list_of_devices(device, db):
    for bad in ([], [device.index, 77], [device.index, None], [[0]]):
        with pytest.raises(InputError, match="device"):
            autotune.tune(LAYERS, device=bad, trials=1)
    assert not db.exists()
    (result,) = autotune.tune(LAYERS[:1], device=[device.index, str(device.index)], trials=1)
    assert (result["device"], result["trials"]) == (device.facts.name, 1)
