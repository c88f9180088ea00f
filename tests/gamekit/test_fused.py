"""The Triton kernel: on a card if there is one, in Triton's interpreter, and compiled for sm_90."""

import os
import subprocess
import sys

import pytest
import torch

from gamekit.kernel import LOSSES, Dense, sweep
from games import Budget, LinearGame

triton = pytest.importorskip("triton")

# Triton reads this variable once, on import, so the interpreted tests run in a child process.
INTERPRETED = os.environ.get("TRITON_INTERPRET") == "1"
DEVICE = "cpu" if INTERPRETED else "cuda"
runs_kernel = pytest.mark.usefixtures() if INTERPRETED else pytest.mark.cuda(real=True)
LAYOUTS = {
    "contiguous": lambda z: z,
    "transposed": lambda z: z.T.contiguous().T,
    "sliced": lambda z: z.repeat_interleave(2, 0).repeat_interleave(3, 1)[1::2, 2::3],
}


def assert_agrees(z, dtype, loss, monkeypatch, by_row=True):
    """Against the float64 torch path on the CPU."""
    generator = torch.Generator().manual_seed(1)
    n, d = z.shape
    w = torch.randn(d, generator=generator, dtype=dtype) / d**0.5
    offsets = torch.randn(1, n if by_row else 1, generator=generator, dtype=dtype)
    mass = torch.rand(1, n, generator=generator, dtype=dtype) / n
    expected = sweep._products(
        Dense(z.cpu().double().contiguous()),
        w.double(),
        offsets.double(),
        mass.double(),
        LOSSES[loss],
        valued=True,
    )
    monkeypatch.setattr(sweep, "FUSED", (DEVICE,))
    monkeypatch.setattr(sweep, "_products", None)
    found = sweep.sweep(Dense(z), *(x.to(DEVICE) for x in (w, offsets, mass)), LOSSES[loss])
    for ours, theirs in zip(found, expected, strict=True):
        error = (ours.cpu() - theirs).norm()
        assert error <= (1e-5 if dtype == torch.float32 else 1e-13) * theirs.norm()


def random(n, d, dtype=torch.float32):
    return torch.randn(n, d, generator=torch.Generator().manual_seed(0), dtype=dtype).to(DEVICE)


@runs_kernel
@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize(
    "shape",
    [(1, 1), (1300, 3), (333, 50), (45, 201), (21, 784), (19, 2001), (5, 8192), (7, 20_011)],
)
def test_kernel_on_ragged_shapes(shape, dtype, loss, monkeypatch):
    assert_agrees(random(*shape, dtype), dtype, loss, monkeypatch, by_row=loss == "hinge")


@runs_kernel
@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("shape", [(70, 129), (5, 9001)])
def test_kernel_on_strided_float32_in_float64(shape, layout, monkeypatch):
    assert_agrees(LAYOUTS[layout](random(*shape)), torch.float64, "logistic", monkeypatch)


@runs_kernel
@pytest.mark.parametrize("strides", [(2**30 + 5, 1), (1, 2**30 + 5)])
def test_kernel_past_32_bit_offsets(strides, monkeypatch, tmp_path):
    size = 2**31 + 16
    if INTERPRETED:  # A sparse file, of which only the pages that are touched exist.
        storage = torch.from_file(str(tmp_path / "z"), shared=True, size=size, dtype=torch.float32)
    else:
        storage = torch.empty(size, device=DEVICE)
    z = storage.as_strided((3, 3), strides).copy_(random(3, 3))
    assert_agrees(z, torch.float32, "logistic", monkeypatch)


@runs_kernel
@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize(
    "threat",
    [
        *({}, {"norm": 2}, {"norm": 1}, {"bounds": (-1, 1)}, {"eps": [0, 0.1, 0.2, 0.3, 0]}),
        {"eps": Budget(down=0.3, up=0.1, classes=[1])},
    ],
)
def test_kernel_under_every_threat(threat, loss, monkeypatch):
    X, y, theta = random(90, 5, torch.float64).clamp(-1, 1), torch.arange(90) % 2, random(1, 6)[0]
    options = {"eps": 0.2, "loss": loss, "sample_weight": torch.arange(90) + 1, **threat}
    expected = LinearGame(X, y, device="cpu", **options).robust.value_and_gradient(
        theta.cpu().double()
    )
    monkeypatch.setattr(sweep, "FUSED", (DEVICE,))
    monkeypatch.setattr(sweep, "_products", None)
    found = LinearGame(X, y, device=DEVICE, **options).robust.value_and_gradient(theta.double())
    torch.testing.assert_close([x.cpu() for x in found], list(expected), rtol=1e-12, atol=1e-12)


@pytest.mark.cuda(real=True)
@pytest.mark.parametrize("shape", [(200_003, 131), (20_001, 2001), (1501, 20_011)])
def test_many_tiles_for_each_program(shape, monkeypatch):
    assert_agrees(random(*shape), torch.float32, "logistic", monkeypatch)


def test_in_the_interpreter():
    command = [sys.executable, "-m", "pytest", "-q", __file__, "-k", "test_kernel"]
    env = {**os.environ, "TRITON_INTERPRET": "1"}
    done = subprocess.run(command, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout
    assert "skipped" not in done.stdout.splitlines()[-1]


@pytest.mark.parametrize(
    ("width", "dtype", "loss"), [(2001, "fp32", "hinge"), (50_000, "fp64", "logistic")]
)
def test_compiles_for_sm_90(width, dtype, loss):
    from triton.backends.compiler import GPUTarget
    from triton.compiler import ASTSource

    from gamekit.kernel import fused

    shape, warps, _ = fused.plan(width, int(dtype[2:]) // 8)
    constants = {"LOSS": loss, **shape}
    kinds = [f"*{dtype}"] * 6 + ["i32"] * 5 + ["constexpr"] * 4
    source = ASTSource(
        fused._sweep, dict(zip(fused._sweep.arg_names, kinds, strict=True)), constants
    )
    binary = triton.compile(source, GPUTarget("cuda", 90, 32), {"num_warps": warps})
    assert ".target sm_90" in binary.asm["ptx"]
    assert binary.asm["cubin"]
