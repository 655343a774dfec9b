"""Times transom under `jax.jit`, beside XLA's `reduce_window` and `jax.image.resize`.

The arrays are channels-last float32, on JAX's default device. A figure is the best wall time of a
call, in microseconds, until its result is ready.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import numpy as np

from transom import functional
from transom._bench.timing import time_best

Function = Callable[[Any], Any]


def pooling(name: str, kernel: int, stride: int) -> tuple[Function, Function]:
    def xla(x: Any) -> Any:
        window = (1, kernel, kernel, 1), (1, stride, stride, 1), "SAME"
        if name == "max_pool2d":
            return jax.lax.reduce_window(x, -np.inf, jax.lax.max, *window)
        return jax.lax.reduce_window(x, 0.0, jax.lax.add, *window) / kernel**2

    options = {"kernel_size": kernel, "stride": stride, "padding": "same", "channel_axis": -1}
    return partial(getattr(functional, name), **options), xla


def resizing(side: int, mode: str, antialias: bool = False) -> tuple[Function, Function]:
    def xla(x: Any) -> Any:
        shape = (len(x), side, side, x.shape[-1])
        return jax.image.resize(x, shape, mode.removesuffix("-exact"), antialias)

    options = {"size": side, "mode": mode, "antialias": antialias, "channel_axis": -1}
    return partial(functional.interpolate, **options), xla


CASES = {
    "max, 3 by 2": ((8, 112, 112, 64), *pooling("max_pool2d", 3, 2)),
    "max, 2 by 2": ((8, 112, 112, 64), *pooling("max_pool2d", 2, 2)),
    "max, 13 by 1": ((8, 20, 20, 256), *pooling("max_pool2d", 13, 1)),
    "average, 3 by 1": ((8, 35, 35, 288), *pooling("avg_pool2d", 3, 1)),
    "bilinear, to 128": ((8, 32, 32, 64), *resizing(128, "bilinear")),
    "nearest, to 128": ((8, 64, 64, 64), *resizing(128, "nearest-exact")),
    "bicubic, to 224": ((8, 512, 512, 3), *resizing(224, "bicubic", True)),
    "tiny max": ((1, 8, 8, 4), *pooling("max_pool2d", 2, 2)),
}


def microseconds(function: Function, x: Any) -> float:
    compiled = jax.jit(function)
    jax.block_until_ready(compiled(x))
    return time_best(lambda: jax.block_until_ready(compiled(x)), 0.3)


def with_gradient(function: Function) -> Function:
    def step(x: Any) -> Any:
        result, transpose = jax.vjp(function, x)
        return result, transpose(result)

    return step


def main() -> None:
    print(f"{jax.devices()[0].device_kind:<40}{'transom':>9}{'XLA':>9}{'+grad':>9}{'XLA':>9}")
    for name, (shape, ours, xla) in CASES.items():
        x = jax.random.normal(jax.random.key(0), shape)
        np.testing.assert_allclose(ours(x), xla(x), atol=1e-2)  # XLA may multiply in TF32.
        functions = ours, xla, with_gradient(ours), with_gradient(xla)
        times = "".join(f"{microseconds(each, x):9.0f}" for each in functions)
        print(f"{name:<18}{shape!s:<22}{times}", flush=True)


if __name__ == "__main__":
    main()
