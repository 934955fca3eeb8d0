"""The kernels that ours are held against, which nvcc compiles once into build/bench/peers."""

import hashlib
import struct
import subprocess
import sys
from collections.abc import Mapping
from ctypes import byref, c_int, c_uint64, c_void_p, create_string_buffer
from dataclasses import dataclass
from math import ceil, inf
from pathlib import Path

from sm86_emulator import (
    DTYPES,
    MULTIPROCESSOR_COUNT,
    RUN_ALL,
    SETTING_RUN,
    TOOLS,
    Emulator,
    Run,
    find_tool,
)
from workloads import ROOT, Shape

SOURCES = ROOT / "bench/peers"
CUTLASS = TOOLS / "cutlass/include"
LAUNCH_BYTES, LAUNCH_HEADER = 4096, struct.Struct("5I12x")  # struct Launch, in cutlass_gemm.cu


def compiled(source: Path, macros: Mapping[str, object] | None = None) -> Path:
    flags = ["-std=c++17", "-arch=sm_86", "-cubin", "-DNDEBUG", "--expt-relaxed-constexpr"]
    flags += [f"-I{CUTLASS}", *(f"-D{name}={value}" for name, value in (macros or {}).items())]
    digest = hashlib.sha256(source.read_bytes() + repr(flags).encode()).hexdigest()
    cubin = ROOT / "build/bench/peers" / f"{source.stem}-{digest[:16]}.cubin"
    if not cubin.exists():
        cubin.parent.mkdir(parents=True, exist_ok=True)
        unfinished = cubin.with_suffix(".part")
        subprocess.run([find_tool("nvcc"), *flags, source, "-o", unfinished], check=True)
        unfinished.rename(cubin)
    return cubin


def streams_cubin(shape: Shape) -> Path:
    macros = {"WIDTH": shape.width, "HEADS": shape.heads, "KEY_HEADS": shape.key_heads}
    return compiled(SOURCES / "streams.cu", {**macros, "HEAD_SIZE": shape.head_size})


@dataclass(frozen=True)
class Tile:
    m: int
    n: int
    k: int
    stages: int
    warps: int

    def __str__(self) -> str:
        return f"{self.m}x{self.n}x{self.k} s{self.stages}"

    @property
    def warp_shape(self) -> tuple[int, int]:
        """The squarest, and of two such the taller."""
        splits = [down for down in (1, 2, 4, 8) if self.warps % down == 0]
        return min(((self.m // down, self.n * down // self.warps) for down in splits), key=sum)


# Those of CUTLASS's own list for Ampere that fit in an SM86 and suit these shapes.
CUTLASS_TILES = (
    Tile(256, 128, 32, 3, 8),
    Tile(128, 256, 32, 3, 8),
    Tile(128, 128, 32, 3, 4),
    Tile(128, 128, 64, 3, 4),
    Tile(128, 64, 32, 4, 4),
    Tile(64, 128, 32, 4, 4),
    Tile(64, 64, 32, 6, 4),
)


@dataclass(frozen=True)
class Product:
    """[m, k] by [k, n]. In `layout`, n is a factor stored by rows and t one stored by columns."""

    layout: str
    m: int
    n: int
    k: int
    output: str = "bf16"
    factor: str = "bf16"
    sum: str = "f32"

    @property
    def flops(self) -> int:
        return 2 * self.m * self.n * self.k


def cutlass_cubin(product: Product, tile: Tile) -> Path:
    if not CUTLASS.is_dir():
        sys.exit(f"there is no {CUTLASS}: run ./bootstrap tools")
    a, b = ({"n": "RowMajor", "t": "ColumnMajor"}[letter] for letter in product.layout)
    macros: dict[str, object] = {"A_LAYOUT": a, "B_LAYOUT": b, "STAGES": tile.stages}
    macros |= {"FACTOR": product.factor, "OUTPUT": product.output, "SUM": product.sum}
    macros |= {"TILE_M": tile.m, "TILE_N": tile.n, "TILE_K": tile.k}
    macros |= dict(zip(("WARP_M", "WARP_N"), tile.warp_shape, strict=True))
    return compiled(SOURCES / "cutlass_gemm.cu", macros)


def prepare_cutlass(
    emulator: Emulator, module: c_void_p, product: Product, swizzles: bool = True
) -> tuple[list[int], tuple[list[int], list[int], list[bytes], int]]:
    """Gives the addresses of A, B and C, and the grid, block, arguments and shared bytes."""
    factor, output = DTYPES[product.factor][1], DTYPES[product.output][1]
    m, n, k = product.m, product.n, product.k
    sizes = LAUNCH_BYTES, m * k * factor, k * n * factor, m * n * output
    addresses = [emulator.allocate(size) for size in sizes]
    arguments = [struct.pack("Q", address) for address in addresses]
    emulator.set(SETTING_RUN, RUN_ALL)
    emulator.launch(
        module, "prepare", [1], [1], arguments + [struct.pack("i", x) for x in (m, n, k, swizzles)]
    )
    launch = create_string_buffer(LAUNCH_BYTES)
    emulator.call_driver("cuMemcpyDtoH_v2", launch, c_uint64(addresses[0]), c_uint64(LAUNCH_BYTES))
    *grid, threads, shared_bytes = LAUNCH_HEADER.unpack_from(launch.raw)
    return addresses[1:], (grid, [threads], [launch.raw[LAUNCH_HEADER.size :]], shared_bytes)


def run_cutlass(
    emulator: Emulator, product: Product, tile: Tile, card: str, swizzles: bool = True
) -> Run:
    emulator.pose_as(card)
    with emulator.module(cutlass_cubin(product, tile)) as module:
        _, launch = prepare_cutlass(emulator, module, product, swizzles)
        return Run(emulator.observe(lambda: emulator.launch(module, "gemm", *launch)), {})


def best_cutlass(emulator: Emulator, product: Product, card: str) -> tuple[float, str]:
    """The least seconds of any tile, with its blocks in columns or swizzled, and which that is."""
    peak, multiprocessors = emulator.pose_as(card).bf16_flops, c_int()
    emulator.call_driver("cuDeviceGetAttribute", byref(multiprocessors), MULTIPROCESSOR_COUNT, 0)

    def least_seconds(tile: Tile) -> float:
        """What the tensor cores of the busiest SM need, which spares trying most tiles."""
        rounds = ceil(ceil(product.m / tile.m) * ceil(product.n / tile.n) / multiprocessors.value)
        flops = 2 * tile.m * tile.n * product.k * rounds * multiprocessors.value
        return float(flops / peak) / (2 if product.sum == "f16" else 1)

    best = inf, ""
    for tile in sorted(CUTLASS_TILES, key=least_seconds):
        for swizzles in (True, False):
            if least_seconds(tile) < best[0]:
                seconds = run_cutlass(emulator, product, tile, card, swizzles).seconds
                best = min(best, (seconds, str(tile)))
    return best
