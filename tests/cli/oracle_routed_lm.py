"""train_routed_lm follows a PyTorch model of the same maths, and on a GPU it follows the CPU.

The model here takes its draws and its hash from the words of ops.h, and has no routing ops: every
expert sees every token, and a gate of zero drops those that are not its own.
"""

import math
import os
import tempfile
import unittest
from collections import Counter
from contextlib import suppress
from pathlib import Path

from trainer import TOP, Trace, read_safetensors, require_modules, run, write_text

with suppress(ImportError):  # setUpModule reports it
    import torch
    from torch.nn import functional

V, B, T, C, H, E, S, LAYERS, SEED = 256, 12, 64, 128, 4, 4, 64, 3, 1
D = C // H
WORD = 2**32


def setUpModule() -> None:
    require_modules("torch")
    torch.set_num_threads(1)


def philox(seed: int, counter: int, salt: int, block: int) -> list[int]:
    high, low = divmod((seed + salt * 0x9E3779B97F4A7C15) % WORD**2, WORD)
    words = [block % WORD, block // WORD, counter % WORD, counter // WORD]
    for _ in range(10):
        first, second = divmod(words[0] * 0xD2511F53, WORD), divmod(words[2] * 0xCD9E8D57, WORD)
        words = [second[0] ^ words[1] ^ low, second[1], first[0] ^ words[3] ^ high, first[1]]
        low, high = (low + 0x9E3779B9) % WORD, (high + 0xBB67AE85) % WORD
    return words


def rope(x: "torch.Tensor") -> "torch.Tensor":
    angles = torch.arange(T)[:, None] * 10000 ** (-torch.arange(0, D, 2).double() / D)
    cos, sin = angles.cos().float(), angles.sin().float()
    a, b = x.chunk(2, -1)
    return torch.cat([a * cos - b * sin, b * cos + a * sin], -1)


class Model:
    def __init__(self, weights: dict[str, list[float]]) -> None:
        self.weights = {name: torch.tensor(w, requires_grad=True) for name, w in weights.items()}

    def norm(self, x: "torch.Tensor", name: str) -> "torch.Tensor":
        gain, bias = self.weights[f"{name}_gain"], self.weights[f"{name}_bias"]
        return functional.layer_norm(x, [C], gain, bias)

    def attention(self, x: "torch.Tensor", layer: int) -> "torch.Tensor":
        qkv = x @ self.weights[f"{layer}.qkv"].view(3 * C, C).T
        q, k, v = qkv.view(-1, T, 3 * H, D).transpose(1, 2).chunk(3, 1)
        y = functional.scaled_dot_product_attention(rope(q), rope(k), v, is_causal=True)
        return y.transpose(1, 2).flatten(2) @ self.weights[f"{layer}.out"].view(C, C).T

    def gates(self, x: "torch.Tensor", ids: "torch.Tensor", layer: int) -> "torch.Tensor":
        if f"{layer}.router" not in self.weights:
            experts = torch.tensor([philox(0, 0, layer, id_)[0] * E // WORD for id_ in range(V)])
            return functional.one_hot(experts[ids], E).float()
        scores = x @ self.weights[f"{layer}.router"].view(E, C).T
        best, chosen = scores.topk(2)
        return torch.zeros_like(scores).scatter(-1, chosen, best.softmax(-1))

    def experts(self, x: "torch.Tensor", ids: "torch.Tensor", layer: int) -> "torch.Tensor":
        up = self.weights[f"{layer}.up"].view(E, -1, C)
        down = self.weights[f"{layer}.down"].view(E, C, -1)
        hidden = functional.gelu(torch.einsum("btc,efc->btef", x, up))
        return torch.einsum("btef,ecf->btc", hidden * self.gates(x, ids, layer)[..., None], down)

    def logits(self, ids: "torch.Tensor") -> "torch.Tensor":
        x = self.weights["0.tokens"].view(V, C)[ids]
        for layer in range(1, LAYERS + 1):
            x = x + self.attention(self.norm(x, f"{layer}.attention"), layer)
            x = x + self.experts(self.norm(x, f"{layer}.experts"), ids, layer)
        return self.norm(x, "0.final") @ self.weights["0.classes"].view(V, C).T

    def sampled_loss(self, windows: "torch.Tensor", counter: int) -> "torch.Tensor":
        blocks = (philox(SEED, counter, 1, draw) for draw in range(S))
        fractions = (words[0] / WORD**2 + words[1] / WORD for words in blocks)
        classes = torch.tensor([math.floor((V + 1) ** u) - 1 for u in fractions])
        chances = torch.log1p(1 / (classes + 1)) / math.log(V + 1)
        logits, labels = self.logits(windows[:, :-1]), windows[:, 1:, None]
        positive = logits.gather(-1, labels)
        negative = (logits[..., classes] - (S * chances).log()).where(classes != labels, -math.inf)
        return (torch.cat([positive, negative], -1).logsumexp(-1, keepdim=True) - positive).mean()


def train_in_pytorch(model: Model, text: bytes, steps: int) -> tuple[Trace, float]:
    """Also gives the exact loss on the first window that was held out."""
    split = len(text) * 9 // 10
    counts = Counter(text[:split])
    by_frequency = sorted(range(V), key=lambda byte: -counts[byte])
    tokens = torch.tensor([by_frequency.index(byte) for byte in text])
    groups = [
        {"params": [w], "weight_decay": 0.0 if name.endswith(("gain", "bias")) else 0.1}
        for name, w in model.weights.items()
    ]
    optimizer = torch.optim.AdamW(groups, betas=(0.9, 0.99))
    trace = Trace([], {})
    for step in range(steps):
        fractions = ((step * B + row + 1) * 0x9E3779B9 % WORD / WORD for row in range(B))
        starts = [int(fraction * (split - T)) for fraction in fractions]
        loss = model.sampled_loss(torch.stack([tokens[at : at + T + 1] for at in starts]), step)
        optimizer.zero_grad()
        loss.backward()
        trace.losses.append(loss.item())
        if step == 0:  # the store's are those of the summed loss
            trace.gradients = {n: (w.grad * B * T).tolist() for n, w in model.weights.items()}
        done = (step + 0.5) / steps
        for group in optimizer.param_groups:
            group["lr"] = 3e-3 * min(20 * done, 1 - done)
        torch.nn.utils.clip_grad_norm_(model.weights.values(), 1)
        optimizer.step()
    window = tokens[split : split + T + 1]
    return trace, functional.cross_entropy(model.logits(window[None, :-1])[0], window[1:]).item()


class RoutedModel(unittest.TestCase):
    def setUp(self) -> None:
        scratch = tempfile.TemporaryDirectory()
        self.addCleanup(scratch.cleanup)
        self.folder = Path(scratch.name)
        self.text = write_text(self.folder)

    def train(self, device: str, steps: int, *options: str) -> tuple[Trace, float]:
        program = (TOP / "build/bin/train_routed_lm", self.text, "--trace", self.folder)
        output = run(*program, "--device", device, "--steps", steps, "--val-windows", 1, *options)
        losses = [float(line) for line in (self.folder / "losses.txt").read_text().split()]
        gradients = read_safetensors(self.folder / "gradients.safetensors")
        self.assertEqual(len(losses), steps)
        return Trace(losses, gradients), float(output.rsplit(b"val_loss ")[1])

    def follow_pytorch(self, router: str) -> None:
        runs = [self.train("cpu", 5, "--router", router, *how) for how in ([], ["--no-fusion"])]
        model = Model(read_safetensors(self.folder / "weights.safetensors"))
        reference, val_loss = train_in_pytorch(model, self.text.read_bytes(), 5)
        for trace, ours in runs:
            trace.assert_follows(reference, 1e-4, 1e-4)
            self.assertAlmostEqual(ours, val_loss, delta=2e-4)

    def test_hashed_routes_follow_pytorch(self) -> None:
        self.follow_pytorch("hash")

    def test_learned_routes_follow_pytorch(self) -> None:
        self.follow_pytorch("learned")

    def follow_cpu(self, loss_limit: float, gradient_limit: float, *options: str) -> None:
        gpu = os.environ.get("SM86TRAIN_TEST_DEVICE", "emu")
        trace, val_loss = self.train(gpu, 3, *options)
        reference, wanted = self.train("cpu", 3, *options)
        trace.assert_follows(reference, loss_limit, gradient_limit)
        self.assertAlmostEqual(val_loss, wanted, delta=10 * loss_limit)

    def test_a_gpu_follows_the_cpu(self) -> None:
        self.follow_cpu(2e-5, 1e-4)

    def test_a_gpu_follows_the_cpu_with_learned_routes_and_no_fusion(self) -> None:
        self.follow_cpu(2e-5, 1e-4, "--router", "learned", "--no-fusion")

    def test_tensor_cores_follow_the_cpu(self) -> None:
        self.follow_cpu(2e-3, 2e-2, "--dtype", "bf16")


if __name__ == "__main__":
    unittest.main(verbosity=2)
