"""How the extension reads and makes the arrays of NumPy, CuPy and JAX."""

import abc
import contextlib
import functools
import importlib
import math
import sys
from collections.abc import Sequence
from typing import Any, NamedTuple, cast

import numpy

from . import _native
from ._errors import ArgumentError


class View(NamedTuple):
    owner: Any
    """Keeps the memory alive. For a new array it is the array."""
    address: int
    dtype: str
    gpu: int | None
    shape: tuple[int, ...]
    strides: Sequence[int]
    """In elements."""


class Adaptor(abc.ABC):
    library: str

    def view(self, op: str, argument: str, array: Any, written: bool) -> View:
        if not self.owns(array):
            raise TypeError(
                f"{op}: {argument} must be a {self.library} array, as the input is, "
                f"got {type(array).__name__}"
            )
        return self._view(f"{op}: {argument}", array, written)

    @abc.abstractmethod
    def owns(self, array: object) -> bool: ...

    @abc.abstractmethod
    def _view(self, subject: str, array: Any, written: bool) -> View: ...

    @abc.abstractmethod
    def allocate(
        self, dtype: str, gpu: int | None, shape: tuple[int, ...], strides: tuple[int, ...]
    ) -> View:
        """Makes an array with these strides, which are dense."""

    @abc.abstractmethod
    def linear(self, input: Any, weight: Any, bias: Any) -> Any:
        """The library's own product."""

    def serving(self, input: Any) -> "Adaptor":
        """The adaptor for a call whose first array is `input`."""
        return self

    def indices_for_caller(self, op: str, input: Any, indices: Any) -> Any:
        return indices

    def stream(self, gpu: int) -> int:
        return 0

    def finish(self, gpu: int) -> None:  # noqa: B027
        """Called after each launch."""


def _dtype_named(name: str) -> Any:
    # NumPy has no bfloat16 of its own.
    return importlib.import_module("ml_dtypes").bfloat16 if name == "bfloat16" else name


def _empty(module: Any, dtype: str, shape: tuple[int, ...], strides: tuple[int, ...]) -> Any:
    if list(strides) == sorted(strides, reverse=True):
        return module.empty(shape, _dtype_named(dtype))
    slowest_first = sorted(range(len(shape)), key=lambda axis: -strides[axis])
    dense = module.empty([shape[axis] for axis in slowest_first], _dtype_named(dtype))
    return dense.transpose([slowest_first.index(axis) for axis in range(len(shape))])


@functools.lru_cache(maxsize=64)
def _name_of(dtype: Any) -> Any:
    return dtype.name  # NumPy takes microseconds to spell it.


def _strided_view(array: Any, address: int, gpu: int | None) -> View:
    size = array.itemsize or 1
    strides = [stride // size for stride in array.strides]
    return View(array, address, _name_of(array.dtype), gpu, array.shape, strides)


def _has_whole_strides(array: Any) -> bool:
    return not math.gcd(*array.strides) % (array.itemsize or 1)


class NumPy(Adaptor):
    library = "NumPy"

    def owns(self, array: object) -> bool:
        return isinstance(array, numpy.ndarray)

    def _view(self, subject: str, array: Any, written: bool) -> View:
        if type(array) is not numpy.ndarray and isinstance(array, numpy.ma.MaskedArray):
            raise TypeError(f"{subject} must not be a masked array, whose mask would be ignored")
        given, array = array, numpy.asarray(array)  # A subclass may redefine any attribute.
        if written and not array.flags.writeable:
            raise ArgumentError(f"{subject} must be writable, got a read-only array")
        if not (array.dtype.isnative and array.flags.aligned and _has_whole_strides(array)):
            if written:
                raise ArgumentError(f"{subject} must be aligned and in the machine's byte order")
            array = array.astype(array.dtype.newbyteorder("="))
        view = _strided_view(array, array.__array_interface__["data"][0], None)
        return view._replace(owner=given) if written else view

    def allocate(
        self, dtype: str, gpu: int | None, shape: tuple[int, ...], strides: tuple[int, ...]
    ) -> View:
        array = _empty(numpy, dtype, shape, strides)
        return View(array, array.__array_interface__["data"][0], dtype, gpu, shape, strides)

    def linear(self, input: Any, weight: Any, bias: Any) -> Any:
        input, weight = numpy.asarray(input), numpy.asarray(weight)
        wide = numpy.float64 if input.itemsize == 8 else numpy.float32  # What a BLAS takes.
        rows = input.reshape(math.prod(input.shape[:-1]), input.shape[-1]).astype(wide, copy=False)
        product = rows @ weight.astype(wide, copy=False).T
        product = product.reshape(input.shape[:-1] + weight.shape[:-1])
        if bias is not None:
            product += numpy.asarray(bias, wide)
        return product.astype(input.dtype.newbyteorder("="), copy=False)


class CuPy(Adaptor):
    """Calls run on CuPy's current stream, as CuPy's own do."""

    library = "CuPy"

    def owns(self, array: object) -> bool:
        return _is_instance(array, "cupy", "ndarray")

    def _view(self, subject: str, array: Any, written: bool) -> View:
        if not _has_whole_strides(array):
            raise ArgumentError(
                f"{subject} must have strides of whole elements, got {array.strides}"
            )
        return _strided_view(array, array.data.ptr, array.device.id)

    def allocate(
        self, dtype: str, gpu: int | None, shape: tuple[int, ...], strides: tuple[int, ...]
    ) -> View:
        import cupy

        with cupy.cuda.Device(gpu):
            array = _empty(cupy, dtype, shape, strides)
        return View(array, array.data.ptr, dtype, gpu, shape, strides)

    def linear(self, input: Any, weight: Any, bias: Any) -> Any:
        import cupy

        with input.device:
            # A subclass may redefine the operators.
            product = input.view(type=cupy.ndarray) @ weight.view(type=cupy.ndarray).T
            return product if bias is None else product + bias.view(type=cupy.ndarray)

    def stream(self, gpu: int) -> int:
        import cupy

        with cupy.cuda.Device(gpu):
            return int(cupy.cuda.get_current_stream().ptr)


class Jax(Adaptor):
    """JAX cannot be told that a buffer is in use, so calls wait for their inputs and results."""

    library = "JAX"

    def __init__(self, device: Any = None) -> None:
        self._device = device  # Of the results. The extension does not tell CPU devices apart.

    def serving(self, input: Any) -> Adaptor:
        import jax

        return self if isinstance(input, jax.core.Tracer) else _jax_on(next(iter(input.devices())))

    def owns(self, array: object) -> bool:
        return _is_instance(array, "jax", "Array")

    def _view(self, subject: str, array: Any, written: bool) -> View:
        import jax

        if written:
            raise ArgumentError(f"{subject} cannot be used with JAX, whose arrays are immutable")
        if isinstance(array, jax.core.Tracer):
            raise TypeError(f"{subject} must be a concrete array, outside jit, grad and vmap")
        device, *others = array.devices()
        if others or device.platform not in ("cpu", "gpu"):
            raise ArgumentError(f"{subject} must be on one CPU or GPU, got {array.devices()}")
        address, strides = _native.describe_dlpack(array.block_until_ready().__dlpack__())
        steps = [step for size, step in zip(array.shape, strides, strict=True) if size > 1]
        if steps != sorted(steps, reverse=True):  # The result would need the same layout.
            raise ArgumentError(f"{subject} must have JAX's default layout, got strides {strides}")
        gpu = device.local_hardware_id if device.platform == "gpu" else None
        return View(array, address, array.dtype.name, gpu, array.shape, strides)

    def allocate(
        self, dtype: str, gpu: int | None, shape: tuple[int, ...], strides: tuple[int, ...]
    ) -> View:
        import jax

        with _jax_with_64_bits():  # The kernels write int64 indices.
            array = jax.numpy.empty(shape, dtype, device=self._device)
        return self._view("transom: a result", array, written=False)

    def linear(self, input: Any, weight: Any, bias: Any) -> Any:
        import jax

        product = jax.numpy.matmul(input, weight.T, precision="highest")
        return product if bias is None else product + bias

    def indices_for_caller(self, op: str, input: Any, indices: Any) -> Any:
        import jax

        dtype = jax.dtypes.canonicalize_dtype(indices.dtype)
        if dtype == indices.dtype:
            return indices
        most = numpy.iinfo(dtype).max
        with _jax_with_64_bits():
            if input.size > most and (largest := int(indices.max(initial=0))) > most:
                raise ArgumentError(
                    f"{op}: indices must fit in JAX's {dtype}, got {largest}; set jax_enable_x64"
                )
            return indices.astype(dtype)

    def finish(self, gpu: int) -> None:
        _native.wait_for_default_stream(gpu)


def _jax_with_64_bits() -> contextlib.AbstractContextManager[Any]:
    import jax

    settings: Any = (
        jax if hasattr(jax, "enable_x64") else importlib.import_module("jax.experimental")
    )
    return cast("contextlib.AbstractContextManager[Any]", settings.enable_x64(True))


@functools.cache
def _jax_on(device: Any) -> Jax:
    return Jax(device)


_ADAPTORS = (NumPy(), CuPy(), Jax())


def _is_instance(array: object, module: str, name: str) -> bool:
    """Imports nothing: a library that is not loaded has no arrays."""
    return isinstance(array, getattr(sys.modules.get(module), name, ()))


def adaptor_of(op: str, argument: str, array: object) -> Adaptor | None:
    """Returns None for a PyTorch tensor, which the extension then reads by itself."""
    for adaptor in _ADAPTORS:
        if adaptor.owns(array):
            return adaptor.serving(array)
    if _is_instance(array, "torch", "Tensor"):
        importlib.import_module("transom._torch")
        return None
    raise TypeError(
        f"{op}: {argument} must be a PyTorch tensor or a NumPy, CuPy or JAX array, "
        f"got {type(array).__name__}"
    )
