"""The scores inside a classifier, before a last step such as softmax or argmax flattens them."""

from __future__ import annotations

from collections.abc import Callable

from attrs import frozen
from torch import Tensor
from torch.nn.functional import linear
from torch.overrides import TorchFunctionMode

from games.neural.network.outputs import Classifier


@frozen(eq=False)
class InnerClassifier(Classifier):
    """A guess at the logits behind the output. It only guides attacks, so it may be wrong."""

    def __call__(self, x: Tensor) -> Tensor:
        classes = max(self.reading.width, 2)
        # The highest class numbers may never have been seen, so their count is only a least one.
        wider = self.reading.kind == "class number"

        def fits(scores: Tensor) -> bool:
            if scores.ndim != 2 or len(scores) < len(x) or not scores.is_floating_point():
                return False
            count = max(scores.shape[1], 2)
            return count == classes or (wider and count > classes)

        with _Recording(fits) as recording:
            logits = Classifier.__call__(self, x)
        return logits if recording.scores is None else recording.scores[: len(x)]


class _Recording(TorchFunctionMode):
    """Keeps the result of the last linear layer that fits, or else the first result that does."""

    def __init__(self, fits: Callable[[Tensor], bool]) -> None:
        super().__init__()
        self.fits = fits
        self.scores: Tensor | None = None

    def __torch_function__(
        self, func: Callable, types: object, args: tuple = (), kwargs: dict | None = None
    ) -> object:
        result = func(*args, **kwargs or {})
        wanted = self.scores is None or func is linear
        if wanted and isinstance(result, Tensor) and self.fits(result):
            self.scores = result.clone()  # The next step may work in place.
        return result
