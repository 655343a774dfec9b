"""transom run"""

import subprocess
import sys

import pytest

SCRIPT = """
import os, sys
os.environ["OMP_NUM_THREADS"] = "1"
import torch
import neighbour

if __name__ == "__main__":
    torch.nn.functional.avg_pool2d(torch.ones(1, 1, 4, 4), 2)
    print(neighbour.WORD, sys.argv[1:], torch.get_num_threads())
    sys.exit(3)
"""

OUTLIVING = """
import sys, threading, torch, transom

def pooled():
    torch.nn.functional.avg_pool2d(torch.ones(1, 1, 4, 4), 2)
    return transom.report().calls.get("avg_pool2d", 0)

class Counts(torch.utils.data.Dataset):
    def __len__(self):
        return 1

    def __getitem__(self, at):
        return pooled()

def later():
    threading.main_thread().join()
    print("thread", pooled())

if __name__ == "__main__":
    torch.multiprocessing.set_start_method(sys.argv[1])
    loader = torch.utils.data.DataLoader(Counts(), num_workers=1)
    print("worker", *map(int, loader))
    threading.Thread(target=later).start()
"""


def run(*arguments):
    command = [sys.executable, "-m", "transom", "run", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, check=False)


def test_it_reroutes_a_script_and_keeps_its_arguments_settings_and_status(tmp_path):
    (tmp_path / "train.py").write_text(SCRIPT)
    (tmp_path / "neighbour.py").write_text("WORD = 'trained'")
    done = run(tmp_path / "train.py", "--linear", "-h", "x")
    assert (done.returncode, done.stdout) == (3, "trained ['--linear', '-h', 'x'] 1\n")
    assert done.stderr.split()[:6] == ["run", "by", "transom", "calls", "avg_pool2d", "1"]


@pytest.mark.slow
def test_it_reaches_spawned_workers_and_threads_that_outlive_the_script(tmp_path):
    (tmp_path / "train.py").write_text(OUTLIVING)
    done = run(tmp_path / "train.py", "spawn")
    assert done.stdout == "worker 1\nthread 1\n", done.stderr
    assert "avg_pool2d" in done.stderr


def test_it_refuses_a_missing_script(command):
    assert command("run", "absent.py") == (2, "transom run: absent.py: no such file\n")


def test_a_module_runs_as_under_python_m(tmp_path):
    (tmp_path / "tool").mkdir()
    (tmp_path / "tool/__init__.py").write_text("WORD = 'near'")
    program = SCRIPT.replace("import neighbour", "import tool as neighbour\nfrom . import WORD")
    (tmp_path / "tool/__main__.py").write_text(program)

    def run(*arguments):
        command = [sys.executable, "-m", "transom", *arguments]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)

    done = run("run", "-m", "tool", "--size", "3")
    assert (done.returncode, done.stdout) == (3, "near ['--size', '3'] 1\n")
    assert "avg_pool2d" in done.stderr
    assert "no such module" in run("run", "-m", "missing").stderr
    assert run("--version").stdout.startswith("transom 0.")
