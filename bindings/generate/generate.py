"""Writes the bindings' low-level declarations from the public headers.

With --check it writes nothing, and fails if any file is out of date.
"""

import sys
from pathlib import Path

import for_ctypes
import for_records
import for_rust
from headers import read_api

ROOT = Path(__file__).resolve().parents[2]
WRITERS = {
    "bindings/python/sm86train/_c.py": for_ctypes.write,
    "bindings/python/sm86train/records.py": for_records.write,
    "bindings/rust/sm86train-sys/src/declarations.rs": for_rust.write,
}


def main() -> None:
    api = read_api(ROOT / "include")
    for name, write in WRITERS.items():
        if "--check" not in sys.argv:
            (ROOT / name).write_text(write(api))
        elif (ROOT / name).read_text() != write(api):
            sys.exit(f"{name} is not what the headers give: run make bindings")


if __name__ == "__main__":
    main()
