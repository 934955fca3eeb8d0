"""Times our tokenizer beside `tokenizers`, on one thread and a megabyte of mixed text.

Both give a Python list of ids, and the lists must be equal. `tokenizers` is timed on the whole text
and on a batch of its lines, without offsets, and the faster counts. Each figure is the best round.
"""

import argparse
import os
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

os.environ["TOKENIZERS_PARALLELISM"] = "false"
sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests/cli"))

from text_tools import Ours, mixed_text, published, write_tokenizer
from tokenizers import Tokenizer


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def compare(name: str, folder: Path, text: str, rounds: int) -> None:
    ours, theirs = Ours(folder), Tokenizer.from_file(str(folder / "tokenizer.json"))

    def their_ids(texts: list[str]) -> list[list[int]]:
        return [each.ids for each in theirs.encode_batch_fast(texts, add_special_tokens=False)]

    if ours.encode(text) != their_ids([text])[0]:
        sys.exit(f"{name}: the ids differ")
    lines = text.splitlines(keepends=True)
    works = [lambda: ours.encode(text), lambda: their_ids([text]), lambda: their_ids(lines)]
    times = [[seconds(work) for work in works] for _ in range(rounds)]
    our_best, their_best = min(each[0] for each in times), min(min(each[1:]) for each in times)
    megabytes = len(text.encode()) / 1e6
    print(
        f"{name:18} ours {megabytes / our_best:5.1f} MB/s, tokenizers "
        f"{megabytes / their_best:4.1f} MB/s: {their_best / our_best:.1f} times as fast"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    rounds = parser.parse_args().rounds
    text = mixed_text(1 << 20)
    with tempfile.TemporaryDirectory() as scratch:
        folders = {
            "SmolLM2": published("HuggingFaceTB/SmolLM2-135M-Instruct", "tokenizer.json"),
            "GPT-2": published("openai-community/gpt2", "tokenizer.json"),
            "Qwen's pipeline": write_tokenizer(Path(scratch, "qwen"), "qwen"),
            "Llama 3's pipeline": write_tokenizer(Path(scratch, "llama"), "llama"),
        }
        for name, folder in folders.items():
            compare(name, folder, text, rounds)


if __name__ == "__main__":
    main()
