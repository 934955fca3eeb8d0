"""Fits a small network to a sine wave, with NumPy alone: python fit_sine.py [DEVICE]"""

import sys

import numpy as np
import sm86train

POINTS = 128
WIDTH = 32
STEPS = 400


def layer(graph: sm86train.Graph, name: str, x: sm86train.Value, outputs: int) -> sm86train.Value:
    inputs = x.shape[-1]
    graph.store.add(f"{name}.weight", (outputs, inputs), deviation=inputs**-0.5)
    graph.store.add(f"{name}.bias", (outputs,))
    return graph.op("linear", x, graph.parameter(f"{name}.weight"), graph.parameter(f"{name}.bias"))


def main() -> None:
    device = sm86train.Device(sys.argv[1] if len(sys.argv) > 1 else "auto")
    print(f"device: {device.name}")
    store = sm86train.Store(device, seed=1)
    graph = sm86train.Graph(store)
    x = graph.input((POINTS, 1))
    target = graph.input((POINTS, 1))
    hidden = graph.op("tanh", layer(graph, "first", x, WIDTH))
    hidden = graph.op("tanh", layer(graph, "second", hidden, WIDTH))
    y = graph.keep(layer(graph, "head", hidden, 1))
    graph.loss(*graph.op("mse", y, target, outputs=["sum", "count"]))
    graph.compile()
    store.set_optimizer(rate=0.02)

    places = np.linspace(-np.pi, np.pi, POINTS).reshape(POINTS, 1)
    for step in range(STEPS):
        store.set_rate(0.02 * (1 - step / STEPS))
        graph.step({x: places, target: np.sin(places)})
        if step % 100 == 0:
            print(f"step {step} loss {store.observe().loss:.6f}")
    print(f"largest_error {np.abs(graph.read(y) - np.sin(places)).max():.4f}")


if __name__ == "__main__":
    main()
