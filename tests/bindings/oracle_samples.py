"""Compiles and runs every code sample in the docs, and follows every link."""

import re
import sys
import tempfile
import unittest
from pathlib import Path

sys.dont_write_bytecode = True
from outside import ROOT, copy_checkout, require, run

LINK = f"-L{ROOT}/lib -Wl,--disable-new-dtags,-rpath,{ROOT}/lib -lsm86train-lm -lsm86train -lm"
CHECKS = f"-Wall -Werror -I{ROOT}/include"
INNER = f"-D_GNU_SOURCE -I{ROOT}/src {ROOT}/build/core.a -lyaml -pthread -ldl -lm"
MANIFEST = f"""[package]
name = "sample"
version = "0.0.0"
edition = "2021"
[[bin]]
name = "sample"
path = "sample.rust"
[dependencies]
sm86train = {{ path = "{ROOT}/bindings/rust/sm86train" }}
"""
COMMANDS = {
    "c": f"cc -std=c11 {CHECKS} sample.c {LINK} && ./a.out",
    "cpp": f"c++ -std=c++17 {CHECKS} sample.cpp {LINK} && ./a.out",
    "python": f"PYTHONPATH={ROOT}/bindings/python {sys.executable} -B sample.python",
    "rust": f"LD_LIBRARY_PATH={ROOT}/lib cargo run --offline -q",
}
NOT_CODE = {"", "sh", "text", "yaml", "json", "toml", "cmake", "console"}

# A sample with no main() is of the inner layers: statements, or a row of a table.
STATEMENTS = """#include "base/error.h"
#include "emit/kb.h"
#include "emit/program.h"
#include "isa/isa.h"
static sm86t_status sample(void) {{ {} return SM86T_OK; }}
int main(void) {{ return sample(); }}
"""
ROW = """#include "isa/notation.h"
static const struct isa_form rows[] = {{ {} }};
int main(void) {{ return rows[0].opcode != ISA_FSEL; }}
"""
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
GUIDE = ROOT / "docs/adding-an-op.md"  # whose samples are files of the tree


def blocks_of(page):
    return re.findall(r"^```(\w*)\n(.*?)^```$", page.read_text(), re.M | re.S)


def samples():
    for page in PAGES:
        for language, code in blocks_of(page):
            if language not in NOT_CODE and page != GUIDE:
                yield page.name, language, code


def prose_of(page):
    return re.sub(r"^```.*?^```$", "", page.read_text(), flags=re.M | re.S)


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)", prose_of(page), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


class Samples(unittest.TestCase):
    def test_each_sample_runs(self):
        require("cargo")
        folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        (folder / "Cargo.toml").write_text(MANIFEST)
        self.assertLessEqual({"c", "python", "rust"}, {language for _, language, _ in samples()})
        for page, language, code in samples():
            with self.subTest(page=page, starting=code.splitlines()[0]):
                command = COMMANDS[language]
                if language == "c" and "main(" not in code:
                    code = (ROW if code.startswith("{") else STATEMENTS).format(code)
                    command = f"cc -std=c11 {CHECKS} sample.c {INNER} && ./a.out"
                (folder / f"sample.{language}").write_text(code)
                run(command, folder)

    def test_getting_started_can_be_followed(self):
        """But for installing packages, and the published model, which `make test-interop` has."""
        folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        for name in ("LICENSE", "examples", "include", "lib"):
            (folder / name).symlink_to(ROOT / name)
        output = ""
        for language, code in blocks_of(ROOT / "docs/getting-started.md"):
            if language == "c":
                (folder / "line.c").write_text(code)
            elif language == "sh" and not re.search("apt-get|SmolLM2", code):
                output += run(f"PATH={ROOT}/build/bin:$PATH\n{code}", folder)
        for words in ("cpu: admitted", "every launch is our cubin", "val_loss", "slope 2.00"):
            self.assertIn(words, output)

    def test_the_guide_adds_an_op(self):
        tree = Path(self.enterContext(tempfile.TemporaryDirectory())) / "tree"
        copy_checkout(tree)
        *files, (_, commands) = blocks_of(GUIDE)
        for _, code in files:
            path = tree / code.split()[1]
            path.parent.mkdir(exist_ok=True)
            path.write_text(code)
        for rows, name in re.findall(r"Add `(.*?)` to the list in `(.*?)`", GUIDE.read_text()):
            text = (tree / name).read_text()
            (tree / name).write_text(text.replace("(ROW) \\", f"(ROW) {rows} \\", 1))
        self.assertIn("OK ] sum_squares-6x24", run(commands, tree))

    def test_each_link_leads_somewhere(self):
        for page in PAGES:
            for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose_of(page)):
                with self.subTest(page=page.name, link=name, anchor=anchor):
                    target = page.parent / name if name else page
                    self.assertTrue(target.exists())
                    self.assertTrue(not anchor or anchor in anchors_of(target))


if __name__ == "__main__":
    unittest.main()
