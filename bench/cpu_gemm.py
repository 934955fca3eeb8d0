"""Times every f32 product of a step, in its three layouts, on the CPU device and in OpenBLAS.

cpu.py runs it, in the environment that has OpenBLAS.
"""

import ctypes
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import torch
from cpu_device import Case, time_cases
from workloads import Shape, command_line

ROW_MAJOR, AS_STORED, TRANSPOSED = 101, 111, 112

openblas = ctypes.CDLL(str(Path(sys.prefix) / "lib/libopenblas.so.0"))


def operand(matrix: torch.Tensor) -> tuple[ctypes.c_void_p, int]:
    return ctypes.c_void_p(matrix.data_ptr()), max(matrix.stride())


def sgemm(a: torch.Tensor, b: torch.Tensor, c: torch.Tensor) -> partial[int]:
    """The call for c = a b, where a factor may be a transposed view."""
    forms = [AS_STORED if factor.is_contiguous() else TRANSPOSED for factor in (a, b)]
    one, zero = ctypes.c_float(1), ctypes.c_float(0)
    arguments = (*c.shape, a.shape[1], one, *operand(a), *operand(b), zero, *operand(c))
    return partial(openblas.cblas_sgemm, ROW_MAJOR, *forms, *arguments)


def case_of(
    layout: str, inputs: list[torch.Tensor], output: int, a: torch.Tensor, b: torch.Tensor
) -> Case:
    (rows, depth), columns = a.shape, b.shape[1]
    ours, theirs = torch.empty(rows, columns), torch.empty(rows, columns)
    multiply = sgemm(a, b, theirs)
    skipped = [None] * output

    def peer() -> list[torch.Tensor | None]:
        multiply()
        return [*skipped, theirs]

    contract = "matmul_nt" if layout == "NT" else "matmul_nt_backward"
    label = f"{layout} {rows}x{columns}x{depth}"
    return Case(contract, label, inputs, [*skipped, ours], [peer], 2 * rows * columns * depth)


def cases_of(shape: Shape) -> Iterator[Case]:
    outputs = (shape.width, shape.key_heads * shape.head_size, shape.ffn, shape.vocabulary)
    for n, k in [*((n, shape.width) for n in outputs), (shape.width, shape.ffn)]:
        x, d_y = torch.randn(shape.tokens, k), torch.randn(shape.tokens, n)
        weight = torch.randn(n, k)
        yield case_of("NT", [x, weight], 0, x, weight.T)
        yield case_of("NN", [d_y, x, weight], 0, d_y, weight)
        yield case_of("TN", [d_y, x, weight], 1, d_y.T, x)


if __name__ == "__main__":
    options = command_line(__doc__).parse_args()
    cases = (case for shape in options.shapes for case in cases_of(shape))
    time_cases(cases, options.threads, options.rounds)
