"""Reads the arrays of an .npz file one at a time, and never unpickles."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from numpy.lib.npyio import NpzFile

from autotune.common.documents import context
from autotune.common.errors import InputError


@contextmanager
def opened(path: str | os.PathLike[str]) -> Iterator[Mapping[str, Any]]:
    """A file's arrays by name. They are read lazily, so any error in the `with` block counts as the file's fault."""
    with context(path):
        try:
            with Path(path).open("rb") as file, NpzFile(file, allow_pickle=False) as arrays:
                yield arrays
        except InputError:
            raise
        except OSError as error:
            raise InputError(f"cannot read it ({error.strerror or error}); check the path") from None
        except Exception as error:  # The zip reader, each decompressor and the header's parser raise their own types.
            raise InputError(f"it is not an archive of arrays ({error}); write it with numpy.savez") from None
