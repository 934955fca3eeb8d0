"""Runs single ops on the CPU device, on PyTorch's tensors, and times them beside peers."""

import ctypes
import json
import sys
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import torch
from abi import Attributes, Op, Tensor
from workloads import ROOT

DTYPES = {torch.float32: 1, torch.int64: 5}
SM86T_TENSOR_STRIDED = 1
SM86T_CAUSAL_END = 1

LEAST_RUNS = 3
TURN_SECONDS = 0.05
SETTLING_SECONDS = 0.03  # for the other side's threads to stop spinning
MOST_RELATIVE_ERROR = 1e-4

Peer = Callable[[], Sequence[torch.Tensor | None]]


@dataclass
class Case:
    """Each peer gives the first of the outputs, or all of them, with None for any to skip."""

    contract: str
    label: str
    inputs: Sequence[torch.Tensor | None]
    outputs: Sequence[torch.Tensor | None]
    peers: Sequence[Peer]
    flops: int = 0


def view_of(tensor: torch.Tensor) -> Tensor:
    return Tensor(
        ctypes.sizeof(Tensor),
        DTYPES[tensor.dtype],
        tensor.data_ptr(),
        tensor.dim(),
        SM86T_TENSOR_STRIDED,
        tuple(tensor.shape),
        tensor.stride(),
    )


def views_of(tensors: Sequence[torch.Tensor | None]) -> object:
    null = ctypes.POINTER(Tensor)()
    views = [null if tensor is None else ctypes.pointer(view_of(tensor)) for tensor in tensors]
    return (ctypes.POINTER(Tensor) * len(views))(*views)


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


def best_seconds(run: Callable[[], object]) -> float:
    time.sleep(SETTLING_SECONDS)
    seconds: list[float] = []
    while len(seconds) < LEAST_RUNS or sum(seconds) < TURN_SECONDS:
        start = time.perf_counter()
        run()
        seconds.append(time.perf_counter() - start)
    return min(seconds)


def check_results(case: Case, peer: Peer) -> None:
    for ours, theirs in zip(case.outputs, peer(), strict=False):
        if ours is None or theirs is None:
            continue
        if not torch.dist(ours, theirs) <= MOST_RELATIVE_ERROR * theirs.square().sum().sqrt():
            sys.exit(f"{case.contract} of {case.label} differs from the peer's")


def time_cases(cases: Iterable[Case], threads: int, rounds: int) -> None:
    """Prints a line of JSON for each case, with our best time and that of the best peer."""
    torch.set_num_threads(threads)
    torch.manual_seed(0)
    device = Device(threads)
    for case in cases:
        run = device.bind(case)
        run()
        for peer in case.peers:
            check_results(case, peer)
        turns = [[best_seconds(side) for side in (run, *case.peers)] for _ in range(rounds)]
        ours, *theirs = map(min, zip(*turns, strict=True))
        row = {"op": case.contract, "label": case.label, "flops": case.flops}
        print(json.dumps({**row, "ours": ours, "theirs": min(theirs)}), flush=True)
