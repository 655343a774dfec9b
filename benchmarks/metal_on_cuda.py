"""Runs `transom bench` with the Metal back end's shaders on an NVIDIA GPU, behind the tests' shim.

It shows whether their structure is sound. It says nothing of their speed on Apple's GPUs.
The arguments are those of `transom bench`. It needs CuPy.
"""

import sys
from pathlib import Path

from transom._cli import main

if __name__ == "__main__":
    sys.path.insert(0, str(Path(__file__).parents[1] / "tests/python"))
    from metal.stand_in import standing_in

    with standing_in("cuda"):
        sys.exit(main(["bench", "--device", "cuda", "--peers", "none", *sys.argv[1:]]))
