"""Settings and fixtures for all Python tests."""

import os
import shutil
import subprocess
import sys
import tempfile

import pytest
import torch

from transom import _native

NO_GPU = "no CUDA device"


def pytest_addoption(parser):
    parser.addoption("--laps", type=int, default=1, help="run this many sets of random problems")
    parser.addoption(
        "--switching-seconds", type=float, default=3, help="turn enable() on and off for this long"
    )
    parser.addoption(
        "--every-variant", action="store_true", help="compile and run every CUDA tile variant"
    )


def pytest_configure(config):
    os.environ["TRANSOM_STRICT"] = "1"
    if not os.environ.get("TRANSOM_CACHE_DIR"):
        folder = os.environ["TRANSOM_CACHE_DIR"] = tempfile.mkdtemp(prefix="transom-tests-")
        config.add_cleanup(lambda: shutil.rmtree(folder, ignore_errors=True))
    # Spinning threads would starve the other processes that the tests start, which inherit this.
    os.environ.setdefault("OMP_WAIT_POLICY", "passive")
    if hasattr(config, "workerinput"):
        torch.set_num_threads(min(torch.get_num_threads(), 2))  # The workers share the cores.


def pytest_runtest_setup(item):
    if item.get_closest_marker("cuda") and not torch.cuda.is_available():
        pytest.skip(NO_GPU)


def pytest_terminal_summary(terminalreporter):
    skipped = [r for r in terminalreporter.stats.get("skipped", []) if NO_GPU in str(r.longrepr)]
    if skipped:
        terminalreporter.write_line(
            f"The CUDA parts were skipped ({len(skipped)} tests): {NO_GPU}."
        )


@pytest.fixture(autouse=True)
def _small_tensors_reach_our_nodes():
    _native.use_test_limits(True)


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.cuda)])
def device(request):
    return request.param


@pytest.fixture
def python():
    """Runs Python in a new process. Keywords set environment variables; None removes one."""

    def run(*arguments, **settings):
        environment = {k: str(v) for k, v in (os.environ | settings).items() if v is not None}
        command = [sys.executable, *map(str, arguments)]
        done = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
        assert done.returncode == 0, (done.stdout + done.stderr)[-2000:]
        return done.stdout

    return run
