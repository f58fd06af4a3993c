"""What is known about a database without opening it, and so without SQLAlchemy."""

import time
from collections import Counter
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


def stamp(location: Location) -> tuple[int, ...]:
    """A value that changes when the database may have, and costs next to nothing."""
    if isinstance(location, Server):
        return int(time.monotonic() / REFRESH_SECONDS), writes[location]
    return *sqlite_files.version(location), writes[location]
