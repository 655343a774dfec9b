import sys
from pathlib import Path

import pytest

from transom._cli import main


@pytest.fixture
def command(capsys, monkeypatch, tmp_path):
    """Runs `transom ARG...` in an empty folder, and gives its status and all that it printed."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", sys.argv.copy())
    monkeypatch.setattr(sys, "path", sys.path.copy())

    def run(*arguments):
        try:
            status = main(list(map(str, arguments)))
        except SystemExit as stop:
            status = stop.code
        return status, "".join(capsys.readouterr())

    return run


@pytest.fixture
def full_file():
    """Makes a file of the given name on a device that is full."""
    if not Path("/dev/full").exists():
        pytest.skip("no /dev/full")
    return lambda name: Path(name).symlink_to("/dev/full")
