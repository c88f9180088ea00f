"""Files that are either whole or absent."""

from __future__ import annotations

import errno
import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

#: The ending of a file that is still being written.
PARTIAL = ".partial"


@contextmanager
def atomic(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """A file to write, which takes the place of `path` only once it is complete and on disk."""
    path = Path(path)
    draft = path.parent / f".{secrets.token_hex(8)}{PARTIAL}"
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with draft.open("xb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    except OSError as cause:
        # The system names the draft, a folder, or for a full disk nothing.
        other = "" if cause.filename in (None, str(draft)) else f" ({cause.filename})"
        reason = f"{cause.strerror or cause}{other}, so this file was not written"
        raise OSError(cause.errno or errno.EIO, reason, str(path)) from cause
    finally:
        with suppress(OSError):
            draft.unlink()
