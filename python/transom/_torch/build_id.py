"""What tells this build of transom from others in Inductor's caches."""

import functools
import hashlib
import importlib.metadata
from pathlib import Path

from .. import _native


@functools.cache
def build_id() -> str:
    """The version, and a digest of the code that decides a compiled graph and its strides."""
    digest = hashlib.sha256()
    for file in Path(_native.__file__), *sorted(Path(__file__).parent.glob("*.py")):
        digest.update(file.read_bytes())
    return f"{importlib.metadata.version('transom')} {digest.hexdigest()}"
