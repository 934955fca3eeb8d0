"""Runs `sm86train train` under the real mpirun, on this host alone, and reads what it writes."""

import json
import os
import shutil
import subprocess
import tempfile
import unittest
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
TOOLS = Path(os.environ.get("SM86TRAIN_TOOLS", Path.home() / ".cache/sm86train/tools"))
PROGRAM = str(ROOT / "build/bin/sm86train")
MPIRUN = [
    *("mpirun", "--allow-run-as-root", "--oversubscribe", "--mca", "pml", "ob1"),
    *("--mca", "btl", "self,vader", "--mca", "oob_tcp_if_include", "lo"),
]
# Otherwise mpirun naps for two seconds after every failed job.
AT_ONCE = ["--mca", "odls_base_sigkill_timeout", "0"]
PATIENCE = 120

MODEL = {
    "model_type": "qwen2",
    "vocab_size": 256,
    "hidden_size": 32,
    "intermediate_size": 48,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "num_key_value_heads": 1,
    "max_position_embeddings": 64,
    "tie_word_embeddings": True,
    "initializer_range": 0.1,
}
RUN = """model: model
from_scratch: true
data: data.jsonl
device: cpu
steps: 20
batch: 5
context: 24
lr: 3e-3
clip: 0.5
weight_decay: 0.1
validation: 0.1
eval_every: 7
"""


def require(is_present, name):
    """A missing tool is a skip, but a failure in CI."""
    if not is_present:
        message = f"{name} is missing: `./bootstrap tools` installs it"
        raise RuntimeError(message) if os.environ.get("CI") else unittest.SkipTest(message)


def rank_words(count, words):
    return ["-n", str(count), PROGRAM, "train", "run.yaml", *words.split()]


class Runs(unittest.TestCase):
    """Each class has a folder with a small model, and data whose rows count unequal tokens."""

    @classmethod
    def setUpClass(cls):
        require(shutil.which("mpirun"), "mpirun")
        scratch = tempfile.TemporaryDirectory()
        cls.addClassCleanup(scratch.cleanup)
        cls.folder = Path(scratch.name)
        (cls.folder / "model").mkdir()
        (cls.folder / "model/config.json").write_text(json.dumps(MODEL))
        (cls.folder / "run.yaml").write_text(RUN)
        letters = "abcdefghijklmnopqrstuvwxyz"
        records = [
            {"prompt": letters[at % 3 :][: 21 - at % 20], "completion": letters[: 1 + at % 20]}
            for at in range(120)
        ]
        (cls.folder / "data.jsonl").write_text("".join(json.dumps(r) + "\n" for r in records))

    @classmethod
    def run_words(cls, command, status=0, **variables):
        done = subprocess.run(
            command,
            cwd=cls.folder,
            env=os.environ | {name: str(value) for name, value in variables.items()},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=PATIENCE,
        )
        assert done.returncode == status, f"{command} exited with {done.returncode}:\n{done.stdout}"
        return done.stdout

    @classmethod
    def train(cls, ranks, words, status=0, **variables):
        """One rank runs with no launcher."""
        command = rank_words(ranks, words)
        command = MPIRUN + AT_ONCE + command if ranks > 1 else command[2:]
        return cls.run_words(command, status, **variables)

    def compiles_with(self, header, old, new, command):
        """Whether a check of one of our headers passes once this edit is made to it."""
        text = (ROOT / "src/lm/ranks" / header).read_text()
        self.assertIn(old, text)
        (self.folder / header).write_text(text.replace(old, new))
        words = [*command, "-x", "c", "-I.", "-c", "-o", "checks.o"]
        words.append(str(ROOT / "tests/ranks" / header.replace("api.h", "declarations.inc")))
        done = subprocess.run(words, cwd=self.folder, capture_output=True, text=True)
        self.assertTrue(done.returncode == 0 or "differs" in done.stderr, done.stderr)
        return done.returncode == 0

    def log(self, out):
        lines = (self.folder / out / "log.jsonl").read_text().split("\n")[:-1]
        return [json.loads(line) for line in lines]

    def assert_follows(self, out, reference, limit=1e-5):
        ours, theirs = self.log(out), self.log(reference)
        self.assertEqual([entry["step"] for entry in ours], [entry["step"] for entry in theirs])
        gaps = []
        for entry, right in zip(ours, theirs, strict=True):
            self.assertEqual(entry.keys(), right.keys())
            self.assertEqual(entry.get("tokens"), right.get("tokens"))
            gaps += [abs(entry[key] - right[key]) for key in ("loss", "val_loss") if key in entry]
            if entry["step"]:
                self.assertLessEqual(abs(entry["grad_norm"] / right["grad_norm"] - 1), 10 * limit)
        print(f"{out}: {len(gaps)} losses within {max(gaps):.2g} of {reference} (limit {limit})")
        self.assertLessEqual(max(gaps), limit)

    def assert_same_bits(self, out, other):
        models = [(self.folder / name / "model.safetensors").read_bytes() for name in (out, other)]
        self.assertTrue(models[0] == models[1], f"{out} and {other} differ")
