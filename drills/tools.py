"""Programs that only the drills need, installed once into a folder of their own."""

import fcntl
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

TOOLS = Path(os.environ.get("DRILL_TOOLS") or Path(sys.prefix) / "tools")


def weed():
    if found := shutil.which("weed"):
        return Path(found)
    folder = TOOLS / "seaweedfs"
    if not (folder.exists() or shutil.which("micromamba")):
        pytest.fail("This drill needs SeaweedFS. Put `weed` or `micromamba` on the PATH.")
    channel = ("--override-channels", "--channel", "conda-forge")
    _install(folder, ["micromamba", "create", "--yes", "--prefix", folder, *channel, "seaweedfs"])
    return folder / "bin" / "weed"


def python_with_spark():
    if not (shutil.which("java") or os.environ.get("JAVA_HOME")):
        pytest.fail("This drill needs Java 17 or later.")
    folder = TOOLS / "spark"
    python = folder / "bin" / "python"
    _install(
        folder,
        [sys.executable, "-m", "venv", folder],
        [python, "-m", "pip", "install", "--quiet", "pyspark>=4,<5"],
    )
    return python


def from_conda(package):
    """The folder of its programs."""
    folder = TOOLS / package.replace("=", "-")
    if not (folder.exists() or shutil.which("micromamba")):
        pytest.fail(f"This drill needs `micromamba` on the PATH, to install {package}.")
    channel = ("--override-channels", "--channel", "conda-forge")
    _install(folder, ["micromamba", "create", "--yes", "--prefix", folder, *channel, package])
    return folder / "bin"


def debian(release):
    """The files of the smallest Debian, from which its slim image is made too."""
    folder = TOOLS / release
    if not (folder.exists() or shutil.which("debootstrap")):
        pytest.fail("This drill needs `debootstrap`.")
    _install(folder, ["debootstrap", "--variant=minbase", release, folder])
    return folder


def _install(folder, *commands):
    TOOLS.mkdir(parents=True, exist_ok=True)
    with folder.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (folder / "finished").exists():
            shutil.rmtree(folder, ignore_errors=True)
            for command in commands:
                subprocess.run(command, check=True)
            (folder / "finished").touch()
