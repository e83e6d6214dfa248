import os
from pathlib import Path


def fsync(path: Path) -> None:
    """A new file is safe from a power cut only when its folder has had this too."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
