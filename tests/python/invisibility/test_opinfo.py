"""The checks that PyTorch makes of its own operators, with its own samples, under enable()."""

import re

import pytest
import torch

import transom
from integration.common import counted, first, upstream
from operators.test_opinfo import OPERATORS, operator_database

MOST_SAMPLES = {"cpu": 12, "cuda": 3}


def samples_of(info, device, dtype, **options):
    samples = list(info.sample_inputs(device, dtype, **options))
    return samples[:: len(samples) // MOST_SAMPLES[device] + 1]


def run(info, sample):
    return info(sample.input, *sample.args, **sample.kwargs)


def check_values(info, device):
    for sample in samples_of(info, device, torch.float32):
        expected = run(info, sample)
        with transom.enabled(linear=True):
            torch.testing.assert_close(run(info, sample), expected)
            torch.testing.assert_close(run(info, sample.noncontiguous()), expected)


def check_errors(info, device):
    for wrong in info.error_inputs(device) if info.error_inputs_func else ():
        with pytest.raises(Exception) as expected:  # noqa: PT011
            run(info, wrong.sample_input)
        message = re.escape(str(expected.value))
        with transom.enabled(linear=True), pytest.raises(expected.type, match=message):
            run(info, wrong.sample_input)


def check_copy_on_write(info, device):
    ours = getattr(transom.functional, info.name.removeprefix("nn.functional."))
    for sample in samples_of(info, device, torch.float32):
        for function, needs_gradient in (info, False), (info, True), (ours, False), (ours, True):
            given = [sample.input, *sample.args]
            given = [torch._lazy_clone(each) if torch.is_tensor(each) else each for each in given]
            given[0].requires_grad_(needs_gradient)
            with transom.enabled(linear=True):
                result = first(function(*given, **sample.kwargs))
                if needs_gradient and result.numel():
                    given.append(torch._lazy_clone(upstream(result)))
                    torch.autograd.grad(result, given[0], given[-1])
            assert all(torch._C._is_cow_tensor(each) for each in given if torch.is_tensor(each))


def check_derivatives(info, device):
    from torch.testing._internal import composite_compliance as composite

    for sample in samples_of(info, device, torch.float64, requires_grad=True)[:3]:

        def function(x, sample=sample):
            return first(info(x, *sample.args, **sample.kwargs))

        arguments = [sample.input, *sample.args]
        if not function(sample.input).numel():
            continue
        with transom.enabled(linear=True):
            torch.autograd.gradcheck(function, sample.input, fast_mode=True, check_forward_ad=True)
            torch.autograd.gradgradcheck(function, sample.input, fast_mode=True)
            composite.check_with_mode(info, arguments, sample.kwargs, torch.testing.assert_close)
            composite.check_backward_formula(
                info, arguments, sample.kwargs, first, None, torch.testing.assert_close
            )


# One test, since each process that imports the samples spends seconds on it.
def test_pytorchs_checks(device):
    for op, variant in OPERATORS:
        info = operator_database()[f"nn.functional.{op}", variant]
        with counted() as report:
            for check in check_values, check_errors, check_copy_on_write, check_derivatives:
                check(info, device)
        assert report.calls, op
