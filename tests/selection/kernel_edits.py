"""Edits kernel files as a developer would, in a copy that the package reads instead of its own."""

import shutil
from contextlib import contextmanager

import pytest

from autotune.algorithms import sources
from autotune.common import paths

#: Changes the Plan's digest and nothing else.
HARMLESS = "#define UNUSED_BY_ANY_KERNEL 1\n"
#: Every work-group computes the first tile, so most of the output is never written.
WRONG_IF_UNROLL_IS_1 = "#if UNROLL == 1\n#undef get_group_id\n#define get_group_id(dimension) 0\n#endif\n"


@contextmanager
def edited_kernel(folder, name, first_lines=HARMLESS):
    """Inside the block, the kernel file `name` starts with `first_lines`."""
    packaged, copy = paths.packaged, folder / "kernels"
    shutil.copytree(packaged("kernels"), copy, dirs_exist_ok=True)
    (file,) = copy.rglob(name)
    file.write_text(first_lines + file.read_text("utf-8"), "utf-8")
    try:
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(paths, "packaged", lambda wanted: copy if wanted == "kernels" else packaged(wanted))
            _forget_sources()
            yield
    finally:
        _forget_sources()


def _forget_sources():
    for function in vars(sources).values():
        if hasattr(function, "cache_clear"):
            function.cache_clear()
