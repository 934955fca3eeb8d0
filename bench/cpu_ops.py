"""Times the main ops of a step alone, in f32, on the CPU device and in eager PyTorch.

Both sides work on the same tensors, and our results are checked against PyTorch's. Each figure is
the best of many runs.
"""

import ctypes
import statistics
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import torch
from torch.nn import functional
from workloads import ROOT, Shape, command_line, peak_flops

SM86T_F32 = 1
SM86T_TENSOR_STRIDED = 1
SM86T_CAUSAL_END = 1
SM86T_MAX_RANK = 8

LEAST_RUNS = 3
TURN_SECONDS = 0.2
SETTLING_SECONDS = 0.25  # for the other side's threads to stop spinning
MOST_RELATIVE_ERROR = 1e-4


class Tensor(ctypes.Structure):
    _fields_ = (
        ("size", ctypes.c_uint32),
        ("dtype", ctypes.c_uint32),
        ("data", ctypes.c_void_p),
        ("rank", ctypes.c_uint32),
        ("flags", ctypes.c_uint32),
        ("shape", ctypes.c_int64 * SM86T_MAX_RANK),
        ("strides", ctypes.c_int64 * SM86T_MAX_RANK),
    )


class Attributes(ctypes.Structure):
    """The start of sm86t_attributes, which its size makes enough."""

    _fields_ = (
        ("size", ctypes.c_uint32),
        ("epsilon", ctypes.c_float),
        ("gelu_form", ctypes.c_uint32),
        ("rope_pairing", ctypes.c_uint32),
        ("scale", ctypes.c_float),
        ("causal", ctypes.c_uint32),
    )


class Op(ctypes.Structure):
    _fields_ = (
        ("size", ctypes.c_uint32),
        ("accumulate", ctypes.c_uint32),
        ("contract", ctypes.c_char_p),
        ("input_count", ctypes.c_uint32),
        ("output_count", ctypes.c_uint32),
        ("inputs", ctypes.POINTER(ctypes.POINTER(Tensor))),
        ("outputs", ctypes.POINTER(ctypes.POINTER(Tensor))),
        ("attributes", ctypes.POINTER(Attributes)),
    )


@dataclass
class Case:
    """`peer` gives the first of the outputs, or all of them."""

    contract: str
    label: str
    inputs: Sequence[torch.Tensor]
    outputs: Sequence[torch.Tensor]
    peer: Callable[[], Sequence[torch.Tensor]]
    flops: int = 0


def views_of(tensors: Sequence[torch.Tensor]) -> object:
    views = [
        Tensor(
            ctypes.sizeof(Tensor),
            SM86T_F32,
            tensor.data_ptr(),
            tensor.dim(),
            SM86T_TENSOR_STRIDED,
            tuple(tensor.shape),
            tensor.stride(),
        )
        for tensor in tensors
    ]
    return (ctypes.POINTER(Tensor) * len(views))(*map(ctypes.pointer, views))


class Device:
    def __init__(self, threads: int) -> None:
        self.library = ctypes.CDLL(str(ROOT / "lib/libsm86train.so"))
        self.library.sm86t_last_error.restype = ctypes.c_char_p
        self.handle = ctypes.c_void_p()
        options = (ctypes.c_uint32 * 2)(2 * ctypes.sizeof(ctypes.c_uint32), threads)
        self.check(self.library.sm86t_device_open(ctypes.byref(self.handle), b"cpu", options))

    def check(self, status: int) -> None:
        if status != 0:
            sys.exit(self.library.sm86t_last_error().decode())

    def bind(self, case: Case) -> Callable[[], None]:
        attributes = Attributes(ctypes.sizeof(Attributes))
        attributes.causal = SM86T_CAUSAL_END if case.contract.startswith("sdpa") else 0
        op = Op(
            ctypes.sizeof(Op),
            0,
            case.contract.encode(),
            len(case.inputs),
            len(case.outputs),
            views_of(case.inputs),
            views_of(case.outputs),
            ctypes.pointer(attributes),
        )
        return lambda: self.check(self.library.sm86t_call(self.handle, ctypes.byref(op), None))


def forward_and_backward(
    contract: str,
    inputs: Sequence[torch.Tensor],
    function: Callable[..., torch.Tensor],
    statistic: torch.Tensor | None = None,
    flops: int = 0,
) -> Iterator[Case]:
    """The backward case reads what the forward case wrote, so they must run in order."""
    leaves = [tensor.detach().requires_grad_() for tensor in inputs]
    recorded = function(*leaves)
    y, d_y = torch.empty(recorded.shape), torch.randn(recorded.shape)
    label = ", ".join("x".join(map(str, tensor.shape)) for tensor in inputs[:2])
    kept = [] if statistic is None else [statistic]
    yield Case(contract, label, inputs, [y, *kept], lambda: [function(*inputs)], flops)
    yield Case(
        f"{contract}_backward",
        label,
        [d_y, *inputs, *([y] if contract == "sdpa" else []), *kept],
        [torch.empty_like(tensor) for tensor in inputs],
        lambda: torch.autograd.grad(recorded, leaves, d_y, retain_graph=True),
        2 * flops,
    )


def causal_attention(q: torch.Tensor, k: torch.Tensor, v: torch.Tensor) -> torch.Tensor:
    q, k, v = (tensor.transpose(1, 2) for tensor in (q, k, v))
    y = functional.scaled_dot_product_attention(q, k, v, is_causal=True, enable_gqa=True)
    return y.transpose(1, 2)


def cases_of(shape: Shape) -> Iterator[Case]:
    rows, width = shape.tokens, shape.width
    key_width = shape.key_heads * shape.head_size
    outputs = (width, key_width, shape.ffn, shape.vocabulary)
    for n, k in [*((n, width) for n in outputs), (width, shape.ffn)]:
        factors = [torch.randn(rows, k), torch.randn(n, k)]
        yield from forward_and_backward(
            "matmul_nt", factors, functional.linear, flops=2 * rows * n * k
        )
    yield from forward_and_backward(
        "sdpa",
        [
            torch.randn(shape.batch, shape.context, heads, shape.head_size)
            for heads in (shape.heads, shape.key_heads, shape.key_heads)
        ],
        causal_attention,
        torch.empty(shape.batch, shape.heads, shape.context),
        2 * rows * width * shape.context,
    )
    yield from forward_and_backward(
        "rms_norm",
        [torch.randn(rows, width), torch.randn(width)],
        lambda x, weight: functional.rms_norm(x, (width,), weight, 1e-6),
        torch.empty(rows),
    )
    gate_and_up = [torch.randn(rows, shape.ffn) for _ in range(2)]
    yield from forward_and_backward("swiglu", gate_and_up, lambda a, b: functional.silu(a) * b)


def best_seconds(run: Callable[[], object]) -> float:
    time.sleep(SETTLING_SECONDS)
    seconds: list[float] = []
    while len(seconds) < LEAST_RUNS or sum(seconds) < TURN_SECONDS:
        start = time.perf_counter()
        run()
        seconds.append(time.perf_counter() - start)
    return min(seconds)


def check_results(case: Case) -> None:
    for ours, theirs in zip(case.outputs, case.peer(), strict=False):
        if not torch.dist(ours, theirs) <= MOST_RELATIVE_ERROR * theirs.square().sum().sqrt():
            sys.exit(f"{case.contract} of {case.label} differs from PyTorch's")


def main() -> None:
    options = command_line(__doc__).parse_args()
    torch.set_num_threads(options.threads)
    torch.manual_seed(0)
    device = Device(options.threads)
    peak = peak_flops(options.threads)
    product_ratios = []
    print(f"FMA peak on {options.threads} threads: {peak / 1e9:.1f} GFLOP/s")
    print(f"{'op':19} {'operands':27}  ours (us)    PyTorch   ratio  our share")
    for case in (case for shape in options.shapes for case in cases_of(shape)):
        run = device.bind(case)
        turns = [(best_seconds(run), best_seconds(case.peer)) for _ in range(options.rounds)]
        check_results(case)
        ours, theirs = map(min, zip(*turns, strict=True))
        share = f"{case.flops / ours / peak:10.0%}" if case.flops else ""
        times = f"{1e6 * ours:10.0f} {1e6 * theirs:10.0f} {theirs / ours:7.2f}"
        print(f"{case.contract:19} {case.label:27} {times} {share}", flush=True)
        if case.contract.startswith("matmul"):
            product_ratios.append(theirs / ours)
    print(
        f"geometric mean of the products' ratios: {statistics.geometric_mean(product_ratios):.2f}"
    )


if __name__ == "__main__":
    main()
