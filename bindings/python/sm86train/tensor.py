"""Tensors in a device's memory."""

from __future__ import annotations

import math
from collections.abc import Sequence
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

import numpy as np

from . import _c, _dlpack
from ._op import DTYPE_NAMES, View
from .errors import InvalidError

if TYPE_CHECKING:
    from .device import Device

# NumPy has no bf16, so its bits are held as integers.
STORAGE_TYPES: dict[int, Any] = {
    _c.SM86T_F32: np.dtype(np.float32),
    _c.SM86T_BF16: np.dtype(np.uint16),
    _c.SM86T_F16: np.dtype(np.float16),
    _c.SM86T_I32: np.dtype(np.int32),
    _c.SM86T_I64: np.dtype(np.int64),
    _c.SM86T_U8: np.dtype(np.uint8),
    _c.SM86T_BOOL: np.dtype(np.bool_),
}
_CODES = {storage: code for code, storage in STORAGE_TYPES.items() if code != _c.SM86T_BF16}


def code_for(array: np.ndarray) -> int:
    return _CODES.get(array.dtype, _c.SM86T_I64 if array.dtype.kind in "iu" else _c.SM86T_F32)


def to_storage(values: Any, dtype: int) -> np.ndarray:
    """Dense host memory of that type. Floats are rounded, and nothing else may change."""
    if dtype == _c.SM86T_BF16:
        floats = to_storage(values, _c.SM86T_F32)
        bits = floats.view(np.uint32).astype(np.uint64)
        rounded = (bits + 0x7FFF + (bits >> 16 & 1)) >> 16
        return np.where(np.isnan(floats), 0x7FC0, rounded).astype(np.uint16)
    given = np.asarray(values)
    if given.dtype.kind == "c":
        raise InvalidError(f"these values are {given.dtype}, and must be real")
    stored = np.asarray(given, dtype=STORAGE_TYPES[dtype], order="C")
    if stored.dtype.kind != "f" and stored is not given and not np.array_equal(stored, given):
        raise InvalidError(f"some of these {given.dtype} values are not {DTYPE_NAMES[dtype]} ones")
    return stored


def from_storage(stored: np.ndarray, dtype: int) -> np.ndarray:
    if dtype == _c.SM86T_BF16:
        return np.asarray(stored.astype(np.uint32) << np.uint32(16)).view(np.float32)
    return stored


def span_bytes(view: View) -> int:
    dtype, _, shape, strides = view
    elements = math.prod(shape)
    if elements and strides is not None:
        elements = 1 + sum((size - 1) * step for size, step in zip(shape, strides, strict=True))
    return elements * STORAGE_TYPES[dtype].itemsize


def array_over(view: View, owner: object) -> np.ndarray:
    """A NumPy array at the view's address, which keeps `owner` alive. It reads nothing there."""
    dtype, address, shape, strides = view
    storage = STORAGE_TYPES[dtype]
    if not math.prod(shape):
        return np.empty(shape, storage)
    interface = {
        "version": 3,
        "data": (address, False),
        "typestr": storage.str,
        "shape": tuple(shape),
        "strides": strides and tuple(stride * storage.itemsize for stride in strides),
    }
    return np.asarray(SimpleNamespace(__array_interface__=interface, owner=owner))


class Tensor:
    """Memory on a device. NumPy, PyTorch and others take it by DLPack, with no copy."""

    __slots__ = ("_owner", "_view", "device")

    def __init__(self, device: Device, view: View, owner: object) -> None:
        self.device = device
        self._view = view
        self._owner = owner

    @property
    def dtype(self) -> str:
        """Such as "f32" or "bf16"."""
        return DTYPE_NAMES[self._view[0]]

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self._view[2])

    def numpy(self) -> np.ndarray:
        """The values on the host, after the work that is queued. On the CPU device this is the
        same memory, except for bf16, which comes as float32."""
        self.device.synchronize()
        return from_storage(self._stored(), self._view[0])

    def _stored(self) -> np.ndarray:
        dtype, address, shape, strides = self._view
        if self.device.is_host:
            return array_over(self._view, self)
        memory = np.empty(span_bytes(self._view), np.uint8)
        _c.sm86t_device_download(
            self.device._handle, memory.ctypes.data, address, memory.size, None
        )
        return array_over((dtype, memory.ctypes.data, shape, strides), memory)

    def item(self) -> Any:
        return self.numpy().item()

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        if copy is False and (not self.device.is_host or self.dtype == "bf16"):
            raise ValueError(f"NumPy cannot take {self!r} without a copy")
        return np.array(self.numpy(), dtype) if copy else np.asarray(self.numpy(), dtype)

    def __dlpack_device__(self) -> tuple[int, int]:
        if self.device.dlpack_device is None:
            raise BufferError("an emulator's memory cannot be shared: use numpy() for a copy")
        return self.device.dlpack_device

    def __dlpack__(
        self,
        *,
        stream: int | None = None,
        max_version: Sequence[int] | None = None,
        dl_device: Sequence[int] | None = None,
        copy: bool | None = None,
    ) -> Any:
        place = self.__dlpack_device__()
        if copy or (dl_device is not None and tuple(dl_device) != place):
            raise BufferError("a tensor is only shared where it lies: use numpy() for a copy")
        if not self.device.is_host and stream != -1:
            self.device.synchronize()
        # NumPy's capsule has a deleter that is safe on any thread, and as Python shuts down.
        array: Any = array_over(self._view, self)
        capsule = _dlpack.capsule_of(array) if max_version else array.__dlpack__()
        header, _ = _dlpack.open_capsule(capsule)
        header.code, header.bits = _dlpack.TYPES[self._view[0]]
        header.device_kind, header.device_index = place
        return capsule

    def __repr__(self) -> str:
        return f"Tensor({self.dtype}{list(self.shape)} on {self.device.name})"
