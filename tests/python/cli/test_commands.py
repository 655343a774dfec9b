"""transom info and cache."""

import sys


def test_info_names_the_machine(python, tmp_path):
    output = python("-m", "transom", "info", TRANSOM_CACHE_DIR=tmp_path)
    for fact in ("transom", "SIMD target", str(tmp_path)):
        assert fact in output


def test_info_and_one_warning_say_why_cache_entries_are_ignored(python, tmp_path):
    tune = (
        "import os, numpy, transom; os.dup2(1, 2); x = numpy.ones((9, 9, 9), 'f'); "
        "[transom.plan('max_pool2d', x, size, tune=True) for size in (2, 3)]"
    )
    assert python("-c", tune, TRANSOM_CACHE_DIR=tmp_path) == ""
    for entry in tmp_path.iterdir():
        entry.chmod(0o660)
    fault = "entries are ignored because other users may write to them"
    assert fault in python("-m", "transom", "info", TRANSOM_CACHE_DIR=tmp_path)
    assert python("-c", tune, TRANSOM_CACHE_DIR=tmp_path).count(fault) == 1
    assert fault not in python("-m", "transom", "info", TRANSOM_CACHE_DIR=tmp_path)


def test_cache_clears_its_own_entries_and_no_others(python, tmp_path):
    tune = "import numpy, transom; x = numpy.ones((9, 9, 9), 'f'); "
    python("-c", tune + "transom.plan('max_pool2d', x, 2, tune=True)", TRANSOM_CACHE_DIR=tmp_path)
    (tmp_path / "mine.txt").touch()

    def cache(*options):
        return python("-m", "transom", "cache", *options, TRANSOM_CACHE_DIR=tmp_path)

    assert cache().startswith(f"{tmp_path}: 1 entry,")
    assert cache("--clear").startswith(f"{tmp_path}: 0 entries,")
    assert [path.name for path in tmp_path.iterdir()] == ["mine.txt"]


def test_a_missing_extra_says_what_to_install(command, monkeypatch):
    monkeypatch.delitem(sys.modules, "transom._cli.run", raising=False)
    monkeypatch.setitem(sys.modules, "torch", None)
    status, output = command("run", "absent.py")
    assert status == 2
    assert "needs torch: pip install" in output
