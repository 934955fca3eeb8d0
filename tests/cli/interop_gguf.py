"""llama.cpp and its Python package judge `sm86train export`, for every family and type."""

import json
import re
import struct
import tempfile
import unicodedata
import unittest
from contextlib import suppress
from pathlib import Path

from small_models import CHATML, randomize, write_model
from text_tools import END, llama_chat, mixed_text, published
from trainer import TOOLS, TOP, require, require_modules, run

with suppress(ImportError):  # setUpModule reports it
    import gguf
    import numpy
    import peft
    import tokenizers
    import torch
    import transformers

CONTEXT = 32


def setUpModule() -> None:
    require_modules("torch", "transformers", "tokenizers", "gguf", "peft")
    require((TOOLS / "llama/bin/llama-perplexity").exists(), "llama.cpp")
    torch.set_num_threads(1)
    transformers.logging.disable_progress_bar()


def llama(program: str, *arguments: object) -> bytes:
    return run(TOOLS / "llama/bin" / program, *arguments)


def export(folder: Path, *options: object, name: str = "model.gguf") -> Path:
    run(TOP / "build/bin/sm86train", "export", folder, "-o", folder / name, *options)
    return folder / name


class Exported(unittest.TestCase):
    def setUp(self) -> None:
        scratch = tempfile.TemporaryDirectory()
        self.addCleanup(scratch.cleanup)
        self.scratch = Path(scratch.name)

    def make(self, family: str, **changes: object) -> tuple[Path, "transformers.PreTrainedModel"]:
        folder = self.scratch / f"a {family}"
        return folder, write_model(folder, family, **changes)

    def assert_same_scores(
        self, model: "torch.nn.Module", begin: int | None, *files: object
    ) -> None:
        """llama-perplexity saves the log-probabilities of each window's second half, in 16 bits."""
        saved = self.scratch / "scores"
        llama(
            "llama-perplexity",
            *("-m", *files, "-f", TOP / "LICENSE", "--save-all-logits", saved, "--chunks", 4),
            *("-c", CONTEXT, "-b", CONTEXT, "-t", 1, "-fa", "off", "-ctk", "f32", "-ctv", "f32"),
        )
        data = saved.read_bytes()
        _, vocabulary, count = struct.unpack_from("<3i", data, 8)
        ids = torch.tensor(numpy.frombuffer(data, "<i4", count * CONTEXT, 20)).view(count, -1)
        layout = [("step", "<f4", (1,)), ("least", "<f4", (1,)), ("steps", "<u2", (vocabulary,))]
        rows = numpy.frombuffer(data, layout, offset=20 + 4 * ids.numel())
        theirs = torch.tensor(rows["least"] + rows["step"] * rows["steps"])
        if begin is not None:
            ids[:, 0] = begin
        with torch.no_grad():
            right = model(ids.long()).logits[:, CONTEXT // 2 : -1].flatten(0, 1).log_softmax(-1)
        self.assertLess((theirs - right)[right > -12].abs().max().item(), 1e-3)

    def assert_same_tokens(self, folder: Path, file: Path) -> None:
        """llama.cpp has no NFC, folds case only in ASCII, and drops a byte only after merging."""
        text = unicodedata.normalize("NFC", mixed_text(20000))
        text = re.sub("[\0-\x08\x0e-\x1f\u017f]", "", text)
        (self.scratch / "text").write_bytes(text.encode())
        ids = llama(
            "llama-tokenize", "-m", file, "-f", self.scratch / "text", "--ids", "--no-escape"
        )
        right = tokenizers.Tokenizer.from_file(str(folder / "tokenizer.json")).encode(text).ids
        self.assertTrue(json.loads(ids) == right)

    def check_family(self, family: str) -> None:
        folder, model = self.make(family)
        file = export(folder, "--type", "f32")
        tokenizer = tokenizers.Tokenizer.from_file(str(folder / "tokenizer.json"))
        begin = next(iter(tokenizer.encode("").ids), None)
        self.assert_same_tokens(folder, file)
        self.assert_same_scores(model, begin, file)
        keys = gguf.GGUFReader(file).fields
        self.assertEqual(keys["tokenizer.chat_template"].contents(), CHATML)
        for key, token in (("eos", END), ("eot", "<|im_end|>")):
            found = keys[f"tokenizer.ggml.{key}_token_id"].contents()
            self.assertEqual(found, tokenizer.token_to_id(token))

        lora = peft.LoraConfig(r=4, lora_alpha=6, target_modules="all-linear")
        adapted = peft.get_peft_model(model, lora)
        randomize(adapted, "lora_")
        adapter = self.scratch / "adapter"
        adapted.save_pretrained(adapter, save_embedding_layers=False)
        options = ("--type", "f32", "--base", folder)
        self.assert_same_scores(adapted, begin, file, "--lora", export(adapter, *options))
        self.assertIn("\nADAPTER ./model.gguf\n", (adapter / "Modelfile").read_text())
        self.assert_same_scores(adapted, begin, export(adapter, *options, "--merge"))

    def test_qwen2(self) -> None:
        self.check_family("qwen2")

    def test_qwen3(self) -> None:
        self.check_family("qwen3")

    def test_llama_3(self) -> None:
        self.check_family("llama")

    def test_each_type_has_the_bytes_that_gguf_gives_it(self) -> None:
        """The down projection's rows, of 80, do not divide into blocks."""
        folder, _ = self.make("llama", intermediate_size=80)
        exact = gguf.GGUFReader(export(folder, "--type", "f32")).tensors
        for name in ("f16", "bf16", "q8_0", "q4_0"):
            file = export(folder, "--type", name, name=f"{name}.gguf")
            for source, tensor in zip(exact, gguf.GGUFReader(file).tensors, strict=True):
                is_odd = "ffn_down" in source.name and name.startswith("q")
                wanted = "F32" if source.data.ndim == 1 else "F16" if is_odd else name.upper()
                self.assertEqual(tensor.tensor_type.name, wanted)
                right = gguf.quantize(source.data, tensor.tensor_type)
                self.assertTrue(tensor.data.tobytes() == right.tobytes(), (name, source.name))
            llama("llama-simple", "-m", file, "-n", 1, "Hello")

    def test_the_default_type_is_the_one_that_was_saved(self) -> None:
        for dtype, wanted in (("float32", "F32"), ("bfloat16", "BF16"), ("float16", "F16")):
            folder, _ = self.make("qwen2", dtype=dtype)
            tensors = gguf.GGUFReader(export(folder)).tensors
            self.assertEqual({t.tensor_type.name for t in tensors if t.data.ndim == 2}, {wanted})

    def test_a_real_model_chats_and_stops(self) -> None:
        files = ("config.json", "generation_config.json", "model.safetensors")
        files += ("tokenizer.json", "tokenizer_config.json")
        folder = published("HuggingFaceTB/SmolLM2-135M-Instruct", *files)
        file = self.scratch / "smol.gguf"
        run(TOP / "build/bin/sm86train", "export", folder, "-o", file, "--type", "q8_0")
        self.assert_same_tokens(folder, file)
        reply = llama_chat(file, "What is the capital of France?")
        answer = reply[reply.index(b"The capital of France is Paris") : reply.index(b"[ Prompt")]
        self.assertLess(len(answer.split()), 60, answer)  # it did not run to the limit
        self.assertTrue(answer.strip().endswith(b"."), answer)


if __name__ == "__main__":
    unittest.main()
