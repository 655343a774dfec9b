"""Runs a problem on every kernel that accepts it, and holds each result to the reference."""

import enum
import functools
from random import Random

import transom

from . import reference
from .arrays import Placed, strides_for
from .reference import Expected, to_numpy


def as_tuple(result):
    return result if isinstance(result, tuple) else (result,)


def require(fault, where):
    """Fails in one line, which is all that a short log shows."""
    if fault:
        raise AssertionError(f"{where}: {fault}")


def difference(got, want):
    """Describes the first element whose bits differ, NaN payloads aside."""
    return Expected(to_numpy(want)).fault(got)


class Breadth(enum.IntEnum):
    """What a problem runs on. Each CUDA kernel and variant is a compilation; the CPU runs all."""

    CHOSEN_KERNEL = enum.auto()
    EVERY_KERNEL = enum.auto()
    ONE_MORE_VARIANT = enum.auto()  # Of the chosen kernel.
    EVERY_VARIANT = enum.auto()


class Verifier:
    def __init__(self, problem, device, values=None, breadth=Breadth.EVERY_KERNEL):
        self.problem = problem
        self.device = device
        self.values = values or problem.values()
        self.inputs = [self.place(values) for values in self.values]
        self.tensors = [placed.tensor for placed in self.inputs]
        self.expected = reference.forward(problem.op, self.values, problem.kwargs)
        self._breadth = Breadth.EVERY_VARIANT if device == "cpu" else breadth

    def place(self, values, layout=None, view=None):
        layout = layout or self.problem.layout
        if values.dim() < 2:
            layout = "contiguous"
        view = view or self.problem.view
        return Placed.holding(values, self.problem.rank, layout, view, self.device)

    def plan(self, kernel=None):
        return transom.plan(self.problem.op, *self.tensors, **self.problem.kwargs, kernel=kernel)

    def forward(self):
        """Gives every kernel's results."""
        return self._on_every_kernel("forward", self.plan, self.tensors, self.expected)

    def forward_into(self, layout, view):
        """The operator itself, with an `out` that is laid out as the caller likes."""
        outs = []
        for like in as_tuple(self.plan()(*self.tensors)):
            strides, offset = strides_for(like.shape, self.problem.rank, layout, view)
            outs.append(Placed(like.shape, like.dtype, strides, self.device, offset))
        operator = getattr(transom.functional, self.problem.op)
        where = f"{self.problem}: into {layout} {view}"
        call = functools.partial(operator, **self.problem.kwargs)
        self._compare(self._run(call, self.tensors, outs, where), self.expected, where)

    def backward(self, gradient=None, layout=None, view=None):
        """Gives every kernel's gradient for `gradient`, which is random unless given."""
        problem, forward = self.problem, self.plan()
        if gradient is None:
            gradient = problem.gradient(forward.output_shape)
        saved, indices = [], None
        if "max" in problem.op:
            indices = self.expected[1].values
            forward = forward._with_offsets()
            saved = [forward(*self.tensors)[1]]
            if not problem.kwargs.get("return_indices"):
                # The gradient shows that these offsets are right; every kernel must agree on them.
                agreed = [self.expected[0], Expected(to_numpy(saved[0]))]
                self._on_every_kernel("offsets", forward._with_offsets, self.tensors, agreed)

        expected = reference.backward(problem.op, self.values[0], problem.kwargs, gradient, indices)
        upstream = self.place(gradient, layout, view).tensor
        plan_for = functools.partial(forward._backward, upstream)
        name = f"backward from strides {upstream.stride()}"
        results = self._on_every_kernel(name, plan_for, [upstream, *saved], [expected])
        return [result[0] for result in results]

    def _on_every_kernel(self, name, plan_for, tensors, expected):
        default = plan_for(None)
        likes = as_tuple(default(*tensors))
        results = []
        for kernel in default.candidates:
            first = None
            for number, plan in self._variants(plan_for(kernel), kernel == default.kernel):
                where = f"{self.problem}: {name}, {kernel} #{number} [{plan._describe()}]"
                outs = [Placed(t.shape, t.dtype, t.stride(), self.device) for t in likes]
                got = self._run(plan, tensors, outs, where)
                if first is None:
                    first = got
                    self._compare(got, expected, where)
                for mine, default_variant in zip(got, first, strict=True):
                    if mine is not default_variant:
                        require(difference(mine, default_variant), f"{where} against #0")
            results += [first] if first else []
        assert results
        changed = not all(placed.is_unchanged() for placed in self.inputs)
        require(changed and "an input was written to", f"{self.problem}: {name}")
        return results

    def _variants(self, plan, is_chosen):
        if not is_chosen and self._breadth == Breadth.CHOSEN_KERNEL:
            return []
        variants = [(0, plan)]
        if self._breadth == Breadth.EVERY_VARIANT:
            variants = list(enumerate(plan._variants()))
        elif self._breadth == Breadth.ONE_MORE_VARIANT and is_chosen:
            others = list(enumerate(plan._variants()))[1:]
            variants += Random(self.problem.seed).sample(others, min(len(others), 1))
        if self.device == "cuda" and (is_chosen or self._breadth == Breadth.EVERY_VARIANT):
            variants.append(("flexible", plan._unfitted()))
        return variants

    @staticmethod
    def _run(call, tensors, outs, where):
        out = tuple(placed.tensor for placed in outs)
        try:
            call(*tensors, out=out if len(out) > 1 else out[0])
            values, intact = zip(*(placed.read() for placed in outs), strict=True)
        except RuntimeError as error:
            raise AssertionError(f"{where}: {' '.join(str(error).split())[:300]}") from error
        require(not all(intact) and "wrote outside its output", where)
        return values

    @staticmethod
    def _compare(got, expected, where):
        for tensor, want, what in zip(got, expected, ("values", "indices"), strict=False):
            require(want.fault(tensor), f"{where}, {what}")
