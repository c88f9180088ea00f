"""An output folder, which belongs to one piece of work."""

import json
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import filelock
from attrs import frozen

from gamekit.storage import FORMAT, atomic, versions
from gamekit.storage.files import PARTIAL
from gamekit.storage.identity import Json

MANIFEST, SCENARIO = "work.json", "scenario.toml"


def slug(name: str) -> str:
    """A name made fit to be part of a file's name."""
    return re.sub(r"[^\w.-]+", "-", name).strip(".-")[:50] or "unnamed"


def write(path: Path, content: str | bytes) -> None:
    with atomic(path) as file:
        file.write(content.encode() if isinstance(content, str) else content)


@frozen
class Work:
    hash: str
    #: Whether a folder holds this work, judged by its files and what is left of its manifest.
    recognises: Callable[[Path, Json], bool] = lambda folder, manifest: False

    def default_folder(self, name: str) -> Path:
        """The same work finds its folder again, whatever its hash was. Other work gets its own."""
        new = Path("runs") / f"{slug(name)}-{self.hash[:8]}"
        others = [] if new.exists() else sorted(new.parent.glob(f"{slug(name)}-{'?' * 8}"))
        return next(filter(self._owns, others), new)

    @contextmanager
    def claim(self, folder: Path, **details: object) -> Iterator[None]:
        """Hold a folder that is new, empty, or already this work's. Any other is left untouched."""
        if folder.is_file():
            raise ValueError(f"{folder} is a file: the output needs a folder")
        found = _contents(folder), _manifest(folder)
        if found[0] and not self._owns(folder):
            if MANIFEST not in found[0]:
                raise ValueError(f"{folder} holds other files: choose a new or empty folder")
            raise ValueError(
                f"{folder} holds different work: its settings or data differ, or its {MANIFEST} is "
                "damaged. Choose another folder, or delete that one"
            )
        folder.mkdir(parents=True, exist_ok=True)
        lock = filelock.FileLock(folder / ".lock", timeout=0)
        with suppress(filelock.Timeout):
            lock.acquire()
        try:
            if not lock.is_locked or _manifest(folder) != found[1]:
                raise ValueError(f"another gamekit is writing to {folder}")
            if found[1].get("work") != self.hash:
                record = {"format": FORMAT, "work": self.hash, "versions": versions(), **details}
                write(folder / MANIFEST, json.dumps(record, indent=1))
            for leftover in folder.rglob(f".*{PARTIAL}"):
                leftover.unlink()
            yield
        finally:
            # Work that failed before it had anything to show leaves the folder free.
            if lock.is_locked and not found[0] and _contents(folder) <= {MANIFEST, SCENARIO}:
                for name in _contents(folder):
                    (folder / name).unlink()
            lock.release()

    def _owns(self, folder: Path) -> bool:
        manifest = _manifest(folder)
        if manifest.get("work") == self.hash:
            return True
        ours = {MANIFEST, "runs"} & _contents(folder)
        return bool(ours) and manifest.get("format", 1) == 1 and self.recognises(folder, manifest)


def _contents(folder: Path) -> set[str]:
    return {path.name for path in folder.glob("[!.]*")}


def _manifest(folder: Path) -> Json:
    """Empty if it is missing or damaged."""
    with suppress(FileNotFoundError, NotADirectoryError, ValueError):
        manifest = json.loads((folder / MANIFEST).read_bytes())
        return manifest if isinstance(manifest, dict) and "work" in manifest else {}
    return {}
