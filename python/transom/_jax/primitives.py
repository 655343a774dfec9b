"""The operators as JAX primitives, with their derivatives and their rules for `vmap`.

Once max pooling has its offsets, every window operator is a linear map. `_map` and `_transpose` are
each other's transposes, which gives derivatives of any order in both modes.
"""

import dataclasses
import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir

from .. import _native
from .._arrays import Jax
from .._errors import ArgumentError
from .._operators import OPERATORS, is_large_batch
from .._types import Arguments, Inputs
from . import buffers
from .buffers import BIAS, INDICES, RESULT, SOURCE, WEIGHT, Operand, Site, layout_of

Shape = tuple[int, ...]


@dataclasses.dataclass(frozen=True)
class _Window:
    """A call of a window operator on a batch. Shapes are as JAX holds the arrays."""

    name: str
    arguments: Arguments
    channels_last: bool
    input_shape: Shape

    def layout(self, dtype: Any, shape: Shape) -> Any:
        return layout_of(dtype, shape, 1 if self.channels_last else None)

    def results(self, dtype: Any, offsets: bool) -> list[tuple[Shape, str]]:
        layouts = (self.layout(dtype, self.input_shape),)
        found = _native.forward_layouts(self.name, layouts, self.arguments, offsets)
        return [
            ((shape[0], *shape[2:], shape[1]) if self.channels_last else tuple(shape), name)
            for name, shape, *_ in found
        ]

    @property
    def without_indices(self) -> "_Window":
        if not OPERATORS[self.name].has_indices:
            return self
        return dataclasses.replace(self, arguments=(*self.arguments[:-1], False))


def call(name: str, inputs: Inputs, arguments: Arguments, channels_last: bool) -> Any:
    operator, input = OPERATORS[name], inputs[0]
    if operator.is_product:
        return _linear(*inputs)
    is_unbatched = operator.sizing != "resize" and input.ndim == operator.rank + 1
    batch = input[None] if is_unbatched else input
    window = _Window(name, _native.frozen(arguments), channels_last, batch.shape)
    results = [
        each[0] if is_unbatched else each
        for each in _forward.bind(batch, window=window, offsets=False)
    ]
    return tuple(results) if len(results) > 1 else results[0]


def _primitive(name: str, shapes: Callable[..., Any], run: Callable[..., Any]) -> Primitive:
    primitive = Primitive(f"transom_{name}")
    primitive.multiple_results = True

    @functools.lru_cache(maxsize=256)
    def compiled(**options: Any) -> Any:
        return jax.jit(functools.partial(primitive.bind, **options))

    def evaluate(*arrays: Any, **options: Any) -> Any:
        with jax.disable_jit(False):
            return compiled(**options)(*arrays)

    def describe(*arrays: Any, **options: Any) -> Any:
        found = shapes(*arrays, **options)
        canonical = jax.dtypes.canonicalize_dtype
        return [jax.core.ShapedArray(shape, canonical(jnp.dtype(dtype))) for shape, dtype in found]

    primitive.def_impl(evaluate)
    primitive.def_abstract_eval(describe)
    for platform in ("cpu", "cuda"):
        on_platform = functools.partial(run, is_on_gpu=platform == "cuda")
        mlir.register_lowering(primitive, mlir.lower_fun(on_platform), platform)
    return primitive


def _run_forward(input: Any, *, window: _Window, offsets: bool, is_on_gpu: bool) -> list[Any]:
    found = window.results(input.dtype, offsets)
    operands = [Operand(SOURCE, window.layout(input.dtype, input.shape))]
    results = []
    for role, (shape, dtype) in zip((RESULT, INDICES), found, strict=False):
        operands.append(Operand(role, window.layout(jnp.dtype(dtype), shape)))
        # Without x64, an int64 index is declared as its two halves, and the lower one is kept.
        is_split = jax.dtypes.canonicalize_dtype(jnp.dtype(dtype)) != jnp.dtype(dtype)
        if is_split and math.prod(operands[0].layout[1][2:]) > numpy.iinfo(numpy.int32).max:
            raise ArgumentError(f"{window.name}: indices must fit in int32; set jax_enable_x64")
        declared = ((*shape, 2), jnp.int32) if is_split else (shape, jnp.dtype(dtype))
        results.append(jax.ShapeDtypeStruct(*declared))
    site = Site(window.name, _native.FORWARD, window.arguments, offsets)
    arrays = buffers.run(site, operands, [input], results, is_on_gpu)
    return [each[..., 0] if each.ndim > input.ndim else each for each in arrays]


def _derivative(name: str, is_transpose: bool) -> Primitive:
    """It takes an array, and max pooling's offsets."""

    def shapes(array: Any, *_: Any, window: _Window) -> list[tuple[Shape, Any]]:
        shape = window.input_shape if is_transpose else window.results(array.dtype, False)[0][0]
        return [(shape, array.dtype)]

    def run(*arrays: Any, window: _Window, is_on_gpu: bool) -> list[Any]:
        result = jax.ShapeDtypeStruct(*shapes(*arrays, window=window)[0])
        roles = (SOURCE, INDICES, RESULT) if len(arrays) > 1 else (SOURCE, RESULT)
        operands = [
            Operand(role, window.layout(each.dtype, each.shape))
            for role, each in zip(roles, [*arrays, result], strict=True)
        ]
        picks = _native.SELECT if len(arrays) > 1 else _native.FORWARD
        site = Site(
            window.name, _native.BACKWARD if is_transpose else picks, window.arguments, True
        )
        return buffers.run(site, operands, arrays, [result], is_on_gpu)

    return _primitive(name, shapes, run)


_forward = _primitive(
    "window", lambda input, window, offsets: window.results(input.dtype, offsets), _run_forward
)
_map = _derivative("map", False)
_transpose = _derivative("transpose", True)


def _zero_like(array: Any) -> Any:
    return ad.Zero(jax.typeof(array).to_tangent_aval())


def _forward_jvp(primals: Any, tangents: Any, *, window: _Window, offsets: bool) -> Any:
    plain = window.without_indices
    values, *recorded = _forward.bind(*primals, window=plain, offsets=True)
    indices = recorded if offsets else []
    if window != plain:
        indices = _forward.bind(jax.lax.stop_gradient(*primals), window=window, offsets=False)[1:]
    tangent = _map.bind(ad.instantiate_zeros(*tangents), *recorded, window=plain)
    return [values, *indices], [*tangent, *map(_zero_like, indices)]


def _define_linear(primitive: Primitive, transpose: Primitive) -> None:
    def jvp(primals: Any, tangents: Any, window: _Window) -> Any:
        tangent = primitive.bind(ad.instantiate_zeros(tangents[0]), *primals[1:], window=window)
        return primitive.bind(*primals, window=window), tangent

    def transposed(cotangents: Any, _: Any, *offsets: Any, window: _Window) -> Any:
        cotangent = ad.instantiate_zeros(*cotangents)
        return [*transpose.bind(cotangent, *offsets, window=window), *[None] * len(offsets)]

    ad.primitive_jvps[primitive] = jvp
    ad.primitive_transposes[primitive] = transposed


def _leading(arrays: Sequence[Any], axes: Sequence[int | None]) -> list[Any]:
    """Puts the mapped axis first, in every array."""
    pairs = list(zip(arrays, axes, strict=True))
    size = next(array.shape[axis] for array, axis in pairs if axis is not None)
    return [
        jnp.broadcast_to(array, (size, *array.shape))
        if axis is None
        else jnp.moveaxis(array, axis, 0)
        for array, axis in pairs
    ]


def _batched(primitive: Primitive, arrays: Any, axes: Any, window: _Window, **options: Any) -> Any:
    """The mapped axis joins the batch."""
    arrays = _leading(arrays, axes)
    size, batch = arrays[0].shape[:2]
    wider = dataclasses.replace(window, input_shape=(size * batch, *window.input_shape[1:]))
    joined = (each.reshape(size * batch, *each.shape[2:]) for each in arrays)
    results = primitive.bind(*joined, window=wider, **options)
    return [each.reshape(size, batch, *each.shape[1:]) for each in results], [0] * len(results)


ad.primitive_jvps[_forward] = _forward_jvp
_define_linear(_map, _transpose)
_define_linear(_transpose, _map)
for _each in (_forward, _map, _transpose):
    batching.primitive_batchers[_each] = functools.partial(_batched, _each)


def _linear(input: Any, weight: Any, bias: Any = None) -> Any:
    arrays = [each for each in (input, weight, bias) if each is not None]
    _product_shapes(*arrays)  # For its checks.
    if not is_large_batch(input.shape):
        return _product.bind(*arrays)[0]
    _native.count_hand_off(_native.LARGE_BATCH)
    return Jax().linear(input, weight, bias)


def _product_shapes(*arrays: Any) -> list[tuple[Shape, str]]:
    layouts = (*(layout_of(each.dtype, each.shape) for each in arrays), None)[:3]
    dtype, shape, *_ = _native.forward_layouts("linear", layouts, (), False)[0]
    return [(tuple(shape), dtype)]


def _run_product(*arrays: Any, is_on_gpu: bool) -> list[Any]:
    result = jax.ShapeDtypeStruct(_product_shapes(*arrays)[0][0], arrays[0].dtype)
    roles = [*(SOURCE, WEIGHT, BIAS)[: len(arrays)], RESULT]
    operands = [
        Operand(role, layout_of(each.dtype, each.shape))
        for role, each in zip(roles, [*arrays, result], strict=True)
    ]
    return buffers.run(
        Site("linear", _native.FORWARD, (), False), operands, arrays, [result], is_on_gpu
    )


def _product_jvp(primals: Any, tangents: Any) -> Any:
    """The derivatives are JAX's own products."""

    def product(input: Any, weight: Any, bias: Any = None) -> Any:
        return Jax().linear(input, weight, bias)

    tangent = jax.jvp(product, tuple(primals), tuple(map(ad.instantiate_zeros, tangents)))[1]
    return _product.bind(*primals), [tangent]


def _batched_product(arrays: Any, axes: Any) -> Any:
    if all(axis is None for axis in axes[1:]):
        return [_linear(jnp.moveaxis(arrays[0], axes[0], 0), *arrays[1:])], [0]
    return [jax.lax.map(lambda item: _linear(*item), _leading(arrays, axes))], [0]


_product = _primitive("linear", _product_shapes, _run_product)
ad.primitive_jvps[_product] = _product_jvp
batching.primitive_batchers[_product] = _batched_product
