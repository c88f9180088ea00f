"""A card on which Triton cannot run takes the torch path."""

import subprocess
import sys
from types import SimpleNamespace
from unittest.mock import Mock

import numpy as np
import pytest
import torch

from gamekit import kernel, respond
from gamekit.kernel import sweep
from games import LinearGame
from players import OAT, SGD

pytestmark = pytest.mark.cuda
X, Y = np.random.default_rng(0).normal(size=(20, 3)), np.arange(20) % 2


@pytest.fixture(autouse=True)
def with_triton_installed(card, monkeypatch):
    monkeypatch.setattr(sweep, "FUSED", ("cuda",))
    monkeypatch.setattr(sweep, "_runs", {})
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda device: (9, 0))


@pytest.fixture
def launch(monkeypatch):
    monkeypatch.setattr(kernel, "fused", SimpleNamespace(sweep=Mock()), raising=False)
    return kernel.fused.sweep


def trained(device):
    game = LinearGame(X, Y, 0.1, device=device)
    return respond(game, OAT(SGD(steps=5)), np.zeros(3)).vector.cpu()


@pytest.mark.parametrize(
    "error",
    [
        RuntimeError("Failed to find C compiler. Please specify via CC environment variable"),
        subprocess.CalledProcessError(1, "gcc"),  # No Python.h.
        AssertionError("libcuda.so cannot found!\nPlease make sure GPU is set up"),
        PermissionError(13, "Permission denied", ".triton"),
        Exception("out of resource: shared memory"),
    ],
    ids=lambda error: type(error).__name__,
)
def test_a_kernel_that_fails_is_tried_once(error, launch):
    launch.side_effect = error
    with pytest.warns(UserWarning, match=f"Triton cannot run .{type(error).__name__}"):
        torch.testing.assert_close(trained("auto"), trained("cpu"))
    assert launch.call_count == 1


def test_a_triton_that_cannot_be_imported(monkeypatch):
    monkeypatch.delattr(kernel, "fused", raising=False)
    monkeypatch.delitem(sys.modules, "gamekit.kernel.fused", raising=False)
    monkeypatch.setitem(sys.modules, "triton", None)
    with pytest.warns(UserWarning, match="Triton cannot run .ModuleNotFoundError"):
        torch.testing.assert_close(trained("auto"), trained("cpu"))


def test_an_old_card_never_meets_triton(launch, monkeypatch):
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda device: (6, 1))
    torch.testing.assert_close(trained("auto"), trained("cpu"))
    assert not launch.called


def test_a_full_card_is_not_blamed_on_triton(launch):
    launch.side_effect = torch.OutOfMemoryError("CUDA out of memory")
    for _ in range(2):
        with pytest.raises(torch.OutOfMemoryError):
            trained("auto")
