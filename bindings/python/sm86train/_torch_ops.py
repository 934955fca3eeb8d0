"""Our ops and their gradients, registered with torch.library.

A row of the table gives a contract's operands. Its backward op's are found by name, as a graph
finds them: "x" is the forward op's operand x, and "d_x" its gradient.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.autograd import forward_ad

from ._op import attributes_of, contract_named
from ._torch_call import Layout, call, flat, heads, rows, strided

_PLAIN_TYPES = (Tensor, torch.nn.Parameter, type(None))
_SCHEMA_TYPES = {
    "causal": "str",
    "epsilon": "float",
    "gelu_form": "str",
    "ignore_label": "int?",
    "label_smoothing": "float",
    "scale": "float",
}


def _is_watched() -> bool:
    """Whether PyTorch is tracing, and so must see every op."""
    if torch.compiler.is_compiling():
        return True
    # PyTorch would take the tangent of a registered op for zero, and say nothing.
    if forward_ad._current_level >= 0 or torch._C._are_functorch_transforms_active():
        raise NotImplementedError(
            "sm86train's ops do not support forward-mode gradients, or the transforms of torch.func"
        )
    return torch.jit.is_tracing() or torch._C._len_torch_dispatch_stack() > 0


class Op:
    """Called with the contract's inputs and then the attributes, it gives a list of outputs.

    `allocate` makes those from the inputs. Only the first output has a gradient.
    """

    def __init__(
        self,
        contract: str,
        layouts: dict[str, Layout],
        allocate: Callable[..., list[Tensor]],
        attributes: Sequence[str] = (),
        suffix: str = "",  # tells apart two rows of one contract
    ) -> None:
        self.suffix = suffix
        self.contract = contract_named(contract)
        self.layouts = layouts
        self.allocate = allocate
        self.attributes = attributes
        self.inputs = [name for name in self.contract.inputs if name in layouts]
        self.input_layouts = [layouts[name] for name in self.inputs]
        self.output_layouts = [layouts[name] for name in self.contract.outputs if name in layouts]
        self.registered = self.register(contract, self.inputs, "", self.run, self.fake)

    def register(self, name: str, inputs: list[str], more: str, run: Any, fake: Any) -> Any:
        parameters = [f"Tensor? {each}" for each in inputs]
        parameters += [f"{_SCHEMA_TYPES[each]} {each}" for each in self.attributes]
        schema = f"({', '.join(parameters)}{more}) -> Tensor[]"
        name = f"sm86train::{name}{self.suffix}"
        op = torch.library.custom_op(name, run, mutates_args=(), schema=schema)
        op.register_fake(fake)
        return op

    def attributes_in(self, values: Sequence[Any]) -> Any:
        return attributes_of(dict(zip(self.attributes, values, strict=True))) if values else None

    def fake(self, *arguments: Any) -> list[Tensor]:
        return self.allocate(*arguments[: len(self.inputs)])

    def run(self, *arguments: Any) -> list[Tensor]:
        inputs = arguments[: len(self.inputs)]
        outputs = self.allocate(*inputs)
        attributes = self.attributes_in(arguments[len(self.inputs) :])
        call(self.contract, inputs, self.input_layouts, outputs, self.output_layouts, attributes)
        return outputs

    def __call__(self, *arguments: Any) -> list[Tensor]:
        """The dispatcher takes longer than a small op, so it is left out where it has no work."""
        if _is_watched():
            return self.registered(*arguments)
        for given in arguments[: len(self.inputs)]:
            if type(given) not in _PLAIN_TYPES or (
                given is not None
                and (given.is_meta or (given.requires_grad and torch.is_grad_enabled()))
            ):
                return self.registered(*arguments)
        return self.run(*arguments)


class Gradient:
    """Registers an op's backward op, and the rule by which autograd reaches it."""

    def __init__(self, forward: Op) -> None:
        assert forward.contract.backward
        self.forward = forward
        self.contract = contract_named(forward.contract.backward)
        self.inputs = [name for name in self.contract.inputs if self.layout_of(name)]
        self.owners = [name[2:] for name in self.contract.outputs if name.startswith("d_")]
        # A bias is not read, but its gradient must still have its shape and type.
        self.given = self.inputs + [name for name in self.owners if name not in self.inputs]
        self.registered = forward.register(
            forward.contract.backward, self.given, ", bool[] wanted", self.run, self.fake
        )
        forward.registered.register_autograd(self.backward, setup_context=self.save)

    def layout_of(self, name: str) -> Any:
        return self.forward.layouts.get(name.removeprefix("d_"))

    def fake(self, *arguments: Any) -> list[Tensor]:
        named = dict(zip(self.given, arguments, strict=False))
        pairs = zip(self.owners, arguments[-1], strict=True)
        return [dense_like(named[owner]) for owner, is_wanted in pairs if is_wanted]

    def run(self, *arguments: Any) -> list[Tensor]:
        gradients = self.fake(*arguments)
        each = iter(gradients)
        call(
            self.contract,
            arguments[: len(self.inputs)],
            [self.layout_of(name) for name in self.inputs],
            [next(each) if is_wanted else None for is_wanted in arguments[-1]],
            [self.layout_of(name) for name in self.owners],
            self.forward.attributes_in(arguments[len(self.given) : -1]),
        )
        return gradients

    def save(self, ctx: Any, inputs: Sequence[Any], output: list[Tensor]) -> None:
        named = dict(zip(self.forward.inputs, inputs, strict=False))
        named.update(zip(self.forward.contract.outputs, output, strict=False))
        ctx.attributes = inputs[len(self.forward.inputs) :]
        ctx.save_for_backward(*(named[name] for name in self.given[1:]))

    def gradients(self, ctx: Any, d_outputs: list[Tensor], wanted: list[bool]) -> list[Tensor]:
        return self.registered(d_outputs[0], *ctx.saved_tensors, *ctx.attributes, wanted)

    def backward(self, ctx: Any, d_outputs: list[Tensor]) -> tuple[Tensor | None, ...]:
        needs = dict(zip(self.forward.inputs, ctx.needs_input_grad, strict=False))
        owners = [name for name in self.owners if needs[name]]
        found = self.gradients(ctx, d_outputs, [needs[name] for name in self.owners])
        named = dict(zip(owners, found, strict=True))
        return *(named.get(name) for name in self.forward.inputs), *[None] * len(ctx.attributes)


class RowLossGradient(Gradient):
    """Of cross-entropy's loss for each row, where the backward op gives that of their sum."""

    def gradients(self, ctx: Any, d_outputs: list[Tensor], wanted: list[bool]) -> list[Tensor]:
        d_sum, _, _, d_losses = d_outputs
        unit = torch.ones_like(d_sum)
        (d_logits,) = super().gradients(ctx, [unit], wanted)
        return _scale_rows(d_logits, (d_losses + d_sum).unsqueeze(-1))


def dense_like(tensor: Tensor) -> Tensor:
    return torch.empty_like(tensor, memory_format=torch.contiguous_format)


def _like_first(x: Tensor, *_: Any) -> list[Tensor]:
    return [dense_like(x)]


def _for_each_row(x: Tensor) -> Tensor:
    return x.new_empty(x.shape[:-1], dtype=torch.float32)


def _product(x: Tensor, weight: Tensor, *_: Any) -> list[Tensor]:
    return [x.new_empty((*x.shape[:-1], weight.shape[0]))]


def _attention(q: Tensor, *_: Any) -> list[Tensor]:
    batch, queries, head_count, _size = q.shape
    return [dense_like(q), q.new_empty((batch, head_count, queries), dtype=torch.float32)]


def _loss(x: Tensor, *_: Any) -> list[Tensor]:
    return [x.new_empty((), dtype=torch.float32), x.new_empty((), dtype=torch.int64)]


def _loss_and_lse(x: Tensor, *_: Any) -> list[Tensor]:
    return [*_loss(x), _for_each_row(x)]


def _differentiable(*row: Any, gradient: type[Gradient] = Gradient, **more: Any) -> Op:
    op = Op(*row, **more)
    gradient(op)
    return op


_UNARY: dict[str, Layout] = {"x": flat, "y": flat}
_PRODUCT: dict[str, Layout] = {"x": rows, "weight": rows, "bias": flat, "y": rows}
_NORM: dict[str, Layout] = {**_PRODUCT, "weight": flat, "mean": flat, "rstd": flat}
_ATTENTION: dict[str, Layout] = {name: heads for name in "qkvy"} | {"mask": strided, "lse": strided}
_LOSS: dict[str, Layout] = {"labels": flat, "sum": flat, "count": flat}
_LOGITS: dict[str, Layout] = {**_LOSS, "logits": rows, "lse": flat}
_LABELS = ["ignore_label", "label_smoothing"]

gelu = _differentiable("gelu", _UNARY, _like_first, ["gelu_form"])
silu = _differentiable("silu", _UNARY, _like_first)
relu = _differentiable("relu", _UNARY, _like_first)
swiglu = _differentiable("swiglu", {"gate": flat, "up": flat, "y": flat}, _like_first)
matmul_nt = _differentiable("matmul_nt", _PRODUCT, _product)
linear = _differentiable("linear", _PRODUCT, _product)
rms_norm = _differentiable(
    "rms_norm", _NORM, lambda x, *_: [dense_like(x), _for_each_row(x)], ["epsilon"]
)
layer_norm = _differentiable(
    "layer_norm",
    _NORM,
    lambda x, *_: [dense_like(x), _for_each_row(x), _for_each_row(x)],
    ["epsilon"],
)
embedding = _differentiable(
    "embedding",
    {"table": rows, "ids": flat, "y": rows},
    lambda table, ids: [table.new_empty((*ids.shape, table.shape[1]))],
    ["ignore_label"],
)
sdpa = _differentiable("sdpa", _ATTENTION, _attention, ["scale", "causal"])
cross_entropy = _differentiable("cross_entropy", _LOGITS, _loss_and_lse, _LABELS)
cross_entropy_rows = _differentiable(
    "cross_entropy",
    {**_LOGITS, "losses": flat},
    lambda x, *_: [*_loss_and_lse(x), _for_each_row(x)],
    _LABELS,
    suffix="_rows",
    gradient=RowLossGradient,
)
linear_cross_entropy = _differentiable("linear_cross_entropy", _PRODUCT | _LOSS, _loss, _LABELS)
_scale_rows = Op("mul", {"a": rows, "b": rows, "y": rows}, _like_first)
