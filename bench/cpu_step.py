"""Times whole f32 training steps on the CPU device and in eager PyTorch, turn and turn about.

A step is forward, backward, clipping and AdamW. Each figure is the median of the rounds, and each
round gives its median step.
"""

import statistics
import time

import torch
import transformers
from workloads import Shape, command_line, output_of, peak_flops

WARM_UP_STEPS = 2
LEAST_TIMED_STEPS = 3
TIMED_SECONDS = 3.0


class Peer:
    """transformers' Qwen2, with fused AdamW and clipping."""

    def __init__(self, shape: Shape) -> None:
        config = transformers.AutoConfig.for_model(
            "qwen2",
            vocab_size=shape.vocabulary,
            hidden_size=shape.width,
            num_hidden_layers=shape.layers,
            num_attention_heads=shape.heads,
            num_key_value_heads=shape.key_heads,
            intermediate_size=shape.ffn,
            max_position_embeddings=shape.context,
            tie_word_embeddings=True,
            use_cache=False,
            attn_implementation="sdpa",
        )
        self.shape = shape
        self.model = transformers.Qwen2ForCausalLM(config)
        self.parameters = list(self.model.parameters())
        self.optimizer = torch.optim.AdamW(
            self.parameters, lr=1e-4, betas=(0.9, 0.99), weight_decay=0.1, fused=True
        )

    def time_step(self) -> float:
        text = torch.randint(self.shape.vocabulary, (self.shape.tokens + 1,))
        start = time.perf_counter()
        logits = self.model(input_ids=text[:-1].view(self.shape.batch, -1)).logits
        loss = torch.nn.functional.cross_entropy(logits.flatten(0, 1), text[1:])
        torch.autograd.backward(loss)
        torch.nn.utils.clip_grad_norm_(self.parameters, 1.0, foreach=True)
        self.optimizer.step()
        self.optimizer.zero_grad()
        loss.item()
        return time.perf_counter() - start

    def tokens_per_second(self) -> float:
        for _ in range(WARM_UP_STEPS):
            self.time_step()
        seconds: list[float] = []
        while len(seconds) < LEAST_TIMED_STEPS or sum(seconds) < TIMED_SECONDS:
            seconds.append(self.time_step())
        return self.shape.tokens / statistics.median(seconds)


def run_ours(shape: Shape, threads: int) -> tuple[str, float]:
    """Gives the line that describes the device, and the tokens per second."""
    options = ("--device", "cpu", "--threads", threads)
    lines = output_of("build/bin/sm86train", "bench", "step", shape.name, *options)
    return lines[0], float(lines[-1])


def compare(shape: Shape, threads: int, rounds: int) -> str:
    """Prints the shape's row, and gives the description of the device."""
    peer = Peer(shape)
    device, peak = "", 0.0
    ours: list[float] = []
    theirs: list[float] = []
    for _ in range(rounds):
        theirs.append(peer.tokens_per_second())
        device, speed = run_ours(shape, threads)
        ours.append(speed)
        peak = max(peak, peak_flops(threads))
    our_speed, their_speed = statistics.median(ours), statistics.median(theirs)
    ratios = [a / b for a, b in zip(ours, theirs, strict=True)]
    print(
        f"{shape.name:6} {our_speed:10.0f} {their_speed:10.0f} {our_speed / their_speed:7.2f}"
        f" {min(ratios):6.2f} to {max(ratios):4.2f} {peak / 1e9:13.1f}"
        f" {our_speed * shape.flops_per_token / peak:10.0%}",
        flush=True,
    )
    return device


def main() -> None:
    options = command_line(__doc__).parse_args()
    torch.set_num_threads(options.threads)
    torch.manual_seed(0)
    print("              tokens/s")
    print("shape        ours    PyTorch   ratio    its range   peak GFLOP/s  our share")
    devices = [compare(shape, options.threads, options.rounds) for shape in options.shapes]
    blas = "MKL" if "BLAS_INFO=mkl" in torch.__config__.show() else "a BLAS other than MKL"
    print(devices[0])
    print(f"peer: eager PyTorch {torch.__version__} on {blas}")


if __name__ == "__main__":
    main()
