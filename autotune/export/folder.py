"""Writes a bundle into a folder. It replaces an earlier bundle, and nothing else."""

import hashlib
import json
from pathlib import Path

from autotune.common.errors import InputError
from autotune.export.bundle import Bundle
from autotune.export.manifest import device_of
from autotune.export.model_bundle import ModelBundle
from autotune.export.sources import VERSION

MANIFEST, FORMAT = "manifest.json", "autotune bundle"


def write(bundle: Bundle | ModelBundle, folder: Path) -> None:
    files = bundle.files() | {path: program.text.encode() for program, path in bundle.kernel_files.items()}
    manifest = {
        **{"format": FORMAT, "version": VERSION, "name": bundle.name},
        **device_of(bundle.targets[0]),
        **bundle.manifest(),
        "files": {name: _digest(data) for name, data in files.items()},
    }
    try:
        earlier = _untouched(folder)
        for name, data in files.items():
            path = folder / name
            if path.exists() and path not in earlier and path.read_bytes() != data:
                raise InputError(f"{path} was edited, or is no part of a bundle; move it, or choose another folder")
        # The manifest comes last, so that an export which was cut short can be repeated.
        for name, data in (files | {MANIFEST: json.dumps(manifest, indent=1).encode() + b"\n"}).items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (unfinished := folder / f"{name}.unfinished").write_bytes(data)
            unfinished.replace(folder / name)
        for path in earlier - {folder / name for name in files}:
            path.unlink()
    except OSError as error:
        raise InputError(f"cannot write {error.filename or folder}: {error.strerror}; choose another folder") from None


def _untouched(folder: Path) -> set[Path]:
    """The files of an earlier export that have not been edited since, and so may be replaced."""
    if not (path := folder / MANIFEST).exists():
        return set()
    try:
        manifest = json.loads(path.read_bytes())
        ours, newer, digests = manifest["format"] == FORMAT, manifest["version"] > VERSION, dict(manifest["files"])
    except (ValueError, TypeError, KeyError):
        ours = False
    if not ours:
        raise InputError(f"{path} is not a bundle's manifest; move it, or choose another folder")
    if newer:
        raise InputError(f"{folder} holds a bundle from a newer autotune; upgrade, or choose another folder")
    present = (found for pattern in ("*", "kernels/*", "runtime/*") for found in folder.glob(pattern))
    listed = {found: digests.get(found.relative_to(folder).as_posix()) for found in present}
    return {found for found, digest in listed.items() if digest and digest == _digest(found.read_bytes())}


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()
