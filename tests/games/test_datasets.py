import functools
import gzip
import hashlib
import http.server
import struct
import threading

import numpy as np
import pytest
import scipy.stats
from sklearn.datasets import load_digits

from games.datasets import Dataset, digits, fashion_mnist, images, mnist, synthetic
from tests.mangling import mangled

PIXELS = np.random.default_rng(0).integers(0, 256, (30, 4, 5), dtype=np.uint8)
LABELS = np.arange(30, dtype=np.uint8) % 3


def idx_bytes(array):
    return struct.pack(f">HBB{array.ndim}I", 0, 8, array.ndim, *array.shape) + array.tobytes()


CONTENTS = dict(
    zip(
        images.FILES,
        map(idx_bytes, (PIXELS[:21], LABELS[:21], PIXELS[21:], LABELS[21:])),
        strict=True,
    )
)


@pytest.fixture
def folder(tmp_path):
    (folder := tmp_path / "idx").mkdir()
    for name, content in CONTENTS.items():
        (folder / f"{name}.gz").write_bytes(gzip.compress(content))
    return folder


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setattr(images.platformdirs, "user_cache_path", lambda name: tmp_path / "cache")
    return tmp_path / "cache"


@pytest.fixture
def mirror(folder, monkeypatch):
    """The address of a loopback server of the folder, whose checksums are the expected ones."""
    sums = tuple(hashlib.sha256(content).hexdigest() for content in CONTENTS.values())
    monkeypatch.setattr(images, "CHECKSUMS", dict.fromkeys(images.CHECKSUMS, sums))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=folder)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.mark.parametrize(
    ("distribution", "kurtosis"),
    [
        ("normal", 0),
        ("uniform", -1.2),
        ("laplace", 3),
        ("rademacher", -2),
        (scipy.stats.uniform(5, 9), -1.2),
        (lambda rng, shape: rng.standard_normal(shape), 0),
    ],
)
def test_synthetic_moments(distribution, kurtosis):
    mu, sigma = np.array([0.1, -0.3]), np.array([0.5, 2])
    data = synthetic(100_000, 0, 2, 0.8, mu, sigma, distribution)
    signed = data.X * data.y[:, None]
    assert data.means == pytest.approx([0.6, 0.1, -0.3])
    assert signed.mean(0) == pytest.approx(data.means, abs=0.02)
    assert set(signed[:, 0]) == {-1, 1}
    noise = (data.X[:, 1:] - data.y[:, None] * mu) / sigma
    assert noise.std(0) == pytest.approx(1, abs=0.02)
    assert scipy.stats.kurtosis(noise) == pytest.approx(kurtosis, abs=0.4)
    assert data.test is None


def test_synthetic_repeats_and_its_test_rows_are_fresh():
    data = synthetic(50, 50, 3)
    assert np.array_equal(data.X, synthetic(50, 7, 3).X)
    assert not np.array_equal(data.X, synthetic(50, 50, 3, seed=1).X)
    assert not np.isin(data.test[0][:, 1:], data.X).any()


def test_true_means_mark_the_features():
    data = synthetic(50, 0, 2, mu=[0.01, 0.3])
    assert data.nonrobust.tolist() == [False, True, True]
    assert data.game(0.02).nonrobust.tolist() == [False, True, False]
    assert data.game(0.5).nonrobust.tolist() == [True, True, True]


def test_the_equilibrium_uses_the_robust_feature_alone():
    weights = synthetic(2000, 0, 50).game(0.02, intercept=False).solve().defender.weights
    assert weights.tolist() == pytest.approx([1 / 0.98] + [0] * 50, abs=1e-4)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"p": 1.5}, "probability"),
        ({"rows": 0}, "rows"),
        ({"sigma": -1}, "sigma"),
        ({"mu": [1, 2]}, "one per weak feature"),
        ({"distribution": "gauss"}, "'normal'"),
        ({"distribution": scipy.stats.cauchy()}, "variance"),
        ({"distribution": lambda rng, shape: 0}, "shape"),
        ({"rows": 10**9}, "limit"),
    ],
)
def test_synthetic_refusals(options, message):
    with pytest.raises(ValueError, match=message):
        synthetic(**options)


def test_a_game_gets_the_test_rows_weights_and_names():
    data = Dataset([[1], [-1], [9]], [1, 0, 0], ([[-1]], [1]), ("a",), sample_weight=[1, 1, 0])
    game = data.game(0.25, 1, intercept=False)
    found = game.solve()
    assert found.value == pytest.approx(0.71875)
    assert game.evaluate(found.defender)["accuracy"] == 0
    assert game.feature_names == ("a",)


def test_first_rows_of_two_classes(folder):
    data = mnist(folder, (2, 0), rows=4, test_rows=2)
    assert np.array_equal(data.X, PIXELS[[0, 2, 3, 5]].reshape(4, 20) / 255)
    assert data.y.tolist() == [0, 2, 0, 2]
    assert np.array_equal(data.test[0], PIXELS[[21, 23]].reshape(2, 20) / 255)
    assert data.image_shape == (4, 5)
    assert fashion_mnist(folder, None).X.shape == (21, 20)


def test_plain_files_read_like_gzipped_ones(folder, tmp_path):
    for name, content in CONTENTS.items():
        (tmp_path / name.replace("-idx3", ".idx3")).write_bytes(content)
    assert np.array_equal(mnist(tmp_path).X, mnist(folder).X)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"<html>", "damaged gzip"),
        (gzip.compress(idx_bytes(PIXELS))[:-20], "damaged gzip"),
        (gzip.compress(idx_bytes(LABELS)), "not an idx file"),
        (gzip.compress(idx_bytes(PIXELS)[:-1]), "does not hold"),
        (gzip.compress(b"\0\0\x08\x03" + b"\xff" * 12), "limit"),
        (gzip.compress(idx_bytes(PIXELS)), "do not belong together"),
    ],
    ids=range(6),
)
def test_damaged_files(folder, content, message):
    (folder / f"{images.FILES[0]}.gz").write_bytes(content)
    with pytest.raises(ValueError, match=message):
        mnist(folder)


@pytest.mark.parametrize("suffix", ["", ".gz"])
@pytest.mark.parametrize("name", images.FILES[:2])
def test_a_mangled_file_gives_images_or_an_error_that_says_where(folder, name, suffix, rounds=150):
    original = gzip.compress(CONTENTS[name], mtime=0) if suffix else CONTENTS[name]
    for content in mangled(original, rounds):
        (folder / f"{name}{suffix}").write_bytes(content)
        try:
            data = mnist(folder, None)
        except ValueError as error:
            assert str(folder) in str(error), content
        else:
            assert data.X.shape == (len(data.y), 20)


def test_image_refusals(folder, tmp_path):
    with pytest.raises(FileNotFoundError, match="train-images"):
        mnist(tmp_path)
    with pytest.raises(ValueError, match="classes must be"):
        mnist(folder, (0, 7))
    with pytest.raises(ValueError, match="rows is 99, but mnist has 14"):
        mnist(folder, rows=99)


@pytest.mark.parametrize("load", [mnist, fashion_mnist])
def test_a_download_is_kept_and_mended(load, folder, mirror, cache):
    expected = load(folder).X
    assert np.array_equal(load(mirror=mirror).X, expected)
    next(cache.glob("*/train-images*")).write_bytes(b"cut short")
    assert np.array_equal(load(mirror=mirror).X, expected)
    assert np.array_equal(load(mirror=f"{mirror}/gone").X, expected)


def test_a_wrong_download_is_not_kept(folder, mirror, cache):
    (folder / f"{images.FILES[0]}.gz").write_bytes(gzip.compress(idx_bytes(PIXELS[1:22])))
    with pytest.raises(ValueError, match="checksum"):
        mnist(mirror=mirror)
    with pytest.raises(OSError, match=r"could not download.*give a folder"):
        mnist(mirror=f"{mirror}/gone")
    assert not cache.exists()


def test_the_checksums_are_those_of_mnist(shared_data):
    data = mnist(classes=(3, 8), mirror=(shared_data / "mnist").as_uri())
    assert (data.X.shape, len(data.test[1])) == ((6131 + 5851, 784), 1010 + 974)


def test_digits():
    data, source = digits(None), load_digits()
    assert np.array_equal(data.test[0], source.data[3::4] / 16)
    assert len(data.y) + len(data.test[1]) == len(source.target)
    assert set(digits((3, 8)).y) == {3, 8}
