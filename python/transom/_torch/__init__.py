"""The PyTorch integration. Importing it lets the extension read tensors."""

from .. import _native
from . import bridge

_native.bind_torch(bridge.Hooks)
