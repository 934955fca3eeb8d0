"""Times whole f32 training steps in this build of PyTorch, and prints the tokens per second.

cpu.py runs it. A step is forward, backward, clipping and AdamW, and the figure is the median step.
"""

import statistics
import time

import torch
import transformers
from workloads import Shape, command_line

WARM_UP_STEPS = 2
LEAST_TIMED_STEPS = 3
TIMED_SECONDS = 2.0


class Peer:
    """transformers' Qwen2, with fused AdamW and clipping."""

    def __init__(self, shape: Shape, is_compiled: bool) -> None:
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
        self.loss = torch.compile(self.eager_loss) if is_compiled else self.eager_loss

    def eager_loss(self, text: torch.Tensor) -> torch.Tensor:
        logits = self.model(input_ids=text[:-1].view(self.shape.batch, -1)).logits
        return torch.nn.functional.cross_entropy(logits.flatten(0, 1), text[1:])

    def time_step(self) -> float:
        text = torch.randint(self.shape.vocabulary, (self.shape.tokens + 1,))
        start = time.perf_counter()
        loss = self.loss(text)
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


if __name__ == "__main__":
    parser = command_line(__doc__)
    parser.add_argument("--compile", action="store_true", help="use torch.compile")
    options = parser.parse_args()
    torch.set_num_threads(options.threads)
    torch.manual_seed(0)
    for shape in options.shapes:
        print(Peer(shape, options.compile).tokens_per_second())
