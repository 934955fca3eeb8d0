"""Our cubins' containers against those that CUDA 12's ptxas gives their twins.

Everything outside the code must be the same, but for the differences that docs/emitter.md lists.
One kernel in six is compiled; SM86TRAIN_TEST_SWEEP=1 leaves none out.
"""

import os
import re
import shutil
import struct
import subprocess
import tempfile
import unittest
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

TOOLS = Path(os.environ.get("SM86TRAIN_TOOLS", Path.home() / ".cache/sm86train/tools"))
ONE_IN = 1 if os.environ.get("SM86TRAIN_TEST_SWEEP") else 6

# What only a debugger or a linker reads.
OMITTED_SECTIONS = {".debug_frame", ".rel.debug_frame", ".nv.callgraph", ".nv.rel.action"}
INFO_IS_A_SECTION = 0x40
SYMBOL_TABLE, NO_BITS, ATTRIBUTES = 2, 8, 0x70000000

PARAMETER_BANK, FRAME_SIZE, STACK_SIZE, EXITS, DIVERGENCE_STACK = 0x0A, 0x11, 0x12, 0x1C, 0x1E
COLLECTIVES, COLLECTIVE_MASKS, REGISTERS, TOOLKIT, SPILL_NOTES = 0x28, 0x29, 0x2F, 0x37, 0x55
UNUSED_LOAD_BYTES = 0x44
NAMES_A_SYMBOL = {PARAMETER_BANK, FRAME_SIZE, STACK_SIZE, REGISTERS}
FOLLOWS_THE_CODE = {EXITS, REGISTERS, FRAME_SIZE, STACK_SIZE}
ONLY_IN_THEIR_CODE = {DIVERGENCE_STACK, SPILL_NOTES, UNUSED_LOAD_BYTES}
PRESENT_WITH_SOME_CODE = {COLLECTIVES, COLLECTIVE_MASKS} | ONLY_IN_THEIR_CODE
EXIT_OPCODE, SHFL_OPCODE, VOTE_OPCODE = 0x14D, 0x189, 0x006


def require_tool(environment, name):
    path = shutil.which(name, path=TOOLS / environment / "bin")
    if path:
        return path
    message = f"{name} is missing: `./bootstrap tools` installs it"
    raise AssertionError(message) if os.environ.get("CI") else unittest.SkipTest(message)


def run(*command):
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


class Section(NamedTuple):
    name: int
    type: int
    flags: int
    address: int
    offset: int
    size: int
    link: int
    info: int
    alignment: int
    entry_size: int


class Cubin:
    """A cubin with every index and offset turned into the name of what it points to."""

    def __init__(self, path):
        self.image = path.read_bytes()
        self.identity, self.type, self.machine, self.toolkit, self.entry, *rest = (
            struct.unpack_from("<16sHHIQQQIHHHHHH", self.image)
        )
        segments_at, sections_at, self.flags, _, _, segment_count, _, section_count, names = rest
        self.headers = [Section(*h) for h in self.table("<IIQQQQIIQQ", sections_at, section_count)]
        self.names = [self.string(self.headers[names], h.name) for h in self.headers]
        self.sections = dict(zip(self.names, self.headers, strict=True))
        self.raw_segments = self.table("<IIQQQQQQ", segments_at, segment_count)
        self.text_name = next(name for name in self.names if name.startswith(".text."))
        self.text = self.sections[self.text_name]
        self.symbol_list = [
            (self.string(self.sections[".strtab"], name), info, other, self.names[at], value, size)
            for name, info, other, at, value, size in struct.iter_unpack(
                "<IBBHQQ", self.contents(self.sections[".symtab"])
            )
        ]

    def table(self, layout, offset, count):
        end = offset + count * struct.calcsize(layout)
        return list(struct.iter_unpack(layout, self.image[offset:end]))

    def contents(self, section):
        return self.image[section.offset : section.offset + section.size]

    def string(self, table, offset):
        return self.contents(table)[offset:].split(b"\0")[0].decode()

    def header(self):
        real_target_and_options = self.flags & 0xFFFF
        return self.identity, self.type, self.machine, self.entry, real_target_and_options

    def describe(self, name):
        section = self.sections[name]
        if section is self.text:
            info = self.symbol_list[section.info & 0xFFFFFF][0]
        elif section.type == SYMBOL_TABLE:
            info = self.symbol_list[section.info][0]
        else:
            info = self.names[section.info]
        is_data = name.startswith((".nv.constant", ".nv.shared"))
        return (
            (name, section.type, section.flags & ~INFO_IS_A_SECTION, section.address),
            (self.names[section.link], info, section.alignment, section.entry_size),
            section.size if is_data else None,
            self.contents(section) if is_data and section.type != NO_BITS else None,
        )

    def section_list(self):
        return [self.describe(name) for name in self.names if name not in OMITTED_SECTIONS]

    def symbols(self):
        """A kernel's size is that of its code. A name with '$' is a variable's or a helper's."""
        return [
            (*symbol, "all" if size == self.text.size else size)
            for *symbol, size in self.symbol_list
            if symbol[0] not in OMITTED_SECTIONS and "$" not in symbol[0]
        ]

    def segments(self):
        described = []
        for kind, flags, offset, address, _, file_size, size, alignment in self.raw_segments:
            inside = [
                name
                for name, section in self.sections.items()
                if section.size and offset <= section.offset <= offset + file_size - section.size
                if section.type != NO_BITS
            ]
            described.append(
                (kind, flags, address, alignment, offset % 8, size - file_size, inside)
            )
        return described

    def attributes(self):
        found = []
        for section in self.headers:
            data = self.contents(section) if section.type == ATTRIBUTES else b""
            while data:
                form, key, value = struct.unpack_from("<BBH", data)
                length = value if form == 4 else 0
                words = list(struct.unpack_from(f"<{length // 4}I", data, 4)) or [value]
                if key in NAMES_A_SYMBOL:
                    words[0] = self.symbol_list[words[0]][0]
                found.append((key, form, words))
                data = data[4 + length :]
        return found

    def offsets_of(self, *opcodes):
        words = struct.iter_unpack("<H14x", self.contents(self.text))
        return [16 * i for i, (low,) in enumerate(words) if low & 0x1FF in opcodes]

    def plain_attributes(self, test):
        """The attributes, less what follows from the code or the toolkit, which is checked here."""
        listed = {key: words for key, _, words in self.attributes()}
        test.assertEqual(listed[EXITS], self.offsets_of(EXIT_OPCODE))
        test.assertEqual(listed[REGISTERS][1], self.text.info >> 24)
        test.assertEqual(listed[TOOLKIT], [self.toolkit])
        test.assertEqual(len(listed.get(COLLECTIVES, [])), len(listed.get(COLLECTIVE_MASKS, [])))
        return [
            (key, form, None if key in FOLLOWS_THE_CODE or key == TOOLKIT else words)
            for key, form, words in self.attributes()
            if key not in PRESENT_WITH_SOME_CODE and "$" not in str(words[0])
        ]


class Containers(unittest.TestCase):
    maxDiff = None
    cubins: list[Path]

    @classmethod
    def setUpClass(cls):
        folder = tempfile.TemporaryDirectory()
        cls.addClassCleanup(folder.cleanup)
        run("build/bin/sm86train", "emit", "--all", folder.name)
        cls.cubins = sorted(Path(folder.name).glob("*.cubin"))
        assert len(cls.cubins) > 100

    def compare(self, ours, theirs):
        self.assertEqual(ours.toolkit, 118)
        self.assertEqual(ours.header(), theirs.header())
        self.assertEqual(ours.section_list(), theirs.section_list())
        self.assertEqual(ours.symbols(), theirs.symbols())
        self.assertEqual(ours.segments(), theirs.segments())
        self.assertEqual(ours.plain_attributes(self), theirs.plain_attributes(self))
        listed = {key: words for key, _, words in ours.attributes()}
        self.assertFalse(ONLY_IN_THEIR_CODE & listed.keys())
        self.assertEqual((listed[FRAME_SIZE][1], listed[STACK_SIZE][1]), (0, 0))
        self.assertEqual(listed.get(COLLECTIVES, []), ours.offsets_of(SHFL_OPCODE, VOTE_OPCODE))

    def test_containers_are_as_ptxas_writes_them(self):
        ptxas = require_tool("cuda12", "ptxas")

        def assemble(path):
            run(ptxas, "-arch=sm_86", path.with_suffix(".ptx"), "-o", path.with_suffix(".twin"))
            return path

        with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
            for path in pool.map(assemble, self.cubins[::ONE_IN]):
                with self.subTest(path.stem):
                    self.compare(Cubin(path), Cubin(path.with_suffix(".twin")))

    def test_cuobjdump_reports_what_the_manifest_says(self):
        cuobjdump = require_tool("cuda", "cuobjdump")
        for path in self.cubins:
            lines = re.findall(r"(?m)^(\w+): (\d+)$", path.with_suffix(".yaml").read_text())
            manifest = {key: int(n) for key, n in lines}
            static_shared = manifest["shared_bytes"] - manifest["dynamic_shared_bytes"]
            report = run(cuobjdump, "--dump-resource-usage", path)
            usage = {key: int(n) for key, n in re.findall(r"([A-Z]+(?:\[0\])?):(\d+)", report)}
            with self.subTest(path.stem):
                self.assertIn(f"Function {path.stem.replace('-', '_')}:", report)
                self.assertEqual(usage["REG"], manifest["registers"])
                self.assertEqual(usage["SHARED"], static_shared)
                self.assertEqual((usage["STACK"], usage["LOCAL"], usage["GLOBAL"]), (0, 0, 0))


if __name__ == "__main__":
    unittest.main()
