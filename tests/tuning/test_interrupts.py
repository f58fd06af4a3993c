"""Ctrl-C that arrives while Python runs a finalizer, where an exception is only printed."""

import signal
import sys

import pytest

import autotune
from autotune.common import interrupts
from autotune.store import Store
from tests.helpers import shape
from tests.support.commands import cli

pytestmark = pytest.mark.slow

SHAPE = "1,8,8,8,8,1,1"


class InterruptedFinalizer:
    def __del__(self):
        signal.raise_signal(signal.SIGINT)


@pytest.mark.parametrize("caller", ["command", "library"])
def test_a_run_stops_and_keeps_its_trial(caller, db, device, monkeypatch):
    add = Store.add

    def interrupted_add(*arguments, **options):
        add(*arguments, **options)
        InterruptedFinalizer()

    monkeypatch.setattr(Store, "add", interrupted_add)
    if caller == "command":
        status, _, errors = cli("run", "--shape", SHAPE, "--trials", 8)
        assert (status, "Interrupted." in errors) == (130, True)
    else:
        with pytest.raises(KeyboardInterrupt):
            autotune.tune(SHAPE, trials=8)
    assert 1 <= len(Store.existing(db).measurements(shape(SHAPE), device.facts)) <= 2


def test_it_is_raised_at_the_end_at_the_latest_and_other_errors_are_still_reported(monkeypatch):
    class Faulty:
        def __del__(self):
            raise OSError

    reported = []
    monkeypatch.setattr(sys, "unraisablehook", reported.append)
    with pytest.raises(KeyboardInterrupt), interrupts.catching_lost():
        [Faulty(), InterruptedFinalizer()].clear()
    assert ([one.exc_type for one in reported], sys.unraisablehook) == ([OSError], reported.append)
