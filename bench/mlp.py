"""Times a training step of a small MLP on one thread, here and in PyTorch.

A step runs forward, backward and AdamW on the mean squared error, and reads the loss. Both sides
have their batch in place. They take turns, and each figure is the best of the turns' median steps.
PyTorch runs as it is usually written, and again with its fused AdamW.
"""

import argparse
import statistics
import subprocess
import time
from pathlib import Path

import torch

PROGRAM = Path(__file__).resolve().parents[1] / "build/bench/mlp_step"
TARGET = 5.0


def our_step(options: argparse.Namespace, outputs: int) -> float:
    sizes = (options.layers, options.width, outputs, options.batch, options.steps)
    printed = subprocess.check_output([PROGRAM, *map(str, sizes)], text=True)
    seconds, first_loss, last_loss = map(float, printed.split())
    if not last_loss < first_loss:
        raise SystemExit(f"the loss went from {first_loss} to {last_loss}")
    return seconds


def peer_step(options: argparse.Namespace, outputs: int, is_fused: bool) -> float:
    model = torch.nn.Sequential()
    for _ in range(options.layers - 1):
        model.append(torch.nn.Linear(options.width, options.width)).append(torch.nn.ReLU())
    model.append(torch.nn.Linear(options.width, outputs))
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-3, fused=is_fused or None)
    x = torch.rand(options.batch, options.width) * 2 - 1
    target = torch.rand(options.batch, outputs) * 2 - 1
    seconds = []
    for _ in range(options.steps):
        start = time.perf_counter()
        optimizer.zero_grad()
        loss = torch.nn.functional.mse_loss(model(x), target)
        loss.backward()
        optimizer.step()
        loss.item()
        seconds.append(time.perf_counter() - start)
    return statistics.median(seconds)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name, default in dict(layers=4, width=64, batch=256, steps=100, turns=15).items():
        parser.add_argument(f"--{name}", type=int, default=default, help=f"default: {default}")
    parser.add_argument("--outputs", type=int, nargs="+", default=[1, 64], help="default: 1 64")
    options = parser.parse_args()
    torch.set_num_threads(1)
    print(f"{options.layers} layers of width {options.width}, batch {options.batch}, one thread")
    print(f"PyTorch {torch.__version__}; the target is {TARGET:g} times its speed")
    print("outputs   ours (us)   PyTorch (us)   ratio   with fused AdamW (us)   ratio")
    for outputs in options.outputs:
        turns = [
            (our_step(options, outputs), *(peer_step(options, outputs, f) for f in (False, True)))
            for _ in range(options.turns)
        ]
        ours, usual, fused = (1e6 * min(side) for side in zip(*turns, strict=True))
        print(
            f"{outputs:7} {ours:11.0f} {usual:14.0f} {usual / ours:7.2f} "
            f"{fused:23.0f} {fused / ours:7.2f}"
        )


if __name__ == "__main__":
    main()
