"""Times the `small` shape on two ranks of one thread beside one such rank, and weighs sharding.

Every side trains on the same batches of 8 x 256. They take turns, and each figure is the median
of a side's steps but each run's first, from the run's log. The last side is two processes that each
take half a batch and pass nothing: what these two cores allow.

Memory is the largest rank's peak resident size, with and without sharding, on very short rows.
"""

import argparse
import json
import shutil
import statistics
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from workloads import ROOT, Output, positive, run

PROGRAM = ROOT / "build/bin/sm86train"
RUN = ["train", ROOT / "examples/scratch.yaml", f"data={ROOT / 'LICENSE'}", "model=small"]
RUN += ["device=cpu", "threads=1", "validation=0", "warmup=0"]
ON_THIS_HOST = "--allow-run-as-root --oversubscribe --mca pml ob1 --mca btl self,vader"
BATCH, CONTEXT = 8, 256
TARGET = 1.7


def train(ranks: int, *words: str) -> tuple[Output, list[float]]:
    """What a run printed, and the seconds of its steps."""
    with tempfile.TemporaryDirectory() as out:
        command = [*RUN, *words, f"out={out}"]
        mpirun = Path(shutil.which("mpirun") or sys.exit("mpirun is missing: install openmpi-bin"))
        launch = [*ON_THIS_HOST.split(), "--mca", "oob_tcp_if_include", "lo", "-n", ranks, PROGRAM]
        output = run(mpirun, *launch, *command) if ranks > 1 else run(PROGRAM, *command)
        log = Path(out, "log.jsonl").read_text().splitlines()
    return output, [json.loads(line)["seconds"] for line in log]


def time_steps(steps: int, ranks: int, *words: str) -> list[float]:
    return train(ranks, f"steps={steps + 1}", f"context={CONTEXT}", f"batch={BATCH}", *words)[1][1:]


def time_apart(steps: int) -> list[float]:
    with ThreadPoolExecutor() as pool:
        halves = [pool.submit(time_steps, steps, 1, f"batch={BATCH // 2}") for _ in range(2)]
    return [max(pair) for pair in zip(*(half.result() for half in halves), strict=True)]


def compare_speeds(rounds: int, steps: int) -> None:
    sides = {
        "one rank": lambda: time_steps(steps, 1),
        "two ranks": lambda: time_steps(steps, 2),
        "two ranks, sharded": lambda: time_steps(steps, 2, "shard=true"),
        "two halves, apart": lambda: time_apart(steps),
    }
    seconds: dict[str, list[float]] = {name: [] for name in sides}
    for _ in range(rounds):
        for name, side in sides.items():
            seconds[name] += side()
    alone = statistics.median(seconds["one rank"])
    print(f"{'':20}{'tokens/s':>10}{'ratio':>8}   (target {TARGET})")
    for name, times in seconds.items():
        step = statistics.median(times)
        print(f"{name:20}{BATCH * CONTEXT / step:10.0f}{alone / step:8.2f}", flush=True)


def compare_memory() -> None:
    print(f"\n{'ranks':>5}{'MiB':>9}{'sharded':>9}{'moments':>9}{'sharded':>9}{'share':>7}")
    for ranks in (2, 3, 4):
        whole, sharded = (
            train(ranks, "steps=1", "context=8", f"batch={ranks}", f"shard={shard}")[0]
            for shard in ("false", "true")
        )
        model = next(line for line in whole.lines if line.startswith("model: "))
        moments = 8 * int(model.split(" parameters")[0].split()[-1]) / 2**20
        kept = moments - (whole.peak_mebibytes - sharded.peak_mebibytes)
        sizes = (whole.peak_mebibytes, sharded.peak_mebibytes, moments, kept)
        print(f"{ranks:5}" + "".join(f"{size:9.1f}" for size in sizes) + f"{kept / moments:7.2f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=positive, default=3, help="turns that each side takes")
    parser.add_argument("--steps", type=positive, default=3, help="that are timed in each turn")
    options = parser.parse_args()
    compare_speeds(options.rounds, options.steps)
    compare_memory()


if __name__ == "__main__":
    main()
