"""Ranks on the CPU, with the real Open MPI: they follow one process, resume, and fail clearly."""

import json
import os
import signal
import subprocess
import sys
import time
import unittest
from contextlib import contextmanager
from pathlib import Path

sys.dont_write_bytecode = True
from launcher import AT_ONCE, MPIRUN, PATIENCE, PROGRAM, ROOT, Runs, rank_words

# Its steps are the same however many it has, so it can be left running.
ENDLESS = "schedule=constant warmup=0 eval_every=0 lr=1e-4 save_every=5"


class Following(Runs):
    @classmethod
    def setUpClass(cls):
        super().setUpClass()
        cls.train(1, "out=alone trace=trace")

    def test_the_ranks_count_unequal_tokens_and_the_gradients_are_clipped(self):
        rows = map(json.loads, (self.folder / "trace/rows.jsonl").read_text().splitlines())
        counted = [sum(label >= 0 for label in row["labels"]) for row in rows]
        means = [
            (sum(counted[at : at + 2]) / 2, sum(counted[at + 2 : at + 5]) / 3)
            for at in range(0, len(counted), 5)
        ]
        self.assertTrue(any(first > 2 * second for first, second in means))
        self.assertTrue(all(entry["grad_norm"] > 0.5 for entry in self.log("alone")[1:]))

    def test_two_and_three_ranks_follow_one(self):
        for ranks, words in [(2, ""), (3, ""), (2, "shard=true micro_batch=2"), (3, "shard=true")]:
            out = f"{ranks}{words.replace(' ', ',').replace('=', '-')}"
            with self.subTest(out):
                output = self.train(ranks, f"out={out} {words}")
                self.assert_follows(out, "alone")
                self.assertIn(f"all {ranks} end with the same weights", output)
                self.assertEqual(output.count("step 20/20"), 1)
                self.assertEqual(output.count("model: "), 1)
                self.assertNotIn("\033", output)

    def test_python_joins_the_ranks(self):
        code = "import sm86train; sm86train.lm.train('run.yaml', join_ranks=True, out='python')"
        command = [*MPIRUN, *AT_ONCE, "-n", "2", sys.executable, "-B", "-c", code]
        self.run_words(command, PYTHONPATH=ROOT / "bindings/python")
        self.train(2, "out=program")
        self.assert_same_bits("python", "program")

    def test_an_adapter_with_a_rank_that_has_no_rows(self):
        words = "model=alone from_scratch=false lora_rank=4 batch=2 shard=true"
        self.train(1, f"out=adapter-alone {words}")
        self.train(3, f"out=adapter {words}")
        self.assert_follows("adapter", "adapter-alone")

    def test_a_checkpoint_of_n_ranks_resumes_on_m(self):
        run = "schedule=constant warmup=0 eval_every=5"
        self.train(1, f"{run} out=unbroken")
        for ranks, words in [(3, "steps=5 shard=true"), (2, "steps=10 shard=true"), (1, "")]:
            self.train(ranks, f"{run} out=passed-on {words}")
        self.assert_follows("passed-on", "unbroken")

    def test_sharded_bf16_resumes_with_the_same_bits(self):
        run = "schedule=constant warmup=0 dtype=bf16 shard=true"
        self.train(2, f"{run} out=whole")
        self.train(2, f"{run} out=halves steps=9")
        self.train(2, f"{run} out=halves")
        self.assert_same_bits("halves", "whole")

    def test_all_skip_steps_that_are_not_finite(self):
        words = "out=blown lr=10 weight_decay=10 schedule=constant warmup=0 steps=100 shard=true"
        output = self.train(2, words, status=1)
        self.assertEqual(output.count("10 gradients in a row were not finite"), 1)

    def test_ranks_share_the_cores(self):
        # A lone rank shows that mpirun's binding is undone, even on a host with two cores.
        outputs = [
            self.run_words([*launcher, PROGRAM, "train", "run.yaml", "out=dry", "--dry-run"])
            for launcher in ([], [*MPIRUN, "-n", "1"], [*MPIRUN, "-n", "2"])
        ]
        alone, one, two = (int(text.split(" thread")[0].split()[-1]) for text in outputs)
        self.assertEqual((one, two), (alone, max(1, alone // 2)))


class Refusing(Runs):
    def refused(self, first, second, message, **variables):
        """Every rank fails, one says why, and no step is taken."""
        command = [*rank_words(1, f"out=out {first}"), ":"]
        for name, value in variables.items():
            command += ["-x", f"{name}={value}"]
        command += rank_words(1, f"out=out {second}")
        output = self.run_words(MPIRUN + AT_ONCE + command, status=1)
        self.assertEqual(output.count("sm86train: "), 1, output)
        self.assertIn(message, output)
        self.assertFalse((self.folder / "out/log.jsonl").exists())

    def test_different_settings(self):
        self.refused("", "lr=0.001", "rank 1: lr is 0.001 here, but 0.003 on rank 0")
        self.refused("save_every=3", "", "rank 1: save_every is not set here, but 3 on rank 0")

    def test_a_mistake_on_one_rank(self):
        self.refused("", "data=absent.txt", "rank 1: cannot")

    def test_data_that_differs_by_a_letter(self):
        text = (self.folder / "data.jsonl").read_text()
        (self.folder / "other.jsonl").write_text(text.replace("abc", "abd", 1))
        self.refused("", "data=other.jsonl", "rank 1: data is")

    def test_different_weights(self):
        self.train(1, "out=first steps=1")
        self.train(1, "out=second steps=2")
        words = "from_scratch=false lora_rank=2 model="
        self.refused(f"{words}first", f"{words}second", "rank 1: the hash of the model's weights")

    def test_different_devices(self):
        self.refused("", "device=emu", 'rank 1: the kind of device is "emu" here')

    def test_no_mpi(self):
        output = self.train(2, "out=out", status=1, SM86TRAIN_MPI=self.folder / "absent.so")
        self.assertIn("2 processes were launched, and need Open MPI", output)
        self.assertFalse((self.folder / "out/log.jsonl").exists())

    def test_nothing_links_mpi_or_nccl(self):
        linked = self.run_words(["ldd", PROGRAM])
        self.assertIn("libsm86train-lm", linked)
        self.assertNotRegex(linked, "libmpi|libnccl")


class Ending(Runs):
    @contextmanager
    def running(self, out, words="", options=AT_ONCE):
        """Gives mpirun and its two ranks' ids, once they have saved a checkpoint."""
        command = MPIRUN + options + rank_words(2, f"{ENDLESS} steps=1e9 out={out} {words}")
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "text": True}
        with subprocess.Popen(command, cwd=self.folder, stderr=subprocess.STDOUT, **pipes) as job:
            try:
                deadline = time.monotonic() + PATIENCE
                while not (self.folder / out / "checkpoint/state.json").exists():
                    self.assertTrue(job.poll() is None and time.monotonic() < deadline)
                    time.sleep(0.01)
                children = Path(f"/proc/{job.pid}/task").glob("*/children")
                yield job, sorted(int(pid) for path in children for pid in path.read_text().split())
            finally:
                job.terminate()

    def ending_of(self, job, seconds):
        output = job.communicate(timeout=seconds)[0]
        self.assertNotEqual(job.returncode, 0)
        return output

    def saved_step(self, out):
        return json.loads((self.folder / out / "checkpoint/state.json").read_text())["step"]

    def test_a_killed_rank_ends_the_job_and_the_run_resumes(self):
        for victim in (0, 1):
            out = f"killed-{victim}"
            with self.running(out, "shard=true", options=[]) as (job, ranks):
                os.kill(ranks[victim], signal.SIGKILL)
                output = self.ending_of(job, seconds=10)
            self.assertIn("another rank has died", output)
            self.assertIn(f"process rank {victim} with PID", output)
            self.assertFalse(any(Path(f"/proc/{pid}/fd/1").exists() for pid in ranks))
        saved = self.saved_step(out)
        words = f"{ENDLESS} shard=true steps={saved + 8}"
        self.assertIn(f"resuming after step {saved}", self.train(2, f"{words} out={out}"))
        self.train(2, f"{words} out=unbroken")
        self.assert_same_bits(out, "unbroken")

    def test_a_frozen_rank_is_given_up_on(self):
        with self.running("frozen", "rank_timeout=4") as (job, ranks):
            os.kill(ranks[1], signal.SIGSTOP)
            output = self.ending_of(job, seconds=15)
        self.assertIn("rank 0: another rank has not answered for 4 seconds", output)

    def test_a_signal_to_one_rank_makes_all_save_and_stop(self):
        with self.running("stopped", "shard=true") as (job, ranks):
            os.kill(ranks[1], signal.SIGUSR1)
            output = self.ending_of(job, seconds=15)
        step = self.log("stopped")[-1]["step"]
        self.assertIn(f"stopped after step {step} of", output)
        self.assertEqual(self.saved_step("stopped"), step)

    def test_a_checkpoint_that_cannot_be_written(self):
        (self.folder / "full/checkpoint/step-20.store").mkdir(parents=True)
        output = self.train(2, "out=full shard=true save_every=15", status=1)
        self.assertEqual(output.count("the checkpoint of step 15 is kept"), 1, output)


class Declarations(Runs):
    def passes_with(self, old, new):
        return self.compiles_with("mpi_api.h", old, new, ["mpicc"])

    def test_they_agree_with_the_header_and_a_wrong_one_would_not(self):
        self.assertTrue(self.passes_with("", ""))
        self.assertFalse(self.passes_with("int to_count", "long to_count"))
        self.assertFalse(self.passes_with("SERIALIZED, 2", "SERIALIZED, 3"))
        self.assertFalse(self.passes_with("ompi_mpi_float", "ompi_mpi_double"))


if __name__ == "__main__":
    unittest.main(verbosity=2)
