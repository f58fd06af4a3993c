"""Where the package's data, the user's database and the cache are."""

import os
from pathlib import Path

import platformdirs

PACKAGE = Path(__file__).resolve().parent


def packaged(name: str) -> Path:
    """`kernels`, `search_spaces` or `results.db`: inside an installed package, or beside it in a checkout."""
    installed = PACKAGE / "data"
    return (installed if installed.is_dir() else PACKAGE.parent) / name


def database(given: str | os.PathLike[str] | None = None) -> Path:
    chosen = given or os.environ.get("AUTOTUNE_DB") or platformdirs.user_data_path("autotune") / "results.db"
    return Path(chosen).expanduser().absolute()


def cache() -> Path:
    return Path(os.environ.get("AUTOTUNE_CACHE") or platformdirs.user_cache_path("autotune"))
