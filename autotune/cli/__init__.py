"""The `autotune` command."""

import io
import sys
import warnings

import typer

from autotune.cli.commands import app
from autotune.cli.output import note
from autotune.common import interrupts
from autotune.common.errors import AutotuneError, InputError

FAILED, BAD_INPUT, INTERRUPTED = 1, 2, 130


def main(arguments: list[str] | None = None) -> None:
    """Runs a command. Every error ends as one line and an exit status."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # A name may have letters that the terminal lacks.
    try:
        with warnings.catch_warnings(), interrupts.catching_lost():
            warnings.showwarning = lambda message, *place, **more: note(f"warning: {message}")
            status = app(arguments, prog_name="autotune", standalone_mode=False)
        sys.exit(status)
    except AutotuneError as error:
        note(f"error: {error}")
        sys.exit(BAD_INPUT if isinstance(error, InputError) else FAILED)
    except typer.TyperException as error:
        note(f"error: {error.format_message()} See --help.")
        sys.exit(BAD_INPUT)
    except (KeyboardInterrupt, typer.Abort):
        sys.exit(INTERRUPTED)
