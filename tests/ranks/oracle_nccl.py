"""Ranks on `emu` against a strict stand-in for NCCL, and our declarations against the real one."""

import os
import re
import shutil
import sys
import unittest

sys.dont_write_bytecode = True
from launcher import ROOT, TOOLS, Runs, require

NVCC = shutil.which("nvcc", path=f"{TOOLS}/cuda/bin:{os.environ['PATH']}:/usr/local/cuda/bin")
COMPILE = [NVCC, f"-I{TOOLS}/nccl/include"]
TABLES = (ROOT / "src/lm/ranks/nccl_api.h").read_text()
SHORT = "device=emu steps=4 eval_rows=3"
# A driver that gives each rank another card as its number 0, as Slurm's confinement does.
CONFINED = """#include <stdlib.h>
#include <string.h>
int cuDeviceGetUuid_v2(char *uuid, int device)
{
    memset(uuid, atoi(getenv("OMPI_COMM_WORLD_RANK")) + device, 16);
    return 0;
}
"""


def setUpModule():
    require(NVCC, "nvcc")
    require((TOOLS / "nccl/include/nccl.h").exists(), "nccl.h")


class StandIn(Runs):
    @classmethod
    def setUpClass(cls):
        super().setUpClass()
        cls.stand_in = cls.folder / "libnccl.so.2"
        options = f"-x c -O2 -shared --cudart none -Xcompiler -fPIC,-Wall,-Werror -o {cls.stand_in}"
        linking = [f"-L{ROOT}/lib", "-lsm86emu", "-Xlinker", f"-rpath,{ROOT}/lib"]
        source = [f"-I{ROOT}/include", str(ROOT / "tests/ranks/nccl_stand_in.cu")]
        cls.run_words([*COMPILE, *options.split(), *source, *linking])
        cls.train(1, f"{SHORT} out=alone")

    def train_two(self, words, mode="", status=0):
        variables = {"SM86TRAIN_NCCL": self.stand_in, "STAND_IN_MODE": mode, "SM86EMU_THREADS": 1}
        output = self.train(2, f"{SHORT} {words}", status, **variables)
        self.assertNotIn("rule is broken", output)
        return output

    def test_two_ranks_follow_one(self):
        for out, words in [("whole", ""), ("sharded", "shard=true micro_batch=2")]:
            output = self.train_two(f"out={out} {words}")
            self.assertIn("summing gradients with NCCL 2.", output)
            self.assertIn("all 2 end with the same weights", output)
            self.assert_follows(out, "alone")

    def test_sharded_bf16_has_the_bits_that_it_has_without_nccl(self):
        words = "dtype=bf16 shard=true steps=2"
        self.train_two(f"{words} out=by-nccl")
        self.assertIn("MPI through the host", self.train(2, f"{SHORT} {words} out=by-host"))
        self.assert_same_bits("by-nccl", "by-host")

    def test_each_rank_takes_a_card_of_its_own(self):
        # The emulator poses as a driver with two cards, and NCCL is found by its own name.
        (self.folder / "libcuda.so.1").symlink_to(ROOT / "lib/libsm86emu.so.1")
        host = {"LD_LIBRARY_PATH": self.folder, "SM86EMU_DEVICES": 2, "SM86TRAIN_MATMUL": "own"}
        words = "steps=1 validation=0 out=cards device="
        self.assertIn("has 3 ranks but 2 GPUs", self.train(3, f"{words}auto", 1, **host))
        self.assertIn("it has cuda:1, as rank 0 does", self.train(2, f"{words}cuda:1", 1, **host))
        output = self.train(2, f"{words}auto", STAND_IN_MODE="cards", **host)
        self.assertIn("summing gradients with NCCL 2.", output)

    def test_cards_are_told_apart_by_more_than_their_numbers(self):
        (self.folder / "shared").mkdir()
        (self.folder / "shared/libcuda.so.1").symlink_to(ROOT / "lib/libsm86emu.so.1")
        (self.folder / "confined").mkdir()
        (self.folder / "confined.c").write_text(CONFINED)
        linking = f"-Wl,--no-as-needed,-rpath,{ROOT}/lib -L{ROOT}/lib -lsm86emu"
        self.run_words(f"cc -shared -fPIC confined.c {linking} -o confined/libcuda.so.1".split())
        words = "steps=1 validation=0 out=confined-cards device=auto"
        host = {"CUDA_VISIBLE_DEVICES": 0, "SM86TRAIN_NCCL": self.stand_in}
        host["SM86TRAIN_MATMUL"] = "own"
        output = self.train(2, words, 1, LD_LIBRARY_PATH=self.folder / "shared", **host)
        self.assertIn("it has cuda:0, as rank 0 does", output)
        output = self.train(2, words, LD_LIBRARY_PATH=self.folder / "confined", **host)
        self.assertIn("all 2 end with the same weights", output)

    def test_buckets_are_summed_while_the_backward_pass_goes_on(self):
        output = self.train_two("out=counted steps=1", mode="launches")
        launches = [int(count) for count in re.findall(r"ncclAllReduce after (\d+)", output)]
        self.assertGreaterEqual(len(set(launches)), 6, output)

    def test_failures_end_the_job(self):
        self.assertIn("the peer was lost", self.train_two("out=lost", mode="lost", status=1))
        output = self.train_two("out=refused", mode="init", status=1)
        self.assertIn("rank 1: ncclCommInitRank failed", output)

    def test_a_named_library_must_be_there(self):
        output = self.train(2, f"{SHORT} out=none", 1, SM86TRAIN_NCCL=self.folder / "absent.so")
        self.assertIn("SM86TRAIN_NCCL: ", output)


class Declarations(Runs):
    def passes_with(self, old, new):
        return self.compiles_with("nccl_api.h", old, new, COMPILE)

    def test_they_agree_with_the_headers_and_a_wrong_one_would_not(self):
        self.assertTrue(self.passes_with("", ""))
        self.assertFalse(self.passes_with("ncclUniqueId id", "ncclUniqueId *id"))
        self.assertFalse(self.passes_with("ncclInt64, 4", "ncclInt64, 5"))
        self.assertFalse(self.passes_with("internal[128]", "internal[64]"))
        self.assertFalse(self.passes_with("cuEventDestroy_v2", "cuEventDestroy"))

    def test_the_real_library_has_each_function(self):
        exported = self.run_words(["nm", "-D", "--defined-only", f"{TOOLS}/nccl/lib/libnccl.so.2"])
        names = set(re.findall(r", (nccl\w+), \(", TABLES))
        self.assertGreaterEqual(len(names), 10)
        self.assertLessEqual(names, set(exported.split()))


if __name__ == "__main__":
    unittest.main(verbosity=2)
