"""Where the package's data, the user's database and the cache are."""

import os
import re
from dataclasses import dataclass, field
from pathlib import Path

import platformdirs

from autotune.common.errors import InputError

PACKAGE = Path(__file__).resolve().parents[1]
URL = re.compile(r"\s*[\w+]{2,}:/")
#: Text that is probably a malformed URL. Used as a file's name, it would put a password in messages and on the disk.
MISTYPED_URL = re.compile(r"://|password=|\w\w:[^/\\]+@")


@dataclass(frozen=True)
class Server:
    """A database on a server. However it is printed, it shows no password."""

    url: str = field(repr=False)
    #: The URL without its password and its query, which may also hold a password.
    name: str

    def __str__(self) -> str:
        return self.name


Location = Path | Server

SERVER_ALIAS = "server "
_aliased: dict[str, Server] = {}


def packaged(name: str) -> Path:
    """The path of `kernels`, `search_spaces` or `results.db`: in an installed package, or beside it in a checkout."""
    installed = PACKAGE / "data"
    return (installed if installed.is_dir() else PACKAGE.parent) / name


def database(given: str | os.PathLike[str] | None = None) -> Location:
    """The database that was given, or else AUTOTUNE_DB, or else the one in the user's data folder."""
    chosen = given or os.environ.get("AUTOTUNE_DB") or platformdirs.user_data_path("autotune") / "results.db"
    text = os.fspath(chosen)
    if URL.match(text) or (MISTYPED_URL.search(text) and not os.path.exists(text)):  # noqa: PTH110
        return _from_url(text.strip())
    return Path(chosen).expanduser().absolute()


def alias(given: str | os.PathLike[str]) -> str:
    """Text for a database that may end up in logs and in saved graphs. It names a server without its password."""
    if isinstance(given, str) and given.startswith(SERVER_ALIAS):
        return given
    if isinstance(db := database(given), Path):
        return str(db)
    _aliased[SERVER_ALIAS + db.name] = db
    return SERVER_ALIAS + db.name


def from_alias(text: str | None) -> Location:
    if text is None or not text.startswith(SERVER_ALIAS):
        return database(text)
    if text not in _aliased:
        raise InputError(f"the model was converted with the {text}, whose password was not saved; convert it again")
    return _aliased[text]


def cache() -> Path:
    return Path(os.environ.get("AUTOTUNE_CACHE") or platformdirs.user_cache_path("autotune"))


def build_cache() -> Path:
    """The folder for built programs. Their keys hold the whole source, so any number of checkouts may share it."""
    return Path(os.environ.get("AUTOTUNE_BUILD_CACHE") or cache())


def _from_url(text: str) -> Location:
    """Parses a database's URL. Errors never quote it, since any part of a malformed URL may be the password."""
    import sqlalchemy as sa  # Slow to import, and workers never need it.

    try:
        url = sa.make_url(text)
    except (sa.exc.ArgumentError, ValueError):
        url = None
    kind = url and url.get_backend_name()
    if url and kind == "sqlite" and url.database and url.database != ":memory:":
        return Path(url.database).expanduser().absolute()
    if not url or kind not in ("postgresql", "postgres") or text.count("@") > 1:
        raise InputError(
            "a database is a file, sqlite:///FILE or postgresql://USER@HOST/NAME; write an @ in a password as %40"
        )
    driven = url.set(drivername="postgresql+psycopg")  # The postgres extra's driver, whatever the URL names.
    shown = sa.URL.create(url.drivername, url.username, None, url.host, url.port, url.database)
    return Server(driven.render_as_string(hide_password=False), str(shown))
