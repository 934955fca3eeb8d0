"""Runs each hot kernel beside its peers in the emulator, and ends with a row for each target.

Nothing here runs on a GPU. A figure is counted by the emulator, modelled by its cycle model, or,
for the time to emit, measured on this host.
"""

import argparse
import os
import re
import resource
import subprocess
import tempfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from statistics import geometric_mean

import sm86_cases as cases
from sm86_emulator import BACKEND_SM86, SECTOR_BYTES, Call, Emulator, Launch, Run, find_tool
from sm86_peers import (
    Product,
    Tile,
    best_cutlass,
    compiled,
    run_cutlass,
    streams_cubin,
)
from workloads import ROOT

GEFORCE, PROFESSIONAL = "rtx3090", "a6000"
SMALL_CARD_OPTIONS = ("--recompute",)


@dataclass
class Bench:
    pattern: re.Pattern[str]
    conformance: Path
    emulator: Emulator = field(default_factory=Emulator)
    verdicts: list[tuple[str, str, str]] = field(default_factory=list)
    runs: dict[tuple[str, str], Run] = field(default_factory=dict)

    def wants(self, label: str) -> bool:
        return self.pattern.search(label) is not None

    def ours(self, call: Call, card: str = GEFORCE) -> Run:
        if (repr(call), card) not in self.runs:
            self.runs[repr(call), card] = self.emulator.run_op(call, card)
        return self.runs[repr(call), card]

    def peer(self, cubin: Path, kernels: Sequence[cases.Kernel], exact: bool) -> Run:
        runs = [
            self.emulator.run_kernel(cubin, k.name, k.grid, k.block, k.arguments, GEFORCE, 0, exact)
            for k in kernels
        ]
        return Run([launch for run in runs for launch in run.launches], {})

    def judge(self, target: str, figure: str, is_met: bool) -> None:
        self.verdicts.append((target, figure, "met" if is_met else "MISSED"))

    def judge_worst(
        self, target: str, figures: dict[str, float], limit: float, worst: Callable[..., str] = max
    ) -> None:
        if figures:
            label = worst(figures, key=lambda label: figures[label])
            misses = sum(x > limit if worst is max else x < limit for x in figures.values())
            tally = f"; {misses} of {len(figures)} miss" if misses else ""
            self.judge(target, f"{figures[label]:.3f} at worst ({label}){tally}", not misses)


def print_table(title: str, header: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    if not rows:
        return
    texts = [header, *([f"{x:.3f}" if isinstance(x, float) else str(x) for x in r] for r in rows)]
    widths = [max(len(row[at]) for row in texts) for at in range(len(header))]
    is_number = [re.fullmatch(r"[-+\d.,%]+", text) is not None for text in texts[1]]
    print(f"\n{title}")
    for row in texts:
        cells = zip(row, widths, is_number, strict=True)
        line = "  ".join(x.rjust(width) if right else x.ljust(width) for x, width, right in cells)
        print(f"  {line.rstrip()}", flush=True)


def microseconds(run: Run) -> str:
    return f"{1e6 * run.seconds:.1f}"


def hot_calls(bench: Bench) -> Iterator[tuple[str, Call]]:
    calls = [(f"gemm {label}", cases.call_of(product)) for label, product in cases.products()]
    calls += [(f"attention {case.label}", case.call) for case in cases.attentions()]
    calls += [(stream.label, stream.call) for _, stream in cases.streams()]
    return ((label, call) for label, call in calls if bench.wants(label))


@cache
def modelled_step(shape: str, *options: str) -> subprocess.CompletedProcess[str]:
    command = [str(ROOT / "build/bin/sm86train"), "bench", "step", shape, "--dtype", "bf16"]
    command += ["--model", GEFORCE, *options]
    environment = {**os.environ, "SM86EMU_REPORT": "launches"}
    return subprocess.run(command, env=environment, check=True, capture_output=True, text=True)


def figure_in(text: str, pattern: str) -> float:
    return float(re.findall(pattern, text)[-1])


def hot(bench: Bench) -> None:
    """spills and bank conflicts, in every kernel of both steps and of the other tables"""
    counts = {
        launch.name: (launch.stack_accesses, launch.counted.bank_conflicts)
        for _, call in hot_calls(bench)
        for launch in bench.ours(call).launches
    }
    report = r"sm86emu: (\w+): grid.*\n.*sample.* (\d+) bank conflicts, (\d+) stack accesses"
    for step in cases.STEPS:
        if bench.wants(f"{step.name} step"):
            for name, conflicts, spills in re.findall(report, modelled_step(step.name).stderr):
                counts[name] = max(counts.get(name, (0, 0)), (int(spills), int(conflicts)))
    faulty = [(name, *both) for name, both in counts.items() if any(both)]
    header = "kernel", "stack accesses", "bank conflicts"
    print_table("Kernels with spills or bank conflicts (counted in samples)", header, faulty)
    if counts:
        target = "Hot kernels: no spills, no bank conflicts (counted)"
        bench.judge(target, f"{len(faulty)} of {len(counts)} kernels have any", not faulty)


def touched_bytes(run: Run, in_operands: bool) -> int:
    return SECTOR_BYTES * sum(
        footprint.loaded_sectors + footprint.stored_sectors
        for launch in run.launches
        for footprint in launch.footprints
        if (footprint.address in run.operands) == in_operands
    )


def streams(bench: Bench) -> None:
    """norms, activations, RoPE and AdamW, beside peers/streams.cu"""
    counted, modelled, sectors, instructions = [], [], {}, {}
    rating = bench.emulator.pose_as(GEFORCE).dram_bytes
    for shape, stream in cases.streams():
        label, call = stream.label, stream.call
        if not bench.wants(label):
            continue
        ours = bench.emulator.run_op(call, GEFORCE, exact=True)
        peer = bench.peer(streams_cubin(shape), stream.peer, exact=True)
        sizes = list(ours.operands.values())
        least = sum(sizes) + sum(sizes[at - len(call.outputs)] for at in stream.updated)
        sectors[label] = touched_bytes(ours, True) / least
        issued = ours.count("instructions"), peer.count("instructions")
        instructions[label] = issued[0] / issued[1]
        traffic = least, sectors[label], touched_bytes(ours, False)
        counted.append((label, *traffic, *issued, instructions[label]))
        share = f"{least / ours.seconds / rating:.0%}"
        modelled.append((label, microseconds(ours), microseconds(peer), share))
    header = "op", "operand bytes", "sectors / that", "workspace bytes", "instructions", "nvcc's"
    print_table("Memory-bound ops in bf16 (counted)", [*header, "ratio"], counted)
    header_of_times = "op", "us", "nvcc's", "of DRAM's rating"
    print_table("Memory-bound ops on the RTX 3090 (modelled)", header_of_times, modelled)
    bench.judge_worst("Memory-bound: sectors / operands' size <= 1.02 (counted)", sectors, 1.02)
    bench.judge_worst("Memory-bound: instructions / nvcc's <= 1 (counted)", instructions, 1)


def conformance(bench: Bench) -> None:
    """ours beside the conformance kernels, where --conformance finds them"""
    if not bench.conformance.is_dir():
        print(f"\nThe conformance kernels are skipped: there is no {bench.conformance}")
        return
    counted, modelled = [], []
    for call, kernel in cases.conformance():
        if bench.wants(kernel.name):
            exact = not call.contract.startswith(("matmul", "sdpa"))
            ours = bench.emulator.run_op(call, GEFORCE, exact=exact)
            peer = bench.peer(compiled(bench.conformance / f"{kernel.name}.cu"), [kernel], exact)
            counters = "instructions", "global_load_sectors", "bank_conflicts"
            counted.append((kernel.name, *(run.count(c) for c in counters for run in (ours, peer))))
            times = microseconds(ours), microseconds(peer), ours.seconds / peer.seconds
            modelled.append((kernel.name, *times))
    header = "instructions", "its", "sectors loaded", "its", "bank conflicts", "its"
    title = "Ours beside each conformance kernel"
    print_table(f"{title} (counted; the last two in samples)", ["kernel", *header], counted)
    print_table(f"{title}, RTX 3090 (modelled)", ["kernel", "us", "its", "ratio"], modelled)


def tile_of(launch: Launch) -> Tile:
    m, n, k, stages = map(int, re.findall(r"_(\d+)x(\d+)x(\d+)_s(\d+)", launch.name)[0])
    return Tile(m, n, k, stages, launch.block[0] * launch.block[1] // 32)


def loop_costs(short: Run, long: Run) -> list[float]:
    """What a longer K adds, which leaves out the last turns, where nothing is left to fetch."""
    hmmas, instructions, shared_bytes, global_bytes = (
        getattr(long.longest.main_loop, name) - getattr(short.longest.main_loop, name)
        for name in ("hmmas", "instructions", "shared_bytes", "global_bytes")
    )
    return [cost / hmmas for cost in (instructions - hmmas, shared_bytes, global_bytes)]


def loop(bench: Bench) -> None:
    """the main loop of each GEMM tile that we choose, beside CUTLASS's at the same tile"""
    rows, ratios = [], {}
    for label, product in cases.products():
        for card in (GEFORCE, PROFESSIONAL) if bench.wants(f"gemm {label}") else ():
            ours = bench.ours(cases.call_of(product), card)
            tile = tile_of(ours.longest)
            name = f"{product.layout} {tile}"
            # Part tiles and a split K would load less for each HMMA, whatever the loop is like.
            if name in ratios or product.m % tile.m or product.n % tile.n or ours.launches[1:]:
                continue
            longer = replace(product, k=product.k + 8 * tile.k * tile.stages)
            ours_longer = bench.ours(cases.call_of(longer), card)
            if ours_longer.longest.name != ours.longest.name:
                continue
            theirs = [run_cutlass(bench.emulator, each, tile, card) for each in (product, longer)]
            pairs = list(zip(loop_costs(ours, ours_longer), loop_costs(*theirs), strict=True))
            ratios[name] = max(round(a / b, 3) for a, b in pairs)
            rows.append((name, label, *(cost for pair in pairs for cost in pair)))
    header = "other instructions", "CUTLASS", "shared bytes", "CUTLASS", "global bytes", "CUTLASS"
    print_table("bf16 GEMM main loops, for each HMMA (counted)", ["tile", "at", *header], rows)
    bench.judge_worst("GEMM main loop: costs / CUTLASS's <= 1 (counted)", ratios, 1)


def gemm(bench: Bench) -> None:
    """bf16 GEMM in three layouts, beside CUTLASS's best tile"""
    for card in (GEFORCE, PROFESSIONAL):
        rows, speeds, cubes = [], {}, {}
        peak = bench.emulator.pose_as(card).bf16_flops
        for label, product in cases.products():
            if not bench.wants(f"gemm {label} {card}"):
                continue
            ours = bench.ours(cases.call_of(product), card)
            seconds, tile = best_cutlass(bench.emulator, product, card)
            speeds[label] = round(seconds / ours.seconds, 3)
            if card == GEFORCE and "cubed" in label:
                cubes[label] = product.flops / ours.seconds / peak
            shares = [f"{product.flops / time / peak:.1%}" for time in (ours.seconds, seconds)]
            size = f"{product.m}x{product.n}x{product.k}"
            rows.append(
                (label, size, tile_of(ours.longest), shares[0], tile, shares[1], speeds[label])
            )
        header = "product", "m x n x k", "our tile", "of peak", "CUTLASS's best", "of peak", "speed"
        print_table(f"bf16 GEMM on {card} (modelled)", header, rows)
        bench.judge_worst(f"GEMM, {card}: speed / CUTLASS's best >= 1 (modelled)", speeds, 1, min)
        bench.judge_worst(f"GEMM, {card}, 4096: share of peak >= 0.93 (modelled)", cubes, 0.93, min)


def attention(bench: Bench) -> None:
    """causal attention, forward and backward"""
    peak, rows = bench.emulator.pose_as(GEFORCE).bf16_flops, []
    shares: dict[str, dict[str, float]] = {"forward": {}, "backward": {}}
    for case in cases.attentions():
        if bench.wants(f"attention {case.label}"):
            ours = bench.ours(case.call)
            share = case.flops / ours.seconds / peak
            rows.append((case.label, case.length, microseconds(ours), f"{share:.1%}"))
            if case.length >= 1024:
                shares[case.label.split()[-1]][case.label] = share
    print_table("Attention on the RTX 3090 (modelled)", ["case", "length", "us", "of peak"], rows)
    for way, least in (("forward", 0.85), ("backward", 0.62)):
        target = f"Attention {way}, from length 1024: share of peak >= {least} (modelled)"
        bench.judge_worst(target, shares[way], least, min)


def twin(bench: Bench) -> None:
    """our scheduling, beside ptxas on the same kernels' PTX"""
    rows, ratios = [], {}
    for label, call in hot_calls(bench):
        runs = bench.ours(call), bench.emulator.run_op(call, GEFORCE, twin=True)
        cycles = [round(sum(x.cycles - x.launch_cycles for x in run.launches)) for run in runs]
        ratios[label] = cycles[0] / cycles[1]
        rows.append((label, *cycles, ratios[label]))
    title = "Cycles on the RTX 3090, without the launches' own (modelled)"
    print_table(title, ["op", "ours", "ptxas", "ratio"], rows)
    if ratios:
        mean = geometric_mean(ratios.values())
        bench.judge("Cycles / ptxas's: geometric mean <= 1.00 (modelled)", f"{mean:.3f}", mean <= 1)
    bench.judge_worst("Cycles / ptxas's: each <= 1.10 (modelled)", ratios, 1.1)


def step(bench: Bench) -> None:
    """whole bf16 steps, as `sm86train bench step --model` gives them"""
    rows = []
    for label, shape, options, least_rate, most_memory in (
        ("135m step", "135m", (), 0, 0),
        ("0.5b step", "0.5b", (), 19000, 24),
        ("0.5b step for 12 GB", "0.5b", SMALL_CARD_OPTIONS, 15000, 10.5),
    ):
        if not bench.wants(label):
            continue
        text = modelled_step(shape, *options).stdout
        rate, memory = float(text.split()[-1]), figure_in(text, r"memory: ([\d.]+) GiB")
        share = figure_in(text, r"([\d.]+)% of the peak")
        rows.append((" ".join([shape, *options]), round(rate), f"{share}%", f"{memory:.2f}"))
        if least_rate:
            target = f"{label}: {least_rate} tokens/s in {most_memory} GiB (modelled)"
            is_met = rate >= least_rate and memory <= most_memory
            bench.judge(target, f"{rate:.0f} tokens/s in {memory:.2f} GiB", is_met)
    print_table("Steps on the RTX 3090 (modelled)", ["step", "tokens/s", "of peak", "GiB"], rows)


def ptxas_seconds(ptx: bytes) -> float:
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "twin.ptx").write_bytes(ptx)
        before = resource.getrusage(resource.RUSAGE_CHILDREN)
        subprocess.run([find_tool("ptxas"), "-arch=sm_86", "twin.ptx"], cwd=folder, check=True)
        after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def emit(bench: Bench) -> None:
    """the time to plan an op, beside the time that ptxas takes on its twins"""
    rows, ratios, seen = [], {}, set()
    for label, call in hot_calls(bench):
        times = []
        for _ in range(3):
            with bench.emulator.plan(call, GEFORCE, BACKEND_SM86) as (plan, seconds):
                times.append(seconds)
                twins = tuple(bench.emulator.twins_of(plan))
        if twins not in seen:
            seen.add(twins)
            ours, theirs = min(times), sum(map(ptxas_seconds, twins))
            ratios[label] = theirs / ours
            rows.append((label, len(twins), 1e3 * ours, 1e3 * theirs, f"{ratios[label]:.1f}"))
    title = "Processor time to emit, on this host (measured)"
    print_table(title, ["op", "kernels", "ms", "ptxas's", "times less"], rows)
    bench.judge_worst("Time to emit: ptxas's / ours >= 20 (measured)", ratios, 20, min)
    steps = {
        each.name: figure_in(modelled_step(each.name).stdout, r"compiled in ([\d.]+) s")
        for each in cases.STEPS
        if bench.wants(f"{each.name} step")
    }
    bench.judge_worst("Seconds to compile a whole step <= 0.3 (measured)", steps, 0.3)


def anchors(bench: Bench) -> None:
    """the model beside published speeds of an RTX 3090"""
    rows: list[tuple[str, int, str, str]] = []

    def add(what: str, published: int, modelled: float) -> None:
        rows.append((what, published, f"{modelled:.1f}", f"{modelled / published - 1:+.1%}"))

    if bench.wants(label := "CUTLASS, f16 with f16 sums, 4096 cubed, TFLOP/s"):
        halves = Product("nt", 4096, 4096, 4096, "f16", "f16", "f16")
        add(label, 130, halves.flops / best_cutlass(bench.emulator, halves, GEFORCE)[0] / 1e12)
    if bench.wants(label := "nvcc's LayerNorm, 8192 x 896 in bf16, GB/s"):
        shape, norm = next(x for x in cases.streams() if x[1].label == "0.5b layer_norm")
        seconds = bench.peer(streams_cubin(shape), norm.peer, exact=False).seconds
        add(label, 773, 4 * shape.tokens * shape.width / seconds / 1e9)
    print_table("Anchors (modelled)", ["kernel", "published", "modelled", "error"], rows)


TABLES = (hot, streams, conformance, loop, gemm, attention, twin, step, emit, anchors)


def main() -> None:
    named = {table.__name__: table for table in TABLES}
    listing = "".join(f"\n  {name:12} {table.__doc__}" for name, table in named.items())
    parser = argparse.ArgumentParser(
        description=__doc__,
        epilog=f"tables:{listing}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("tables", nargs="*", metavar="TABLE", help="default: all")
    parser.add_argument("--only", default="", metavar="REGEX", help="such as '0.5b.*norm'")
    parser.add_argument("--conformance", type=Path, default=ROOT.parent / "shared/conformance")
    given = parser.parse_args()
    if unknown := set(given.tables) - set(named):
        parser.error(f"{unknown.pop()} is not one of {', '.join(named)}")
    try:
        bench = Bench(re.compile(given.only), given.conformance)
    except re.error as error:
        parser.error(f"--only is not a regular expression: {error}")
    for name in given.tables or named:
        named[name](bench)
    print_table("Targets", ["target", "figure", "verdict"], bench.verdicts)


if __name__ == "__main__":
    main()
