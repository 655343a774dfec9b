import pytest
import torch

import transom

from .stand_in import standing_in

WAYS = {"emulated": ("cpu", False), "flushing": ("cpu", True), "nvidia": ("cuda", False)}


@pytest.fixture(params=["emulated", "flushing", pytest.param("nvidia", marks=pytest.mark.cuda)])
def device(request):
    """The device of tensors that run the Metal back end."""
    if any(each is torch.float64 for each in request.node.callspec.params.values()):
        pytest.skip("Metal has no float64")
    device, flushes = WAYS[request.param]
    with standing_in(device, flushes=flushes):
        yield device
    transom.disable()
