"""The cost of one cached op call on the CPU, with 4 x 16 tensors, beside PyTorch's own.

Each figure is in microseconds: the best of many samples, which are short so that some fit between
the other work of a busy machine.
"""

import subprocess
import timeit
from collections.abc import Callable
from functools import partial

import sm86train
import sm86train.functional as ours
import torch

CALLS = 50
SAMPLES = 360


def microseconds(call: Callable[[], object]) -> float:
    return min(timeit.repeat(call, number=CALLS, repeat=SAMPLES)) / CALLS * 1e6


def main() -> None:
    lines = subprocess.check_output(["build/bench/call"], text=True).splitlines()
    from_c = {name: float(nanoseconds) / 1e3 for name, nanoseconds in map(str.split, lines)}
    x, row, square = torch.randn(4, 16), torch.randn(16), torch.randn(16, 16)
    device = sm86train.Device("cpu")
    ops = {"silu": (x,), "rms_norm": (x, (16,), row), "linear": (x, square, row)}
    columns = ["C", "NumPy", "NumPy, out=", "functional", "PyTorch", "C / PyTorch"]
    print(f"{'':10}" + "".join(f"{column:>13}" for column in columns))
    for name, arguments in ops.items():
        arrays = [each.numpy() for each in arguments if isinstance(each, torch.Tensor)]
        times = [
            from_c[name],
            microseconds(partial(device.call, name, *arrays)),
            microseconds(partial(device.call, name, *arrays, out=x.numpy().copy())),
            microseconds(partial(getattr(ours, name), *arguments)),
            microseconds(partial(getattr(torch.nn.functional, name), *arguments)),
        ]
        print(f"{name:10}" + "".join(f"{each:13.2f}" for each in [*times, times[0] / times[-1]]))


if __name__ == "__main__":
    main()
