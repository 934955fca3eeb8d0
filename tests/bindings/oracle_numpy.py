"""The Python package with NumPy alone, against NumPy's own arithmetic."""

import copy
import gc
import hashlib
import json
import os
import re
import subprocess
import sys
import tempfile
import threading
import time
import unittest
import weakref
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
sys.dont_write_bytecode = True
sys.path.insert(0, str(ROOT / "bindings" / "python"))
sys.modules["torch"] = None  # so that importing it would fail
try:
    import numpy as np
    import pycparser  # noqa: F401
except ImportError as error:
    print(f"SKIPPED: {error}")
    sys.exit(1 if os.environ.get("CI") else 0)

import sm86train
from sm86train import errors

RANDOM = np.random.default_rng(1)


def noise(*shape):
    return RANDOM.standard_normal(shape, np.float32)


def assert_close(found, wanted):
    np.testing.assert_allclose(np.asarray(found), wanted, rtol=2e-5, atol=2e-5, strict=False)


class OnTheCpu(unittest.TestCase):
    name = "cpu"

    def test_a_device_may_be_collected_with_its_tensors(self):
        cycle = [sm86train.Device(self.name)]
        cycle += [cycle[0].call("relu", noise(4)), cycle]
        device_left = weakref.ref(cycle[0])
        del cycle
        gc.collect()
        self.assertIsNone(device_left())

    def test_numbers_that_would_wrap_or_mean_the_default_are_refused(self):
        device = sm86train.Device(self.name)
        graph = sm86train.Graph(sm86train.Store(device))
        x = graph.input((4, 6))
        for call in (
            lambda: graph.slice(x, 2**32, 0, 1),
            lambda: graph.slice(x, 0, 2**64 + 1, 1),
            lambda: graph.reshape(x, (2**64 + 24,)),
            lambda: device.call("top_k", noise(2, 3), count=0),
        ):
            self.assertRaises(errors.InvalidError, call)

    def setUp(self):
        self.device = sm86train.Device(self.name)

    def test_outputs_are_inferred_named_or_given(self):
        x, weight = noise(5, 24), noise(24)
        rstd = 1 / np.sqrt((x * x).mean(-1) + 0.5)
        wanted = x * rstd[:, None] * weight
        assert_close(self.device.call("rms_norm", x, weight, epsilon=0.5), wanted)
        found = self.device.call("rms_norm", x, weight=weight, outputs=["rstd", "y"], epsilon=0.5)
        assert_close(found[0], rstd)
        assert_close(found[1], wanted)

        whole = np.ones((5, 16), np.float32)
        matrix, left = noise(7, 24), whole[:, :7]
        self.assertIs(self.device.call("matmul_nt", x, matrix, out=left, accumulate=True), left)
        assert_close(left, 1 + x @ matrix.T)
        self.assertTrue((whole[:, 7:] == 1).all())

    def test_any_strides_and_read_only_inputs(self):
        for _ in range(20):
            shape = RANDOM.integers(1, 6, RANDOM.integers(0, 4))
            a = np.asarray(noise(*shape[::-1])).T
            b = np.broadcast_to(np.asarray(noise(*shape[1:])), shape)
            assert_close(self.device.call("sub", a, b), a - b)
        assert_close(self.device.call("sum", a := noise(3, 4, 5), axes=[0, -1]), a.sum((0, 2)))

    def test_a_zero_attribute_is_a_real_zero(self):
        x = np.full((1, 4), 1e-4, np.float32)
        assert_close(self.device.call("rms_norm", x, np.ones(4, np.float32), epsilon=0), 1)

    def test_values_keep_their_meaning_on_the_way_in(self):
        call, x = self.device.call, np.arange(6, dtype=np.float32).reshape(2, 3)
        zeros = np.zeros((1, 3), np.float32)  # which give NaN if epsilon is taken for 0
        self.assertEqual(call("rms_norm", zeros, x[1], epsilon=None).numpy().tolist(), [[0, 0, 0]])
        self.assertEqual(call("sum", x, axes=np.int64(-1)).numpy().tolist(), [3, 12])
        self.assertEqual(self.device.tensor(np.uint32(2**24 + 1)).item(), 2**24 + 1)
        graph = sm86train.Graph(sm86train.Store(self.device))
        value = graph.input((2, 3))
        self.assertEqual(graph.slice(value, -2, 0, 1).shape, (1, 3))
        for words, refused in [
            ("axes is", lambda: call("sum", x, axes=33)),
            ("axes is", lambda: call("sum", x, axes=())),
            ("range", lambda: call("permute", x, permutation=[257, 0])),
            ("not one of", lambda: call("softmax", x, causal=True)),
            ("must be real", lambda: self.device.tensor([1j])),
            ("axis", lambda: graph.slice(value, -3, 0, 1)),
        ]:
            with self.subTest(words), self.assertRaisesRegex(ValueError, words):
                refused()

    def test_bf16_is_rounded_to_even(self):
        tensor = self.device.tensor([1 + 2**-8, 1 + 3 * 2**-8, np.nan, -np.inf], "bf16")
        self.assertEqual((tensor.dtype, tensor.shape), ("bf16", (4,)))
        np.testing.assert_array_equal(tensor.numpy(), [1, 1 + 2**-6, np.nan, -np.inf])

    def test_errors_have_the_librarys_message(self):
        x, call = noise(2, 4), self.device.call
        mistakes = [
            (ValueError, r"\[2, 4\].*\[3\]", lambda: call("rms_norm", x, noise(3))),
            (errors.InvalidError, "no op named", lambda: call("norm", x)),
            (ValueError, "eps is no operand", lambda: call("rms_norm", x, x[0], eps=1.0)),
            (ValueError, "not one of erf, tanh", lambda: call("gelu", x, gelu_form="fast")),
            (ValueError, "no output 'z'", lambda: call("relu", x, outputs="z")),
            (ValueError, "negative", lambda: call("relu", x[::-1])),
            (ValueError, "read-only", lambda: call("relu", x, out=np.broadcast_to(x, x.shape))),
            (NotImplementedError, "float64", lambda: call("relu", x.astype(float))),
            (TypeError, "list is not a tensor", lambda: call("relu", [1.0])),
            (IndexError, "out of range", lambda: call("embedding", x, np.array([2])).numpy()),
            (ValueError, "not i32", lambda: self.device.tensor([2**40], "i32")),
            (MemoryError, "cannot allocate", lambda: self.device.empty([2**50])),
            (MemoryError, "cannot allocate", lambda: self.device.empty(np.array([2**32, 2**32]))),
            (OSError, "absent", lambda: sm86train.Store(self.device).load("absent")),
            (TypeError, "copied", lambda: copy.copy(self.device)),
        ]
        for kind, words, mistake in mistakes:
            with self.subTest(words), self.assertRaisesRegex(kind, words):
                mistake()

    def test_a_graph_learns_a_line_and_outlives_its_handles(self):
        store = sm86train.Store(self.device, seed=3)
        store.add("weight", (1, 3), deviation=0.1)
        graph = sm86train.Graph(store)
        x, target = graph.input((32, 3)), graph.input((32, 1))
        y = graph.keep(graph.op("matmul_nt", x, graph.parameter("weight")))
        graph.loss(*graph.op("mse", y, target, outputs=["sum", "count"]))
        graph.compile()
        store.set_optimizer(0.1, betas=(0.5, 0.9))
        rows, line = noise(32, 3), np.array([[1.0, -2.0, 0.5]])

        graph.forward({x: rows, target: rows @ line.T})
        graph.backward()
        error = rows @ (store.read("weight") - line).T
        assert_close(store.read("weight", "gradient"), 2 * error.T @ rows)
        for step in range(150):
            store.set_rate(0.1 * (1 - step / 150))
            graph.step()
        self.assertEqual(store.observe().steps, 150)
        np.testing.assert_allclose(store.read("weight"), line, atol=0.01)
        self.assertEqual(graph.plans()[0].info.contract, "matmul_nt")
        with self.assertRaisesRegex(ValueError, "did not make"):
            sm86train.Graph(store).keep(y)
        with self.assertRaisesRegex(ValueError, r"\[32, 3\].*\[3, 32\]"):
            graph.write(x, rows.T)

        view, wanted = graph.view(y), graph.read(y)
        del store, graph, self.device
        gc.collect()
        np.testing.assert_array_equal(view.numpy(), wanted)

    def test_sgd_from_uniform_values(self):
        store = sm86train.Store(self.device)
        store.add("w", (500,), bound=2)
        graph = sm86train.Graph(store)
        graph.loss(graph.op("sum", graph.parameter("w")))
        graph.compile()
        store.set_optimizer(0.5, "sgd", momentum=0.5)
        first = store.read("w")
        self.assertTrue(1.9 < np.abs(first).max() <= 2)
        graph.step()
        graph.step()
        assert_close(store.read("w"), first - 0.5 * (1 + 1.5))

    def test_threads_share_a_device(self):
        def work(width):
            x = np.arange(-width, width, dtype=np.float32)
            return all((self.device.call("relu", x).numpy() == x.clip(0)).all() for _ in range(50))

        with ThreadPoolExecutor(4) as pool:
            self.assertTrue(all(pool.map(work, range(1, 9))))


class OnTheEmulator(OnTheCpu):
    name = "emu"


class OnAnyDevice(unittest.TestCase):
    def test_the_declarations_are_those_of_the_headers(self):
        generate = ROOT / "bindings" / "generate" / "generate.py"
        subprocess.run([sys.executable, "-B", generate, "--check"], check=True)

    def test_every_package_has_the_librarys_version(self):
        for name in ("pyproject.toml", "bindings/rust/Cargo.toml"):
            version = re.search(r'^version = "(.*)"', (ROOT / name).read_text(), re.MULTILINE)
            self.assertEqual(version[1], sm86train.__version__)

    def test_memory_crosses_with_no_copy(self):
        device = sm86train.Device("cpu")
        tensor = device.tensor([[-1.0, 2.0]])
        array = np.from_dlpack(tensor)
        device.call("relu", array, out=array)
        self.assertEqual(tensor.numpy().tolist(), [[0, 2]])
        self.assertTrue(np.shares_memory(array, tensor.numpy()))
        del tensor, device
        gc.collect()
        self.assertEqual(array.tolist(), [[0, 2]])
        with self.assertRaises(BufferError):
            np.from_dlpack(sm86train.Device("emu").tensor([1.0]))

    def test_a_call_releases_the_gil(self):
        """With no switching between threads, the other can run only while the call is made."""
        device, x, ticks = sm86train.Device("cpu", threads=1), noise(1024, 1024), []
        y, is_done = np.empty_like(x), threading.Event()

        def tick():
            while not is_done.is_set():
                ticks.append(time.sleep(0))

        self.addCleanup(sys.setswitchinterval, sys.getswitchinterval())
        sys.setswitchinterval(1000)
        threading.Thread(target=tick).start()
        before = len(ticks)
        for _ in range(100):
            if len(ticks) == before:
                device.call("matmul_nt", x, x, out=y)
        after = len(ticks)
        is_done.set()
        self.assertGreater(after, before)

    def test_roles_plans_images_and_telemetry(self):
        roles = {role.contract: role for role in sm86train.roles()}
        self.assertEqual(roles["linear"].epilogue_input, 2)
        self.assertEqual(roles["silu"].providers[:2], ("blaslt-epilogue", "gated-ffn"))
        row = ("f32", (1024,))
        operands = ("layer_norm", ("f32", (6144, 1024)), row, row)
        (image,) = sm86train.plan(*operands, outputs=["y", "mean", "rstd"]).images()
        self.assertEqual(image.manifest.variant.name, "sm86-layer-norm-forward-f32-1024-v1")
        self.assertEqual(image.sha256, hashlib.sha256(image.bytes).digest())
        self.assertEqual(image.telemetry.actual_bytes, 16 * image.manifest.expected_instructions)
        self.assertEqual(image.manifest.scalar_abi.scalars[0].offset, 0x160)
        twin = sm86train.plan(*operands, forbid=["sm86"])
        self.assertEqual(twin.info.backend, "ptx")
        self.assertIn("sm86", [declined.backend for declined in twin.declined()])
        self.assertEqual({row.readiness for row in sm86train.ledger()}, {"emitter present"})

    def test_a_run_stops_at_an_exception_and_resumes(self):
        folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        config = {
            "model_type": "qwen2", "architectures": ["Qwen2ForCausalLM"], "vocab_size": 256,
            "hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 1,
            "num_attention_heads": 2, "num_key_value_heads": 2, "max_position_embeddings": 32,
        }  # fmt: skip
        (folder / "config.json").write_text(json.dumps(config))
        text = folder / "a '\N{PARROT}'.txt"
        text.symlink_to(ROOT / "LICENSE")
        run = {"model": folder, "data": [text], "out": folder / "out", "steps": np.int64(30)}
        run |= {"from_scratch": True, "device": "cpu", "lr": np.float32(1e-2), "base": None}
        needs = sm86train.lm.dry_run(memory=0.5, **run)
        self.assertTrue(0 < needs.bytes < needs.free_bytes == 2**29)
        steps = []

        def stop_at_ten(progress):
            if progress.step == 10:
                raise ZeroDivisionError

        with self.assertRaises(ZeroDivisionError):
            sm86train.lm.train(on_progress=stop_at_ten, **run)
        last = sm86train.lm.train(on_progress=lambda at: steps.append(at.step), **run)
        self.assertEqual((steps[0], last.step), (10, 30))
        self.assertLess(sm86train.lm.evaluate(**run).loss, 4)
        sm86train.lm.export(folder / "out", folder / "model.gguf", type="q8_0")
        self.assertEqual((folder / "model.gguf").read_bytes()[:4], b"GGUF")

        run |= {"model": folder / "out", "out": folder / "lora", "from_scratch": False}
        sm86train.lm.train(**run | {"steps": 1, "lora_rank": 2})
        base = (folder / "out").rename(folder / "moved")
        for merge in (False, True):
            sm86train.lm.export(folder / "lora", folder / "tuned.gguf", merge=merge, base=base)
            self.assertEqual(b".lora_a" in (folder / "tuned.gguf").read_bytes(), not merge)


if __name__ == "__main__":
    unittest.main()
