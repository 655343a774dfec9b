import multiprocessing
import os
from concurrent.futures import ProcessPoolExecutor

import pytest
import torch

import transom

# cuBLAS is deterministic only with this.
os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")


@pytest.fixture(scope="session")
def stock():
    """Calls a function in a process that has never called `enable()`."""
    context = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(1, context, torch.set_num_threads, (1,)) as process:
        yield lambda function, *arguments: process.submit(function, *arguments).result()


@pytest.fixture(autouse=True)
def _one_thread_and_disabled_afterwards():
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(threads)
    transom.disable()
