"""Builds the libraries and the program, and puts them in the wheel with what they need."""

import os
import re
import shutil
import subprocess
import sysconfig
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

# Every Linux has these, so they stay out of the wheel.
SYSTEM_LIBRARY = re.compile(r"lib(c|m|dl|rt|pthread|gcc_s)\.so")


def needed_by(program: Path) -> dict[str, Path]:
    listing = subprocess.check_output(["ldd", program], text=True)
    found = re.findall(r"^\s*(\S+) => (/.*) \(", listing, re.MULTILINE)
    return {name: Path(path) for name, path in found if not SYSTEM_LIBRARY.match(name)}


def licence_of(library: Path) -> Path | None:
    """Where Debian keeps it, if that is who supplied the library."""
    if not shutil.which("dpkg"):
        return None
    owner = subprocess.run(["dpkg", "-S", library.resolve().name], capture_output=True, text=True)
    path = Path("/usr/share/doc", owner.stdout.partition(":")[0], "copyright")
    return path if path.is_file() else None


class BuildHook(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        self.staging = Path(tempfile.mkdtemp())
        make = ["make", "-s", f"-j{len(os.sched_getaffinity(0))}", "-C", self.root]
        if version == "editable":  # the package then finds the libraries in the checkout
            subprocess.run(make, check=True)
            return
        subprocess.run([*make, "install", "PREFIX=", f"DESTDIR={self.staging}"], check=True)
        program = self.staging / "bin" / "sm86train"
        ours = [program, *(self.staging / "lib").glob("*.so.*")]
        subprocess.run(["strip", *ours], check=True)
        files = {path: str(path.relative_to(self.staging)) for path in ours}
        for name, path in needed_by(program).items():
            if name.startswith("libsm86"):
                continue
            files[path.resolve()] = f"lib/{name}"
            if licence := licence_of(path):
                files[licence] = f"lib/{name}.copyright"
        build_data["force_include"] |= {str(path): f"sm86train/{to}" for path, to in files.items()}
        # It is loaded through ctypes, so any Python will do.
        build_data["tag"] = "py3-none-" + re.sub(r"[-.]", "_", sysconfig.get_platform())
        build_data["pure_python"] = False

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        shutil.rmtree(self.staging)
