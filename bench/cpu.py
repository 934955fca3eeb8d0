"""Measures the CPU device against its targets. docs/performance.md gives the method.

Every side runs in a process of its own, which gives its peak memory. torch.compile keeps its
cache with the tools, so the first run takes much longer than the rest.
"""

import argparse
import json
import os
import statistics
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from workloads import ROOT, Output, Shape, command_line, fma_peak, run

Options = argparse.Namespace

BUILDS = {"MKL": "python", "OpenBLAS": "python-openblas"}  # and their folders among the tools
TIMED_FLOPS = 6e11  # in each of our turns
LEAST_TIMED_STEPS = 3


@dataclass(frozen=True)
class Target:
    share: float  # of the FMA peak
    ratio: float  # to the best PyTorch
    waiving_share: float
    mebibytes: int


TARGETS = {
    "tiny": Target(0.50, 2.0, 0.70, 64),
    "small": Target(0.65, 1.4, 0.80, 550),
    "135m": Target(0.65, 1.5, 0.80, 2800),
}


def verdict(is_met: bool) -> str:
    return "met" if is_met else "MISSED"


def has_avx512() -> bool:
    is_narrowed = os.environ.get("SM86TRAIN_VECTOR") in ("portable", "avx2")
    return "avx512vl" in Path("/proc/cpuinfo").read_text().split() and not is_narrowed


def python_of(build: str) -> Path:
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    tools = Path(os.environ.get("SM86TRAIN_TOOLS") or cache / "sm86train/tools")
    return tools / BUILDS[build] / "bin/python"


def installed_builds() -> list[str]:
    builds = [build for build in BUILDS if python_of(build).exists()]
    if not builds:
        sys.exit("PyTorch is not installed: run ./bootstrap peers")
    for build in BUILDS.keys() - builds:
        print(f"PyTorch on {build} is left out, since it is not installed: run ./bootstrap peers")
    return builds


def run_peer(build: str, script: str, threads: int, *arguments: object, **settings: str) -> Output:
    python = python_of(build)
    settings |= {f"{name}_NUM_THREADS": str(threads) for name in ("OMP", "MKL", "OPENBLAS")}
    settings["TORCHINDUCTOR_CACHE_DIR"] = str(python.parent.parent / "compile-cache")
    settings["CXX"] = os.environ.get("CXX", "g++")
    if has_avx512():
        settings["OPENBLAS_CORETYPE"] = "SkylakeX"  # which it does not choose on AMD
    command = ("-B", ROOT / "bench" / script, "--threads", threads, *arguments)
    return run(python, *command, settings=settings)


def run_ours(shape: Shape, threads: int, settings: Mapping[str, str] | None = None) -> Output:
    steps = max(LEAST_TIMED_STEPS, round(TIMED_FLOPS / shape.flops_per_token / shape.tokens))
    command = ("bench", "step", shape.name, "--device", "cpu", "--threads", threads)
    return run(ROOT / "build/bin/sm86train", *command, "--steps", steps, settings=settings)


def speed_of(output: Output) -> float:
    return float(output.lines[-1])


def compare_steps(shape: Shape, options: Options) -> None:
    """We take a turn after each peer, so that a drift of the machine's speed meets both sides."""
    peers, turns, peaks = {}, [], []
    for build in installed_builds():
        for mode in ("eager",) if options.eager else ("eager", "compiled"):
            flags = ["--compile"] if mode == "compiled" else []
            peers[f"{mode}, {build}"] = run_peer(
                build, "cpu_step.py", options.threads, shape.name, *flags
            )
            turns.append(run_ours(shape, options.threads))
            peaks.append(fma_peak(options.threads))
    speed = statistics.median(map(speed_of, turns))
    memory = max(turn.peak_mebibytes for turn in turns)
    print(f"\n{shape.name}, on {turns[0].lines[0]}\n{'':28}  tokens/s  peak MiB")
    for name, peer in peers.items():
        print(f"  PyTorch, {name:17} {speed_of(peer):9.0f} {peer.peak_mebibytes:9.0f}")
    spread = f"{min(map(speed_of, turns)):.0f} to {max(map(speed_of, turns)):.0f}"
    print(f"  {'ours':26} {speed:9.0f} {memory:9.0f}   (our turns gave {spread})")

    target = TARGETS[shape.name]
    peak = max(turn.best for turn in peaks)
    steadiness = statistics.mean(turn.mean for turn in peaks) / peak
    share = speed * shape.flops_per_token / peak
    ratio = speed / max(map(speed_of, peers.values()))
    is_waived = ratio < target.ratio and share >= target.waiving_share
    outcome = (
        f"waived at {target.waiving_share:.0%}" if is_waived else verdict(ratio >= target.ratio)
    )
    print(
        f"  FMA peak: {peak / 1e9:.0f} GFLOP/s, of which its own loop kept up {steadiness:.0%}\n"
        f"  our share of what the loop kept up: {share / steadiness:.0%}\n"
        f"  our share of the peak: {share:.0%};"
        f" at least {target.share:.0%}: {verdict(share >= target.share)}\n"
        f"  ratio to the best PyTorch: {ratio:.2f}; at least {target.ratio}: {outcome}\n"
        f"  peak memory: at most {target.mebibytes} MiB: {verdict(memory <= target.mebibytes)}"
    )


def steps(options: Options) -> None:
    for shape in options.shapes:
        compare_steps(shape, options)


def narrower(options: Options) -> None:
    if not has_avx512():
        return
    print("\nOur steps with AVX2 alone")
    settings = {"SM86TRAIN_VECTOR": "avx2"}
    for shape in options.shapes:
        speed = speed_of(run_ours(shape, options.threads, settings))
        peak = fma_peak(options.threads, settings).best
        share = speed * shape.flops_per_token / peak
        print(f"  {shape.name:6} {speed:7.0f} tokens/s, {share:.0%} of {peak / 1e9:.0f} GFLOP/s")


def time_cases(build: str, script: str, options: Options) -> list[dict[str, Any]]:
    arguments = ["--rounds", options.rounds, *(shape.name for shape in options.shapes)]
    # Both sides share a process, so the peer's idle threads must stop spinning before our turn.
    output = run_peer(build, script, options.threads, *arguments, KMP_BLOCKTIME="10")
    return [json.loads(line) for line in output.lines]


def print_cases(rows: list[dict[str, Any]], peer: str, threads: int) -> None:
    peak = fma_peak(threads).best
    print(f"\n{'op':23} {'operands':27}  ours (us) {peer:>10}   ratio  our share")
    for row in rows:
        ours, theirs = row["ours"], row["theirs"]
        share = f" {row['flops'] / ours / peak:10.0%}" if row["flops"] else ""
        times = f"{1e6 * ours:10.0f} {1e6 * theirs:10.0f} {theirs / ours:7.2f}"
        print(f"{row['op']:23} {row['label']:27} {times}{share}")


def ops(options: Options) -> None:
    by_build = [time_cases(build, "cpu_ops.py", options) for build in installed_builds()]
    best = [
        {**rows[0], **{side: min(row[side] for row in rows) for side in ("ours", "theirs")}}
        for rows in zip(*by_build, strict=True)
    ]
    print_cases(best, "PyTorch", options.threads)


def gemm(options: Options) -> None:
    if "OpenBLAS" not in installed_builds():
        return
    rows = time_cases("OpenBLAS", "cpu_gemm.py", options)
    print_cases(rows, "OpenBLAS", options.threads)
    mean = statistics.geometric_mean(row["theirs"] / row["ours"] for row in rows)
    print(f"geometric mean of the ratios to OpenBLAS: {mean:.2f}; at least 1: {verdict(mean >= 1)}")


def scaling(options: Options) -> None:
    print("", *run(ROOT / "build/bench/cpu_scaling", options.threads).lines, sep="\n")


PARTS: dict[str, Callable[[Options], None]] = {
    part.__name__: part for part in (steps, narrower, scaling, gemm, ops)
}


def main() -> None:
    parser = command_line(__doc__)
    parser.add_argument("--only", action="append", choices=PARTS, help="a part; default: all")
    parser.add_argument("--eager", action="store_true", help="leave torch.compile out of steps")
    options = parser.parse_args()
    for name in options.only or PARTS:
        PARTS[name](options)
        sys.stdout.flush()


if __name__ == "__main__":
    main()
