"""The worker process: a LocalRunner that takes pickled calls on standard input. runner.py is the other end."""

import os
import pickle
import queue
import sys
import threading
import traceback
from typing import Any, BinaryIO

import pyopencl as cl

from autotune.plans.outcome import Failure
from autotune.runners.opencl.platforms import opencl_devices
from autotune.runners.opencl.runner import LocalRunner


def listen(stream: BinaryIO, calls: "queue.SimpleQueue[Any]") -> None:
    """Queues the parent's calls. Exits when the parent closes the pipe or dies, even while a kernel or build hangs."""
    try:
        while True:
            calls.put(pickle.load(stream))
    finally:
        os._exit(0)


def connect() -> tuple["queue.SimpleQueue[Any]", BinaryIO]:
    """The parent's calls as they come, and the stream for the replies."""
    # Drivers and kernels print to standard output, so that goes to standard error and the replies use a duplicate.
    replies = os.fdopen(os.dup(sys.stdout.fileno()), "wb")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    # On Windows a DLL that loads may query standard input, and would wait there behind our read. So that moves too.
    requests = os.fdopen(os.dup(sys.stdin.fileno()), "rb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), sys.stdin.fileno())
    calls: queue.SimpleQueue[Any] = queue.SimpleQueue()
    threading.Thread(target=listen, args=(requests, calls), daemon=True).start()
    return calls, replies


def main(device_index: int) -> None:
    calls, replies = connect()
    calls.get()  # The first call is to open the device.
    device = opencl_devices()[device_index]
    runner = LocalRunner(cl.Context([device]), device)
    reply: object = None  # The first reply tells the parent that the device is open.
    while True:
        pickle.dump(reply, replies)
        replies.flush()
        method, arguments, keywords, runner.wall_clock = calls.get()
        try:
            reply = getattr(runner, method)(*arguments, **keywords)
        except Failure as failure:
            reply = failure


if __name__ == "__main__":
    try:
        main(int(sys.argv[1]))
    except Exception:
        traceback.print_exc()
        os._exit(1)  # An orderly exit would abort on the thread that reads the calls.
