"""Seeded random problems on every kernel and SIMD target, against the reference."""

from random import Random

import pytest

from transom import _native

from .problems import CASES, SEEDS, draw
from .verify import Breadth, Verifier

LAYOUTS = ("contiguous", "channels_last", "transposed")
VIEWS = ("dense", "misaligned", "cropped", "stepped")


@pytest.mark.parametrize(("device", "family", "seed"), CASES)
def test_random_problem(device, family, seed, pytestconfig):
    for lap in range(pytestconfig.getoption("laps")):
        problems = draw(family, seed + lap * SEEDS[family])
        for problem in problems:
            breadth = Breadth.CHOSEN_KERNEL
            if pytestconfig.getoption("every_variant"):
                breadth = Breadth.EVERY_VARIANT
            elif problem is Random(seed).choice(problems):
                breadth = Breadth.ONE_MORE_VARIANT
            verifier = Verifier(problem, device, breadth=breadth)
            verifier.forward()

            random = Random(problem.seed)
            unusual = random.random() < (0.5 if device == "cpu" else 0.1)
            placement = (random.choice(LAYOUTS), random.choice(VIEWS)) if unusual else ()
            if unusual:
                verifier.forward_into(*placement)
            if problem.dtype.is_floating_point and family != "linear":
                verifier.backward(None, *(placement or (None, "dense")))


def other_targets():
    facts = dict(_native.facts())
    return [target for target in facts["SIMD targets"].split() if target != facts["SIMD target"]]


@pytest.mark.parametrize("target", other_targets())
def test_other_simd_target(target, python):
    script = "from transom import _native; print(dict(_native.facts())['SIMD target'])"
    assert python("-c", script, TRANSOM_CPU_TARGET=target).strip() == target

    tests = [f"{__file__}::test_random_problem", __file__.replace("test_random", "test_families")]
    options = ["-q", "-x", "--tb=line", "-m", "not cuda", "-p", "no:cacheprovider"]
    options += ["-k", "not very-large"]  # Its reference takes as long as all the rest.
    settings = {"TRANSOM_CPU_TARGET": target, "PYTEST_ADDOPTS": None}
    assert " passed" in python("-m", "pytest", *tests, *options, **settings)
