"""A stand-in for a CUDA card, on CPU torch.

All arithmetic is the CPU's. A mark on a tensor's storage makes it claim to be on the card, so that
views and parameters share their base's place. The rules and messages about mixing are CUDA's.

It knows nothing of Triton, cuDNN, CUDA's rounding or waiting. It does not reach into other threads
and processes, a pickle, TorchScript or the backward pass.
"""

from contextlib import ExitStack, contextmanager
from unittest import mock

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils import _device

CARD, HOST = torch.device("cuda", 0), torch.device("cpu")
MIXED = "Expected all tensors to be on the same device, but found at least two devices, "
MIXED += "cuda:0 and cpu!"
NUMPY = "can't convert cuda:0 device type tensor to numpy. "
NUMPY += "Use Tensor.cpu() to copy the tensor to host memory first."

# Functions, by name.
MAY_MIX = {"copy_", "__set__", "_has_compatible_shallow_copy_type", "is_same_size", "result_type"}
SHAPED_AS = {"view_as", "expand_as", "reshape_as"}
TAKE_NO_HOST_SCALAR = {"cat", "concat", "stack", "hstack", "vstack", "column_stack", "equal"}
PRODUCTS = {"matmul", "__matmul__", "__rmatmul__", "mm", "mv", "bmm", "dot", "addmm", "linear"}
RANDOM = ("rand", "normal", "uniform", "bernoulli", "multinomial", "exponential", "poisson")
RANDOM += ("dropout", "lstm", "gru", "rnn", "attention", "rrelu", "gumbel")


def tensors(nest):
    if isinstance(nest, Tensor):
        yield nest
    elif isinstance(nest, list | tuple):
        for part in nest:
            yield from tensors(part)


def storage(tensor):
    while torch._C._functorch.is_functorch_wrapped_tensor(tensor):
        tensor = torch._C._functorch.get_unwrapped(tensor)
    if tensor.layout != torch.strided:
        tensor = tensor._values() if tensor.is_sparse else tensor.detach().values()
    return tensor.untyped_storage()


def on_card(tensor):
    return hasattr(storage(tensor), "on_card")


def marked(result):
    for tensor in tensors(result):
        storage(tensor).on_card = True
    return result


def is_card(device):
    device = torch.device("cuda", device) if isinstance(device, int) else torch.device(device)
    if device.type == "cuda" and device.index:
        raise torch.AcceleratorError("CUDA error: invalid device ordinal")
    return device.type == "cuda"


class CardGenerator(torch.Generator):
    device = CARD


class _Generators(type):
    def __call__(cls, device="cpu"):
        return CardGenerator() if is_card(device) else torch._C.Generator(device)

    def __instancecheck__(cls, thing):
        return isinstance(thing, torch._C.Generator)


class StandIn(TorchFunctionMode):
    def __init__(self):
        self.generator = CardGenerator()
        self.generator.manual_seed(0)

    def __torch_function__(self, func, types, args=(), kwargs=None):
        # This also hides the mode of `set_default_device`, whose work `create` does.
        with torch._C.DisableTorchFunction():
            name, kwargs = func.__name__, dict(kwargs or {})
            if name == "__get__":
                return self.read(func, args[0])
            if name in ("to", "cpu", "cuda", "type_as"):
                return self.move(name, *args, **kwargs)
            if func in _device._device_constructors() or kwargs.get("device") is not None:
                return self.create(func, args, kwargs)
            return self.compute(func, name, args, kwargs)

    def read(self, getter, tensor):
        value, name = getter(tensor), getattr(getter.__self__, "__name__", "")
        if name in ("device", "is_cuda", "is_cpu", "grad") and on_card(tensor):
            return {"device": CARD, "is_cuda": True, "is_cpu": False}.get(name, marked(value))
        return value

    def move(self, name, tensor, *args, **kwargs):
        if name in ("cpu", "cuda"):
            args, kwargs = [name], {}
        copy = kwargs.pop("copy", False)
        device, dtype, _, layout = torch._C._nn._parse_to(*args, **kwargs)
        if args and isinstance(args[0], Tensor):
            card = on_card(args[0])
        else:
            card = on_card(tensor) if device is None else is_card(device)
        moved = tensor.to(
            HOST if card else device,
            dtype,
            copy=copy or card != on_card(tensor),
            memory_format=layout or torch.preserve_format,
        )
        return marked(moved) if card else moved

    def create(self, func, args, kwargs):
        device = _device.CURRENT_DEVICE if kwargs.get("device") is None else kwargs["device"]
        if device is not None:
            card = is_card(device)
        else:  # Only these follow their data. The others take a tensor as a number.
            follows = func.__name__.endswith(("tensor", "asarray"))
            data = [a for a in args if follows and isinstance(a, Tensor)]
            card = any(map(on_card, tensors([data, kwargs.get("out")])))
        kwargs["device"] = HOST if card else device
        with self.drawing(func.__name__, card, kwargs):
            result = func(*args, **kwargs)
        shares = func in (torch.as_tensor, torch.asarray) or "sparse" in func.__name__
        if shares and card != on_card(result):
            result = result.clone()
        return marked(result) if card and isinstance(result, Tensor) else result

    def compute(self, func, name, args, kwargs):
        given = list(tensors([*args, *kwargs.values()]))
        if not any(map(on_card, given)) or name in MAY_MIX or name in SHAPED_AS:
            with self.drawing(name, False, kwargs):
                result = func(*args, **kwargs)
            return marked(result) if name == "reshape_as" and on_card(args[0]) else result
        if name == "__array__" or (name == "numpy" and not kwargs.get("force")):
            raise TypeError(NUMPY)
        if name == "numpy":
            return func(*args, **kwargs).copy()
        if func is torch.autograd.grad:
            slopes = func(*args, **kwargs)
            marked([s for s, x in zip(slopes, tensors(args[1]), strict=True) if on_card(x)])
            return slopes
        if name in ("__getitem__", "__setitem__", "index_put_", "index_put"):
            check_indexing(*args[:3])
        else:
            check_operands(name, given, kwargs.get("out"))
        with self.drawing(name, True, kwargs):
            result = func(*args, **kwargs)
        # What shares memory with an operand stays where that is.
        hosted = [storage(x) for x in given if not on_card(x)]
        marked([x for x in tensors(result) if not any(storage(x) is s for s in hosted)])
        return result

    @contextmanager
    def drawing(self, name, card, kwargs):
        """The card has a global generator of its own, and takes none of the host's."""
        generator = kwargs.get("generator")
        if generator is not None and is_card(generator.device) != card:
            raise RuntimeError(
                f"Expected a '{'cuda' if card else 'cpu'}' device type for generator "
                f"but found '{generator.device.type}'"
            )
        if not card or not any(word in name for word in RANDOM):
            yield
            return
        kept = torch.get_rng_state()
        torch.set_rng_state(self.generator.get_state())
        try:
            yield
        finally:
            self.generator.set_state(torch.get_rng_state())
            torch.set_rng_state(kept)


def check_operands(name, given, out):
    """A host tensor may join in only as a number: with no axes, and not written to."""
    in_place = name.startswith("__i") or (name.endswith("_") and not name.endswith("__"))
    written = list(tensors(out)) or given[:in_place]
    numbers = name not in TAKE_NO_HOST_SCALAR
    if not all(map(on_card, [x for x in given if x.ndim or not numbers] + written)):
        raise RuntimeError(MIXED)
    if name in PRODUCTS and not (given[0].is_floating_point() or given[0].is_complex()):
        raise NotImplementedError(f"\"addmm_cuda\" not implemented for '{given[0].dtype}'")


def check_indexing(tensor, index, value=None):
    """The card takes the host's indices, but not the reverse. To fill a slice is to copy."""
    arrays = [i for i in tensors(index) if i.ndim]
    if not on_card(tensor) and any(map(on_card, arrays)):
        raise RuntimeError(
            "indices should be either on cpu or on the same device as the indexed tensor (cpu)"
        )
    if arrays and isinstance(value, Tensor) and value.ndim and on_card(value) != on_card(tensor):
        raise RuntimeError(MIXED)


@contextmanager
def stand_in_card():
    """Inside this, torch finds one card."""
    mode = StandIn()
    cuda = {
        "is_available": lambda: True,
        "is_initialized": lambda: True,
        "device_count": lambda: 1,
        "current_device": lambda: 0,
        "synchronize": lambda device=None: None,
        "is_current_stream_capturing": lambda: False,
        "default_generators": (mode.generator,),
        "manual_seed": mode.generator.manual_seed,
        "manual_seed_all": mode.generator.manual_seed,
        "get_rng_state": lambda device=0: mode.generator.get_state(),
        "get_rng_state_all": lambda: [mode.generator.get_state()],
        "set_rng_state": lambda state, device=0: mode.generator.set_state(state),
    }
    with ExitStack() as stack:
        stack.enter_context(mock.patch.multiple(torch.cuda, **cuda))
        stack.enter_context(mock.patch("torch.Generator", _Generators("Generator", (), {})))
        stack.enter_context(mock.patch("gamekit.kernel.sweep.FUSED", ()))
        yield stack.enter_context(mode)
