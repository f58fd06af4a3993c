"""The process that builds and checks a network's kernels while its caller goes on. jobs.py is the other end.

Its only result is what it leaves in the cache on disk. It ends with its parent, as a worker does.
"""

import os
from dataclasses import replace

from autotune.devices import choose_device
from autotune.runners.workers.process import connect
from autotune.runtime.choosing import Request
from autotune.runtime.jobs import Job
from autotune.runtime.placement import Placement
from autotune.selection import Selector
from autotune.selection.batches import Batch

#: Each takes some of a GPU's memory from the caller.
WORKERS = 2
LOWEST_PRIORITY = 19


def work(job: Job) -> None:
    card = Placement(job.device).card() if job.through_cuda else None
    request = Request(choose_device(job.device), job.limits, job.db, exact=False)

    def check_all(selector: Selector) -> None:
        batch = Batch(selector, job.problems, dynamic_shape=job.dynamic_shape)
        with batch.building(WORKERS) as builds:
            batch.check(batch.propose((), builds), job.generated, lambda done: None, builds)

    replace(request, launcher=card.launcher if card else None).with_selector(check_all)


if __name__ == "__main__":
    try:
        if hasattr(os, "nice"):
            os.nice(LOWEST_PRIORITY)
        jobs, _open_until_done = connect()
        work(jobs.get())
    finally:
        os._exit(0)  # An orderly exit would abort on the thread that reads the calls.
