"""Pooling, resizing and small-batch `linear` at memory speed, on the CPU and CUDA."""

import importlib as _importlib
import typing as _typing

from . import functional
from ._enable import disable, enable, enabled
from ._errors import ArgumentError
from ._plan import Plan, output_shape, plan
from ._preprocess import preprocess
from ._profile import Profile, profile
from ._report import Report, report
from ._runtime import cache_clear, cache_info, set_num_threads

__all__ = [
    "ArgumentError",
    "Plan",
    "Profile",
    "Report",
    "cache_clear",
    "cache_info",
    "disable",
    "enable",
    "enabled",
    "functional",
    "output_shape",
    "plan",
    "preprocess",
    "profile",
    "report",
    "set_num_threads",
]

if _typing.TYPE_CHECKING:
    from . import nn as nn

    __version__: str
else:

    def __getattr__(name):
        if name == "nn":  # It imports PyTorch, which `import transom` must not.
            return _importlib.import_module(".nn", __name__)
        if name == "__version__":
            return _importlib.import_module("importlib.metadata").version(__name__)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
