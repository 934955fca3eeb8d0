"""Devices, and running one op on them."""

from __future__ import annotations

import ctypes
import functools
import math
import operator
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from . import _c, _dlpack
from ._library import Handle, Path_, encode, filled, optional_encode
from ._op import (
    INFERRED,
    Contract,
    View,
    attributes_of,
    contract_named,
    describe,
    dtype_code,
    view_of_struct,
)
from .errors import InvalidError, OutOfMemoryError
from .records import DeviceInfo
from .tensor import STORAGE_TYPES, Tensor, array_over, code_for, span_bytes, to_storage

_LEGACY_STREAM = 1  # DLPack's name for CUDA's default stream


class _Allocation:
    def __init__(self, device: Device, size: int) -> None:
        # The memory keeps the handle open, even if the Device is collected first.
        self.device = device._handle
        self.address = ctypes.c_void_p()
        if size.bit_length() > 64:  # ctypes would wrap it round
            raise OutOfMemoryError(f"cannot allocate {size} bytes")
        _c.sm86t_device_allocate(device._handle, ctypes.byref(self.address), size)

    def __del__(self, release: Any = _c.sm86t_device_release) -> None:
        release(self.device, self.address)


@functools.lru_cache(maxsize=1024)
def _infer(contract: Contract, inputs: tuple[Any, ...], attributes: bytes) -> list[View]:
    """Every output's type and shape, from a plan for the CPU, which emits nothing."""
    views = [given and (given[0], 0, given[1], None) for given in inputs]
    given = ctypes.pointer(_c.sm86t_attributes.from_buffer_copy(attributes)) if attributes else None
    op = describe(contract, views, [INFERRED] * len(contract.outputs), given)
    plan = ctypes.c_void_p()
    _c.sm86t_plan_create(
        ctypes.byref(plan), op, _c.sm86t_target(backends=_c.SM86T_BACKEND_CPU), None
    )
    try:
        return [
            view_of_struct(filled(_c.sm86t_tensor, _c.sm86t_plan_output, plan, at))
            for at in range(len(contract.outputs))
        ]
    finally:
        _c.sm86t_plan_free(plan)


class Device(Handle):
    """A GPU, the emulator or the CPU: "cuda:N", "emu", "cpu" or "auto".

    It may be used from several threads at once. Work is queued on the default stream.
    """

    _free = _c.sm86t_device_free

    def __init__(self, name: str = "auto", *, threads: int = 0, evidence: Path_ | None = None):
        if threads < 0:
            raise InvalidError(f"threads is {threads}, and must not be negative")
        options = _c.sm86t_device_options(threads=threads, evidence=optional_encode(evidence))
        self._create(_c.sm86t_device_open, encode(name), options)
        info = self.describe()
        self.name = info.name or name
        self.is_host = self.name == "cpu"
        self.dlpack_device: tuple[int, int] | None = None
        if self.is_host:
            self.dlpack_device = (_dlpack.CPU, 0)
        elif not info.is_emulated:
            self.dlpack_device = (_dlpack.CUDA, int(self.name.partition(":")[2]))

    def describe(self) -> DeviceInfo:
        return DeviceInfo.of(filled(_c.sm86t_device_info, _c.sm86t_device_describe, self._handle))

    def synchronize(self, stream: int | None = None) -> None:
        """Waits for the queued work, and raises IndexError if it met an index out of range."""
        _c.sm86t_device_synchronize(self._handle, stream)

    def empty(self, shape: Sequence[int], dtype: str = "f32") -> Tensor:
        if min(shape, default=0) < 0:
            raise InvalidError(f"the shape {list(shape)} has a negative size")
        return self._empty(dtype_code(dtype), tuple(map(operator.index, shape)))

    def tensor(self, values: Any, dtype: str | None = None) -> Tensor:
        """A copy of values from the host. Types that we lack become f32, or i64 if integers."""
        array = np.asarray(values)
        code = dtype_code(dtype) if dtype else code_for(array)
        stored = to_storage(array, code)
        tensor = self._empty(code, stored.shape)
        address = tensor._view[1]
        _c.sm86t_device_upload(self._handle, address, stored.ctypes.data, stored.nbytes, None)
        return tensor

    def call(
        self,
        contract: str,
        *inputs: Any,
        outputs: str | Iterable[str] | None = None,
        out: Any = None,
        accumulate: bool = False,
        **keywords: Any,
    ) -> Any:
        """Runs an op of ops.h, and gives its output, or a tuple if there are several.

        Inputs are anything with DLPack, in order or by name, and None leaves one out. Those on
        this device are not copied; those on the host are copied to a GPU. Other keywords are
        attributes, such as epsilon=1e-5 or causal="end". `outputs` names those that are wanted.
        `out` gives memory for the first output, or is a mapping from outputs' names to memory;
        with `accumulate`, the op adds to what is there.
        """
        op = contract_named(contract)
        held: list[Any] = []
        placed = op.place_inputs(inputs, keywords)
        input_views = [None if given is None else self._borrow(given, held) for given in placed]
        attributes = attributes_of(keywords)

        given = out if isinstance(out, Mapping) else {} if out is None else {op.outputs[0]: out}
        results = {op.output_index(name): tensor for name, tensor in given.items()}
        accumulated = sum(1 << at for at in results) if accumulate else 0
        for at in op.output_indices(outputs) if outputs or not results else ():
            if at not in results:
                key = tuple([view and (view[0], tuple(view[2])) for view in input_views])
                inferred = _infer(op, key, bytes(attributes[0]) if attributes else b"")[at]
                results[at] = self._empty(inferred[0], inferred[2])
        output_views: list[View | None] = [None] * len(op.outputs)
        for at, tensor in results.items():
            output_views[at] = self._borrow(tensor, held, is_output=True)

        self._run(op, input_views, output_views, attributes, accumulated)
        if not self.is_host and held:
            self._finish(held)
        return tuple(results.values()) if len(results) > 1 else results.popitem()[1]

    def _run(
        self,
        op: Contract,
        inputs: Sequence[View | None],
        outputs: Sequence[View | None],
        attributes: Any,
        accumulated: int = 0,
        stream: int | None = None,
    ) -> None:
        _c.sm86t_call(self._handle, describe(op, inputs, outputs, attributes, accumulated), stream)

    def _empty(self, dtype: int, shape: Sequence[int]) -> Tensor:
        memory = _Allocation(self, math.prod(shape) * STORAGE_TYPES[dtype].itemsize)
        return Tensor(self, (dtype, memory.address.value or 0, shape, None), memory)

    def _borrow(self, array: Any, held: list[Any], is_output: bool = False) -> View:
        """The array's view on this device. `held` gets what must last until the op is done."""
        if type(array) is Tensor and array.device is self:
            return array._view
        is_on_gpu = not self.is_host and _dlpack.is_on_gpu(array)
        capsule = _dlpack.capsule_of(array, _LEGACY_STREAM if is_on_gpu else None)
        held.append(capsule)
        header, is_writable = _dlpack.open_capsule(capsule)
        if is_output and not is_writable:
            raise InvalidError("an output is read-only")
        view = _dlpack.view_of(header)
        if header.device_kind in _dlpack.HOST_KINDS:
            return view if self.is_host else self._stage(view, held, is_output)
        if (header.device_kind, header.device_index) != self.dlpack_device:
            raise InvalidError(f"a tensor is on another device than {self.name}")
        return view

    def _stage(self, view: View, held: list[Any], is_output: bool) -> View:
        """Copies a view of the host's memory, with its strides, so that it obeys the same rules."""
        dtype, address, shape, strides = view
        if min(strides or (), default=0) < 0:
            raise InvalidError(f"a tensor has the strides {strides}, which must not be negative")
        memory = _Allocation(self, span_bytes(view))
        _c.sm86t_device_upload(self._handle, memory.address, address, span_bytes(view), None)
        staged = Tensor(self, (dtype, memory.address.value or 0, shape, strides), memory)
        held.append((staged, view if is_output else None))
        return staged._view

    def _finish(self, held: list[Any]) -> None:
        """Waits, since others' memory is only borrowed, and copies staged outputs back."""
        self.synchronize()
        for staged, target in (item for item in held if isinstance(item, tuple)):
            if target:
                array_over(target, None)[...] = staged._stored()

    def __repr__(self) -> str:
        return f"Device({self.name!r})"
