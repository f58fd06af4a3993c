"""Opens a database safely beside other processes, and brings its schema up to date."""

import atexit
import logging
import random
import sqlite3
import time
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext, suppress
from functools import cache, cached_property
from pathlib import Path

import sqlalchemy as sa

from autotune.common.errors import StoreError, extra
from autotune.common.paths import Location, Server
from autotune.store import locations, sqlite_files, validation
from autotune.store.models import SCHEMAS

BUSY_SECONDS, CONNECT_SECONDS, WARN_AFTER_SECONDS = 60, 10, 3
#: SQLite waits this long at a time. Meanwhile a writer may keep new readers out, and Ctrl-C has no effect.
ATTEMPT_SECONDS = 0.1
#: How SQLite fails when it cannot create a write-ahead log, as in a read-only folder or on a full disk.
NO_LOG = sqlite3.SQLITE_CANTOPEN, sqlite3.SQLITE_READONLY, sqlite3.SQLITE_IOERR, sqlite3.SQLITE_FULL
#: Any number that other programs on the server are unlikely to lock.
WRITERS_LOCK = int.from_bytes(b"autotune")
#: The tables and views of PostgreSQL's extensions, such as pg_stat_statements. An empty database may have them.
OF_EXTENSIONS = """
    SELECT relname FROM pg_class JOIN pg_depend ON classid = 'pg_class'::regclass AND objid = pg_class.oid
    WHERE deptype = 'e' AND pg_table_is_visible(pg_class.oid)
"""

log = logging.getLogger("autotune")


def connect(location: Location, *, writable: bool) -> "Database":
    return Postgres(location) if isinstance(location, Server) else Sqlite(location, writable=writable)


class Database(ABC):
    """A database whose writers run one at a time, and in which a reader sees a consistent snapshot."""

    def __init__(self, location: Location) -> None:
        self.location = location

    @contextmanager
    def transaction(self, *, write: bool = False) -> Iterator[sa.Connection]:
        with self._explaining_errors(write), self._begin(write) as connection:
            yield connection
        locations.writes[self.location] += write

    def kept_open(self) -> AbstractContextManager[object]:
        """Makes the transactions inside the block quicker. It keeps no other reader or writer waiting."""
        return nullcontext()

    def schema(self) -> str | None:
        """The schema's version, or None if it is empty. Raises if it holds anything but a schema that we know."""
        with self.transaction() as connection:
            return self._schema(connection)

    def migrate(self) -> None:
        """Creates or upgrades the schema in one transaction, so that racing processes do it only once."""
        with self.transaction(write=True) as connection:
            if self._schema(connection) == SCHEMAS[-1]:
                return
            from alembic import command, config  # Slow to import, and rarely needed.

            settings = config.Config(attributes={"connection": connection})
            settings.set_main_option("script_location", "autotune.store:migrations")
            command.upgrade(settings, "head")

    @abstractmethod
    def check(self) -> None:
        """Raises if it is damaged, even where no query has looked yet."""

    @abstractmethod
    def compact(self) -> None:
        """Gives back the room of deleted rows, if it can."""

    @abstractmethod
    def _begin(self, write: bool) -> AbstractContextManager[sa.Connection]:
        """A transaction. A writer has its lock from the start."""

    def _tables_and_views(self, connection: sa.Connection) -> set[str]:
        inspector = sa.inspect(connection)
        return {*inspector.get_table_names(), *inspector.get_view_names()}

    @contextmanager
    def _explaining_errors(self, write: bool) -> Iterator[None]:
        try:
            yield
        except sa.exc.DBAPIError as error:
            action, cause = "write to" if write else "read", str(error.orig).partition("\n")[0]
            raise StoreError(f"cannot {action} {self.location}: {cause}; fix that or choose another database") from None
        except (ValueError, TypeError, LookupError) as error:  # A row that no release of ours wrote.
            raise self._damaged(repr(error)) from error

    def _schema(self, connection: sa.Connection) -> str | None:
        if not (tables := self._tables_and_views(connection)):
            return None
        version = "alembic_version" in tables and connection.scalar(sa.text("SELECT * FROM alembic_version"))
        if not str(version).startswith("autotune_"):
            raise StoreError(f"{self.location} is another program's database; choose another")
        if version not in SCHEMAS:
            raise StoreError(f"{self.location} was written by a newer autotune; upgrade, or choose another database")
        return str(version)

    def _damaged(self, how: str) -> StoreError:
        return StoreError(f"{self.location} is damaged ({how:.200}); restore it, or choose another database")


class Sqlite(Database):
    """A SQLite file. Each transaction has its own connection, so any thread or forked process may use it."""

    def __init__(self, path: Path, *, writable: bool) -> None:
        super().__init__(path)
        self._path, self._writable = path, writable
        # A reader asks for "rw" too: that creates nothing, falls back to read-only, and lets SQLite recover
        # what a killed writer left half done.
        self._engine = self._engine_with("mode=rwc" if writable else "mode=rw")

    def kept_open(self) -> sa.Connection:
        """An idle connection, which spares the others making the log anew and copying it back as they close."""
        with self._explaining_errors(write=False):
            return self._connect("PRAGMA schema_version")

    def check(self) -> None:
        with self.transaction() as connection:
            schema = self._schema(connection)
            if (finding := connection.scalar(sa.text("PRAGMA quick_check(1)"))) != "ok":
                raise self._damaged(finding.splitlines()[-1])
            if schema and connection.scalar(sa.text(validation.ANY_INVALID)):
                raise self._damaged("some of its trials make no sense")

    def compact(self) -> None:
        with suppress(sa.exc.DBAPIError, StoreError):
            self._connect("VACUUM").close()

    def migrate(self) -> None:
        self.check()
        with self._explaining_errors(write=True):
            self._connect(f"PRAGMA journal_mode = {sqlite_files.journal_mode_for(self._path)}").close()
        super().migrate()

    @contextmanager
    def _begin(self, write: bool) -> Iterator[sa.Connection]:
        if locked := self._locked(write):
            with locked:
                yield locked
                locked.commit()
            return
        # Without a log there are no locks, so the file is only read, and must be the same afterwards.
        before = sqlite_files.version(self._path)
        try:
            with self._unlocked_engine.connect() as connection:
                yield connection
        finally:
            if sqlite_files.version(self._path) != before:
                raise StoreError(f"{self.location} changed while it was read; try again")

    def _locked(self, write: bool) -> sa.Connection | None:
        """A connection whose transaction needs no further lock. None for a reader that cannot keep a log."""
        if sqlite_files.would_leave_a_log(self._path):
            if self._writable:
                raise StoreError(f"cannot write to {self.location}: it is readonly; fix that or choose another")
            return None
        try:
            return self._connect("BEGIN EXCLUSIVE") if write else self._connect("BEGIN", "PRAGMA schema_version")
        except sa.exc.OperationalError as error:
            if self._writable or _code(error) not in NO_LOG or sqlite_files.has_pending_writes(self._path):
                raise
            return None

    def _connect(self, *statements: str) -> sa.Connection:
        """A connection that has run the statements. It tries again while another has a lock that they need."""
        started, warned = time.monotonic(), False
        while True:
            try:
                with ExitStack() as on_failure:
                    connection = on_failure.enter_context(self._engine.connect())
                    for statement in statements:
                        connection.exec_driver_sql(statement).close()
                    on_failure.pop_all()
                    return connection
            except sa.exc.OperationalError as error:
                if _code(error) != sqlite3.SQLITE_BUSY:
                    raise
            if (waited := time.monotonic() - started) > BUSY_SECONDS:
                raise StoreError(f"another program keeps {self.location} locked; close it there, and try again")
            if waited > WARN_AFTER_SECONDS and not warned:
                warned = True
                log.warning("Waiting for %s, which another program has locked", self.location)
            time.sleep(random.SystemRandom().uniform(0, 2 * ATTEMPT_SECONDS))

    @cached_property
    def _unlocked_engine(self) -> sa.Engine:
        return self._engine_with("mode=ro&immutable=1")

    def _engine_with(self, options: str) -> sa.Engine:
        uri = f"{sqlite_files.uri(self._path.absolute())}?{options}"

        def opened() -> sqlite3.Connection:
            return sqlite3.connect(uri, uri=True, timeout=ATTEMPT_SECONDS, isolation_level=None)

        return sa.create_engine("sqlite://", creator=opened, poolclass=sa.NullPool)


def _code(error: sa.exc.DBAPIError) -> int:
    """SQLite's primary result code, which is the low byte of the extended one."""
    return getattr(error.orig, "sqlite_errorcode", 0) & 0xFF


class Postgres(Database):
    def __init__(self, server: Server) -> None:
        super().__init__(server)
        self._engine = _pooled_engine(server)

    def check(self) -> None:
        """The server looks after its own pages."""

    def compact(self) -> None:
        """The server does that by itself."""

    @contextmanager
    def _begin(self, write: bool) -> Iterator[sa.Connection]:
        # Only at this level does a writer see what the one before it did. A machine that goes to sleep while it
        # holds the lock is cut off before the others give up.
        writing = (
            "SET TRANSACTION ISOLATION LEVEL READ COMMITTED; "
            f"SET LOCAL idle_in_transaction_session_timeout = '{BUSY_SECONDS / 2}s'; "
            f"SET LOCAL lock_timeout = '{BUSY_SECONDS}s'; SELECT pg_advisory_xact_lock({WRITERS_LOCK})"
        )
        reading = "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY"
        with self._engine.begin() as connection:
            connection.exec_driver_sql(writing if write else reading)
            yield connection

    def _tables_and_views(self, connection: sa.Connection) -> set[str]:
        return super()._tables_and_views(connection).difference(connection.scalars(sa.text(OF_EXTENSIONS)))


@cache
def _pooled_engine(server: Server) -> sa.Engine:
    url = sa.make_url(server.url)
    url = url.set(query={"connect_timeout": str(CONNECT_SECONDS), **url.query})
    try:
        with extra("postgres"):
            engine = sa.create_engine(url, pool_pre_ping=True)
    except (ImportError, sa.exc.ArgumentError) as error:
        raise StoreError(f"cannot open {server}: {error}") from None
    atexit.register(engine.dispose)
    return engine
