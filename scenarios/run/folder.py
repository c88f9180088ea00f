"""An output folder, which belongs to one piece of work."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import filelock

from gamekit.storage import FORMAT, atomic, versions
from gamekit.storage.files import PARTIAL

MANIFEST = "work.json"


def slug(name: str) -> str:
    """A name made fit to be part of a file's name."""
    return re.sub(r"[^\w.-]+", "-", name).strip(".-")[:50] or "unnamed"


def default_folder(name: str, work: str) -> Path:
    """The same work finds its folder again, and other work gets its own."""
    return Path("runs") / f"{slug(name)}-{work[:8]}"


def write(path: Path, content: str | bytes) -> None:
    with atomic(path) as file:
        file.write(content.encode() if isinstance(content, str) else content)


@contextmanager
def claim(folder: Path, work: str, **details: Any) -> Iterator[None]:
    """Hold a folder that is new, empty, or already this work's. Any other is left untouched."""
    require_ours(folder, work)
    folder.mkdir(parents=True, exist_ok=True)
    lock = filelock.FileLock(folder / ".lock", timeout=0)
    try:
        lock.acquire()
    except filelock.Timeout:
        raise ValueError(f"another gamekit is writing to {folder}") from None
    try:
        require_ours(folder, work)
        if not (folder / MANIFEST).exists():
            record = {"format": FORMAT, "work": work, "versions": versions(), **details}
            write(folder / MANIFEST, json.dumps(record, indent=1))
        for leftover in folder.rglob(f".*{PARTIAL}"):
            leftover.unlink()
        yield
    finally:
        lock.release()


def require_ours(folder: Path, work: str) -> None:
    if folder.is_file():
        raise ValueError(f"{folder} is a file: the output needs a folder")
    manifest = folder / MANIFEST
    if manifest.is_file():
        if f'"work": "{work}"'.encode() not in manifest.read_bytes():
            raise ValueError(
                f"{folder} holds different work: its settings, data, plug-in code or version of "
                f"gamekit differ (see its {MANIFEST}). Choose another folder, or delete that one"
            )
    elif folder.exists() and any(not path.name.startswith(".") for path in folder.iterdir()):
        raise ValueError(f"{folder} holds other files: choose a new or empty folder")
