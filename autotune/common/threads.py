"""Thread pools that also serve a thread which outlives the main one."""

import os
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

Result = TypeVar("Result")


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def submit(pool: ThreadPoolExecutor, function: Callable[..., Result], *arguments: Any) -> Future[Result]:
    """Calls the function in the pool. Once the main thread has ended, pools refuse work, so it is called here."""
    try:
        return pool.submit(function, *arguments)
    except RuntimeError:
        (done := Future[Result]()).set_result(function(*arguments))
        return done
