"""DLPack's capsules, read and made with no copy."""

import ctypes as c
from typing import Any

from . import _c
from ._op import View
from .errors import UnsupportedError

CPU = 1
CUDA = 2
HOST_KINDS = (CPU, 3)  # and CUDA's pinned memory

# DLPack's type code and bits.
TYPES = {
    _c.SM86T_F32: (2, 32),
    _c.SM86T_BF16: (4, 16),
    _c.SM86T_F16: (2, 16),
    _c.SM86T_I32: (0, 32),
    _c.SM86T_I64: (0, 64),
    _c.SM86T_U8: (1, 8),
    _c.SM86T_BOOL: (6, 8),
}
_OUR_TYPES = {theirs: ours for ours, theirs in TYPES.items()}
_CODE_NAMES = {0: "int", 1: "uint", 2: "float", 5: "complex"}


class Header(c.Structure):
    """A DLTensor."""

    _fields_ = (
        ("data", c.c_size_t),
        ("device_kind", c.c_int32),
        ("device_index", c.c_int32),
        ("rank", c.c_int32),
        ("code", c.c_uint8),
        ("bits", c.c_uint8),
        ("lanes", c.c_uint16),
        ("shape", c.POINTER(c.c_int64)),
        ("strides", c.POINTER(c.c_int64)),
        ("byte_offset", c.c_uint64),
    )


class _Versioned(c.Structure):
    _fields_ = (
        ("version", c.c_uint32 * 2),
        ("manager", c.c_void_p),
        ("deleter", c.c_void_p),
        ("flags", c.c_uint64),
        ("header", Header),
    )


_READ_ONLY = 1
_name_of = c.PYFUNCTYPE(c.c_char_p, c.py_object)(("PyCapsule_GetName", c.pythonapi))
_pointer_of = c.PYFUNCTYPE(c.c_void_p, c.py_object, c.c_char_p)(
    ("PyCapsule_GetPointer", c.pythonapi)
)


def open_capsule(capsule: Any) -> tuple[Header, bool]:
    """Its header, which lasts as long as it does, and whether its memory may be written."""
    name = _name_of(capsule)
    address = _pointer_of(capsule, name)
    if name == b"dltensor":
        return Header.from_address(address), True
    if name != b"dltensor_versioned":
        raise TypeError(f"a capsule named {name!r} holds no tensor")
    managed = _Versioned.from_address(address)
    return managed.header, not managed.flags & _READ_ONLY


def is_on_gpu(array: Any) -> bool:
    return hasattr(array, "__dlpack_device__") and array.__dlpack_device__()[0] == CUDA


def capsule_of(array: Any, stream: int | None = None) -> Any:
    """A capsule that is never consumed, and so keeps the memory until it is dropped."""
    try:
        return array.__dlpack__(stream=stream, max_version=(1, 0))
    except AttributeError:
        if hasattr(array, "__dlpack__"):
            raise
        raise TypeError(f"a {type(array).__name__} is not a tensor: it has no __dlpack__") from None
    except TypeError:  # a producer from before DLPack 1.0
        return array.__dlpack__(stream=stream)


def view_of(header: Header) -> View:
    dtype = _OUR_TYPES.get((header.code, header.bits))
    if dtype is None or header.lanes != 1:
        name = _CODE_NAMES.get(header.code, "a type of width ")
        raise UnsupportedError(
            f"a tensor is {name}{header.bits}, and must be float32, bfloat16, float16, int32, "
            "int64, uint8 or bool"
        )
    rank = header.rank
    strides = header.strides[:rank] if header.strides else None
    return dtype, header.data + header.byte_offset, header.shape[:rank], strides
