"""transformers and PEFT judge `sm86train train`, `eval` and `generate`, and llama.cpp a result."""

import json
import math
import os
import tempfile
import unittest
from collections.abc import Iterator
from contextlib import chdir, suppress
from pathlib import Path
from unittest import mock

from small_models import randomize, write_model
from text_tools import NO_LABEL, llama_chat, published
from trainer import TOOLS, TOP, require, require_modules, run

with suppress(ImportError):  # setUpModule reports it
    import peft
    import safetensors.torch
    import torch
    import transformers

REAL_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
REAL_FILES = (
    "config.json",
    "generation_config.json",
    "model.safetensors",
    "tokenizer.json",
    "tokenizer_config.json",
)
STEPS, WARMUP, DECAY = 10, 2, 0.1


def setUpModule() -> None:
    require_modules("torch", "transformers", "tokenizers", "peft")
    torch.set_num_threads(1)
    transformers.logging.disable_progress_bar()


def sm86train(*arguments: object) -> str:
    return run(TOP / "build/bin/sm86train", *arguments).decode(errors="replace")


def last_number(output: str) -> float:
    return float(output.split()[-1])


def read_lines(path: Path) -> list[dict]:
    return [json.loads(line) for line in path.read_text().splitlines()]


def load(folder: Path) -> "transformers.PreTrainedModel":
    model, report = transformers.AutoModelForCausalLM.from_pretrained(
        folder, dtype=torch.float32, output_loading_info=True
    )
    assert not any(report.values()), report  # it would fill a missing weight with noise
    return model


def load_any(folder: Path) -> "torch.nn.Module":
    """An adapter finds its base by itself."""
    if not (folder / "adapter_config.json").exists():
        return load(folder)
    base = peft.PeftConfig.from_pretrained(folder).base_model_name_or_path
    return peft.PeftModel.from_pretrained(load(base), folder)


def trained(model: "torch.nn.Module") -> dict[str, "torch.nn.Parameter"]:
    """By the names that they have in files."""
    return {
        name.replace(".default", ""): w for name, w in model.named_parameters() if w.requires_grad
    }


def documents(row: dict) -> Iterator[tuple[list[int], list[int]]]:
    """transformers gets each one alone, so that nothing can cross between them."""
    starts = [at for at, position in enumerate(row["positions"]) if position == 0]
    for start, end in zip(starts, [*starts[1:], len(row["ids"])], strict=True):
        if set(row["labels"][start:end]) != {NO_LABEL}:
            yield row["ids"][start:end], row["labels"][start:end]


def mean_loss(
    model: "torch.nn.Module", pieces: list[tuple[list[int], list[int]]]
) -> "torch.Tensor":
    logits = [model(torch.tensor([ids]), use_cache=False).logits[0] for ids, _ in pieces]
    labels = torch.tensor([label for _, labels in pieces for label in labels])
    return torch.nn.functional.cross_entropy(torch.cat(logits), labels)


def text_loss(model: "torch.nn.Module", ids: list[int], context: int) -> float:
    starts = range(0, len(ids) - 1, context)
    windows = [ids[start : start + context + 1] for start in starts]
    with torch.no_grad():
        return mean_loss(model, [(window[:-1], window[1:]) for window in windows]).item()


def rate_at(step: int, steps: int, peak: float, schedule: str) -> float:
    done = (step - 1 - WARMUP) / (steps - WARMUP)
    left = {"cosine": (1 + math.cos(math.pi * done)) / 2, "linear": 1 - done}[schedule]
    return peak * (step / WARMUP if step <= WARMUP else left)


def relative_error(found: "torch.Tensor", right: "torch.Tensor") -> float:
    return ((found - right).norm() / right.norm().clamp(min=1e-30)).item()


class Judged(unittest.TestCase):
    def setUp(self) -> None:
        scratch = tempfile.TemporaryDirectory()
        self.addCleanup(scratch.cleanup)
        self.scratch = Path(scratch.name)

    def follow(self, model: "torch.nn.Module", source: object, data: Path, **keys: object) -> Path:
        """Trains ours from `source`, takes the same steps with `model`, and gives our folder."""
        out = Path(tempfile.mkdtemp(dir=self.scratch))
        keys = {
            "device": "cpu",
            "threads": 1,
            "steps": STEPS,
            "lr": 1e-3,
            "schedule": "cosine",
        } | keys
        keys |= {
            "model": str(source),
            "data": str(data),
            "out": str(out),
            "trace": str(out / "trace"),
        }
        (out / "run.yaml").write_text(json.dumps(keys | {"warmup": WARMUP, "weight_decay": DECAY}))
        sm86train("train", out / "run.yaml")

        weights = trained(model)
        first = safetensors.torch.load_file(out / "trace/first_weights.safetensors")
        self.assertEqual(set(first), set(weights))
        for name, weight in weights.items():
            if "lora_rank" in keys and "lora_A" in name:  # drawn by us
                weight.data.copy_(first[name])
            self.assertTrue(torch.equal(weight, first[name]), name)
        groups = [
            {"params": [w for w in weights.values() if w.dim() == rank], "weight_decay": decay}
            for rank, decay in ((2, DECAY), (1, 0.0))
        ]
        optimizer = torch.optim.AdamW(groups)

        rows, log = read_lines(out / "trace/rows.jsonl"), read_lines(out / "log.jsonl")
        gaps, errors = [], {}
        for entry in (entry for entry in log if "loss" in entry):
            loss = mean_loss(
                model,
                [piece for row in rows if row["step"] == entry["step"] for piece in documents(row)],
            )
            optimizer.zero_grad()
            loss.backward()
            gaps.append(abs(loss.item() - entry["loss"]))
            if entry["step"] == 1:
                ours = safetensors.torch.load_file(out / "trace/first_gradients.safetensors")
                errors = {name: relative_error(ours[name], w.grad) for name, w in weights.items()}
            torch.nn.utils.clip_grad_norm_(weights.values(), 1)
            for group in optimizer.param_groups:
                group["lr"] = rate_at(entry["step"], keys["steps"], keys["lr"], keys["schedule"])
            optimizer.step()
        worst = max(errors, key=errors.get)
        print(f"losses within {max(gaps):.1g}, and gradients within {errors[worst]:.1g}")
        self.assertEqual(len(gaps), keys["steps"])
        self.assertTrue(all(gap <= 1e-4 for gap in gaps), gaps)
        self.assertTrue(all(error <= 1e-3 for error in errors.values()), worst)
        return out

    def assert_same_model(self, folder: Path, right: "torch.nn.Module") -> None:
        ids = torch.arange(3, 35)[None]
        with torch.no_grad():
            self.assertLess(relative_error(load_any(folder)(ids).logits, right(ids).logits), 1e-3)

    def assert_same_words(
        self, folder: Path, model: "torch.nn.Module", ids: list[int], count: int, *options: object
    ) -> None:
        tokenizer = transformers.PreTrainedTokenizerFast.from_pretrained(folder)
        unspelled = list(range(len(tokenizer), model.config.vocab_size)) or None
        right = model.generate(
            torch.tensor([ids]),
            max_new_tokens=count,
            do_sample=False,
            suppress_tokens=unspelled,
            eos_token_id=tokenizer.eos_token_id,
            pad_token_id=None,
        )
        words = tokenizer.decode(
            [token for token in right[0, len(ids) :].tolist() if token != tokenizer.eos_token_id]
        )
        self.assertEqual(
            sm86train("generate", folder, "--tokens", count, "--threads", 1, *options), words + "\n"
        )


class SmallModels(Judged):
    def write_data(self) -> Path:
        """Short documents of each kind, so that rows are packed and count unequal tokens."""
        words = (TOP / "LICENSE").read_text().split()
        pieces = [" ".join(words[at : at + 1 + at % 3]) for at in range(0, 400, 4)]
        records = [{"text": piece} for piece in pieces[:50]]
        records += [
            {"prompt": a, "completion": b} for a, b in zip(pieces[50:75], pieces[75:], strict=True)
        ]
        path = self.scratch / "data.jsonl"
        path.write_text("\n".join(map(json.dumps, records)))
        return path

    def adapt(self, folder: Path, **settings: object) -> "peft.PeftModel":
        return peft.get_peft_model(
            load(folder), peft.LoraConfig(**{"target_modules": "all-linear"} | settings)
        )

    def check_family(self, family: str, dtype: str, device: str = "cpu", **changes: object) -> None:
        folder, data = self.scratch / f"a {family}", self.write_data()
        write_model(folder, family, dtype, **changes)
        shape = {"device": device, "context": 48, "batch": 3}

        model = load(folder)
        self.assert_same_model(self.follow(model, folder, data, **shape, micro_batch=2), model)

        model = self.adapt(folder, r=4, lora_alpha=6)
        out = self.follow(
            model,
            folder,
            data,
            **shape,
            lora_rank=4,
            lora_alpha=6,
            lr=1e-2,
            schedule="linear",
            recompute=True,
        )
        self.assert_same_model(out, model)
        sm86train("train", out / "run.yaml", "merge=true")
        self.assertFalse((out / "adapter_config.json").exists())
        self.assert_same_model(out, model)

        # From PEFT's own adapter, in which B is not zero, so that A has a first gradient too.
        model = self.adapt(
            folder, r=8, lora_alpha=8, target_modules=["q_proj", "v_proj", "down_proj"]
        )
        randomize(model, "lora_")
        model.save_pretrained(self.scratch / "adapter", save_embedding_layers=False)
        out = self.follow(model, self.scratch / "adapter", data, **shape)

        prompt = "Permission is granted to " * 14  # the cache grows, in the prompt or after it
        ids = transformers.PreTrainedTokenizerFast.from_pretrained(out).encode(prompt)
        self.assert_same_words(
            out, load_any(out), ids, 12 if device == "emu" else 150, prompt, "--device", device
        )

    def test_qwen2(self) -> None:
        self.check_family("qwen2", "bfloat16")

    def test_qwen3(self) -> None:
        self.check_family("qwen3", "float16", tie_word_embeddings=True)

    def test_llama_3(self) -> None:
        self.check_family("llama", "float32", pad_token_id=68)  # the letter e

    def test_on_the_emulator(self) -> None:
        self.check_family("qwen3", "float32", "emu", num_hidden_layers=1, pad_token_id=68)

    def test_bf16_stays_near_f32_on_both_devices(self) -> None:
        write_model(self.scratch / "model", "qwen2", "bfloat16", num_hidden_layers=1)
        (self.scratch / "run.yaml").write_text(
            f"model: model\ndata: {self.write_data()}\nsteps: 5\ncontext: 32\nlr: 3e-3\nwarmup: 0\n"
        )
        for rank in (0, 4):
            with chdir(self.scratch):
                losses = [
                    last_number(
                        sm86train(
                            "train",
                            "run.yaml",
                            f"out={device}{dtype}{rank}",
                            f"device={device}",
                            f"dtype={dtype}",
                            f"lora_rank={rank}",
                        )
                    )
                    for device, dtype in (("cpu", "f32"), ("cpu", "bf16"), ("emu", "bf16"))
                ]
            self.assertLess(max(losses) - min(losses), 0.02, losses)

    def test_a_run_that_began_as_ptx_goes_on_as_ptx(self) -> None:
        ptxas = TOOLS / "cuda12/bin/ptxas"
        require(ptxas.exists(), "ptxas")
        write_model(self.scratch / "model", "llama", num_hidden_layers=1)
        keys = f"model: model\ndata: {self.write_data()}\ndevice: emu\ncontext: 16\nbatch: 1\n"
        (self.scratch / "run.yaml").write_text(keys + "out: out\nvalidation: 0\n")
        with chdir(self.scratch), mock.patch.dict(os.environ, SM86EMU_PTXAS=str(ptxas)):
            with mock.patch.dict(os.environ, SM86TRAIN_CODEGEN="ptx"):
                sm86train("train", "run.yaml", "steps=1")
            self.assertNotIn("cannot be kept", sm86train("train", "run.yaml", "steps=2"))
        state = json.loads((self.scratch / "out/checkpoint/state.json").read_text())
        self.assertEqual(state["step"], 2)
        self.assertTrue(all(": ptx " in line for line in state["resolutions"]), state)


class RealModel(Judged):
    def setUp(self) -> None:
        super().setUp()
        self.folder = published(REAL_MODEL, *REAL_FILES)
        self.tokenizer = transformers.AutoTokenizer.from_pretrained(self.folder)

    def test_the_loss_on_real_text(self) -> None:
        text = " ".join((TOP / "LICENSE").read_text().split()[:220])
        (self.scratch / "text").write_text(text)
        ours = last_number(
            sm86train(
                "eval",
                self.folder,
                self.scratch / "text",
                "--context",
                128,
                "--device",
                "cpu",
                "--threads",
                1,
            )
        )
        right = text_loss(load(self.folder), self.tokenizer.encode(text), 128)
        print(f"loss {ours:.6f}, and in transformers {right:.6f}")
        self.assertAlmostEqual(ours, right, delta=1e-3)

    def test_a_full_fine_tune_follows_transformers(self) -> None:
        """Its padding token ends each turn, and transformers gives its lookups no gradient."""
        data = TOP / "examples/pirate.jsonl"
        self.follow(
            load(self.folder),
            self.folder,
            data,
            steps=3,
            lr=2e-5,
            context=64,
            batch=1,
            validation=0,
        )

    def test_the_readme(self) -> None:
        out, file, question = (
            self.scratch / "out",
            self.scratch / "model.gguf",
            "What is the fastest land animal?",
        )
        with chdir(TOP):
            sm86train("train", "examples/lora.yaml", f"out={out}", "device=cpu")
        first, last = (
            entry["val_loss"] for entry in read_lines(out / "log.jsonl") if "val_loss" in entry
        )
        print(f"held-out loss {first:.3f} before, and {last:.3f} after")
        self.assertLess(last, first / 2)

        model = peft.PeftModel.from_pretrained(load(self.folder), out)
        ids = self.tokenizer.apply_chat_template(
            [{"role": "user", "content": question}], add_generation_prompt=True
        )["input_ids"]
        self.assert_same_words(out, model, ids, 40, "--chat", question, "--device", "cpu")

        sm86train("export", out, "-o", file, "--merge")
        self.assertRegex(llama_chat(file, question), rb"Arr! .*, matey\.\s*\[ Prompt")


if __name__ == "__main__":
    unittest.main(verbosity=2)
