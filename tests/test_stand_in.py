"""What the stand-in claims of CUDA. With a card, these same tests check the claims against it."""

import copy

import numpy as np
import pytest
import torch
from torch import nn

pytestmark = pytest.mark.cuda


@pytest.fixture
def x():
    return torch.arange(4.0, device="cuda")


@pytest.mark.parametrize(
    "make",
    [
        lambda x: x[1:].view(3, 1).T.data,
        lambda x: x[:0].double(),
        lambda x: x.sort().indices,
        lambda x: x.new_zeros(2),
        lambda x: x.diag().to_sparse().coalesce().indices(),
        lambda x: x * torch.tensor(2.0),
        lambda x: torch.tensor(2.0) * x,
        lambda x: x[torch.tensor([0, 2])],
        lambda x: x[np.array([0, 2])],
        lambda x: x.copy_(torch.ones(4)),
        lambda x: torch.ones(4).to(x),
        lambda x: torch.ones(4).cuda(),
        lambda x: torch.as_tensor(x),
        lambda x: torch.rand_like(x),
        lambda x: x.normal_(generator=torch.Generator(x.device)),
        lambda x: copy.deepcopy(nn.Linear(4, 1).to("cuda")).weight,
        lambda x: torch.autograd.grad(x.requires_grad_().square().sum(), x)[0],
        lambda x: x.requires_grad_().square().sum().backward() or x.grad,
    ],
)
def test_on_the_card(make, x):
    made = make(x)
    assert (made.device, made.is_cuda, made.is_cpu) == (torch.device("cuda", 0), True, False)


@pytest.mark.parametrize(
    "make",
    [
        lambda x: x.cpu(),
        lambda x: x.to("cpu", torch.float64),
        lambda x: torch.ones(4).copy_(x),
        lambda x: torch.ones(4).view_as(x),
        lambda x: torch.ones(4)[x.argmax()],
        lambda x: torch.tensor([x[0], x[1]]),
        lambda x: torch.zeros_like(x, device="cpu"),
        lambda x: torch.as_tensor(x, device="cpu"),
    ],
)
def test_on_the_host(make, x):
    assert make(x).device == torch.device("cpu")
    assert x.is_cuda


@pytest.mark.parametrize(
    "mix",
    [
        lambda x: x + torch.ones(4),
        lambda x: x + torch.ones(1),
        lambda x: x[0] * torch.ones(4),
        lambda x: x @ torch.ones(4),
        lambda x: torch.tensor(1.0).add_(x[0]),
        lambda x: torch.add(x, x, out=torch.ones(4)),
        lambda x: torch.stack([x[0], torch.tensor(1.0)]),
        lambda x: torch.ones(4)[x > 1],
        lambda x: x.index_select(0, torch.tensor([0])),
        lambda x: x.__setitem__(torch.tensor([0, 1]), torch.ones(2)),
        lambda x: nn.Linear(4, 1)(x),
    ],
)
def test_devices_do_not_mix(mix, x):
    with pytest.raises(RuntimeError, match="same device"):
        mix(x)


@pytest.mark.parametrize("convert", [lambda x: x.numpy(), np.asarray, lambda x: np.array([x, x])])
def test_numpy_cannot_read_the_card(convert, x):
    with pytest.raises(TypeError, match="can't convert cuda:0 device type tensor to numpy"):
        convert(x)


def test_what_crosses_is_a_copy(x):
    x.cpu().zero_()
    x.numpy(force=True).fill(0)
    assert x.tolist() == [0, 1, 2, 3]
    array = np.ones(2)
    torch.as_tensor(array, device="cuda").zero_()
    torch.from_numpy(array).to("cuda").zero_()
    assert array.tolist() == [1, 1]


def test_whole_numbers_have_no_matrix_product(x):
    with pytest.raises(RuntimeError, match="not implemented"):
        x.long().diag() @ x.long().diag()


@pytest.mark.parametrize(("ours", "theirs"), [("cuda", "cpu"), ("cpu", "cuda")])
def test_a_generator_serves_its_own_device(ours, theirs):
    with pytest.raises(RuntimeError, match=f"Expected a '{ours}' device type for generator"):
        torch.rand(2, device=ours, generator=torch.Generator(theirs))


def test_the_card_has_its_own_global_generator(x):
    host, card = torch.get_rng_state(), torch.cuda.get_rng_state()
    first = nn.functional.dropout(x.repeat(20))
    assert torch.equal(torch.get_rng_state(), host)
    assert not torch.equal(nn.functional.dropout(x.repeat(20)), first)
    torch.cuda.set_rng_state(card)
    assert torch.equal(nn.functional.dropout(x.repeat(20)), first)


def test_the_card_as_the_default_device():
    with torch.device("cuda"):
        assert nn.Linear(2, 1).weight.is_cuda
        assert torch.as_tensor(np.ones(2)).is_cuda
        assert torch.from_numpy(np.ones(2)).is_cpu
        assert torch.ones(2, device="cpu").is_cpu
    assert torch.ones(2).is_cpu
