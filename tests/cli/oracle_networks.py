"""Networks of an application's own follow PyTorch's modules from the same weights, for 50 steps."""

import sys
import unittest
from contextlib import suppress

from trainer import TOP, Trace, require_modules

sys.path.insert(0, str(TOP / "bindings/python"))

with suppress(ImportError):  # setUpModule reports it
    import sm86train
    import torch
    from torch import nn
    from torch.nn import functional

STEPS, RATE, DECAY, LIMIT = 50, 2e-3, 0.01, 1e-4


def setUpModule():
    require_modules("torch", "numpy")
    torch.set_num_threads(1)


def linear(graph, name, x):
    return graph.op("linear", x, graph.parameter(f"{name}.weight"), graph.parameter(f"{name}.bias"))


class Regression:
    BATCH, FEATURES, WIDTH, OUTPUTS = 24, 7, 32, 3

    def __init__(self, contract, loss):
        self.contract = contract
        self.torch_loss = loss
        self.model = nn.Sequential(
            nn.Linear(self.FEATURES, self.WIDTH),
            nn.Tanh(),
            nn.Linear(self.WIDTH, self.WIDTH),
            nn.ReLU(),
            nn.Linear(self.WIDTH, self.OUTPUTS),
        )

    def draw(self):
        x = torch.randn(self.BATCH, self.FEATURES)
        target = 2 * torch.sin(x[:, : self.OUTPUTS]) + x[:, -1:]
        return x, target.sigmoid() if self.contract == "binary_cross_entropy" else target

    def loss(self, x, target):
        return self.torch_loss(self.model(x), target)

    def record(self, graph):
        x, target = (graph.input((self.BATCH, width)) for width in (self.FEATURES, self.OUTPUTS))
        hidden = graph.op("tanh", linear(graph, "0", x))
        hidden = graph.op("relu", linear(graph, "2", hidden))
        prediction = linear(graph, "4", hidden)
        graph.loss(*graph.op(self.contract, prediction, target, outputs=("sum", "count")))
        return x, target


class Classifier:
    """A transformer encoder over padded sequences, whose real tokens' mean is classified."""

    B, T, C, HEADS, LAYERS, TOKENS, CLASSES, SMOOTHING = 6, 10, 16, 2, 2, 13, 3, 0.1

    def __init__(self):
        layers = [
            nn.TransformerEncoderLayer(self.C, self.HEADS, 32, 0.0, "gelu", batch_first=True)
            for _ in range(self.LAYERS)
        ]
        self.model = nn.ModuleDict(
            {
                "tokens": nn.Embedding(self.TOKENS, self.C),
                "positions": nn.Embedding(self.T, self.C),
                "layers": nn.ModuleList(layers),
                "head": nn.Linear(self.C, self.CLASSES),
            }
        )

    def draw(self):
        labels = torch.randint(self.CLASSES, (self.B,))
        ids = torch.randint(self.TOKENS - self.CLASSES, (self.B, self.T)) + labels[:, None]
        ids[:, 0] = labels
        is_real = torch.arange(self.T) < torch.randint(1, self.T + 1, (self.B, 1))
        return ids, is_real, labels

    def loss(self, ids, is_real, labels):
        x = self.model["tokens"](ids) + self.model["positions"].weight
        for layer in self.model["layers"]:
            x = layer(x, src_key_padding_mask=~is_real)
        pooled = (x * is_real[..., None]).sum(1) / is_real.sum(1, keepdim=True)
        logits = self.model["head"](pooled)
        return functional.cross_entropy(logits, labels, label_smoothing=self.SMOOTHING)

    def record_layer(self, graph, name, x, mask):
        def add_and_norm(norm, a, b):
            weights = (graph.parameter(f"{name}.{norm}.{part}") for part in ("weight", "bias"))
            return graph.op("layer_norm", graph.op("add", a, b), *weights)

        packed = (graph.parameter(f"{name}.self_attn.in_proj_{p}") for p in ("weight", "bias"))
        heads = graph.reshape(graph.op("linear", x, *packed), (self.B, self.T, 3 * self.HEADS, -1))
        q, k, v = (graph.slice(heads, 2, i * self.HEADS, self.HEADS) for i in range(3))
        attended = graph.reshape(graph.op("sdpa", q, k, v, mask), x.shape)
        x = add_and_norm("norm1", x, linear(graph, f"{name}.self_attn.out_proj", attended))
        hidden = graph.op("gelu", linear(graph, f"{name}.linear1", x))
        return add_and_norm("norm2", x, linear(graph, f"{name}.linear2", hidden))

    def record(self, graph):
        ids = graph.input((self.B, self.T), "i64")
        is_real = graph.input((self.B, self.T), "bool")
        labels = graph.input((self.B,), "i64")
        x = graph.op("embedding", graph.parameter("tokens.weight"), ids)
        x = graph.op("add", x, graph.parameter("positions.weight"))
        mask = graph.reshape(is_real, (self.B, 1, 1, self.T))
        for layer in range(self.LAYERS):
            x = self.record_layer(graph, f"layers.{layer}", x, mask)
        weights = graph.op("cast", graph.reshape(is_real, (self.B, self.T, 1)))
        total = graph.op("sum", graph.op("mul", x, weights), axes=1)
        logits = linear(graph, "head", graph.op("div", total, graph.op("sum", weights, axes=1)))
        options = {"outputs": ("sum", "count"), "label_smoothing": self.SMOOTHING}
        graph.loss(*graph.op("cross_entropy", logits, labels, **options))
        return ids, is_real, labels


def train_here(network, batches, device):
    store = sm86train.Store(sm86train.Device(device))
    weights = {name: value.detach().numpy() for name, value in network.model.named_parameters()}
    for name, values in weights.items():
        store.add(name, values.shape)
    for name, values in weights.items():
        store.write(name, values)
    graph = sm86train.Graph(store)
    inputs = network.record(graph)
    graph.compile()
    store.set_optimizer(RATE, weight_decay=DECAY)
    trace = Trace([], {})
    for batch in batches:
        graph.step({value: data.numpy() for value, data in zip(inputs, batch, strict=True)})
        report = store.observe()
        trace.losses.append(report.loss)
        trace.gradients = trace.gradients or {
            name: (store.read(name, "gradient") / report.count).ravel().tolist() for name in weights
        }
    return trace


def train_in_pytorch(network, batches):
    optimizer = torch.optim.AdamW(network.model.parameters(), RATE, weight_decay=DECAY)
    trace = Trace([], {})
    for batch in batches:
        optimizer.zero_grad()
        loss = network.loss(*batch)
        loss.backward()
        optimizer.step()
        trace.losses.append(loss.item())
        trace.gradients = trace.gradients or {
            name: value.grad.ravel().tolist() for name, value in network.model.named_parameters()
        }
    return trace


class Networks(unittest.TestCase):
    def setUp(self):
        torch.manual_seed(0)

    def compare(self, network):
        batches = [network.draw() for _ in range(STEPS)]
        ours = {device: train_here(network, batches, device) for device in ("cpu", "emu")}
        reference = train_in_pytorch(network, batches)  # last, since it changes the weights
        self.assertLess(sum(reference.losses[-10:]), 0.95 * sum(reference.losses[:10]))
        for device, trace in ours.items():
            with self.subTest(device):
                trace.assert_follows(reference, LIMIT, LIMIT)

    def test_regression(self):
        self.compare(Regression("mse", functional.mse_loss))

    def test_huber_regression(self):
        self.compare(Regression("huber", functional.huber_loss))

    def test_logistic_regression(self):
        loss = functional.binary_cross_entropy_with_logits
        self.compare(Regression("binary_cross_entropy", loss))

    def test_padded_mean_pooled_encoder(self):
        self.compare(Classifier())


if __name__ == "__main__":
    unittest.main(verbosity=2)
