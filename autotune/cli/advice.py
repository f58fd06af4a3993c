"""What a run tells its user at the end: which trials were set aside, and what to run next."""

import shlex
import shutil
import sys
from collections.abc import Mapping

from autotune.cli.output import note
from autotune.plans.outcome import Status
from autotune.tuning.progress import Progress

#: The options whose names differ from their parameters'.
FLAGS = {"file": "layers", "shapes": "shape", "input_shapes": "input-shape"}


def note_setbacks(progress: Progress) -> None:
    if setbacks := ", ".join(progress.setbacks):
        note(f"Of {progress.trials} trials, these were set aside and will never be used: {setbacks}.")
    if progress.statuses[Status.INEXACT]:
        note("An inexact candidate is not faulty. Its roundings add up to more than the error budget allows.")


def note_next_steps(same: Mapping[str, object], where: Mapping[str, object]) -> None:
    """Prints commands to paste. `same` has the run's options that all take, and `where` those that pick its device."""
    if same["model"]:
        steps = {
            "Compare it with ONNX Runtime": _command("bench", {**same, **where}),
            "Draw where its time goes, and what tuning gained": _command("report", {**same, **where}),
        }
    else:
        note("The gain is over autotune's own untuned kernel, and not over another library.")
        steps = {
            "Time the layers in the network's order": _command("bench", {**same, **where}),
            "Draw the search and the roofline (with the report extra)": _command("report", same),
            "Time a whole model beside ONNX Runtime (with the onnx extra)": _command(
                "bench", {"model": "YOURS.onnx", "db": same["db"], **where}
            ),
        }
    note("The library now uses these results, and the same command searches further. Next:")
    for purpose, command in steps.items():
        note(f"  # {purpose}")
        note(f"  {command}")


def _command(name: str, given: Mapping[str, object]) -> str:
    words = ["autotune", name] if shutil.which("autotune") else [sys.executable, "-m", "autotune", name]
    for key, value in given.items():
        flag = "--" + FLAGS.get(key, key.replace("_", "-"))
        values = value if isinstance(value, list) else [value]
        words += [flag if one is True else f"{flag}={one}" for one in values if one is not None and one is not False]
    return shlex.join(words)
