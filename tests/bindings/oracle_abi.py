"""The ABI guard passes and can fail, and a program built with shorter structs runs the same."""

import re
import shutil
import sys
import tempfile
import unittest
from pathlib import Path

sys.dont_write_bytecode = True
from outside import ROOT, require, run

# The first field that each struct's older self did not have.
CUTS = {
    "sm86t_device_info": "target",
    "sm86t_device_options": "evidence",
    "sm86t_graph_options": "policy",
    "sm86t_parameter": "initial_mean",
    "sm86t_store_report": "gradient_norm",
}


def cut_struct(header, struct, field):
    whole = re.search(rf"typedef struct {struct} {{(.*?)\n}} {struct};", header, re.DOTALL)
    if not whole:
        return header
    body = re.sub(r"/\*.*?\*/", "", whole[1], flags=re.DOTALL)
    kept = body[: body.rindex(";", 0, re.search(rf"\b{field};", body).start()) + 1]
    return header.replace(whole[1], kept)


class Abi(unittest.TestCase):
    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))

    def test_the_libraries_are_as_their_baselines_have_them(self):
        require("abidw", "abidiff")
        run("make -s abi-check", ROOT)

    def test_the_guard_notices_a_field_that_moved_or_was_retyped(self):
        require("abidiff")
        baseline = (ROOT / "lib/sm86train.abi").read_text()
        field = r"(layout-offset-in-bits=')\d+('>\s*<var-decl name='gradient_norm' type-id=')(\w+)"
        number = re.search(r"<typedef-decl name='int32_t' .* id='(\w+)'", baseline)[1]
        offset = re.search(field, baseline)[0].split("'")[1]
        for changed in (r"\g<1>32\g<2>\g<3>", rf"\g<1>{offset}\g<2>{number}"):
            (self.folder / "new.abi").write_text(re.sub(field, changed, baseline, count=1))
            report = run(f"abidiff --harmless {ROOT}/lib/sm86train.abi new.abi", self.folder, 4)
            self.assertIn("gradient_norm", report)

    def test_a_program_built_with_shorter_structs_gives_the_same_results(self):
        shutil.copytree(ROOT / "include", self.folder / "include")
        for path in (self.folder / "include/sm86train").iterdir():
            header = path.read_text()
            for struct, field in CUTS.items():
                header = cut_struct(header, struct, field)
            path.write_text(header)
        sizes = " + ".join(f"sizeof({struct})" for struct in CUTS)
        source = f"#include <sm86train/sm86train.h>\nint main(void) {{ return ({sizes}) / 8; }}\n"
        (self.folder / "sizes.c").write_text(source)
        words = "cc -I{} sizes.c -o sizes; ./sizes || echo $?"
        older, newer = (
            int(run(words.format(at / "include"), self.folder)) for at in (self.folder, ROOT)
        )
        self.assertLessEqual(older, newer - len(CUTS))

        # The sanitizer stops a copy that runs past one of the program's structs.
        link = f"-L{ROOT}/lib -Wl,--disable-new-dtags,-rpath,{ROOT}/lib -lsm86train -lm"
        run(f"cc -fsanitize=address -Iinclude {ROOT}/examples/train_bigram.c {link}", self.folder)
        for device in ("cpu", "emu"):
            options = f"{ROOT}/LICENSE --steps 2 --device {device}"
            wanted = run(f"{ROOT}/build/bin/train_bigram {options}", self.folder)
            self.assertEqual(
                run(f"./a.out {options}", self.folder, ASAN_OPTIONS="detect_leaks=0"), wanted
            )


if __name__ == "__main__":
    unittest.main()
