"""Messages and progress bars, on standard error."""

import re
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

from autotune.common import interrupts
from autotune.common.wording import printable

PATIENCE_SECONDS, LOG_SECONDS = 2, 30

#: Takes the share that is done, and a remark.
Update = Callable[[float, str], None]


def note(message: str) -> None:
    """Prints a message with any password struck out, since a URL typed in the wrong place comes back in one."""
    message = re.sub(r"(:/+[^\s:/@]*:)\S*(?=@)|(password=)[^\s&]*", r"\1\2***", message)
    print(printable(message), file=sys.stderr, flush=True)


@contextmanager
def progress_bar(delay: float = 0, *, in_logs: bool = True) -> Iterator[Update]:
    """Shows nothing for the first `delay` seconds.

    In a log, the bar is a line for each tenth, and one for each `LOG_SECONDS` without that.
    """
    started, shown = time.monotonic(), list[Update]()
    with ExitStack() as stack:

        def update(done: float, remark: str) -> None:
            interrupts.raise_lost()
            if not shown and time.monotonic() >= started + delay:
                shown.append(stack.enter_context(_shown(started, in_logs)))
            for show in shown:
                show(done, remark)

        update(0, "starting")
        yield update


@contextmanager
def progress_if_slow(remark: str, *, in_logs: bool = True) -> Iterator[Callable[[float], None]]:
    """A bar for a step that is usually quick."""
    with progress_bar(PATIENCE_SECONDS, in_logs=in_logs) as update:
        yield lambda done: update(done, remark)


@contextmanager
def _shown(started: float, in_logs: bool) -> Iterator[Update]:
    from rich import console, progress  # A library call that is quick never needs these.

    errors, tenths, logged = console.Console(stderr=True), 0, started
    remarks = progress.TextColumn("{task.description}", markup=False)
    columns = (progress.BarColumn(), progress.TaskProgressColumn(), progress.TimeElapsedColumn(), remarks)
    hidden = not errors.is_terminal
    with progress.Progress(*columns, console=errors, transient=True, disable=hidden, redirect_stdout=False) as bar:
        task = bar.add_task("", total=1)
        bar.tasks[0].start_time = started

        def show(done: float, remark: str) -> None:
            nonlocal tenths, logged
            bar.update(task, completed=done, description=printable(remark))
            if hidden and in_logs and (int(10 * done) > tenths or time.monotonic() > logged + LOG_SECONDS):
                tenths, logged = int(10 * done), time.monotonic()
                note(f"[{'#' * tenths:10}] {done:4.0%}  {remark}")

        yield show
