"""Processes that write to one database. They are forked from this one, so that each starts at once.

python -m tests.support.writers race|kill DATABASE
"""

import os
import random
import signal
import sys
import time
import traceback

import alembic.command  # noqa: F401 (or each writer would import it for itself)

from autotune.common import paths
from autotune.store import Store
from tests.store.test_store import GPU, PROBLEM, trial

RACERS, TRIALS, KILLS = 8, 10, 50


def fork_writer(location, count):
    """It prints each trial's id once that is stored."""
    if pid := os.fork():
        return pid
    try:
        store = Store.create(location)
        for _ in range(count):
            stored = trial(os.urandom(8).hex(), 1 + os.urandom(1)[0], reason="padding " * 200)
            store.add(PROBLEM, GPU, [stored])
            os.write(1, f"{stored.id}\n".encode())
    except BaseException:
        traceback.print_exc()
        os._exit(1)
    os._exit(0)


def race(location):
    """Meanwhile this process reads, and must see whole transactions only."""
    writers, seen = [fork_writer(location, TRIALS) for _ in range(RACERS)], [0]
    while writers:
        if store := Store.existing(location):
            seen.append(store.trials(PROBLEM, GPU))
            assert seen[-1] >= seen[-2]
            assert store.winners(PROBLEM, GPU) or not seen[-1]
        pid, status = os.waitpid(-1, os.WNOHANG)
        assert status == 0
        writers = [other for other in writers if other != pid]
    assert any(0 < count < RACERS * TRIALS for count in seen), "no reader was served meanwhile"


def kill(location):
    """The first few die while they create the database."""
    rng = random.Random(0)
    for number in range(KILLS):
        pid = fork_writer(location, 10**6)
        time.sleep(rng.uniform(0, min(0.02 * (number + 1), 0.2)))
        os.kill(pid, signal.SIGKILL)
        assert os.waitpid(pid, 0)[1] == signal.SIGKILL
        if store := Store.existing(location):
            store.database.check()
            fastest = min((found.time_us for found in store.measurements(PROBLEM, GPU)), default=None)
            assert next((winner.time_us for winner in store.winners(PROBLEM, GPU)), None) == fastest


if __name__ == "__main__":
    {"race": race, "kill": kill}[sys.argv[1]](paths.database(sys.argv[2]))
