"""Running one of our ops on PyTorch's tensors, where they lie."""

from __future__ import annotations

import functools
import math
import os
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from . import _c
from ._op import Contract, View
from .device import Device
from .errors import InvalidError, UnsupportedError

_DTYPES = {
    torch.float32: _c.SM86T_F32,
    torch.bfloat16: _c.SM86T_BF16,
    torch.float16: _c.SM86T_F16,
    torch.int32: _c.SM86T_I32,
    torch.int64: _c.SM86T_I64,
    torch.uint8: _c.SM86T_U8,
    torch.bool: _c.SM86T_BOOL,
}

# How an op sees a tensor: the tensor itself or a dense copy, and then a shape and strides.
Layout = Callable[[Tensor], tuple[Tensor, Sequence[int], Sequence[int] | None]]


def flat(tensor: Tensor) -> tuple[Tensor, Sequence[int], None]:
    return tensor.contiguous(), (tensor.numel(),), None


def rows(tensor: Tensor) -> tuple[Tensor, Sequence[int], Sequence[int] | None]:
    shape = tensor.shape
    if len(shape) == 2 and tensor.stride(1) == 1 and tensor.stride(0) > shape[1]:
        return tensor, shape, tensor.stride()
    return tensor.contiguous(), (math.prod(shape[:-1]), shape[-1]), None


def strided(tensor: Tensor) -> tuple[Tensor, Sequence[int], Sequence[int]]:
    return tensor, tensor.shape, tensor.stride()


def heads(tensor: Tensor) -> tuple[Tensor, Sequence[int], Sequence[int]]:
    return strided(tensor if tensor.stride(-1) == 1 else tensor.contiguous())


@functools.cache
def _open(name: str, threads: int = 0) -> Device:
    return Device(name, threads=threads)


def device_for(tensor: Tensor) -> Device:
    if tensor.is_cpu:
        if os.environ.get("SM86TRAIN_DEVICE") == "emu":
            return _open("emu")
        return _open("cpu", torch.get_num_threads())
    if tensor.is_cuda:
        return _open(f"cuda:{tensor.device.index}")
    raise UnsupportedError(f"a tensor is on {tensor.device}, and must be on the CPU or a CUDA GPU")


def stream_for(tensor: Tensor) -> int | None:
    return torch.cuda.current_stream(tensor.device).cuda_stream if tensor.is_cuda else None


def _views(
    tensors: Sequence[Tensor | None], layouts: Sequence[Layout], place: Any, held: list[Any]
) -> list[View | None]:
    views: list[View | None] = []
    for given, layout in zip(tensors, layouts):  # noqa: B905 (an op may have further outputs)
        if given is None:
            views.append(None)
            continue
        if given.device != place:
            raise InvalidError(f"one tensor is on {place}, and another on {given.device}")
        if given.dtype not in _DTYPES:
            raise UnsupportedError(f"a tensor is {given.dtype}, which is not supported")
        tensor, shape, strides = layout(given.resolve_neg() if given.is_neg() else given)
        held.append(tensor)
        views.append((_DTYPES[tensor.dtype], tensor.data_ptr(), shape, strides))
    return views


def call(
    op: Contract,
    inputs: Sequence[Tensor | None],
    input_layouts: Sequence[Layout],
    outputs: Sequence[Tensor | None],
    output_layouts: Sequence[Layout],
    attributes: Any,
) -> None:
    """Each output must be in its layout already. Only on a GPU does the call not wait, so only
    there is an index out of range reported later."""
    first = inputs[0]
    assert first is not None
    device = device_for(first)
    copies: list[Any] = []
    input_views = _views(inputs, input_layouts, first.device, copies)
    output_views = _views(outputs, output_layouts, first.device, copies)
    if device.is_host:
        device._run(op, input_views, output_views, attributes)
        device.synchronize()
    elif first.is_cuda:
        device._run(op, input_views, output_views, attributes, stream=stream_for(first))
    else:
        staged: list[Any] = []
        input_views = [view and device._stage(view, staged, False) for view in input_views]
        output_views = [view and device._stage(view, staged, True) for view in output_views]
        device._run(op, input_views, output_views, attributes)
        device._finish(staged)
