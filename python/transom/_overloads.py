"""Tells editors and type checkers that max pooling gives a pair only with `return_indices`."""

from collections.abc import Callable
from typing import Literal, Protocol, cast, overload

from ._types import Array, ChannelAxis, OutputSize, Padding, Size


class MaxPool(Protocol):
    @overload
    def __call__(
        self,
        input: Array,
        kernel_size: Size,
        stride: Size | None = None,
        padding: Padding = 0,
        dilation: Size = 1,
        ceil_mode: bool = False,
        return_indices: Literal[False] = False,
        *,
        channel_axis: ChannelAxis = None,
        out: Array | None = None,
    ) -> Array:
        """The maximum of each window of an (N, C, ...) or (C, ...) input."""

    @overload
    def __call__(
        self,
        input: Array,
        kernel_size: Size,
        stride: Size | None = None,
        padding: Padding = 0,
        dilation: Size = 1,
        ceil_mode: bool = False,
        return_indices: Literal[True] = ...,
        *,
        channel_axis: ChannelAxis = None,
        out: tuple[Array, Array] | None = None,
    ) -> tuple[Array, Array]:
        """The maximum of each window, and its index in the input's plane."""

    @overload
    def __call__(
        self,
        input: Array,
        kernel_size: Size,
        stride: Size | None = None,
        padding: Padding = 0,
        dilation: Size = 1,
        ceil_mode: bool = False,
        return_indices: bool = ...,
        *,
        channel_axis: ChannelAxis = None,
        out: Array | tuple[Array, Array] | None = None,
    ) -> Array | tuple[Array, Array]: ...


class AdaptiveMaxPool(Protocol):
    @overload
    def __call__(
        self,
        input: Array,
        output_size: OutputSize,
        return_indices: Literal[False] = False,
        *,
        channel_axis: ChannelAxis = None,
        out: Array | None = None,
    ) -> Array:
        """Max pooling of an (N, C, ...) or (C, ...) input to a given size."""

    @overload
    def __call__(
        self,
        input: Array,
        output_size: OutputSize,
        return_indices: Literal[True],
        *,
        channel_axis: ChannelAxis = None,
        out: tuple[Array, Array] | None = None,
    ) -> tuple[Array, Array]:
        """Max pooling to a given size, with each maximum's index in the input's plane."""

    @overload
    def __call__(
        self,
        input: Array,
        output_size: OutputSize,
        return_indices: bool,
        *,
        channel_axis: ChannelAxis = None,
        out: Array | tuple[Array, Array] | None = None,
    ) -> Array | tuple[Array, Array]: ...


def max_pool(function: Callable[..., object]) -> MaxPool:
    return cast("MaxPool", function)


def adaptive_max_pool(function: Callable[..., object]) -> AdaptiveMaxPool:
    return cast("AdaptiveMaxPool", function)
