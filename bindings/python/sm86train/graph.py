"""Graphs: record ops once, compile them with their gradients, and run them many times."""

from __future__ import annotations

import ctypes
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from . import _c
from ._library import Handle, encode, filled
from ._op import (
    DTYPE_NAMES,
    View,
    attributes_of,
    contract_named,
    dtype_code,
    mask_of,
    policy_of,
    tensor_struct,
    view_of_struct,
)
from .errors import InvalidError
from .plans import Plan
from .records import Fusion, GraphInfo
from .store import Store
from .tensor import STORAGE_TYPES, Tensor, code_for, from_storage, to_storage


def _exact(number: int, name: str, bits: int = 64) -> int:
    """ctypes would wrap a large one round."""
    if not -(2 ** (bits - 1)) <= number < 2 ** (bits - 1):
        raise InvalidError(f"{name} is {number}, which is out of its range")
    return number


@dataclass(frozen=True)
class Value:
    """A tensor of one graph."""

    _graph: object
    _number: int
    dtype: str
    shape: tuple[int, ...]


class Graph(Handle):
    """A mistake is raised by the call that makes it, and leaves the graph as it was."""

    _free = _c.sm86t_graph_free

    def __init__(self, store: Store) -> None:
        self.store = store
        self._identity = object()
        with store._lock:
            self._create(_c.sm86t_graph_create, store._handle)

    def __del__(self) -> None:
        if self._handle:  # the collector may run on any thread, while another uses the store
            with self.store._lock:
                super().__del__()

    def _call(self, function: Any, *arguments: Any) -> Any:
        with self.store._lock:
            return function(self._handle, *arguments)

    def _number_of(self, value: Value | None) -> int:
        if value is None:
            return 0
        if not isinstance(value, Value) or value._graph is not self._identity:
            raise InvalidError(f"a {type(value).__name__} was given that this graph did not make")
        return value._number

    def _view(self, number: int) -> View:
        return view_of_struct(filled(_c.sm86t_tensor, self._call, _c.sm86t_graph_view, number))

    def _value(self, number: int) -> Value:
        dtype, _, shape, _ = self._view(number)
        return Value(self._identity, number, DTYPE_NAMES[dtype], tuple(shape))

    def _record(self, function: Any, *arguments: Any) -> Value:
        number = ctypes.c_uint32()
        self._call(function, ctypes.byref(number), *arguments)
        return self._value(number.value)

    def input(self, shape: Sequence[int], dtype: str = "f32") -> Value:
        description = tensor_struct((dtype_code(dtype), 0, shape, None))
        return self._record(_c.sm86t_graph_input, description)

    def constant(self, values: Any, dtype: str | None = None) -> Value:
        """Its type is chosen as in Device.tensor."""
        code = dtype_code(dtype) if dtype else code_for(np.asarray(values))
        stored = to_storage(values, code)
        host = tensor_struct((code, stored.ctypes.data, stored.shape, None))
        return self._record(_c.sm86t_graph_constant, host)

    def parameter(self, name: str) -> Value:
        return self._record(_c.sm86t_graph_parameter, encode(name))

    def random(self) -> Value:
        """The `random` input of the ops that draw."""
        return self._record(_c.sm86t_graph_random)

    def op(
        self,
        contract: str,
        *inputs: Value | None,
        outputs: str | Iterable[str] | None = None,
        **keywords: Any,
    ) -> Any:
        """Records an op, with arguments as in Device.call. It gives a Value, or a tuple of them."""
        op = contract_named(contract)
        numbers = [self._number_of(value) for value in op.place_inputs(inputs, keywords)]
        wanted = op.output_indices(outputs)
        results = (ctypes.c_uint32 * (max(wanted) + 1))()
        given = (ctypes.c_uint32 * len(numbers))(*numbers)
        attributes = attributes_of(keywords)
        self._call(_c.sm86t_graph_op, results, len(results), op.name, given, len(given), attributes)
        values = tuple(self._value(results[at]) for at in wanted)
        return values if len(values) > 1 else values[0]

    def reshape(self, value: Value, shape: Sequence[int]) -> Value:
        sizes = (ctypes.c_int64 * len(shape))(*(_exact(size, "a size") for size in shape))
        return self._record(_c.sm86t_graph_reshape, self._number_of(value), sizes, len(sizes))

    def slice(self, value: Value, axis: int, start: int, count: int) -> Value:
        place = _exact(axis, "axis", 32), _exact(start, "start"), _exact(count, "count")
        return self._record(_c.sm86t_graph_slice, self._number_of(value), *place)

    def keep(self, value: Value) -> Value:
        """Keeps a value, so that it can be read after a run."""
        self._call(_c.sm86t_graph_keep, self._number_of(value))
        return value

    def loss(self, total: Value, count: Value | None = None) -> None:
        """Makes the backward phase start from this sum. The update divides by the count."""
        self._call(_c.sm86t_graph_loss, self._number_of(total), self._number_of(count))

    def seed(self, value: Value) -> Value:
        """An input that holds the gradient of `value`, from which the backward phase starts."""
        return self._record(_c.sm86t_graph_seed, self._number_of(value))

    def gradient(self, value: Value) -> Value:
        return self._record(_c.sm86t_graph_gradient, self._number_of(value))

    def compile(self, *flags: str, forbid: Iterable[str] = (), allow: Iterable[str] = ()) -> None:
        """Ends recording. Flags are those of graph.h, such as "accumulate" or "recompute"."""
        options = _c.sm86t_graph_options(
            flags=mask_of("GRAPH", flags), policy=policy_of(forbid, allow)
        )
        self._call(_c.sm86t_graph_compile, options)

    def write(self, value: Value, values: Any) -> None:
        """Copies an input from the host. It holds until it is written again."""
        number = self._number_of(value)
        stored = to_storage(values, dtype_code(value.dtype))
        if stored.shape != value.shape:
            raise InvalidError(
                f"an input is {list(value.shape)}, and its values {list(stored.shape)}"
            )
        self._call(_c.sm86t_graph_write, number, stored.ctypes.data, stored.nbytes, None)

    def _run(self, phases: int, inputs: Mapping[Value, Any] | None) -> None:
        with self.store._lock:
            for value, values in (inputs or {}).items():
                self.write(value, values)
            self._call(_c.sm86t_graph_run, phases, None)

    def forward(self, inputs: Mapping[Value, Any] | None = None) -> None:
        self._run(_c.SM86T_PHASE_FORWARD, inputs)

    def backward(self, seeds: Mapping[Value, Any] | None = None) -> None:
        self._run(_c.SM86T_PHASE_BACKWARD, seeds)

    def step(self, inputs: Mapping[Value, Any] | None = None) -> None:
        """Forward, backward and the store's update."""
        self._run(_c.SM86T_PHASE_ALL, inputs)

    def read(self, value: Value) -> np.ndarray:
        """Waits, and copies a kept value. bf16 comes as float32."""
        number = self._number_of(value)
        dtype = dtype_code(value.dtype)
        stored = np.empty(value.shape, STORAGE_TYPES[dtype])
        self._call(_c.sm86t_graph_read, number, stored.ctypes.data, stored.nbytes, None)
        return from_storage(stored, dtype)

    def view(self, value: Value) -> Tensor:
        """An input or a kept value where it lies."""
        view = self._view(self._number_of(value))
        if not view[1] and 0 not in value.shape:
            raise InvalidError("only an input or a kept value of a compiled graph has memory")
        return Tensor(self.store.device, view, self)

    def describe(self) -> GraphInfo:
        return GraphInfo.of(filled(_c.sm86t_graph_info, self._call, _c.sm86t_graph_describe))

    def plans(self) -> list[Plan]:
        """In the order that they run."""
        handles = [ctypes.c_void_p() for _ in range(self.describe().plan_count)]
        for at, handle in enumerate(handles):
            self._call(_c.sm86t_graph_plan, at, ctypes.byref(handle))
        return [Plan(handle.value, self) for handle in handles]

    def fusions(self) -> list[Fusion]:
        """The ops that were joined, and those that were not, with the reason."""
        count = self.describe().fusion_count
        raws = (filled(_c.sm86t_fusion, self._call, _c.sm86t_graph_fusion, i) for i in range(count))
        return [Fusion.of(raw) for raw in raws]
