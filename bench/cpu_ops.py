"""Times the main ops of a step alone, in f32, on the CPU device and in this build of PyTorch.

cpu.py runs it. A product or attention is one library call in PyTorch; the others are compiled too.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import partial

import torch
import torch._functorch.config
from cpu_device import Case, time_cases
from torch.nn import functional
from workloads import Shape, command_line

Function = Callable[..., torch.Tensor]

ADAMW_ELEMENTS = 1 << 23


def forward_and_backward(
    contract: str,
    inputs: Sequence[torch.Tensor],
    function: Function,
    statistic: torch.Tensor | None = None,
    flops: int = 0,
) -> Iterator[Case]:
    """The backward case reads what the forward case wrote, so they must run in order."""
    forms = [function] if flops else eager_and_compiled(function)
    leaves = [tensor.detach().requires_grad_() for tensor in inputs]
    recorded = [form(*leaves) for form in forms]
    y, d_y = torch.empty(recorded[0].shape), torch.randn(recorded[0].shape)
    label = ", ".join("x".join(map(str, tensor.shape)) for tensor in inputs[:2])
    kept = [] if statistic is None else [statistic]
    peers = [partial(as_list, form, inputs) for form in forms]
    yield Case(contract, label, inputs, [y, *kept], peers, flops)
    yield Case(
        f"{contract}_backward",
        label,
        [d_y, *inputs, *([y] if contract == "sdpa" else []), *kept],
        [torch.empty_like(tensor) for tensor in inputs],
        [partial(torch.autograd.grad, out, leaves, d_y, retain_graph=True) for out in recorded],
        2 * flops,
    )


def eager_and_compiled(function: Function) -> list[Function]:
    return [function, torch.compile(function, dynamic=False)]


def as_list(function: Function, inputs: Sequence[torch.Tensor]) -> list[torch.Tensor]:
    return [function(*inputs)]


def causal_attention(q: torch.Tensor, k: torch.Tensor, v: torch.Tensor) -> torch.Tensor:
    q, k, v = (tensor.transpose(1, 2) for tensor in (q, k, v))
    y = functional.scaled_dot_product_attention(q, k, v, is_causal=True, enable_gqa=True)
    return y.transpose(1, 2)


def loss_cases(rows: int, vocabulary: int) -> Iterator[Case]:
    logits, labels = torch.randn(rows, vocabulary), torch.randint(vocabulary, (rows,))
    leaf, lse, label = logits.detach().requires_grad_(), torch.empty(rows), f"{rows}x{vocabulary}"
    forms = eager_and_compiled(lambda x, y: functional.cross_entropy(x, y, reduction="sum"))
    peers = [partial(as_list, form, [logits, labels]) for form in forms]
    yield Case("cross_entropy", label, [logits, labels], [torch.empty(()), None, lse], peers)
    yield Case(
        "cross_entropy_backward",
        label,
        [None, logits, labels, lse],
        [torch.empty_like(logits)],
        [partial(torch.autograd.grad, f(leaf, labels), leaf, retain_graph=True) for f in forms],
    )


def adamw_case() -> Case:
    """The two sides' weights agree only after their first steps, which is when they are checked."""
    theirs = torch.nn.Parameter(torch.randn(ADAMW_ELEMENTS))
    theirs.grad = torch.randn(ADAMW_ELEMENTS)
    optimizer = torch.optim.AdamW([theirs], lr=1e-2, weight_decay=0, fused=True)

    def step() -> list[torch.Tensor]:
        optimizer.step()
        return [theirs.detach()]

    moments = [torch.zeros(ADAMW_ELEMENTS) for _ in range(2)]
    state = [theirs.detach().clone(), *moments, torch.tensor(0)]
    return Case("adamw", str(ADAMW_ELEMENTS), [theirs.grad, torch.tensor(1e-2)], state, [step])


def cases_of(shape: Shape) -> Iterator[Case]:
    rows, width = shape.tokens, shape.width
    factors = [torch.randn(rows, width), torch.randn(shape.ffn, width)]
    yield from forward_and_backward(
        "matmul_nt", factors, functional.linear, flops=2 * rows * shape.ffn * width
    )
    yield from forward_and_backward(
        "sdpa",
        [
            torch.randn(shape.batch, shape.context, heads, shape.head_size)
            for heads in (shape.heads, shape.key_heads, shape.key_heads)
        ],
        causal_attention,
        torch.empty(shape.batch, shape.heads, shape.context),
        2 * rows * width * shape.context,
    )
    yield from forward_and_backward(
        "rms_norm",
        [torch.randn(rows, width), torch.randn(width)],
        lambda x, weight: functional.rms_norm(x, (width,), weight, 1e-6),
        torch.empty(rows),
    )
    gate_and_up = [torch.randn(rows, shape.ffn) for _ in range(2)]
    yield from forward_and_backward("swiglu", gate_and_up, lambda a, b: functional.silu(a) * b)
    yield from loss_cases(rows, shape.vocabulary)


def all_cases(shapes: Sequence[Shape]) -> Iterator[Case]:
    for shape in shapes:
        yield from cases_of(shape)
    yield adamw_case()


if __name__ == "__main__":
    options = command_line(__doc__).parse_args()
    torch._functorch.config.donated_buffer = False  # or a backward pass cannot be run twice
    time_cases(all_cases(options.shapes), options.threads, options.rounds)
