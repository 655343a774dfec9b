"""The size of transom's own pool, and the CPUs that its threads run on."""

import json
import sys

import pytest

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")

# Prints the CPUs that the process started with, the main thread's, and those of the pool's threads.
POOL = """
import json, os, sys
import numpy as np

given = sorted(os.sched_getaffinity(0))
for module in sys.argv[1:]:
    __import__(module)
import transom

x = np.ones((1, 64, 512, 512), "float32")
others = set(os.listdir("/proc/self/task"))
transom.functional.avg_pool2d(x, 3, 1)
helpers = set(os.listdir("/proc/self/task")) - others
cpus = [sorted(os.sched_getaffinity(int(thread))) for thread in (0, *helpers)]
print(json.dumps([given, *cpus]))
"""


@pytest.fixture
def pool(python):
    def run(*imports, **settings):
        unset = dict.fromkeys(["OMP_NUM_THREADS", "OMP_PROC_BIND", "OMP_PLACES"])
        return json.loads(python("-c", POOL, *imports, **unset | settings))

    return run


@pytest.mark.parametrize(("setting", "threads"), [("1", 1), ("3", 3), ("5,2", 5)])
def test_it_follows_omp_num_threads(setting, threads, pool):
    _, *cpus = pool(OMP_NUM_THREADS=setting)
    assert len(cpus) == threads


@pytest.mark.parametrize("setting", ["0", "many"])
def test_it_ignores_a_count_that_makes_no_sense(setting, pool):
    assert pool(OMP_NUM_THREADS=setting) == pool()


def test_it_survives_openmp_binding_the_main_thread(pool):
    given, main, *helpers = pool("torch", OMP_PROC_BIND="true")
    if main == given:
        pytest.skip("OpenMP did not bind the main thread")
    _, _, *unbound = pool()
    assert helpers == unbound
