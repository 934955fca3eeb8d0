"""Training each standard shape on the CPU stays within its memory, as the system counts it."""

import os
import subprocess
import unittest

MOST_MEBIBYTES = {"tiny": 64, "small": 550, "135m": 2800}


class PeakMemory(unittest.TestCase):
    def test_each_shape(self) -> None:
        for shape, most in MOST_MEBIBYTES.items():
            command = [
                "build/bin/sm86train",
                "bench",
                "step",
                shape,
                "--device",
                "cpu",
                "--threads",
                "8",
            ]
            with self.subTest(shape), subprocess.Popen([*command, "--steps", "1"]) as process:
                _, status, usage = os.wait4(process.pid, 0)
                process.returncode = os.waitstatus_to_exitcode(status)
                print(f"{shape}: {usage.ru_maxrss / 1024:.0f} MiB at the most", flush=True)
                self.assertEqual(process.returncode, 0)
                self.assertLessEqual(usage.ru_maxrss / 1024, most)


if __name__ == "__main__":
    unittest.main(verbosity=2)
