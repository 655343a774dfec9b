"""What `make` would run on a Mac."""

import os
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[3]


@pytest.mark.parametrize("target", ["demo", "test"])
@pytest.mark.parametrize(("system", "installer"), [("Darwin", "brew"), ("Linux", "apt-install")])
def test_make_uses_the_systems_own_packages(target, system, installer, tmp_path):
    uname = tmp_path / "uname"
    uname.write_text(f"#!/bin/sh\necho {system}\n")
    uname.chmod(0o755)
    command = ["make", "--dry-run", "--always-make", target]
    path = {"PATH": f"{tmp_path}{os.pathsep}{os.environ['PATH']}"}
    done = subprocess.run(command, cwd=ROOT, env=path, capture_output=True, text=True, check=True)
    assert installer in done.stdout
    assert ("apt" in done.stdout) == (system == "Linux")
