from pathlib import Path

import pytest
import torch

from tests.stand_in import stand_in_card

DATA = Path(__file__).parents[2] / "shared" / "data"


@pytest.fixture(autouse=True)
def card(request):
    """Tests marked `cuda` get the real card if there is one, and otherwise the stand-in."""
    marker = request.node.get_closest_marker("cuda")
    if marker is None or torch.cuda.is_available():
        yield
    elif marker.kwargs.get("real"):
        pytest.skip("needs a real CUDA card")
    else:
        with stand_in_card():
            yield


@pytest.fixture(scope="session")
def shared_data():
    """The folder of public data sets beside the checkout."""
    if not DATA.is_dir():
        pytest.skip("needs the public data sets in ../shared/data")
    return DATA


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.cuda)])
def device(request):
    return request.param
