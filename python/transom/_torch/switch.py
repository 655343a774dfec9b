"""The state behind `enable()`, `disable()` and `enabled()`.

What they install stays for good and reads a flag, so switching is safe while other threads run.
"""

import contextlib
import functools
import os
import threading
import warnings
from collections.abc import Iterator
from dataclasses import dataclass

import torch

from .. import _native
from . import composites, deterministic, inductor, internals

internals.check_for_enable(
    f"{family}{rank}d" for family in ("max_pool", "adaptive_avg_pool") for rank in (1, 2, 3)
)


@dataclass(eq=False)
class _Request:
    """What the process asks for, or one of its threads inside a block."""

    thread: int | None
    is_on: bool
    linear: bool


_process = _Request(None, False, False)
_blocks: list[_Request] = []
_lock = threading.RLock()  # The collector may close a generator's block at any time.


def request(is_on: bool, linear: bool) -> None:
    """Holds until the end of this thread's innermost block, if it is in one."""
    with _lock:
        _install(is_on, linear)
        target = _innermost_blocks().get(threading.get_ident(), _process)
        target.is_on, target.linear = is_on, linear
        _apply()


@contextlib.contextmanager
def block(linear: bool) -> Iterator[None]:
    opened = _Request(threading.get_ident(), True, linear)
    with _lock:
        _install(True, linear)
        _blocks.append(opened)
        _apply()
    try:
        yield
    finally:
        with _lock:
            _blocks[:] = [each for each in _blocks if each is not opened]
            _apply()


def _innermost_blocks() -> dict[int | None, _Request]:
    return {each.thread: each for each in _blocks}


def _apply() -> None:
    requests = list(_innermost_blocks().values()) or [_process]
    is_on = any(each.is_on for each in requests)
    _native.set_enabled(is_on, any(each.linear for each in requests))
    if is_on:
        inductor.add_pass()
    else:
        inductor.remove_pass()


def _adopt_lost_blocks() -> None:
    """A forked child stays as its parent was, but has no other thread to end a block."""
    thread = threading.get_ident()
    if lost := [each for owner, each in _innermost_blocks().items() if owner != thread]:
        _process.is_on = any(each.is_on for each in lost)
        _process.linear = any(each.linear for each in lost)
        _blocks[:] = [each for each in _blocks if each.thread == thread]
    _lock.release()


os.register_at_fork(
    before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_adopt_lost_blocks
)


def _install(windows: bool, linear: bool) -> None:
    if windows:
        _install_windows()
    if linear:
        composites.intercept_linear()


@functools.cache
def _install_windows() -> None:
    _spend_override_warning()
    left_out: set[str] = set()
    for key in ("CPU", "CUDA") if torch.version.cuda else ("CPU",):
        left_out.update(_install_kernels(key))
    if _native.metal_device() == "mps":
        _install_kernels("MPS")  # Each release lacks some of the operators there.
    composites.intercept_pooling(left_out)
    deterministic.install()
    # Lanczos is the one mode that some releases and devices lack.
    if names := sorted(left_out - {"_upsample_lanczos2d_aa", "_upsample_lanczos2d_aa_backward"}):
        message = f"transom leaves alone what PyTorch or another library has changed: {names}"
        warnings.warn(message, RuntimeWarning, stacklevel=1)


def _install_kernels(key: str) -> list[str]:
    return _native.install_device_kernels(key, functools.partial(internals.is_overridden, key=key))


def _spend_override_warning() -> None:
    """PyTorch warns of the first kernel that replaces another, past Python's filters if from C."""
    library = torch.library.Library("transom_setup", "DEF")
    library.define("nothing() -> ()")
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", message="(?s).*Overriding a previously registered kernel")
        for _ in range(2):
            library.impl("nothing", lambda: None, "CPU", allow_override=True)
