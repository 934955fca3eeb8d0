"""Times a `tiny` training step in the emulator, with every check on, beside the CPU device.

These are the host's times for emulating. They say nothing about a GPU. Each figure is the median of
the rounds, which take turns so that a busy machine slows them alike.
"""

import argparse
import os
import statistics
import subprocess

TOKENS_PER_STEP = 12 * 64
CPU_STEPS = 10


def step_seconds(device: str, dtype: str, threads: int) -> float:
    command = ["build/bin/sm86train", "bench", "step", "tiny", "--device", device, "--dtype", dtype]
    command += ["--threads", str(threads), "--steps", str(CPU_STEPS if device == "cpu" else 1)]
    environment = {**os.environ, "SM86EMU_THREADS": str(threads)}
    done = subprocess.run(command, env=environment, check=True, stdout=subprocess.PIPE, text=True)
    return TOKENS_PER_STEP / float(done.stdout.split()[-1])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    rounds = parser.parse_args().rounds
    cores = len(os.sched_getaffinity(0))
    dtypes = ("f32", "bf16")
    cases = [("cpu", "f32", 1)] + [("emu", dtype, n) for dtype in dtypes for n in {1, cores}]
    times = [{case: step_seconds(*case) for case in cases} for _ in range(rounds)]
    median = {case: statistics.median(each[case] for each in times) for case in cases}
    peer = median["cpu", "f32", 1]
    print(f"cpu f32  on 1 core: {peer:.3f} s")
    for dtype in dtypes:
        alone, together = median["emu", dtype, 1], median["emu", dtype, cores]
        print(
            f"emu {dtype:4} on 1 core: {alone:.3f} s, {alone / peer:.1f} times the CPU device's; "
            f"{alone / together:.2f} times as fast on {cores} cores"
        )


if __name__ == "__main__":
    main()
