"""What is known about a database without SQLAlchemy."""

import sqlite3
import time
from collections import Counter
from contextlib import closing
from pathlib import Path

from autotune.common.errors import StoreError
from autotune.common.paths import Location, Server
from autotune.store import sqlite_files

#: How soon a program sees what others have written to a server.
REFRESH_SECONDS = 60

#: How often this process has written to each database.
writes: Counter[Location] = Counter()


def is_absent(location: Location) -> bool:
    try:
        return isinstance(location, Path) and not location.exists()
    except OSError as error:
        raise StoreError(f"cannot read {location}: {error.strerror}; fix that or choose another database") from None


def device_models(file: Path) -> list[tuple[str, str]] | None:
    """The name and the profile of each device in a file that nobody is writing. None if only a `Store` can tell."""
    if sqlite_files.has_pending_writes(file):
        return None
    try:
        with closing(sqlite3.connect(f"{sqlite_files.uri(file)}?mode=ro&immutable=1", uri=True)) as connection:
            return connection.execute("SELECT name, json_extract(facts, '$.profile') FROM devices").fetchall()
    except sqlite3.Error:
        return None


def stamp(location: Location) -> tuple[int, ...]:
    """A value that changes when the database may have, and costs next to nothing."""
    if isinstance(location, Server):
        return int(time.monotonic() / REFRESH_SECONDS), writes[location]
    return *sqlite_files.version(location), writes[location]
