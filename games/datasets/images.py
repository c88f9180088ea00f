"""Sets of small grey images, as rows of pixels in [0, 1]."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import platformdirs

from gamekit.base import validate
from games.datasets.dataset import Dataset
from games.datasets.idx import fetch, find_idx, read_idx

Images = tuple[np.ndarray, np.ndarray]  # (n, height, width) pixels and (n,) labels

FILES = (
    "train-images-idx3-ubyte",
    "train-labels-idx1-ubyte",
    "t10k-images-idx3-ubyte",
    "t10k-labels-idx1-ubyte",
)
#: SHA-256 of the uncompressed bytes of FILES.
CHECKSUMS = {
    "mnist": (
        "ba891046e6505d7aadcbbe25680a0738ad16aec93bde7f9b65e87a2fc25776db",
        "65a50cbbf4e906d70832878ad85ccda5333a97f0f4c3dd2ef09a8a9eef7101c5",
        "0fa7898d509279e482958e8ce81c8e77db3f2f8254e26661ceb7762c4d494ce7",
        "ff7bcfd416de33731a308c3f266cc351222c34898ecbeaf847f06e48f7ec33f2",
    ),
    "fashion-mnist": (
        "c59f468a2f672dc815687fe0f83887768d799fd8a3f3276145d20f83aa44d888",
        "bad3541b69d912435c50bb6ba87bec294ff4f6a2e1246121d8633921760443d9",
        "5b4141f0afbad91edebe8549f8fcffe087ea10ca49f1dbef5c9a5cd8815ce37b",
        "0402a96d92fd2663957122ceb108a494c5af83dab82d92729df917d7dec38c34",
    ),
}


def mnist(
    folder: str | Path | None = None,
    classes: Sequence[int] | None = (0, 1),
    rows: int | None = None,
    test_rows: int | None = None,
    *,
    mirror: str = "https://ossci-datasets.s3.amazonaws.com/mnist",
) -> Dataset:
    """MNIST (LeCun, Cortes and Burges): the first `rows` and `test_rows` images of `classes`.

    None means all of them. `folder` holds the four idx files, gzipped or not. Without it, they
    are downloaded once from `mirror` to the user's cache, and checked against their checksums.
    """
    return _choose("mnist", *_load("mnist", folder, mirror), 255, classes, rows, test_rows)


def fashion_mnist(
    folder: str | Path | None = None,
    classes: Sequence[int] | None = (0, 1),
    rows: int | None = None,
    test_rows: int | None = None,
    *,
    mirror: str = "http://fashion-mnist.s3-website.eu-central-1.amazonaws.com",
) -> Dataset:
    """Fashion-MNIST (Xiao, Rasul and Vollgraf), with the arguments of `mnist`."""
    name = "fashion-mnist"
    return _choose(name, *_load(name, folder, mirror), 255, classes, rows, test_rows)


def digits(
    classes: Sequence[int] | None = (0, 1), rows: int | None = None, test_rows: int | None = None
) -> Dataset:
    """The 8 × 8 digits that come with scikit-learn. Every fourth image is a test image."""
    from sklearn.datasets import load_digits

    data = load_digits()
    held = np.arange(len(data.target)) % 4 == 3
    train, test = ((data.images[part], data.target[part]) for part in (~held, held))
    return _choose("digits", train, test, 16, classes, rows, test_rows)


def _load(name: str, folder: str | Path | None, mirror: str) -> tuple[Images, Images]:
    if folder is None:
        cache = platformdirs.user_cache_path("gamekit") / name
        paths = [
            fetch(f"{mirror.rstrip('/')}/{file}.gz", cache / file, checksum)
            for file, checksum in zip(FILES, CHECKSUMS[name], strict=True)
        ]
    else:
        paths = [find_idx(Path(folder).expanduser(), file) for file in FILES]
    X, y, test_X, test_y = map(read_idx, paths, (3, 1, 3, 1))
    if len(X) != len(y) or len(test_X) != len(test_y) or X.shape[1:] != test_X.shape[1:]:
        raise ValueError(
            f"the idx files in {paths[0].parent} do not belong together: their shapes are "
            f"{X.shape}, {y.shape}, {test_X.shape} and {test_y.shape}"
        )
    return (X, y), (test_X, test_y)


def _choose(
    name: str,
    train: Images,
    test: Images,
    white: int,
    classes: Sequence[int] | None,
    rows: int | None,
    test_rows: int | None,
) -> Dataset:
    known = np.unique(train[1]).tolist()
    wanted = known if classes is None else np.ravel(classes).tolist()
    if len(set(wanted)) < 2 or not set(wanted) <= set(known):
        raise ValueError(f"classes must be two or more of {known}, not {classes!r}")

    def first(images: Images, count: int | None, option: str, least: int) -> Images:
        (index,) = np.isin(images[1], wanted).nonzero()
        if count is not None:
            validate.count(option, count, least)
            if count > len(index):
                raise ValueError(
                    f"{option} is {count:,}, but {name} has {len(index):,} of classes {wanted}"
                )
        index = index[:count]
        pixels = images[0].reshape(len(images[0]), -1)
        return pixels[index] / white, images[1][index].astype(np.int64)

    X, y = first(train, rows, "rows", 2)
    held = first(test, test_rows, "test_rows", 0)
    shape = train[0].shape[1], train[0].shape[2]
    return Dataset(X, y, held if len(held[1]) else None, image_shape=shape, name=name)
