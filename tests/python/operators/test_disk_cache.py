"""Whatever happens to the cache of compiled kernels costs at worst a compilation."""

from concurrent.futures import ThreadPoolExecutor

import pytest

pytestmark = [pytest.mark.cuda, pytest.mark.slow]

POOL_AND_COUNT = """
import sys, torch, transom

x = torch.randn(2, 3, 32, 32)
on_gpu = x.cuda()
if sys.argv[1:] == ["disk-full"]:
    import resource
    resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))
assert torch.equal(transom.functional.max_pool2d(on_gpu, 2).cpu(), torch.max_pool2d(x, 2))
print(transom.cache_info().compiled)
"""


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "cache"


@pytest.fixture
def compilations(python, folder):
    def count(*arguments, **settings):
        settings = {"TRANSOM_CACHE_DIR": folder} | settings
        return int(python("-c", POOL_AND_COUNT, *arguments, **settings))

    return count


def test_sixteen_cold_processes_leave_one_entry_that_others_cannot_change(compilations, folder):
    with ThreadPoolExecutor(16) as pool:
        counts = list(pool.map(lambda _: compilations(), range(16)))
    assert max(counts) == 1
    assert len(list(folder.iterdir())) == 1
    assert not any(path.stat().st_mode & 0o022 for path in (folder, *folder.iterdir()))
    assert compilations() == 0


@pytest.mark.parametrize(
    "damage",
    [
        lambda good: good[: len(good) // 2],
        lambda good: good[:-99] + bytes(b ^ 1 for b in good[-99:]),
    ],
    ids=["truncated", "altered"],
)
def test_a_damaged_entry_is_compiled_again_and_replaced(damage, compilations, folder):
    assert compilations() == 1
    (entry,) = folder.iterdir()
    entry.write_bytes(damage(entry.read_bytes()))
    assert compilations() == 1
    assert compilations() == 0


def test_a_full_disk_leaves_no_entry(compilations, folder):
    assert compilations("disk-full") == 1
    assert not list(folder.glob("*"))


def test_a_folder_that_cannot_be_made(compilations, folder):
    folder.write_text("a file is in the way")
    assert compilations(TRANSOM_CACHE_DIR=folder / "inside") == 1


def test_no_home(compilations):
    assert compilations(TRANSOM_CACHE_DIR=None, XDG_CACHE_HOME=None, HOME=None) == 1
