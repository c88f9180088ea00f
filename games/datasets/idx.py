"""MNIST's idx files: finding, downloading and reading them."""

from __future__ import annotations

import gzip
import hashlib
import math
import urllib.request
import zlib
from http.client import HTTPException
from pathlib import Path

import numpy as np

from gamekit.storage.files import atomic

#: The most uncompressed bytes that are read from one file.
MAX_BYTES = 2**30
UNSIGNED_BYTES = b"\0\0\x08"


def find_idx(folder: Path, name: str) -> Path:
    """The file, gzipped or not. Some copies are named train-images.idx3-ubyte."""
    files = {path.name.lower(): path for path in folder.glob("*") if path.is_file()}
    for stem in (name, name.replace("-idx", ".idx")):
        if path := files.get(stem) or files.get(f"{stem}.gz"):
            return path
    raise FileNotFoundError(f"{folder} has neither {name} nor {name}.gz")


def read_idx(path: Path, axes: int) -> np.ndarray:
    """The array of unsigned bytes in the file: labels have 1 axis, and images 3."""
    try:
        with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
            header = file.read(4 + 4 * axes)
            if header[:4] != UNSIGNED_BYTES + bytes([axes]) or len(header) < 4 + 4 * axes:
                raise ValueError(f"{path} is not an idx file of bytes with {axes} axes")
            shape = np.frombuffer(header[4:], ">u4").tolist()
            if not 0 < (size := math.prod(shape)) <= MAX_BYTES:
                raise ValueError(f"{path} claims {size:,} bytes; the limit is 1 to {MAX_BYTES:,}")
            body = file.read(size + 1)
    except (EOFError, gzip.BadGzipFile, zlib.error) as cause:
        raise ValueError(f"{path} is a damaged gzip file: {cause}") from cause
    if len(body) != size:
        raise ValueError(f"{path} does not hold the {size:,} bytes that its header promises")
    return np.frombuffer(body, np.uint8).reshape(shape)


def fetch(url: str, path: Path, sha256: str) -> Path:
    """Keep the unzipped content of `url` at `path`, unless a sound copy is there already.

    The checksum is of the uncompressed bytes, since mirrors differ in how they gzip.
    """
    if path.is_file() and hashlib.sha256(path.read_bytes()).hexdigest() == sha256:
        return path
    try:
        with urllib.request.urlopen(url, timeout=30) as reply, gzip.open(reply) as file:
            content = file.read(MAX_BYTES)
    except (OSError, EOFError, HTTPException, zlib.error) as cause:
        raise OSError(
            f"could not download {url} ({cause}): give a folder that holds the four idx files"
        ) from cause
    if hashlib.sha256(content).hexdigest() != sha256:
        raise ValueError(f"{url} does not match its checksum, so it was not kept")
    with atomic(path) as cached:  # Another process may be reading the same cache.
        cached.write(content)
    return path
