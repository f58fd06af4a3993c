"""Writes a command's `--out` without harm to what is there."""

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from autotune.common.errors import AutotuneError, InputError


@contextmanager
def replacing(out: Path, inputs: Sequence[object]) -> Iterator[Path]:
    """A new file that takes the place of `out` once it is whole."""
    try:
        for source in inputs:
            if isinstance(source, str | Path) and out.exists() and Path(source).exists() and out.samefile(source):
                raise InputError(f"{out} is one of this command's inputs; write to another file")
        if out.is_file() and _holds_results(out):
            raise InputError(f"{out} is a tuning database; write to another file")
        if out.exists() and not out.is_file():
            raise InputError(f"{out} is not a plain file; write to another")
        target = out.resolve()
        target.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".autotune", dir=target.parent) as folder:
            yield (draft := Path(folder, "draft"))
            draft.replace(target)
    except OSError as error:
        raise AutotuneError(f"cannot write {out}: {error.strerror}; choose another file") from None


def _holds_results(path: Path) -> bool:
    """Whether a file's bytes are a tuning database's. One that is damaged or too new to open is worth keeping too."""
    with path.open("rb") as file:
        start = file.read(2**20)
    return start.startswith(b"SQLite format 3") and b"measurements_of_problem" in start
