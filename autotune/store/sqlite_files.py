"""What the file system decides about a SQLite database: its journal mode, and how it can be read.

With a write-ahead log (WAL), readers and the writer never wait for each other. The log and its index are two files
beside the database, which even a reader must create, and which the last connection to close removes.
See https://www.sqlite.org/wal.html.
"""

import os
import re
from pathlib import Path, PurePath
from urllib.parse import quote

MOUNTS = Path("/proc/mounts")
#: File systems that several machines may share. A WAL's index is shared memory, so there it would corrupt the file.
NETWORK = re.compile(r"nfs\d?|cifs|smb\w*|afs|ceph|lustre|gpfs|beegfs|panfs|wekafs|gfs2|ocfs2|9p|virtiofs|fuse\b.*")
#: The byte of the file's header that gives its journal mode, and the value for WAL.
MODE_OFFSET, WAL_MODE = 18, b"\x02"


def uri(path: PurePath) -> str:
    """A file's URI. SQLite refuses a host, so a Windows share goes into the path: file:////server/share/name."""
    text = path.as_posix()
    return f"file://{'' if text.startswith('/') else '/'}{quote(os.fsencode(text), safe='/:')}"


def journal_mode_for(path: Path) -> str:
    return "delete" if _is_on_network(path.resolve()) else "wal"


def version(path: Path) -> tuple[int, ...]:
    """A value that changes with every write, whether that is still in the log or already in the file."""
    return *_time_and_size(path), *_time_and_size(_log(path))


def has_pending_writes(path: Path) -> bool:
    """Whether the file alone is not the whole database."""
    return any(_time_and_size(_log(path, suffix)) for suffix in ("-wal", "-journal"))


def would_leave_a_log(path: Path) -> bool:
    """Whether a reader would make a log that it may not remove, which then locks writers out."""
    if os.access(path, os.W_OK) or os.path.exists(_log(path)):  # noqa: PTH110
        return False
    try:
        with path.open("rb") as file:
            return file.read(MODE_OFFSET + 1)[MODE_OFFSET:] == WAL_MODE
    except OSError:
        return False


def _log(path: Path, suffix: str = "-wal") -> str:
    return f"{os.path.realpath(path) if path.is_symlink() else path}{suffix}"


def _time_and_size(path: Path | str) -> tuple[int, ...]:
    """A file's time of change and its size, or nothing if it is absent or empty."""
    try:
        status = os.stat(path)  # noqa: PTH116 (every call of `conv2d` comes here, and a Path is slow to make)
    except OSError:
        return ()
    return (status.st_mtime_ns, status.st_size) if status.st_size else ()


def _is_on_network(path: Path) -> bool:
    try:
        mounts = [line.split(" ") for line in os.fsdecode(MOUNTS.read_bytes()).splitlines()]
    except OSError:  # Only Linux has that list. Windows shows a network drive as \\server\share.
        return path.drive.startswith("\\\\")
    kinds = {Path(folder.replace(r"\040", " ")): kind for _, folder, kind, *_ in mounts}
    return bool(NETWORK.fullmatch(next((kinds[folder] for folder in (path, *path.parents) if folder in kinds), "")))
