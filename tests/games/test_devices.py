"""Which device a game takes."""

from unittest.mock import Mock

import pytest
import torch

from games import LinearGame, NeuralGame

X, Y = [[1.0], [-1.0]], [1, 0]
GAMES = [
    lambda **options: LinearGame(X, Y, 0.1, **options),
    lambda **options: NeuralGame(torch.nn.Linear(1, 1), X, Y, 0.1, **options),
]
pytestmark = pytest.mark.parametrize("make", GAMES, ids=["linear", "neural"])


@pytest.mark.cuda
def test_auto_takes_a_card_that_works(make):
    devices = [make(device=name).device for name in ("auto", "cuda", torch.device("cuda", 0))]
    assert devices == [torch.device("cuda", 0)] * 3
    assert make(device="cpu").device == torch.device("cpu")
    with pytest.raises(ValueError, match=r"'cuda:99', but .* invalid device ordinal"):
        make(device="cuda:99")


@pytest.mark.parametrize(
    "error",
    [
        torch.AcceleratorError("CUDA error: no kernel image is available for execution\nMore."),
        torch.AcceleratorError("CUDA error: CUDA-capable device(s) is/are busy or unavailable"),
        torch.OutOfMemoryError("CUDA out of memory"),
        RuntimeError("Cannot re-initialize CUDA in forked subprocess"),
        torch.cuda.DeferredCudaCallError("CUDA call failed lazily at initialization"),
    ],
    ids=lambda error: str(error)[:30],
)
def test_auto_passes_over_a_card_that_cannot_compute(make, error, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "_lazy_init", Mock(side_effect=error))
    reason = str(error)[:30]
    with pytest.warns(UserWarning, match=f"using the CPU, because .*{reason}"):
        assert make().device == torch.device("cpu")
    with pytest.raises(ValueError, match=f"device is 'cuda', but .*{reason}"):
        make(device="cuda")


def test_without_a_card(make, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    assert make().device == torch.device("cpu")
    with pytest.raises(ValueError, match="finds no CUDA card"):
        make(device="cuda")
    for name in "gpu", "cuda:x", "mps", None:
        with pytest.raises(ValueError, match="device must be 'auto', 'cpu' or 'cuda'"):
            make(device=name)
