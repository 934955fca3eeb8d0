"""The YAML, JSON and SVG that we write, as other parsers read them. Users' text stays text, and
what we only write keeps the keys of version 1."""

import ctypes
import json
import random
import shutil
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path
from xml.etree import ElementTree

from trainer import TOP, require_modules, run

sys.dont_write_bytecode = True
sys.path.insert(0, str(TOP / "bindings" / "python"))

PROGRAM = TOP / "build/bin/sm86train"
FIXTURES = TOP / "tests/fixtures/1"
SVG = "{http://www.w3.org/2000/svg}"

# What YAML would take for something else, and the characters that it treats specially.
WORDS = ["no", "N", "y", "On", "null", "~", "true", "007", "1e3", "0x1f", "1:30", ".inf", "-.5"]
WORDS += ["2001-12-14", "<<", "=", "!!python/none", "&a", "*a", "- a", "? a", "a: b", "a #b", "---"]
WORDS += ["a\n...\n---\nb: c", " a\nb", "a \n\n", "\n", "%TAG", "@", "`", "|", ">", "x" * 300]
CHARACTERS = "a :#-'\"\\,[]{}<&\t\n\r\x01\x1b\x7f\x85\xa0\u2028\u2029\ufeff\uffff\u00e9\U0001f600"


def awkward_texts() -> list[str]:
    generator = random.Random(1)
    made = ("".join(generator.choices(CHARACTERS, k=generator.randint(1, 5))) for _ in range(400))
    return list(dict.fromkeys([*WORDS, *CHARACTERS, *made]))


def read_yaml(text: bytes) -> dict:
    """With PyYAML's own parser, and not through libyaml."""
    import yaml

    return yaml.load(text, yaml.SafeLoader)


def fields(value: object, path: str = "") -> set[tuple[str, object]]:
    """The path of each key with its value's type, and each format and version."""
    if isinstance(value, dict):
        return {field for key, item in value.items() for field in fields(item, f"{path}.{key}")}
    if isinstance(value, list):
        return {field for item in value for field in fields(item, f"{path}[]")}
    is_fixed = path.endswith((".format", ".format_version")) or path == ".version"
    return {(path, value if is_fixed else type(value))}


class InFolder(unittest.TestCase):
    def setUp(self) -> None:
        require_modules("yaml", "numpy")
        self.folder = Path(tempfile.mkdtemp())
        self.addCleanup(shutil.rmtree, self.folder)


class KeysAreKept(InFolder):
    def assert_kept(self, name: str, written: bytes) -> None:
        old = fields(read_yaml((FIXTURES / name).read_bytes()))
        self.assertEqual(old - fields(read_yaml(written)), set())

    def test_listings(self) -> None:
        self.assert_kept("ledger.yaml", run(PROGRAM, "ledger", "--yaml"))
        self.assert_kept("ops.yaml", run(PROGRAM, "ops", "--yaml"))
        self.assert_kept("devices.yaml", run(PROGRAM, "devices", "--yaml", "--device", "emu"))

    def test_manifest(self) -> None:
        run("env", f"SM86TRAIN_DUMP={self.folder}", PROGRAM, "devices", "--device", "emu")
        self.assert_kept("manifest.yaml", min(self.folder.glob("*.yaml")).read_bytes())

    def test_trace(self) -> None:
        inputs = [f"model={FIXTURES}/model", f"data={FIXTURES}/data.jsonl"]
        outputs = [f"out={self.folder}/out", f"trace={self.folder}"]
        run(PROGRAM, "train", FIXTURES / "run.yaml", *inputs, *outputs)
        old, new = (
            json.loads((folder / "rows.jsonl").read_bytes().splitlines()[0])
            for folder in (FIXTURES, self.folder)
        )
        self.assertEqual(fields(old) - fields(new), set())


class TextStaysText(InFolder):
    def test_build_plan(self) -> None:
        import sm86train
        from sm86train import _c

        texts = awkward_texts()
        store = sm86train.Store(sm86train.Device("cpu"))
        for text in texts:
            store.add(text, (1,))
            store.add(f"tied to {text}", tied_to=text)
        graph = sm86train.Graph(store)
        graph.keep(graph.op("tanh", graph.input((1,))))
        graph.compile()
        description = "\n".join(WORDS)
        options = _c.sm86t_build_plan_options(system=b"no", model=description.encode())
        plan = ctypes.c_void_p()
        _c.sm86t_build_plan_create(ctypes.byref(plan), graph._handle, options)
        self.addCleanup(_c.sm86t_build_plan_free, plan)

        read = read_yaml(_c.sm86t_build_plan_text(plan))
        parameters = read["model"]["parameters"]
        self.assertEqual(read["system"]["name"], "no")
        self.assertEqual(read["model"]["description"], description)
        self.assertEqual(list(parameters)[::2], texts)
        self.assertEqual([parameters[f"tied to {text}"]["tied-to"] for text in texts], texts)

    def refusal_of_ptxas(self, name: bytes) -> str:
        environment = {
            b"SM86TRAIN_CODEGEN": b"ptx",
            b"SM86EMU_PTXAS": bytes(self.folder) + b"/" + name,
        }
        command = [PROGRAM, "devices", "--yaml", "--device", "emu"]
        done = subprocess.run(command, env=environment, capture_output=True, check=False)
        return read_yaml(done.stdout)["devices"][0]["refusal"]

    def test_listing(self) -> None:
        for name in ["a: b #c", "'\"\\", "{[*a", "\x85\u2028 \ufeff\u00e9\U0001f600"]:
            self.assertIn(name, self.refusal_of_ptxas(name.encode()))
        self.assertIn("caf?", self.refusal_of_ptxas(b"caf\xe9"))

    def test_what_a_run_writes(self) -> None:
        name = "a\"b\\c\n<svg onload='x'>&\u2028\u00e9"
        model = shutil.copytree(FIXTURES / "model", self.folder / name)
        data = shutil.copy(FIXTURES / "data.jsonl", self.folder / f"{name}.jsonl")
        config = json.loads((model / "config.json").read_text())
        config["notes"] = {text: text for text in awkward_texts()}
        (model / "config.json").write_text(json.dumps(config))
        out = self.folder / f"{name} out"
        train = [PROGRAM, "train", FIXTURES / "run.yaml", f"model={model}", f"data={data}"]

        run(*train, f"out={out}")
        adapter = json.loads((out / "adapter_config.json").read_bytes())
        self.assertEqual(adapter["base_model_name_or_path"], str(model.resolve()))
        run(*train, f"out={out}", "merge=true")
        self.assertEqual(json.loads((out / "config.json").read_bytes())["notes"], config["notes"])
        self.assertEqual(json.loads((out / "checkpoint/state.json").read_bytes())["step"], 4)
        lines = (out / "log.jsonl").read_bytes().splitlines()
        self.assertEqual([json.loads(line)["step"] for line in lines], [0, 1, 2, 3, 4])
        tags = {element.tag for element in ElementTree.parse(out / "loss.svg").iter()}
        shapes = ["svg", "rect", "path", "text", "polyline", "circle"]
        self.assertEqual(tags, {SVG + shape for shape in shapes})
        self.assertNotIn(b"onload", (out / "loss.svg").read_bytes())


if __name__ == "__main__":
    unittest.main(verbosity=2)
