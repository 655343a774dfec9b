"""The JAX integration, for arrays under `jit`, `grad` and `vmap`."""

from .primitives import call

__all__ = ["call"]
