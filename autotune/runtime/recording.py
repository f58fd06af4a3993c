"""Notes the untuned shapes that a program uses, as a layers file."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import yaml

from autotune.common.errors import InputError
from autotune.layers import Layer
from autotune.layers.files import MAX_LAYERS
from autotune.layers.native import spelled_out
from autotune.problems.convolution import Problem
from autotune.selection import Choice

#: The problems seen by each `record` block that is open, in any thread.
open_records: dict[object, dict[Problem, None]] = {}


def note(choice: Choice) -> None:
    if choice.source not in ("tuned", "shipped"):
        for seen in list(open_records.values()):
            if len(seen) < MAX_LAYERS:
                seen[choice.algorithm.problem.whole] = None


def note_steps(steps: Iterable[Any]) -> None:
    """Notes the kernels of a network's steps. It costs nothing while no block is open."""
    for step in steps if open_records else ():
        if step.choice:
            note(step.choice)


@contextmanager
def record(path: str | os.PathLike[str]) -> Iterator[None]:
    """Writes the untuned shapes used inside the block to a layers file, even if the block raises."""
    file, key = Path(path).absolute(), object()
    try:
        file.open("a").close()  # A bad path should not come to light only after the program's work.
    except OSError as error:
        raise InputError(f"cannot write {file}: {error.strerror}; choose another file") from None
    open_records[key] = {}
    try:
        yield
    finally:
        file.write_text(_layers_file(list(open_records.pop(key))), encoding="utf-8")


def _layers_file(problems: list[Problem]) -> str:
    layers = [
        spelled_out(Layer(f"seen{number}_{problem.precision}_{problem.layout}", problem))
        for number, problem in enumerate(problems, start=1)
    ]
    return yaml.safe_dump({"layers": layers}, sort_keys=False, default_flow_style=None)
