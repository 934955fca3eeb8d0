"""Finding the shared libraries, and turning their statuses into exceptions."""

import ctypes
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, ClassVar

from .errors import error_for

PACKAGE = Path(__file__).resolve().parent
IS_WHEEL = (PACKAGE / "lib").is_dir()
CHECKOUT = PACKAGE.parent.parent.parent
LIBRARIES = (PACKAGE if IS_WHEEL else CHECKOUT) / "lib"
PROGRAM = (PACKAGE if IS_WHEEL else CHECKOUT / "build") / "bin" / "sm86train"

Path_ = str | os.PathLike[str]


def _load(name: str) -> ctypes.CDLL:
    path = LIBRARIES / f"lib{name}.so.1"
    if not path.exists():
        raise ImportError(f"{path} is missing: run make in {CHECKOUT}, or install the package")
    return ctypes.CDLL(str(path))  # which releases the GIL for every call


CORE = _load("sm86train")
LM = _load("sm86train-lm")

_last_error = CORE["sm86t_last_error"]
_last_error.restype = ctypes.c_char_p


class Struct(ctypes.Structure):
    """One of the library's structs, with its size set."""

    def __init__(self, **fields: Any) -> None:
        super().__init__(ctypes.sizeof(self), **fields)


class Handle:
    """Owns one of the library's handles, which may be freed in any order."""

    _free: ClassVar[Any]
    _handle: int | None = None

    def _create(self, create: Callable[..., Any], *arguments: Any) -> None:
        handle = ctypes.c_void_p()
        create(ctypes.byref(handle), *arguments)
        self._handle = handle.value

    def __del__(self) -> None:
        handle, self._handle = self._handle, None  # another finaliser may still reach this object
        type(self)._free(handle)

    def __reduce__(self) -> Any:
        raise TypeError(f"a {type(self).__name__} cannot be copied or pickled")


def _raise_on_failure(status: int, *_: Any) -> int:
    if status:
        raise error_for(status, text(_last_error()))
    return status


def declare(library: ctypes.CDLL, name: str, result: Any, *parameters: Any) -> Any:
    function: Any = library[name]
    function.argtypes = parameters
    function.restype = ctypes.c_int32 if result == "status" else result
    if result == "status":
        function.errcheck = _raise_on_failure
    return function


def encode(value: Path_) -> bytes:
    encoded = os.fsencode(value)
    if b"\0" in encoded:
        raise ValueError(f"{value!r} has a null character")
    return encoded


def optional_encode(value: Path_ | None) -> bytes | None:
    return None if value is None else encode(value)


def text(raw: bytes) -> str:
    return raw.decode(errors="replace")


def optional_text(raw: bytes | None) -> str | None:
    return None if raw is None else text(raw)


def array_at(address: int | None, count: int) -> bytes:
    return ctypes.string_at(address, count) if address else b""


def bit_names(name_of: Callable[[int], bytes], mask: int) -> tuple[str, ...]:
    return tuple(text(name_of(1 << bit)) for bit in range(mask.bit_length()) if mask >> bit & 1)


def filled(struct: type[Struct], fill: Callable[..., Any], *arguments: Any) -> Any:
    """The struct, after a call that takes it last."""
    result = struct()
    fill(*arguments, result)
    return result
