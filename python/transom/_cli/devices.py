"""The --device option of `check` and `bench`."""

import os

import torch

from transom._cli.errors import CommandError


def choose_device(asked: str | None) -> str:
    """Asking for `mps` turns the Metal back end on."""
    device = asked or ("cuda" if torch.cuda.is_available() else "cpu")
    if device == "cuda" and not torch.cuda.is_available():
        raise CommandError("PyTorch finds no CUDA device; `transom info` says more")
    if device == "mps":
        if not torch.backends.mps.is_available():
            raise CommandError("PyTorch finds no mps device")
        os.environ["TRANSOM_METAL"] = "1"
    return device
