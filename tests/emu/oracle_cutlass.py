"""CUTLASS's GEMM runs in the emulator, and the cycle model gives its published speed."""

import os
import random
import struct
import subprocess
import sys
import unittest
from ctypes import byref, c_uint64, create_string_buffer, sizeof
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[2] / "bench"))

from sm86_emulator import (
    SETTING_ALLOW_UNWRITTEN,
    Card,
    Counters,
    Emulator,
    Footprint,
    Launch,
    Loop,
    find_tool,
)
from sm86_peers import CUTLASS, Product, Tile, cutlass_cubin, prepare_cutlass, run_cutlass
from workloads import ROOT

TILE = Tile(128, 128, 32, 3, 4)
HALVES = {"output": "f16", "factor": "f16", "sum": "f16"}


class Mirrors(unittest.TestCase):
    def test_the_benchmarks_structs_have_the_sizes_in_emu_h(self):
        source = "#include <sm86train/emu.h>\n" + "".join(
            f'_Static_assert(sizeof(sm86emu_{each.__name__.lower()}) == {sizeof(each)}, "");\n'
            for each in (Counters, Loop, Footprint, Launch, Card)
        )
        command = ["cc", f"-I{ROOT}/include", "-fsyntax-only", "-x", "c", "-"]
        result = subprocess.run(command, input=source, text=True, capture_output=True, check=False)
        self.assertEqual((result.returncode, result.stderr), (0, ""))


class Cutlass(unittest.TestCase):
    def setUp(self):
        try:
            find_tool("nvcc")
            if not CUTLASS.is_dir():
                sys.exit(f"there is no {CUTLASS}: run ./bootstrap tools")
        except SystemExit as missing:
            kind = RuntimeError if os.environ.get("CI") else unittest.SkipTest
            raise kind(str(missing)) from None
        self.emulator = Emulator()

    def test_whole_tiles(self):
        self.check_results_and_counts(128, 128, 160)

    def test_part_tiles(self):
        # It multiplies rows past the edge too, which it has neither fetched nor will store.
        self.emulator.set(SETTING_ALLOW_UNWRITTEN, True)
        self.addCleanup(self.emulator.set, SETTING_ALLOW_UNWRITTEN, False)
        self.check_results_and_counts(136, 72, 104)

    def check_results_and_counts(self, m, n, k):
        emulator = self.emulator
        product, draw = Product("nt", m, n, k, **HALVES), random.Random(1)
        a, b = ([[draw.randint(-3, 3) for _ in range(k)] for _ in range(rows)] for rows in (m, n))
        result, ran = create_string_buffer(2 * m * n), Counters()
        with emulator.module(cutlass_cubin(product, TILE)) as module:
            addresses, launch = prepare_cutlass(emulator, module, product)
            for address, factor in zip(addresses, (a, b), strict=False):
                data = b"".join(struct.pack(f"{k}e", *row) for row in factor)
                emulator.call_driver("cuMemcpyHtoD_v2", c_uint64(address), data, len(data))
            emulator.driver.sm86emu_reset_counters()
            emulator.launch(module, "gemm", *launch)
            emulator.call_driver("cuMemcpyDtoH_v2", result, c_uint64(addresses[2]), len(result))
            emulator.driver.sm86emu_read_counters(byref(ran))
            (followed,) = emulator.observe(lambda: emulator.launch(module, "gemm", *launch), True)
        wanted = [sum(x * y for x, y in zip(row, other, strict=True)) for row in a for other in b]
        self.assertEqual(list(struct.unpack(f"{m * n}e", result.raw)), wanted)
        end = Counters.graph_launches.offset
        self.assertEqual(bytes(followed.counted)[:end], bytes(ran)[:end])

    def test_f16_sums_reach_about_130_teraflops_on_a_3090(self):
        product = Product("nt", 4096, 4096, 4096, **HALVES)
        seconds = run_cutlass(self.emulator, product, TILE, "rtx3090").seconds
        self.assertAlmostEqual(product.flops / seconds / 130e12, 1, delta=0.1)


if __name__ == "__main__":
    unittest.main(verbosity=2)
