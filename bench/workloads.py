"""What the CPU benchmarks share: the shapes, the command line and the FMA peak."""

import argparse
import os
import subprocess
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent


@dataclass(frozen=True)
class Shape:
    """A Qwen2 with tied embeddings, and its batch."""

    name: str
    vocabulary: int
    width: int
    layers: int
    heads: int
    key_heads: int
    ffn: int
    batch: int
    context: int

    @property
    def tokens(self) -> int:
        return self.batch * self.context

    @property
    def head_size(self) -> int:
        return self.width // self.heads

    @property
    def flops_per_token(self) -> int:
        attention = 2 * self.width * (self.width + self.key_heads * self.head_size)
        layer = attention + 3 * self.width * self.ffn
        matrix_weights = self.layers * layer + self.vocabulary * self.width
        return 6 * matrix_weights + 6 * self.layers * self.width * self.context


SHAPES = {
    shape.name: shape
    for shape in (
        Shape("tiny", 256, 128, 4, 4, 2, 384, 12, 64),
        Shape("small", 256, 384, 6, 6, 2, 1024, 8, 256),
        Shape("135m", 49152, 576, 30, 9, 3, 1536, 1, 512),
    )
}


def shape_named(name: str) -> Shape:
    if name not in SHAPES:
        raise argparse.ArgumentTypeError(f"{name} is not one of {', '.join(SHAPES)}")
    return SHAPES[name]


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text} is not at least 1")
    return int(text)


def command_line(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    everything = list(SHAPES.values())
    parser.add_argument("shapes", nargs="*", type=shape_named, default=everything)
    parser.add_argument("--threads", type=positive, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--rounds", type=positive, default=2, help="turns that each side takes")
    return parser


@dataclass
class Output:
    lines: list[str]
    peak_mebibytes: float  # resident


def run(program: Path, *arguments: object, settings: Mapping[str, str] | None = None) -> Output:
    """Runs a program, with these additions to its environment."""
    if not program.exists():
        sys.exit(f"{program} is not there: run this through make")
    command = [str(program), *map(str, arguments)]
    environment = {**os.environ, **(settings or {})}
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=environment) as process:
        assert process.stdout
        lines = process.stdout.read().splitlines()
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode != 0:
        sys.exit(f"{' '.join(command)} failed with status {process.returncode}")
    return Output(lines, usage.ru_maxrss / 1024)


@dataclass
class Peak:
    """The FLOP/s of a loop of FMAs, over many short trials."""

    mean: float
    best: float


def fma_peak(threads: int, settings: Mapping[str, str] | None = None) -> Peak:
    lines = run(ROOT / "build/bench/fma_peak", threads, settings=settings).lines
    return Peak(*(1e9 * float(line) for line in lines))
