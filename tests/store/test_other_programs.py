"""A SQLite file that a database browser has open, or that lies where no write-ahead log can be kept."""

import os
import shutil
import sqlite3
import subprocess
import threading
from contextlib import closing, contextmanager
from pathlib import PurePosixPath, PureWindowsPath

import numpy as np
import pytest

import autotune
from autotune.common.errors import NotTunedError, StoreError
from autotune.store import Store, connection, sqlite_files
from tests.helpers import GPU, ROOT, command
from tests.store.test_database_files import KEPT, SHAPE
from tests.store.test_store import PROBLEM, trial, winners
from tests.support.commands import cli
from tests.support.permissions import without_root_powers
from tests.support.processes import wait_until


@pytest.fixture(autouse=True)
def short_wait(monkeypatch):
    monkeypatch.setattr(connection, "BUSY_SECONDS", 5)


@contextmanager
def browser(db, *statements):
    """Another program's connection, left inside a transaction."""
    with closing(sqlite3.connect(db, isolation_level=None)) as other:
        for statement in statements or ("BEGIN", "SELECT * FROM measurements"):
            other.execute(statement).fetchall()
        yield


def journal_mode(db):
    with closing(sqlite3.connect(db)) as other:
        return other.execute("PRAGMA journal_mode").fetchone()[0]


def test_an_open_select_stops_neither_a_run_nor_the_library(db):
    x, w = np.ones((1, 8, 8, 8), np.float32), np.ones((8, 8, 3, 3), np.float32)
    Store.create(db)
    with browser(db):
        with pytest.raises(NotTunedError):
            autotune.conv2d(x, w, exact=True)
        assert cli("run", "--shape", SHAPE, "--trials", 1)[0] == 0
        assert np.allclose(autotune.conv2d(x, w, exact=True), 72)
    assert [path.name for path in db.parent.iterdir()] == [db.name]


def test_an_unsaved_edit_stops_no_reader_and_a_writer_says_that_it_waits(db, caplog, monkeypatch):
    monkeypatch.setattr(connection, "BUSY_SECONDS", 0.5)
    monkeypatch.setattr(connection, "WARN_AFTER_SECONDS", 0)
    (store := Store.create(db)).add(PROBLEM, GPU, [trial("a", 1.0)])
    with browser(db, "BEGIN EXCLUSIVE", "DELETE FROM winners"):
        assert winners(Store.existing(db)) == ["a"]
        with pytest.raises(StoreError, match="another program"):
            store.add(PROBLEM, GPU, [trial("b", 1.0)])
    assert [f"Waiting for {db}" in message for message in caplog.messages] == [True]


def test_while_a_writer_waits_for_a_select_on_an_older_file_readers_are_served(db, caplog, monkeypatch):
    monkeypatch.setattr(connection, "WARN_AFTER_SECONDS", 0)
    writer = threading.Thread(target=Store.create, args=[shutil.copy(KEPT[-1], db)])
    with browser(db):
        writer.start()
        wait_until(lambda: "Waiting for" in caplog.text)
        assert Store.existing(db).tuned()
        assert writer.is_alive()
    writer.join()
    assert journal_mode(db) == "wal"


@pytest.mark.parametrize(("kind", "mode"), [("nfs4", "delete"), ("fuse.sshfs", "delete"), ("xfs", "wal")])
def test_a_file_on_a_network_file_system_keeps_the_rollback_journal(kind, mode, tmp_path, monkeypatch):
    Store.create(db := tmp_path / "my home" / "tuned.db")
    mounts = f"a / nfs rw 0 0\nb {tmp_path.resolve()}/my\\040home {kind} rw 0 0\nc {tmp_path}/my nfs rw 0 0\n"
    (tmp_path / "mounts").write_text(mounts)
    monkeypatch.setattr(sqlite_files, "MOUNTS", tmp_path / "mounts")
    (store := Store.create(db)).add(PROBLEM, GPU, [trial("a", 1.0)])
    assert (journal_mode(db), winners(store)) == (mode, ["a"])


@pytest.mark.slow
@pytest.mark.parametrize(("file_mode", "folder_mode"), [(0o444, 0o555), (0o644, 0o555), (0o444, 0o755)], ids=oct)
@pytest.mark.parametrize("migrated", [False, True], ids=["older", "current"])
def test_a_read_only_file_or_folder_can_be_queried(migrated, file_mode, folder_mode, tmp_path):
    (folder := tmp_path / "locked").mkdir()
    db = shutil.copy(KEPT[0], folder / "old.db")
    store = Store.create(db) if migrated else Store.existing(db)
    count = sum(len(store.measurements(*pair)) for pair in store.searched())
    db.chmod(file_mode)
    folder.chmod(folder_mode)
    try:
        reading, writing = (
            subprocess.run(
                without_root_powers(command("db", *words, "--db", db)), cwd=ROOT, capture_output=True, text=True
            )
            for words in (["export"], ["merge", KEPT[-1]])
        )
    finally:
        folder.chmod(0o755)
    assert (reading.returncode, len(reading.stdout.splitlines()) - 1) == (0, count)
    assert (writing.returncode, "readonly" in writing.stderr) == (1, True)
    assert list(folder.iterdir()) == [db]


def test_a_reader_that_cannot_lock_notices_a_write(db, monkeypatch):
    writer = Store.create(db)
    with monkeypatch.context() as patch:
        patch.setattr(os, "access", lambda *arguments: False)
        reading = Store.existing(db).database.transaction()
        reading.__enter__()
    writer.add(PROBLEM, GPU, [trial("a", 1.0, reason="x" * 10_000)])
    with pytest.raises(StoreError, match="changed while it was read"):
        reading.__exit__(None, None, None)


@pytest.mark.parametrize(
    ("path", "uri"),
    [
        (PureWindowsPath(r"\\server\share\my results.db"), "file:////server/share/my%20results.db"),
        (PureWindowsPath(r"C:\data\a#b.db"), "file:///C:/data/a%23b.db"),
        (PurePosixPath("/data/100%?.db"), "file:///data/100%25%3F.db"),
    ],
)
def test_a_files_uri_names_no_host(path, uri):
    assert sqlite_files.uri(path) == uri
