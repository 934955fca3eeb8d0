"""PyTorch's AdamW, on our kernel."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

from ._op import attributes_of, contract_named
from ._torch_call import call, flat

__all__ = ["AdamW"]

_ADAMW = contract_named("adamw")
_FLOATS = (torch.float32, torch.bfloat16, torch.float16)
_UNSUPPORTED = ("amsgrad", "capturable", "differentiable")


def _refuse_unsupported(group: dict[str, Any]) -> None:
    for name in _UNSUPPORTED:
        if group.get(name):
            raise NotImplementedError(f"sm86train's AdamW does not support {name}")


def _dense_f32(tensor: Tensor) -> Tensor:
    if tensor.dtype not in _FLOATS or tensor.layout != torch.strided:
        raise NotImplementedError(
            f"sm86train's AdamW does not support {tensor.layout} tensors of {tensor.dtype}"
        )
    return tensor.float().contiguous()


class AdamW(torch.optim.AdamW):
    """torch.optim.AdamW, with the same arguments and state, so that either loads the other's.

    Each parameter is updated in one pass, in float32, whatever `foreach` and `fused` say.
    """

    def __init__(self, params: Iterable[Any], *arguments: Any, **keywords: Any) -> None:
        super().__init__(params, *arguments, **keywords | {"foreach": None, "fused": None})

    def add_param_group(self, param_group: dict[str, Any]) -> None:
        _refuse_unsupported(self.defaults | param_group)
        super().add_param_group(param_group)

    def _state_of(self, parameter: Tensor) -> dict[str, Tensor]:
        state = self.state[parameter]
        if not state:
            state["step"] = torch.tensor(0.0, dtype=torch.float32, device="cpu")
            state["exp_avg"] = torch.zeros_like(parameter)
            state["exp_avg_sq"] = torch.zeros_like(parameter)
        return state

    def _update(self, group: dict[str, Any], parameters: list[Tensor]) -> None:
        """They are on one device, which gets all their scalars in two copies."""
        place = parameters[0].device
        states = [self._state_of(parameter) for parameter in parameters]
        steps = torch.tensor([int(state["step"]) for state in states], device=place)
        scalars = [float(group["lr"]), -1.0 if group["maximize"] else 1.0]
        rate, sign = torch.tensor(scalars, dtype=torch.float32, device=place)
        attributes = attributes_of(
            {
                "beta1": float(group["betas"][0]),
                "beta2": float(group["betas"][1]),
                "epsilon": float(group["eps"]),
                "weight_decay": float(group["weight_decay"]),
            }
        )
        for parameter, state, step in zip(parameters, states, steps, strict=True):
            kept = [parameter, state["exp_avg"], state["exp_avg_sq"]]
            updated = [_dense_f32(tensor) for tensor in kept]
            inputs = [_dense_f32(parameter.grad), rate, sign]
            call(_ADAMW, inputs, [flat] * 3, [*updated, step], [flat] * 4, attributes)
            state["step"] += 1
            for tensor, result in zip(kept, updated, strict=True):
                if result is tensor:  # autograd must learn that a saved value has changed
                    torch.autograd.graph.increment_version(tensor)
                else:
                    tensor.copy_(result)

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        loss = None
        if closure is not None:
            with torch.enable_grad():
                loss = closure()
        for group in self.param_groups:
            _refuse_unsupported(group)
            trained = [parameter for parameter in group["params"] if parameter.grad is not None]
            for place in dict.fromkeys(parameter.device for parameter in trained):
                self._update(group, [each for each in trained if each.device == place])
        return loss
