"""The PyTorch integration. Importing it lets the extension read tensors."""

import importlib

from .. import _native
from . import autograd, bridge, internals, schema  # noqa: F401  (`autograd` records for it.)


@internals.run_when_traced
def _register_ops() -> None:
    # Registering takes tens of milliseconds, which a program of plain calls never has to spend.
    importlib.import_module(".ops", __name__)


schema.register_ops = _register_ops
_native.bind_torch(bridge.Hooks)
