"""Our ops for PyTorch's tensors, with autograd and the signatures of torch.nn.functional.

CUDA tensors run on PyTorch's current stream. CPU tensors run on the CPU device, with PyTorch's
number of threads, or are copied through the emulator when SM86TRAIN_DEVICE=emu. An argument that
is not supported raises NotImplementedError.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from . import _torch_ops as ops
from ._torch_call import device_for, stream_for

__all__ = [
    "cross_entropy",
    "embedding",
    "gelu",
    "layer_norm",
    "linear",
    "linear_cross_entropy",
    "relu",
    "rms_norm",
    "scaled_dot_product_attention",
    "silu",
    "swiglu",
    "synchronize",
]

_LARGEST_HEAD = 256
_FLOATS = (torch.float32, torch.bfloat16, torch.float16)
_F32_EPSILON = 2.0**-23


def _refuse(function: str, **arguments: bool) -> None:
    for name, is_given in arguments.items():
        if is_given:
            raise NotImplementedError(f"sm86train's {function} does not support {name}")


def _check(function: str, tensor: Tensor) -> Tensor:
    if tensor.dtype not in _FLOATS or tensor.layout != torch.strided or tensor.is_nested:
        raise NotImplementedError(
            f"sm86train's {function} takes dense tensors of float32, bfloat16 or float16, and not "
            f"{'nested' if tensor.is_nested else tensor.layout} {tensor.dtype}"
        )
    return tensor


def _autocast(tensor: Tensor) -> Tensor:
    """As PyTorch casts the operands of a product."""
    kind = "cuda" if tensor.is_cuda else "cpu"
    if torch.is_autocast_enabled(kind) and tensor.dtype in _FLOATS:
        return tensor.to(torch.get_autocast_dtype(kind))
    return tensor


def _is_autocast(tensor: Tensor) -> bool:
    return torch.is_autocast_enabled("cuda" if tensor.is_cuda else "cpu")


def synchronize(tensor: Tensor) -> None:
    """Waits for the current stream of the tensor's GPU, and raises IndexError if an op there met
    an id or a label out of range. For CPU tensors, the op itself raises it."""
    device_for(tensor).synchronize(stream_for(tensor))


def linear(input: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    if weight.dim() == 1:
        return linear(input, weight.unsqueeze(0), bias).squeeze(-1)
    if weight.dim() != 2 or input.dim() == 0:
        raise ValueError(f"linear: input is {list(input.shape)}, and weight {list(weight.shape)}")
    input, weight = _autocast(_check("linear", input)), _autocast(weight)
    if bias is None:
        return ops.matmul_nt(input, weight)[0]
    if bias.dim() != 1 or bias.shape[0] != weight.shape[0]:
        _refuse("linear", **{"a bias for each row": math.prod(bias.shape[:-1]) != 1})
        bias = bias.reshape(-1).expand(weight.shape[0])
    return ops.linear(input, weight, _autocast(bias))[0]


def _norm_operands(
    function: str, input: Tensor, shape: Sequence[int], weight: Tensor | None, bias: Tensor | None
) -> tuple[Tensor, Tensor]:
    """The input with its normalised dimensions as one, and a weight."""
    shape = tuple(shape)
    _check(function, input)
    if not shape or input.shape[-len(shape) :] != shape:
        raise ValueError(f"{function}: input is {list(input.shape)}, and must end in {list(shape)}")
    for given in (weight, bias):
        if given is not None and given.shape != shape:
            raise ValueError(f"{function}: {list(given.shape)} is not {list(shape)}")
    x = input if len(shape) == 1 else input.flatten(-len(shape))
    return x, input.new_ones(shape) if weight is None else weight


def rms_norm(
    input: Tensor,
    normalized_shape: Sequence[int],
    weight: Tensor | None = None,
    eps: float | None = None,
) -> Tensor:
    x, weight = _norm_operands("rms_norm", input, normalized_shape, weight, None)
    y = ops.rms_norm(x, weight, _F32_EPSILON if eps is None else float(eps))[0]
    return y if x is input else y.view(input.shape)


def layer_norm(
    input: Tensor,
    normalized_shape: Sequence[int],
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    eps: float = 1e-5,
) -> Tensor:
    if input.is_cuda and _is_autocast(input):
        input = input.float()
    x, weight = _norm_operands("layer_norm", input, normalized_shape, weight, bias)
    y = ops.layer_norm(x, weight, bias, float(eps))[0]
    return y if x is input else y.view(input.shape)


def gelu(input: Tensor, approximate: str = "none") -> Tensor:
    if approximate not in ("none", "tanh"):
        raise ValueError(f"gelu: approximate is {approximate!r}, and must be 'none' or 'tanh'")
    return ops.gelu(_check("gelu", input), "erf" if approximate == "none" else "tanh")[0]


def _activate(op: ops.Op, input: Tensor, inplace: bool) -> Tensor:
    if not inplace:
        return op(input)[0]
    return input.copy_(op(input.clone() if input.requires_grad else input)[0])


def silu(input: Tensor, inplace: bool = False) -> Tensor:
    return _activate(ops.silu, _check("silu", input), inplace)


def relu(input: Tensor, inplace: bool = False) -> Tensor:
    return _activate(ops.relu, _check("relu", input), inplace)


def swiglu(gate: Tensor, up: Tensor) -> Tensor:
    """silu(gate) * up, rounded once."""
    if gate.shape != up.shape:
        gate, up = torch.broadcast_tensors(gate, up)
    if _check("swiglu", gate).dtype != _check("swiglu", up).dtype:
        gate = gate.to(torch.promote_types(gate.dtype, up.dtype))
    return ops.swiglu(gate, up)[0]


def embedding(
    input: Tensor,
    weight: Tensor,
    padding_idx: int | None = None,
    max_norm: float | None = None,
    norm_type: float = 2.0,
    scale_grad_by_freq: bool = False,
    sparse: bool = False,
) -> Tensor:
    _refuse(
        "embedding",
        max_norm=max_norm is not None,
        scale_grad_by_freq=scale_grad_by_freq,
        sparse=sparse,
    )
    if weight.dim() != 2:
        raise ValueError(f"embedding: weight is {list(weight.shape)}, and must have 2 dimensions")
    rows = weight.shape[0]
    if padding_idx is not None and not -rows <= padding_idx < rows:
        raise ValueError(f"embedding: padding_idx is {padding_idx}, but there are {rows} rows")
    if padding_idx is not None and padding_idx < 0:
        padding_idx += rows
    return ops.embedding(_check("embedding", weight), input, padding_idx)[0]


def _reduce(outputs: list[Tensor], reduction: str, like: Tensor) -> Tensor:
    """Losses are summed in float32, and stay so under autocast."""
    if reduction not in ("none", "mean", "sum"):
        raise ValueError(f"{reduction} is not a valid value for reduction")
    loss = outputs[-1] if reduction == "none" else outputs[0]
    if reduction == "mean":
        loss = loss / outputs[1].clamp(min=1)
    return loss if _is_autocast(like) else loss.to(like.dtype)


def _check_target(function: str, target: Tensor, rows: Tensor) -> Tensor:
    _refuse(function, **{"probabilities as targets": target.is_floating_point()})
    if target.shape != rows.shape[:-1]:
        raise ValueError(
            f"{function}: target is {list(target.shape)}, and must be {list(rows.shape[:-1])}"
        )
    return target.long() if target.dtype == torch.uint8 else target


def cross_entropy(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    size_average: bool | None = None,
    ignore_index: int = -100,
    reduce: bool | None = None,
    reduction: str = "mean",
    label_smoothing: float = 0.0,
) -> Tensor:
    """The mean over no counted label is 0, where PyTorch's is NaN."""
    _refuse("cross_entropy", weight=weight is not None)
    if size_average is not None or reduce is not None:
        reduction = "none" if reduce is False else "sum" if size_average is False else "mean"
    logits = _check("cross_entropy", input.movedim(1, -1) if input.dim() > 2 else input)
    target = _check_target("cross_entropy", target, logits)
    op = ops.cross_entropy_rows if reduction == "none" else ops.cross_entropy
    return _reduce(op(logits, target, ignore_index, float(label_smoothing)), reduction, logits)


def linear_cross_entropy(
    x: Tensor,
    weight: Tensor,
    target: Tensor,
    *,
    bias: Tensor | None = None,
    ignore_index: int = -100,
    reduction: str = "mean",
    label_smoothing: float = 0.0,
) -> Tensor:
    """cross_entropy of linear(x, weight, bias) over its last dimension, which never holds all the
    logits at once."""
    _refuse("linear_cross_entropy", **{"reduction='none'": reduction == "none"})
    x, weight = _autocast(_check("linear_cross_entropy", x)), _autocast(weight)
    if weight.dim() != 2:
        raise ValueError(f"linear_cross_entropy: weight is {list(weight.shape)}, not a matrix")
    target = _check_target("linear_cross_entropy", target, x)
    bias = None if bias is None else _autocast(bias)
    outputs = ops.linear_cross_entropy(
        x, weight, target, bias, ignore_index, float(label_smoothing)
    )
    return _reduce(outputs, reduction, x)


def _four_dimensions(tensor: Tensor, batch: Sequence[int]) -> Tensor:
    """[..., H, T, D] as [B, H, T, D], repeated along the batch as it must be."""
    last = tensor.shape[-3:] if tensor.dim() > 2 else (1, *tensor.shape)
    return tensor.expand(*batch, *last).reshape(math.prod(batch), *last)


def scaled_dot_product_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Tensor:
    """With is_causal, query i sees keys 0 to i, as in PyTorch."""
    name = "scaled_dot_product_attention"
    operands = [_autocast(_check(name, each)) for each in (query, key, value)]
    if min(each.dim() for each in operands) < 2:
        raise ValueError(f"{name}: query, key and value must have at least 2 dimensions")
    size, value_size = query.shape[-1], value.shape[-1]
    if key.shape[-1] != size:
        raise ValueError(f"{name}: query's heads have the size {size}, and key's {key.shape[-1]}")
    wants_mask_gradient = attn_mask is not None and attn_mask.requires_grad
    _refuse(
        name,
        dropout_p=dropout_p != 0,
        **{
            "a gradient for attn_mask": wants_mask_gradient and torch.is_grad_enabled(),
            f"a head size above {_LARGEST_HEAD}": max(size, value_size) > _LARGEST_HEAD,
        },
    )
    batch = torch.broadcast_shapes(*(each.shape[:-3] for each in operands))
    q, k, v = (_four_dimensions(each, batch) for each in operands)
    if enable_gqa and k.shape[1] != v.shape[1]:  # our keys and values have the same heads
        k, v = (each.repeat_interleave(q.shape[1] // each.shape[1], 1) for each in (k, v))
    (key_heads,) = torch.broadcast_shapes(k.shape[1:2], v.shape[1:2])
    (query_heads,) = (
        q.shape[1:2] if enable_gqa else torch.broadcast_shapes(q.shape[1:2], (key_heads,))
    )
    q = q.expand(-1, query_heads, -1, -1)
    k, v = (each.expand(-1, key_heads, -1, -1) for each in (k, v))
    if value_size != size:  # our heads have one size, and zeros add nothing to a product
        widest = max(size, value_size)
        q, k, v = (torch.constant_pad_nd(each, (0, widest - each.shape[-1])) for each in (q, k, v))
    mask = attn_mask
    if mask is not None:
        mask = _four_dimensions(_autocast(torch.atleast_2d(mask.detach())), batch)

    scale = 1 / math.sqrt(max(size, 1)) if scale is None else float(scale)
    q, k, v = (each.transpose(1, 2) for each in (q, k, v))
    y = ops.sdpa(q, k, v, mask, scale, "start" if is_causal else "none")[0].transpose(1, 2)
    has_heads = max(each.dim() for each in operands) > 2
    shape = (*batch, *y.shape[1 if has_heads else 2 : 3], value_size)
    return y[..., :value_size].reshape(shape)
