"""Each way in trains a model, after the checkout that it was installed from is gone."""

import re
import sys
import tempfile
import unittest
from pathlib import Path

sys.dont_write_bytecode = True
from outside import copy_checkout, last_number, require, run

CMAKE_LISTS = """cmake_minimum_required(VERSION 3.16)
project(user CXX)
find_package(sm86train 1.0 REQUIRED)
add_executable(shared fit_mlp.cpp)
target_link_libraries(shared sm86train::sm86train)
add_executable(static fit_mlp.cpp)
target_link_libraries(static sm86train::lm_static)
"""

LOADS_QUIETLY = """import ctypes, os, sys
ctypes.CDLL(sys.argv[1])
maps = open("/proc/self/maps").read()
print(len(os.listdir("/proc/self/task")), "libcuda" in maps, "libsm86emu" in maps)
"""


class Installed(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        require("cargo", "cmake", "git", "man", "pkg-config")
        cls.home = Path(cls.enterClassContext(tempfile.TemporaryDirectory()))
        cls.prefix = cls.home / "prefix"
        checkout = cls.home / "checkout"
        copy_checkout(checkout)
        commit = "git -c user.name=t -c user.email=t@t commit -qm t"
        run(f"git init -q && git add -A && {commit}", checkout)
        run(f"make -s install dist PREFIX={cls.prefix}", checkout)
        stage = "make -s {} PREFIX=/usr DESTDIR='../a stage' >&2; find '../a stage' ! -type d"
        cls.staged = run(stage.format("install"), checkout)
        cls.staged_flags = (cls.home / "a stage/usr/lib/pkgconfig/sm86train.pc").read_text()
        cls.left_behind = run(stage.format("uninstall"), checkout)

        run(f"for name in wheel git; do {sys.executable} -m venv $name; done", cls.home)
        run("make -s wheel PYTHON=../wheel/bin/python", checkout)
        run("wheel/bin/pip install -q checkout/build/wheel/*.whl", cls.home)
        cls.wheel = next((checkout / "build/wheel").iterdir()).name
        run(f"git/bin/pip install -q git+file://{checkout}", cls.home, CFLAGS="-O0")

        run("tar xf checkout/build/sm86train-*.tar.gz && rm -rf checkout", cls.home)
        run("cp -r sm86train-*/{examples/*,LICENSE,bindings/rust} . && rm -r sm86train-*", cls.home)

    def run_here(self, command):
        return run(command, self.home, PKG_CONFIG_PATH=self.prefix / "lib/pkgconfig")

    def test_c_through_pkg_config(self):
        flags = "$(pkg-config --cflags --libs sm86train-lm)"
        self.run_here(f"cc -std=c11 -Wall -Werror train_qwen2_tiny.c {flags} -o tiny")
        self.assertNotIn("FAIL", self.run_here("./tiny --gate --device emu"))
        self.assertLess(last_number(self.run_here("./tiny LICENSE --steps 60")), 3.5)

    def test_c_with_the_archives(self):
        flags = self.run_here("pkg-config --static --cflags --libs sm86train-lm").strip()
        flags = re.sub(r"-l(sm86\S+)", r"-l:lib\1.a", flags)
        (self.home / "clash.c").write_text("int sha256_of, memory_free;\n")
        self.run_here(f"cc train_qwen2_tiny.c clash.c {flags} -o whole")
        self.assertNotIn("sm86", self.run_here("readelf -d whole | grep NEEDED"))
        self.assertIn("PASS", self.run_here("./whole --gate --device cpu"))

    def test_one_op_on_the_callers_buffers_and_stream(self):
        self.run_here("cc one_op.c $(pkg-config --cflags --libs sm86train) -ldl -o one_op")
        for device in ("cpu", "emu"):
            wanted = f"device: {device}\n1.000 -2.000 3.000 -4.000\n0.000 0.000 6.000 0.000\n"
            self.assertEqual(self.run_here(f"./one_op {device}"), wanted)

    def test_cpp_through_cmake(self):
        (self.home / "CMakeLists.txt").write_text(CMAKE_LISTS)
        self.run_here(f"cmake -B cmake -DCMAKE_PREFIX_PATH={self.prefix} && cmake --build cmake")
        for kind in ("shared", "static"):
            self.assertLess(last_number(self.run_here(f"cmake/{kind}")), 0.01)

    def test_python_from_the_wheel_and_from_a_git_url(self):
        self.assertRegex(self.wheel, r"^sm86train-[\d.]+-py3-none-linux_\w+\.whl$")
        for source, device in (("wheel", "emu"), ("git", "cpu")):
            output = self.run_here(f"{source}/bin/python fit_sine.py {device}")
            self.assertLess(last_number(output), 0.05)
            self.assertIn("rms_norm", self.run_here(f"{source}/bin/sm86train ops"))
        package = next(self.home.glob("wheel/lib/*/site-packages/sm86train"))
        self.assertTrue((package / "py.typed").exists())
        outside = self.run_here(f"ldd {package}/bin/sm86train | grep '=> ' | grep -v {package}")
        self.assertLessEqual(set(re.findall(r"(\w+)\.so\S* =>", outside)), {"libc", "libm"})

    def test_rust(self):
        self.run_here("cd rust && cargo test --offline -q")
        for features in ("", "--features static"):
            example = f"cd rust && cargo run --offline -q --example spirals {features} cpu"
            self.assertIn("256 of 256 right", self.run_here(example))

    def test_the_core_is_small_and_loads_quietly(self):
        library = self.prefix / "lib/libsm86train.so"
        self.run_here(f"strip -o stripped.so {library}")
        self.assertLess((self.home / "stripped.so").stat().st_size, 2_000_000)
        loaded = self.run_here(f"{sys.executable} -c '{LOADS_QUIETLY}' {library}")
        self.assertEqual(loaded, "1 False False\n")

    def test_the_program_has_a_manual_with_every_option(self):
        program = self.prefix / "bin/sm86train"
        manual = self.run_here(f"MANWIDTH=200 man -E ascii -M {self.prefix}/share/man sm86train")
        commands = re.findall(
            r"^  ([a-z]+(?: [a-z]+)?)  ", self.run_here(f"{program} --help"), re.M
        )
        self.assertIn("bench step", commands)
        for command in commands:
            self.assertIn(f"sm86train {command}", manual)
            for line in self.run_here(f"{program} {command} --help").splitlines()[1:]:
                self.assertIn(" ".join(line.split()), " ".join(manual.split()))

    def test_the_reference_has_every_function(self):
        reference = (self.prefix / "share/doc/sm86train/api.md").read_text()
        exported = self.run_here(f"nm -D --defined-only {self.prefix}/lib/libsm86train*.so")
        names = re.findall(r" T (\w+)", exported)
        self.assertLessEqual({"sm86t_call", "sm86t_lm_train"}, set(names))
        for name in names:
            self.assertIn(name + "(", reference)

    def test_destdir_and_uninstall(self):
        self.assertIn("usr/lib/libsm86train.so.1\n", self.staged)
        self.assertNotRegex(self.staged_flags, "stage|rpath")
        self.assertEqual(self.left_behind, "")


if __name__ == "__main__":
    unittest.main()
