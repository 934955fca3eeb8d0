"""Running a user's tools, in an environment that knows nothing of the checkout."""

import os
import shutil
import subprocess
import unittest
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
TOOLS = Path(os.environ.get("SM86TRAIN_TOOLS", Path.home() / ".cache/sm86train/tools"))
INHERITED = ("MAKE", "MFLAGS", "SM86", "LD_LIBRARY_PATH", "PYTHONPATH", "PKG_CONFIG_PATH", "WERROR")
ENVIRONMENT = {key: value for key, value in os.environ.items() if not key.startswith(INHERITED)}
ENVIRONMENT["PATH"] += f"{os.pathsep}{TOOLS / 'rust' / 'bin'}"


def require(*programs):
    """Skips the test without them, or in CI fails it."""
    for program in programs:
        if not shutil.which(program, path=ENVIRONMENT["PATH"]):
            fault = AssertionError if os.environ.get("CI") else unittest.SkipTest
            raise fault(f"{program} is missing")


def run(command, folder, status=0, **variables):
    """Runs a line of shell, and gives all that it printed."""
    environment = ENVIRONMENT | {key: str(value) for key, value in variables.items()}
    done = subprocess.run(
        ["bash", "-ec", command],
        cwd=folder,
        env=environment,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        errors="replace",  # a model of bytes may print any
    )
    if done.returncode != status:
        raise AssertionError(f"{command}\nexited with {done.returncode}:\n{done.stdout}")
    return done.stdout


def copy_checkout(to):
    """With its objects, so that only what changes is compiled."""
    left_out = shutil.ignore_patterns(".git", "build", "target", "*.so", "*.so.*")
    shutil.copytree(ROOT, to, ignore=left_out)
    shutil.copytree(ROOT / "build/obj", to / "build/obj")


def last_number(output):
    return float(output.split()[-1])
