"""A stand-in for `torch.mps.compile_shader`, with its limits, on the host or on an NVIDIA GPU."""

import contextlib
import ctypes
import functools
import hashlib
import os
import re
import subprocess
import tempfile
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import numpy as np
import torch

from transom import _native
from transom._torch import metal

from . import subset
from .subset import SHIMS

EMULATOR = Path(__file__).parents[2] / "cpp/cuda/emulator"
MOST_BUFFERS = 31
MOST_BYTES = 4096
MOST_MEMBERS = 256  # Metal allows 1,024, but fewer for a pipeline that needs many registers.
HOST_COMPILER = [
    *("g++", "-std=c++17", "-O1", "-shared", "-fPIC", "-pipe", "-fwrapv", "-Wno-attributes"),
    *("-fsanitize=alignment,bounds,shift-exponent", "-fsanitize-undefined-trap-on-error"),
    *(f"-I{SHIMS / 'host'}", f"-I{EMULATOR}"),
]


def _library(text, check=lambda: None):
    """Test processes share what they build, which appears whole or not at all."""
    folder = Path(os.environ["TRANSOM_CACHE_DIR"]) / "emulated-metal"
    folder.mkdir(exist_ok=True)
    path = folder / f"{hashlib.sha256(text.encode()).hexdigest()}.so"
    if not path.exists():
        check()
        with tempfile.TemporaryDirectory(dir=folder) as draft:
            command = [*HOST_COMPILER, "-x", "c++", "-", "-o", f"{draft}/shader.so"]
            subprocess.run(command, input=text, text=True, check=True)
            os.replace(f"{draft}/shader.so", path)
    return path


@functools.cache
def _host_launcher():
    library = _library('#include "block.cpp"\n#include "launch.cpp"\n')
    return ctypes.PyDLL(library, ctypes.RTLD_GLOBAL)  # The emulator runs one launch at a time.


def _on_host(source, flushes):
    def check():
        if fault := subset.fault(source):
            raise SyntaxError(fault)

    launcher = _host_launcher()
    shader = ctypes.CDLL(_library(source + '#include "entry.hpp"\n', check))

    def launch(addresses, numbers, groups, members):
        buffers = (ctypes.c_void_p * 6)(*addresses, numbers.ctypes.data)
        launcher.launch(shader.run_thread, buffers, groups, members, flushes)

    return launch


@functools.cache
def _on_cuda(source):
    import cupy

    options = ("-std=c++17", "-default-device", "-w", f"-I{SHIMS / 'cuda'}")
    kernel = cupy.RawKernel(source + '#include "entry.hpp"\n', "entry", options)
    kernel.compile()

    def launch(addresses, numbers, groups, members):
        by_value = numbers.view([("pairs", np.int64, len(numbers))])
        with cupy.cuda.ExternalStream(torch.cuda.current_stream().cuda_stream):
            kernel((groups,), (members,), (*map(np.uintp, addresses), by_value))

    return launch


def _checked_call(launch, device, *arguments, threads, group_size):
    *tensors, numbers = arguments
    if len(arguments) > MOST_BUFFERS:
        raise RuntimeError("too many buffers")
    if not all(isinstance(each, torch.Tensor) and each.device.type == device for each in tensors):
        raise RuntimeError(f"a buffer must be a tensor on {device}")
    if any(each.numel() == 0 for each in tensors):
        raise RuntimeError("an empty tensor has no buffer")
    if not (isinstance(numbers, list) and 0 < 8 * len(numbers) <= MOST_BYTES):
        raise RuntimeError("a list must hold from one number to 4 KiB")
    if not (0 < threads < 2**32 and 0 < group_size <= MOST_MEMBERS):
        raise RuntimeError("too many threads")
    if threads % group_size:
        raise RuntimeError("the last group would be short of threads")
    addresses = [each.data_ptr() for each in tensors]
    launch(addresses, np.array(numbers, np.int64), threads // group_size, group_size)


def compile_shader(source, device="cpu", flushes=False):
    launch = _on_cuda(source) if device == "cuda" else _on_host(source, flushes)
    names = re.findall(r"kernel void (\w+)\(", source)
    return SimpleNamespace(**dict.fromkeys(names, functools.partial(_checked_call, launch, device)))


def forget_shaders():
    metal._compiled.cache_clear()
    metal._jobs.clear()


@contextlib.contextmanager
def standing_in(device, compiler=compile_shader, **options):
    """Tensors on `device` run the Metal back end, as `mps` tensors would."""
    forget_shaders()
    _native.stand_in_for_metal(device)
    compiler = functools.partial(compiler, device=device, **options)
    try:
        with mock.patch.object(torch.mps, "compile_shader", compiler):
            yield device
    finally:
        _native.stand_in_for_metal("")
