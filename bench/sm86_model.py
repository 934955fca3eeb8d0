"""Counts and models one op of ours, or one kernel of any cubin, without its arithmetic.

  sm86_model.py op matmul_nt bf16:4096x4096 bf16:4096x4096 --flops 2*4096*4096*4096
  sm86_model.py op sdpa bf16:8x1024x14x64 bf16:8x1024x2x64 bf16:8x1024x2x64 --set causal=1
  sm86_model.py op matmul_nt_backward bf16:512x64 bf16:512x96 bf16:64x96 --outputs - f32:64x96
  sm86_model.py kernel saxpy.cubin saxpy i32=1048576 f32=2 bytes=4194304 bytes=4194304 \\
      --grid 4096 --block 256

An operand is TYPE:SHAPE, a scalar is TYPE alone, and - leaves one out. An output may also be =, for
the contract's own type and shape. Unwritten memory reads as zero where it is used as an integer.
"""

import argparse
import ctypes
import struct
from math import prod
from pathlib import Path

from abi import Attributes
from sm86_emulator import CARDS, DTYPES, Argument, Buffer, Call, Emulator, Operand, Run

SCALARS = {"i32": "<i", "u32": "<I", "i64": "<q", "u64": "<Q", "f32": "<f", "f64": "<d"}


def extents(text: str) -> tuple[int, ...]:
    return tuple(int(extent) for extent in text.split("x")) if text else ()


def product(text: str) -> float:
    return prod(float(factor) for factor in text.split("*"))


def operand(text: str) -> Operand | None:
    if text in ("-", "="):
        return Operand() if text == "=" else None
    dtype, _, shape = text.partition(":")
    if dtype not in DTYPES:
        raise argparse.ArgumentTypeError(f"{text} does not start with one of {', '.join(DTYPES)}")
    return Operand(dtype, extents(shape))


def attribute(text: str) -> tuple[str, float]:
    name, _, value = text.partition("=")
    kinds = {field[0]: field[1] for field in Attributes._fields_[1:]}
    if name not in kinds:
        raise argparse.ArgumentTypeError(f"{name} is not one of {', '.join(kinds)}")
    return name, float(value) if kinds[name] is ctypes.c_float else int(value)


def argument(text: str) -> Argument:
    kind, _, value = text.partition("=")
    if kind == "bytes":
        return Buffer(int(product(value)))
    if kind not in SCALARS:
        raise argparse.ArgumentTypeError(f"{kind} is not bytes, or one of {', '.join(SCALARS)}")
    try:
        return struct.pack(SCALARS[kind], float(value) if kind[0] == "f" else int(value))
    except struct.error as error:
        raise argparse.ArgumentTypeError(f"{value} does not fit in {kind}") from error


def command_line() -> argparse.Namespace:
    shared = argparse.ArgumentParser(add_help=False)
    shared.add_argument("--card", choices=CARDS, nargs="+", default=CARDS[:1])
    shared.add_argument("--exact", action="store_true", help="counts every block, not a sample")
    shared.add_argument("--listing", action="store_true", help="shows what each instruction cost")
    shared.add_argument("--flops", type=product, help="the work, to give a rate; may be A*B*C")
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    commands = parser.add_subparsers(dest="command", required=True)
    op = commands.add_parser("op", parents=[shared])
    op.add_argument("contract")
    op.add_argument("inputs", type=operand, nargs="*")
    op.add_argument("--outputs", type=operand, nargs="+", default=[Operand()])
    op.add_argument("--set", type=attribute, nargs="+", default=[], metavar="ATTRIBUTE=VALUE")
    op.add_argument("--accumulate", type=int, default=0, help="a mask of outputs")
    op.add_argument("--allow", type=int, default=0, help="a mask of SM86T_ALLOW_*")
    op.add_argument("--twin", action="store_true", help="takes ptxas's code for the same kernels")
    kernel = commands.add_parser("kernel", parents=[shared])
    kernel.add_argument("cubin", type=Path)
    kernel.add_argument("name", help="its symbol")
    kernel.add_argument("arguments", type=argument, nargs="*", metavar="TYPE=VALUE or bytes=SIZE")
    kernel.add_argument("--grid", type=extents, required=True, metavar="XxYxZ")
    kernel.add_argument("--block", type=extents, required=True, metavar="XxYxZ")
    kernel.add_argument("--shared", type=int, default=0, help="bytes of dynamic shared memory")
    return parser.parse_args()


def run(emulator: Emulator, given: argparse.Namespace, card: str) -> Run:
    report = 2 if given.listing else 1
    if given.command == "op":
        operands = given.inputs, given.outputs
        call = Call(given.contract, *operands, dict(given.set), given.accumulate, given.allow)
        return emulator.run_op(call, card, given.twin, given.exact, report)
    launch = given.cubin, given.name, given.grid, given.block, given.arguments
    return emulator.run_kernel(*launch, card, given.shared, given.exact, report)


def main() -> None:
    given = command_line()
    emulator = Emulator()
    for card in given.card:
        seconds = run(emulator, given, card).seconds
        rate = f", {given.flops / seconds / 1e9:.1f} GFLOP/s" if given.flops and seconds else ""
        print(f"modelled on {card}: {1e6 * seconds:.2f} us{rate}", flush=True)


if __name__ == "__main__":
    main()
