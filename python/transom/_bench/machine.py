"""The hardware and the versions that a run's figures belong to."""

import importlib.metadata
import platform
from pathlib import Path
from typing import Any

import torch

from transom import _native

_PACKAGES = ("transom", "torch", "triton", "opencv-python", "opencv-python-headless")


def describe_machine(device: str) -> dict[str, Any]:
    machine: dict[str, Any] = {"processor": _processor(), "torch threads": torch.get_num_threads()}
    if device == "cuda":
        machine |= {"gpu": torch.cuda.get_device_name(), "cudnn": torch.backends.cudnn.version()}
    machine["python"] = platform.python_version()
    for package in _PACKAGES:
        for installed in importlib.metadata.distributions(name=package):
            machine.setdefault(package, installed.version)
    return machine | dict(_native.facts())


def _processor() -> str:
    listing = Path("/proc/cpuinfo")
    for line in listing.read_text().splitlines() if listing.exists() else ():
        if line.startswith("model name"):
            return line.partition(":")[2].strip()
    return platform.processor() or platform.machine()
