"""Twenty steps of training on a GPU follow the same steps on the CPU, in f32 and in bf16.

SM86TRAIN_TEST_DEVICE names the GPU (default: emu), and SM86TRAIN_TEST_TEXT another text.
"""

import os
import tempfile
import unittest
from pathlib import Path

from trainer import Trace, write_text

STEPS = 20


class DevicesAgree(unittest.TestCase):
    def compare(self, dtype: str, loss_limit: float, gradient_limit: float) -> None:
        with tempfile.TemporaryDirectory() as scratch:
            folder = Path(scratch)
            text = Path(os.environ.get("SM86TRAIN_TEST_TEXT") or write_text(folder))
            gpu, cpu = (
                Trace.of(text, folder, "--device", device, "--dtype", dtype, "--steps", STEPS)
                for device in (os.environ.get("SM86TRAIN_TEST_DEVICE", "emu"), "cpu")
            )
        self.assertEqual((len(gpu.losses), len(gpu.gradients)), (STEPS, 50))
        gpu.assert_follows(cpu, loss_limit, gradient_limit)

    def test_f32(self) -> None:
        self.compare("f32", 2e-5, 1e-4)

    def test_bf16(self) -> None:
        self.compare("bf16", 1e-3, 2e-2)


if __name__ == "__main__":
    unittest.main(verbosity=2)
