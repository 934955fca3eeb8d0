"""transformers and llama.cpp judge the reference trainer: its steps, its folder and its GGUF."""

import ctypes
import json
import math
import tempfile
import unittest
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from trainer import CONTEXT, TOOLS, TOP, Trace, require, require_modules, run, train, write_text

with suppress(ImportError):  # setUpModule reports it
    import gguf
    import tokenizers
    import torch
    import transformers

BATCH = 12
PASSAGE = "It was the best of times, it was the worst of times."


def setUpModule() -> None:
    require_modules("torch", "transformers", "tokenizers", "gguf")
    torch.set_num_threads(1)
    transformers.logging.disable_progress_bar()


def load(folder: Path) -> "transformers.PreTrainedModel":
    model, report = transformers.AutoModelForCausalLM.from_pretrained(
        folder, output_loading_info=True
    )
    assert not any(report.values()), report  # it would fill a missing weight with noise
    return model


def mean_loss(model: "transformers.PreTrainedModel", windows: list[bytes]) -> "torch.Tensor":
    tokens = torch.tensor([list(window) for window in windows])
    logits = model(tokens[:, :-1], use_cache=False).logits
    return torch.nn.functional.cross_entropy(logits.flatten(0, 1), tokens[:, 1:].flatten())


def llama(program: str, folder: Path, *arguments: object) -> bytes:
    path = TOOLS / "llama/bin" / program
    require(path.exists(), program)
    return run(path, "-m", folder / "model.gguf", *arguments)


def assert_same_weights(folder: Path, model: "transformers.PreTrainedModel") -> None:
    """Names are mapped by llama.cpp's own table."""
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.QWEN2, model.config.num_hidden_layers)
    tensors = {tensor.name: tensor for tensor in gguf.GGUFReader(folder / "model.gguf").tensors}
    for name, weight in model.named_parameters():
        tensor = tensors.pop(names.get_name(name, try_suffixes=(".weight", ".bias")))
        assert torch.equal(torch.tensor(tensor.data), weight), name
    assert not tensors, list(tensors)


class InScratch(unittest.TestCase):
    folder: Path

    @classmethod
    def setUpClass(cls) -> None:
        scratch = tempfile.TemporaryDirectory()
        cls.addClassCleanup(scratch.cleanup)
        cls.folder = Path(scratch.name)


def first_weights(model: "transformers.PreTrainedModel", seed: int) -> None:
    """Gives the model what a store with this seed starts from."""
    library = ctypes.CDLL(str(TOP / "lib/libsm86train-lm.so"))
    device, store = ctypes.c_void_p(), ctypes.c_void_p()
    options = (ctypes.c_uint64 * 2)(16, seed)  # each struct starts with its size
    shape = (ctypes.c_uint64 * 32)(256)
    assert library.sm86t_device_open(ctypes.byref(device), b"cpu", None) == 0
    assert library.sm86t_store_create(ctypes.byref(store), device, options) == 0
    assert library.sm86t_lm_shape(b"tiny", shape, None) == 0
    assert library.sm86t_lm_add_parameters(store, shape, 0) == 0
    for name, weight in model.named_parameters():
        values, count = ctypes.c_void_p(weight.data_ptr()), ctypes.c_uint64(weight.numel())
        assert library.sm86t_store_read(store, name.encode(), 0, values, count, None) == 0
    library.sm86t_store_free(store)
    library.sm86t_device_free(device)


def fractions(state: int) -> Iterator[float]:
    """SplitMix64, which picks the trainer's windows."""
    while True:
        z = state = (state + 0x9E3779B97F4A7C15) % 2**64
        z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9 % 2**64
        z = (z ^ z >> 27) * 0x94D049BB133111EB % 2**64
        yield ((z ^ z >> 31) >> 11) / 2**53


def trace_in_pytorch(
    model: "transformers.PreTrainedModel", text: bytes, steps: int, seed: int
) -> Trace:
    """The documented recipe, written out again."""
    first_weights(model, seed)
    weights = list(model.parameters())
    groups = [
        {"params": [w for w in weights if w.dim() == 2], "weight_decay": 0.1},
        {"params": [w for w in weights if w.dim() == 1], "weight_decay": 0.0},
    ]
    optimizer = torch.optim.AdamW(groups, betas=(0.9, 0.99))
    random, trace = fractions(seed), Trace([], {})
    for step in range(1, steps + 1):
        starts = [int(next(random) * (len(text) * 9 // 10 - CONTEXT)) for _ in range(BATCH)]
        loss = mean_loss(model, [text[start : start + CONTEXT + 1] for start in starts])
        optimizer.zero_grad()
        loss.backward()
        trace.losses.append(loss.item())
        if step == 1:  # ours are those of the summed loss
            for name, weight in model.named_parameters():
                trace.gradients[name] = (weight.grad * BATCH * CONTEXT).flatten().tolist()
        torch.nn.utils.clip_grad_norm_(weights, 1)
        cosine = (1 + math.cos(math.pi * (step - 100) / (steps - 100))) / 2
        for group in optimizer.param_groups:
            group["lr"] = 1e-5 * step if step <= 100 else 1e-4 + 9e-4 * cosine
        optimizer.step()
    return trace


class ByteModel(InScratch):
    """Long enough to pass the warm-up, and to have weights that a wrong layout would spoil."""

    STEPS = 120
    text: bytes
    trace: Trace

    @classmethod
    def setUpClass(cls) -> None:
        super().setUpClass()
        path = write_text(cls.folder)
        cls.text = path.read_bytes()
        options = ("--device", "cpu", "--steps", cls.STEPS, "--seed", 7, "--out", cls.folder)
        cls.trace = Trace.of(path, cls.folder, *options)

    def test_pytorch_takes_the_same_steps(self) -> None:
        reference = trace_in_pytorch(load(self.folder), self.text, self.STEPS, seed=7)
        self.trace.assert_follows(reference, loss_limit=1e-4, gradient_limit=1e-4)

    def test_transformers_finds_the_same_validation_loss(self) -> None:
        out = self.folder / "brief"
        last = train(self.folder / "text", "--device", "cpu", "--steps", 5, "--out", out)[-1]
        held_out = self.text[len(self.text) * 9 // 10 :]
        starts = range(0, len(held_out) - CONTEXT, CONTEXT)
        loss = mean_loss(load(out), [held_out[at : at + CONTEXT + 1] for at in starts])
        self.assertAlmostEqual(float(last.removeprefix(b"val_loss ")), loss.item(), delta=1e-5)

    def test_the_gguf_has_the_folders_weights(self) -> None:
        assert_same_weights(self.folder, load(self.folder))

    def test_llama_cpp_takes_a_byte_for_a_token(self) -> None:
        probe = "".join(map(chr, range(1, 0x180))).encode()
        (self.folder / "probe").write_bytes(probe)
        ids = llama(
            "llama-tokenize", self.folder, "-f", self.folder / "probe", "--ids", "--no-escape"
        )
        self.assertEqual(json.loads(ids), list(probe))

    def test_llama_cpp_gives_the_same_probabilities(self) -> None:
        """llama-perplexity saves the second half of each window, as 16-bit steps above a floor."""
        windows, scored, path = 8, CONTEXT // 2 - 1, self.folder / "logits"
        llama(
            "llama-perplexity",
            self.folder,
            *("-f", self.folder / "text", "--no-escape", "--save-all-logits", path, "-t", 1),
            *("-c", CONTEXT, "-b", CONTEXT, "--chunks", windows),
            *("-fa", "off", "-ctk", "f32", "-ctv", "f32"),
        )
        row_bytes = 2 * 4 + 256 * 2
        saved = bytearray(path.read_bytes()[-windows * scored * row_bytes :])
        rows = torch.frombuffer(saved, dtype=torch.uint8).view(windows, scored, row_bytes)
        step, floor = rows[..., :8].contiguous().view(torch.float32).split(1, dim=-1)
        theirs = floor + step * rows[..., 8:].contiguous().view(torch.uint16).float()
        tokens = torch.tensor(list(self.text[: windows * CONTEXT])).view(windows, CONTEXT)
        right = load(self.folder)(tokens).logits[:, CONTEXT // 2 : -1].log_softmax(-1)
        self.assertLess((theirs - right.maximum(floor)).abs().max().item(), 1e-3)


class GateModel(InScratch):
    @classmethod
    def setUpClass(cls) -> None:
        super().setUpClass()
        train("--gate", "--device", "cpu", "--out", cls.folder)

    def test_transformers_recites_the_passage(self) -> None:
        model, tokenizer = (
            load(self.folder),
            transformers.AutoTokenizer.from_pretrained(self.folder),
        )
        prompt = tokenizer(PASSAGE[0], return_tensors="pt")
        ids = model.generate(**prompt, max_new_tokens=len(PASSAGE) - 1, do_sample=False)
        self.assertEqual(tokenizer.decode(ids[0]), PASSAGE)
        self.assertEqual(len(tokenizer), model.config.vocab_size)
        assert_same_weights(self.folder, model)

    def test_llama_cpp_recites_the_passage(self) -> None:
        recited = llama("llama-simple", self.folder, "-n", len(PASSAGE) - 1, PASSAGE[0])
        self.assertEqual(recited.decode().strip(), PASSAGE)

    def test_both_tokenizers_give_the_sorted_characters(self) -> None:
        right = [sorted(set(PASSAGE)).index(character) for character in PASSAGE]
        tokenizer = tokenizers.Tokenizer.from_file(str(self.folder / "tokenizer.json"))
        self.assertEqual(tokenizer.encode(PASSAGE).ids, right)
        self.assertEqual(
            json.loads(llama("llama-tokenize", self.folder, "-p", PASSAGE, "--ids")), right
        )


if __name__ == "__main__":
    unittest.main(verbosity=2)
