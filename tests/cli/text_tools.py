"""Our tokenizer and data through ctypes, mixed text, and tokenizers to compare them with."""

import ctypes
import json
import random
import subprocess
import time
import unicodedata
from pathlib import Path

from trainer import TOOLS, TOP, require

NO_LABEL = -100
QWEN_PATTERN = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n]*"
    r"|\s*[\r\n]+|\s+(?!\S)|\s+"
)
LLAMA_PATTERN = QWEN_PATTERN.replace(r"|\p{N}|", r"|\p{N}{1,3}|")
BEGIN, END = "<|begin_of_text|>", "<|endoftext|>"
MARKERS = ["<|im_start|>", "<|im_end|>", "<|start_header_id|>", "<|end_header_id|>", "<|eot_id|>"]

library = ctypes.CDLL(str(TOP / "lib/libsm86train-lm.so"))
library.sm86t_last_error.restype = ctypes.c_char_p


def check(status: int) -> None:
    if status:
        raise ValueError(library.sm86t_last_error().decode(errors="replace"))


class DataOptions(ctypes.Structure):
    _fields_ = (
        ("size", ctypes.c_uint32),
        ("path_count", ctypes.c_uint32),
        ("paths", ctypes.POINTER(ctypes.c_char_p)),
        ("tokenizer", ctypes.c_void_p),
        ("context", ctypes.c_int64),
        ("seed", ctypes.c_uint64),
        ("validation_share", ctypes.c_double),
        ("scratch_folder", ctypes.c_char_p),
        ("time", ctypes.c_int64),
    )


class Ours:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.handle = ctypes.c_void_p()
        check(library.sm86t_lm_tokenizer_load(ctypes.byref(self.handle), bytes(folder)))

    def __del__(self) -> None:
        library.sm86t_lm_tokenizer_free(self.handle)

    def _ids(self, function: "ctypes._FuncPointer", room: int, *arguments: object) -> list[int]:
        ids, count = (ctypes.c_int32 * room)(), ctypes.c_uint64()
        check(function(self.handle, *arguments, ids, ctypes.c_uint64(room), ctypes.byref(count)))
        return memoryview(ids).cast("B").cast("i")[: count.value].tolist()

    def encode(self, text: str) -> list[int]:
        data = text.encode()
        return self._ids(
            library.sm86t_lm_tokenizer_encode, 3 * len(data), data, ctypes.c_uint64(len(data))
        )

    def decode(self, ids: list[int]) -> str:
        text, size, pieces = ctypes.c_void_p(), ctypes.c_uint64(), []
        for token in ids:
            check(
                library.sm86t_lm_tokenizer_decode(
                    self.handle, token, ctypes.byref(text), ctypes.byref(size)
                )
            )
            pieces.append(ctypes.string_at(text, size.value))
        return b"".join(pieces).decode(errors="replace")

    def prompt(self, messages: list[dict]) -> list[int]:
        roles, contents = (
            (ctypes.c_char_p * len(messages))(*(message[key].encode() for message in messages))
            for key in ("role", "content")
        )
        return self._ids(
            library.sm86t_lm_tokenizer_encode_chat, 1 << 14, roles, contents, len(messages)
        )

    def example(self, record: dict, context: int = 4096) -> tuple[list[int], list[int]]:
        """A record's tokens up to the last that is learned, and those that are learned."""
        path = self.folder / "record.jsonl"
        path.write_text(json.dumps(record))
        paths = (ctypes.c_char_p * 1)(bytes(path))
        options = DataOptions(ctypes.sizeof(DataOptions), 1, paths, self.handle, context)
        options.time = int(time.time())
        data = ctypes.c_void_p()
        check(library.sm86t_lm_data_open(ctypes.byref(data), ctypes.byref(options)))
        ids, labels, positions = ((ctypes.c_int32 * context)() for _ in range(3))
        first, count = ctypes.c_int64(0), ctypes.c_int64(1)
        check(library.sm86t_lm_data_rows(data, 0, first, count, ids, labels, positions, None))
        library.sm86t_lm_data_free(data)
        last = max(positions)
        return [*ids[: last + 1], labels[last]], [label for label in labels if label != NO_LABEL]


def mixed_text(size: int, seed: int = 0) -> str:
    """Prose and code, among CJK, emoji, accents in both normal forms, digits and white space."""
    draw = random.Random(seed)
    sources = [TOP / "LICENSE", *sorted((TOP / "src/lm").rglob("*.c"))]
    lines = [line for path in sources for line in path.read_text().splitlines(keepends=True)]

    def run_of(first: int, last: int, most: int) -> str:
        return "".join(chr(draw.randint(first, last)) for _ in range(draw.randint(1, most)))

    def accented() -> str:
        words = run_of(0x61, 0x7A, 4) + run_of(0xC0, 0x17F, 3) + run_of(0x1E00, 0x1EF9, 2)
        return unicodedata.normalize(draw.choice(["NFC", "NFD"]), words + run_of(0xAC00, 0xD7A3, 2))

    spaces = " \t\n\r\x0b\x0c\x1c\x85\xa0\u180e\u2003\u200b\u2028\u3000"
    makers = [
        *[lambda: draw.choice(lines)] * 3,
        lambda: run_of(0x4E00, 0x4FFF, 12) + draw.choice("。、") + run_of(0x3041, 0x30FA, 6),
        lambda: run_of(0x1F600, 0x1F64F, 3) + draw.choice(["", "\u200d\u2640\ufe0f", "\U0001f3fd"]),
        accented,
        lambda: run_of(0x61, 0x7A, 2) + run_of(0x300, 0x34E, 3),
        lambda: run_of(0x410, 0x44F, 8) + " " + run_of(0x621, 0x669, 6) + run_of(0x901, 0x96F, 6),
        lambda: run_of(0x30, 0x39, 12) + draw.choice([".", ",", " ", "²", "½", "\u2167", "\uff17"]),
        lambda: " " * draw.randint(1, 40),
        lambda: "".join(draw.choices(spaces, k=draw.randint(1, 4))),
        lambda: draw.choice(["He'LL", "it's", "I'M", "we'Re", "'\u017f", END, *MARKERS, "<think>"]),
        lambda: run_of(0, 0xFF, 4),
    ]
    pieces, total = [], 0
    while total < size:
        pieces.append(draw.choice(makers)())
        total += len(pieces[-1].encode())
    return "".join(pieces)


def published(name: str, *files: str) -> Path:
    """The folder of a model from the Hugging Face hub, with at least these files."""
    import huggingface_hub

    try:
        paths = [huggingface_hub.hf_hub_download(name, file) for file in files]
    except OSError:
        require(False, f"the model {name}, from the hub,")
    return Path(paths[0]).parent


def llama_chat(file: Path, question: str) -> bytes:
    """What llama-cli prints for one turn, given only the file."""
    program = TOOLS / "llama/bin/llama-cli"
    require(program.exists(), "llama.cpp")
    limits = ("-t", "1", "-c", "256", "-n", "99", "--temp", "0", "--single-turn")
    command = [program, "-m", file, "-p", question, *limits]
    return subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, check=True).stdout


def write_tokenizer(
    folder: Path, style: str, template: str | None = None, size: int = 2000
) -> Path:
    """A vocabulary trained on mixed text, in the pipeline of "qwen" or of "llama"."""
    from tokenizers import Regex, Tokenizer, decoders, models, normalizers, processors, trainers
    from tokenizers import pre_tokenizers as steps

    tokenizer = Tokenizer(models.BPE(ignore_merges=style == "llama"))
    split = steps.Split(Regex(LLAMA_PATTERN if style == "llama" else QWEN_PATTERN), "isolated")
    tokenizer.pre_tokenizer = steps.Sequence([split, steps.ByteLevel(False, use_regex=False)])
    tokenizer.decoder = decoders.ByteLevel()
    if style == "qwen":
        tokenizer.normalizer = normalizers.NFC()
    trainer = trainers.BpeTrainer(
        vocab_size=size, initial_alphabet=steps.ByteLevel.alphabet(), show_progress=False
    )
    tokenizer.train_from_iterator([mixed_text(100_000, seed=1)], trainer)
    tokenizer.add_special_tokens([BEGIN, END, *MARKERS])
    tokenizer.add_tokens(["<think>", "</think>"])
    if style == "llama":
        begin = [(BEGIN, tokenizer.token_to_id(BEGIN))]
        tokenizer.post_processor = processors.TemplateProcessing(f"{BEGIN} $A", None, begin)
    document = json.loads(tokenizer.to_str())
    if style == "llama":  # so that some words are tokens that merging does not reach
        del document["model"]["merges"][-size // 10 :]
    folder.mkdir(exist_ok=True)
    (folder / "tokenizer.json").write_text(json.dumps(document))
    settings = {"bos_token": BEGIN, "eos_token": END, "chat_template": template}
    (folder / "tokenizer_config.json").write_text(json.dumps(settings))
    return folder
