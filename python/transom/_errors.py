"""The errors that the extension raises."""

from typing import NoReturn


class ArgumentError(ValueError, RuntimeError):
    """A wrong value, rank, dtype or device. It is raised before any memory is written."""

    __module__ = "transom"


class DeviceError(RuntimeError):
    """A valid call that this machine cannot run: no driver, no NVRTC, or a failed launch."""


def refuse_torchscript(name: str, what: str = "compile transom's operators") -> NoReturn:
    raise ArgumentError(
        f"{name}: TorchScript cannot {what}; "
        "use PyTorch's own operator, and run the model under transom.enable()"
    )
