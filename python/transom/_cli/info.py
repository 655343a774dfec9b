"""transom info"""

import argparse
import importlib.metadata

from transom import _native


def run(options: argparse.Namespace) -> int:
    facts = {"transom": importlib.metadata.version("transom"), **dict(_native.facts())}
    facts["Cache folder"] = _native.disk_cache()[0] or "none"
    width = max(map(len, facts))
    for label, value in facts.items():
        print(f"{label:<{width}}  {value}")
    return 0
