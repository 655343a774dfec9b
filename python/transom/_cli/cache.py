"""`transom cache`: shows or empties the disk cache."""

import argparse

from transom import _native


def run(options: argparse.Namespace) -> int:
    if options.clear:
        _native.clear_disk_cache()
    folder, entries, size = _native.disk_cache()
    if folder:
        print(f"{folder}: {entries} {'entry' if entries == 1 else 'entries'}, {size / 1e6:.1f} MB")
    else:
        print("There is no cache folder. Set TRANSOM_CACHE_DIR or HOME to have one.")
    return 0
