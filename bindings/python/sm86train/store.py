"""The parameter store: all the state of training, on one device."""

from __future__ import annotations

import math
import threading
from collections.abc import Sequence
from typing import Any

import numpy as np

from . import _c
from ._library import Handle, Path_, encode, filled, optional_encode
from ._op import constant, dtype_code, real, view_of_struct
from .device import Device
from .errors import InvalidError
from .records import Parameter, StoreReport
from .tensor import Tensor, to_storage


class Store(Handle):
    """Named parameters with their gradients and moments, the step count and the random state.

    A `part` is "value", "gradient", "first_moment" or "second_moment". Threads take turns at a
    store and its graphs.
    """

    _free = _c.sm86t_store_free

    def __init__(self, device: Device, *, seed: int = 0) -> None:
        self.device = device
        self._lock = threading.RLock()
        self._create(_c.sm86t_store_create, device._handle, _c.sm86t_store_options(seed=seed))

    def _call(self, function: Any, *arguments: Any) -> Any:
        with self._lock:
            return function(self._handle, *arguments)

    def add(
        self,
        name: str,
        shape: Sequence[int] = (),
        *,
        dtype: str = "f32",
        mean: float = 0.0,
        deviation: float = 0.0,
        bound: float = 0.0,
        frozen: bool = False,
        decays: bool = True,
        tied_to: str | None = None,
    ) -> None:
        """Adds a parameter, whose first values are normal by `deviation`, or uniform by `bound`."""
        if len(shape) > _c.SM86T_MAX_RANK:
            raise InvalidError(f"{name} has rank {len(shape)}, and the most is {_c.SM86T_MAX_RANK}")
        parameter = _c.sm86t_parameter(
            dtype=dtype_code(dtype),
            name=encode(name),
            rank=len(shape),
            flags=frozen * _c.SM86T_PARAMETER_FROZEN | (not decays) * _c.SM86T_PARAMETER_NO_DECAY,
            shape=tuple(shape),
            initial_mean=mean,
            initial_deviation=deviation,
            initial_bound=bound,
            tied_to=optional_encode(tied_to),
        )
        self._call(_c.sm86t_store_add, parameter)

    def parameters(self) -> list[Parameter]:
        with self._lock:
            count = self._call(_c.sm86t_store_count)
            raws = (
                filled(_c.sm86t_parameter, self._call, _c.sm86t_store_at, i) for i in range(count)
            )
            return [Parameter.of(raw) for raw in raws]

    def _shape_of(self, name: str) -> tuple[int, ...]:
        found = filled(_c.sm86t_parameter, self._call, _c.sm86t_store_find, encode(name))
        return tuple(found.shape[: found.rank])

    def _copy(self, function: Any, name: str, part: str, values: np.ndarray) -> None:
        part_code = constant("PART", part)
        self._call(function, encode(name), part_code, values.ctypes.data, values.size, None)

    def read(self, name: str, part: str = "value") -> np.ndarray:
        """A copy, in float32."""
        values = np.empty(self._shape_of(name), np.float32)
        self._copy(_c.sm86t_store_read, name, part, values)
        return values

    def write(self, name: str, values: Any, part: str = "value") -> None:
        stored = to_storage(values, _c.SM86T_F32)
        shape = self._shape_of(name)
        if stored.shape != shape:
            raise InvalidError(f"{name} is {list(shape)}, and the values {list(stored.shape)}")
        self._copy(_c.sm86t_store_write, name, part, stored)

    def view(self, name: str, part: str = "value") -> Tensor:
        """The part where it lies. Change a trained value only with `write`."""
        arguments = (encode(name), constant("PART", part))
        view = filled(_c.sm86t_tensor, self._call, _c.sm86t_store_view, *arguments)
        return Tensor(self.device, view_of_struct(view), self)

    def set_optimizer(
        self,
        rate: float,
        kind: str = "adamw",
        *,
        betas: tuple[float, float] | None = None,
        epsilon: float | None = None,
        momentum: float = 0.0,
        nesterov: bool = False,
        weight_decay: float = 0.0,
        max_norm: float = math.inf,
    ) -> None:
        """The kind is "adamw" or "sgd". Either first clips by the norm of all the gradients."""
        optimizer = _c.sm86t_optimizer(
            kind=constant("OPTIMIZER", kind),
            beta1=real(betas[0]) if betas else 0,
            beta2=real(betas[1]) if betas else 0,
            epsilon=0 if epsilon is None else real(epsilon),
            momentum=momentum,
            nesterov=nesterov,
            weight_decay=weight_decay,
            max_norm=0 if max_norm == math.inf else max_norm,
        )
        self._call(_c.sm86t_store_set_optimizer, optimizer)
        self.set_rate(rate)

    def set_rate(self, rate: float) -> None:
        self._call(_c.sm86t_store_set_rate, rate, None)

    def update(self) -> None:
        self._call(_c.sm86t_store_update, None)

    def clear_gradients(self) -> None:
        """For graphs that accumulate."""
        self._call(_c.sm86t_store_clear_gradients, None)

    def observe(self) -> StoreReport:
        """Waits, and reports on the latest step."""
        report = _c.sm86t_store_report()
        self._call(_c.sm86t_store_observe, report, None)
        return StoreReport.of(report)

    def save(self, path: Path_) -> None:
        self._call(_c.sm86t_store_save, encode(path), None)

    def load(self, path: Path_) -> None:
        """A store with no parameters takes the file's."""
        self._call(_c.sm86t_store_load, encode(path), None)
