"""The PyTorch integration. Importing it lets the extension read tensors."""

from .. import _native
from . import autograd, bridge  # noqa: F401  (Once it reads tensors, it records with `autograd`.)

_native.bind_torch(bridge.Hooks)
