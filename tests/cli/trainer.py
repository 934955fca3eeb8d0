"""Runs the reference trainer for the oracle scripts, and reads what it writes."""

import array
import importlib.util
import json
import math
import os
import struct
import subprocess
import sys
import unittest
from dataclasses import dataclass
from pathlib import Path

TOP = Path(__file__).resolve().parents[2]
TOOLS = Path(os.environ.get("SM86TRAIN_TOOLS", Path.home() / ".cache/sm86train/tools"))
CONTEXT = 64


def require(is_present: bool, name: str) -> None:
    """A missing tool is a skip, but a failure in CI."""
    if not is_present:
        message = f"{name} is missing: `./bootstrap tools` installs it"
        raise RuntimeError(message) if os.environ.get("CI") else unittest.SkipTest(message)


def require_modules(*names: str) -> None:
    for name in names:
        require(importlib.util.find_spec(name) is not None, name)


def write_text(folder: Path) -> Path:
    """Real English that the project already has, and that does not change."""
    path = folder / "text"
    path.write_bytes(b" ".join((TOP / "LICENSE").read_bytes().split()))
    return path


def run(*command: object) -> bytes:
    done = subprocess.run([str(word) for word in command], capture_output=True, check=False)
    if done.returncode != 0:
        sys.stderr.buffer.write(done.stdout + done.stderr[-2000:])
        raise AssertionError(f"{command[0]} exited with {done.returncode}")
    return done.stdout


def train(*arguments: object) -> list[bytes]:
    """The lines that it prints."""
    return run(TOP / "build/bin/train_qwen2_tiny", *arguments).splitlines()


def read_safetensors(path: Path) -> dict[str, list[float]]:
    data = path.read_bytes()
    start = 8 + struct.unpack_from("<Q", data)[0]
    tensors = {}
    for name, entry in json.loads(data[8:start]).items():
        if name != "__metadata__":
            begin, end = entry["data_offsets"]
            tensors[name] = array.array("f", data[start + begin : start + end]).tolist()
    return tensors


@dataclass
class Trace:
    """Each step's loss, and the first step's gradients."""

    losses: list[float]
    gradients: dict[str, list[float]]

    @staticmethod
    def of(text: Path, folder: Path, *options: object) -> "Trace":
        train(text, "--trace", folder, "--val-windows", 1, "--sample", 0, *options)
        losses = [float(line) for line in (folder / "losses.txt").read_text().split()]
        return Trace(losses, read_safetensors(folder / "gradients.safetensors"))

    def assert_follows(self, reference: "Trace", loss_limit: float, gradient_limit: float) -> None:
        gaps = [abs(a - b) for a, b in zip(self.losses, reference.losses, strict=True)]
        assert self.gradients.keys() == reference.gradients.keys()
        errors = {
            name: math.dist(self.gradients[name], right) / math.hypot(*right)
            for name, right in reference.gradients.items()
        }
        worst = max(errors, key=lambda name: errors[name])
        print(
            f"{len(gaps)} losses within {max(gaps):.2g} (limit {loss_limit}); {len(errors)} "
            f"gradients within {errors[worst]:.2g} (limit {gradient_limit}), worst in {worst}"
        )
        assert all(gap <= loss_limit for gap in gaps), gaps
        assert all(error <= gradient_limit for error in errors.values()), errors
