"""`transom info`: describes the build and the machine."""

import argparse
import importlib.metadata

from transom import _native


def run(options: argparse.Namespace) -> int:
    facts = {"transom": importlib.metadata.version("transom"), **dict(_native.facts())}
    facts["Cache folder"] = _native.disk_cache()[0] or "none"
    if faults := _native.disk_cache_faults():
        facts["Cache faults"] = "; ".join(faults)
    width = max(map(len, facts))
    for label, value in facts.items():
        print(f"{label:<{width}}  {value}")
    return 0
