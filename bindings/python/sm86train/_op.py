"""Describing one op to the library: its contract, attributes and operands."""

from __future__ import annotations

import ctypes
import functools
import re
import struct
import threading
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

from . import _c
from ._library import encode, filled, text
from .errors import InvalidError

# A type, an address, a shape, and strides in elements or None if it is dense.
View = tuple[int, int, Sequence[int], Sequence[int] | None]
INFERRED: View = (_c.SM86T_DTYPE_DEFAULT, 0, (), None)

DTYPES = {text(_c.sm86t_dtype_name(code)): code for code in range(1, _c.SM86T_BOOL + 1)}
DTYPE_NAMES = {code: name for name, code in DTYPES.items()}


def constant(prefix: str, word: str) -> int:
    """The value of SM86T_<PREFIX>_<WORD>."""
    start = f"SM86T_{prefix}_"
    value = getattr(_c, start + str(word).upper().replace("-", "_"), None)
    if value is None:
        words = (name.removeprefix(start).lower() for name in vars(_c) if name.startswith(start))
        raise InvalidError(f"{word!r} is not one of {', '.join(words)}")
    return value


def mask_of(prefix: str, words: Iterable[str]) -> int:
    return sum({constant(prefix, word) for word in ([words] if isinstance(words, str) else words)})


def dtype_code(name: str) -> int:
    if name not in DTYPES:
        raise InvalidError(f"the type is {name!r}, and must be one of {', '.join(DTYPES)}")
    return DTYPES[name]


def axes_mask(axes: int | Iterable[int]) -> int:
    """An empty mask would ask for the default, and a large axis would wrap round."""
    listed = list(axes) if isinstance(axes, Iterable) else [axes]
    if not listed or not all(-_c.SM86T_MAX_RANK <= axis < _c.SM86T_MAX_RANK for axis in listed):
        raise InvalidError(f"the attribute axes is {listed}, and must name axes of a tensor")
    return sum({1 << int(axis) % 32 for axis in listed})


_ATTRIBUTE_TYPES: dict[str, Any] = {field[0]: field[1] for field in _c.sm86t_attributes._fields_}
_ATTRIBUTE_READERS: dict[str, Any] = {
    "activation": functools.partial(constant, "ACTIVATION"),
    "axes": axes_mask,
    "causal": functools.partial(constant, "CAUSAL"),
    "distribution": functools.partial(constant, "DRAW"),
    "dtype": dtype_code,
    "gelu_form": functools.partial(constant, "GELU"),
    "permutation": lambda order: tuple(bytes(tuple(order))),  # ctypes would wrap a large one
    "rope_pairing": functools.partial(constant, "ROPE"),
}


def real(value: float) -> float:
    """A zero that was asked for, as against one that asks for the default."""
    return value or -0.0


@functools.lru_cache(maxsize=1024)
def _attributes_of(items: tuple[tuple[str, Any], ...]) -> Any:
    attributes = _c.sm86t_attributes()
    for name, value in items:
        if name not in _ATTRIBUTE_TYPES or name in ("size", "reserved"):
            raise InvalidError(f"{name} is no operand of this op, and no attribute")
        if value is None:
            continue
        if name in _ATTRIBUTE_READERS:
            value = _ATTRIBUTE_READERS[name](value)
        if name == "count" and value == 0:  # which would ask for the default
            raise InvalidError("the attribute count is 0, and must be at least 1")
        is_float = _ATTRIBUTE_TYPES[name] is ctypes.c_float
        setattr(attributes, name, real(value) if is_float else value)
        if isinstance(value, Integral) and not is_float and getattr(attributes, name) != value:
            raise InvalidError(f"the attribute {name} is {value}, which is out of its range")
        attributes.has_ignore_label |= name == "ignore_label"
    return ctypes.pointer(attributes)


def attributes_of(given: dict[str, Any]) -> Any:
    """A pointer to the attributes, or None. One that is None has its default."""
    try:
        return _attributes_of(tuple(given.items())) if given else None
    except TypeError:  # a list cannot be the key of a cache
        return _attributes_of.__wrapped__(tuple(given.items()))


@dataclass(frozen=True, eq=False)
class Contract:
    name: bytes
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    usual_outputs: tuple[str, ...]  # those that it must give; all, if none is required
    backward: str | None

    def place_inputs(self, inputs: Sequence[Any], keywords: dict[str, Any]) -> Sequence[Any]:
        """Moves those that were given by name out of `keywords`. One that shares its name with an
        attribute is the attribute if it is a plain number."""
        if keywords.keys().isdisjoint(self.inputs):
            return inputs
        placed = [*inputs, *[None] * (len(self.inputs) - len(inputs))]
        for at, name in enumerate(self.inputs):
            if name in keywords and not isinstance(keywords[name], Real):
                if placed[at] is not None:
                    raise InvalidError(f"{text(self.name)}: {name} is given twice")
                placed[at] = keywords.pop(name)
        return placed

    def output_index(self, name: str) -> int:
        if name not in self.outputs:
            known = ", ".join(self.outputs)
            raise InvalidError(f"{text(self.name)} has no output {name!r}: it has {known}")
        return self.outputs.index(name)

    def output_indices(self, names: str | Iterable[str] | None) -> list[int]:
        names = [names] if isinstance(names, str) else names
        return [self.output_index(name) for name in names or self.usual_outputs]


@functools.cache
def contract_named(name: str) -> Contract:
    role = filled(_c.sm86t_role, _c.sm86t_role_find, encode(name))
    inputs, outputs = re.findall(r"\((.*?)\)", text(role.signature))
    marked = re.findall(r"(\w+)(\??)", outputs)
    names = tuple(output for output, _ in marked)
    required = tuple(output for output, optional in marked if not optional)
    backward = role.backward and text(role.backward)
    return Contract(
        role.contract, tuple(re.findall(r"\w+", inputs)), names, required or names, backward
    )


_MOST_OPERANDS = 32
_TENSOR_BYTES = ctypes.sizeof(_c.sm86t_tensor)
_RANKS = range(_c.SM86T_MAX_RANK + 1)
_PACK_DENSE = [struct.Struct(f"IIPII{rank}q").pack_into for rank in _RANKS]
_PACK_STRIDED = [
    struct.Struct(f"IIPII{rank}q{8 * (_c.SM86T_MAX_RANK - rank)}x{rank}q").pack_into
    for rank in _RANKS
]


def pack_view(memory: Any, offset: int, view: View) -> None:
    """Writes an sm86t_tensor. Packing is several times quicker than setting ctypes' fields."""
    dtype, address, shape, strides = view
    rank = len(shape)
    if rank > _c.SM86T_MAX_RANK:
        raise InvalidError(f"a tensor has rank {rank}, and the most is {_c.SM86T_MAX_RANK}")
    if strides is None:
        _PACK_DENSE[rank](memory, offset, _TENSOR_BYTES, dtype, address, rank, 0, *shape)
    else:
        flags = _c.SM86T_TENSOR_STRIDED
        _PACK_STRIDED[rank](
            memory, offset, _TENSOR_BYTES, dtype, address, rank, flags, *shape, *strides
        )


def tensor_struct(view: View) -> _c.sm86t_tensor:
    tensor = _c.sm86t_tensor()
    pack_view(tensor, 0, view)
    return tensor


def view_of_struct(tensor: _c.sm86t_tensor) -> View:
    is_strided = tensor.flags & _c.SM86T_TENSOR_STRIDED
    strides = tuple(tensor.strides[: tensor.rank]) if is_strided else None
    return tensor.dtype, tensor.data or 0, tuple(tensor.shape[: tensor.rank]), strides


class _Operands:
    """Room for an op's inputs, or its outputs."""

    def __init__(self) -> None:
        self._tensors = (_c.sm86t_tensor * _MOST_OPERANDS)()
        self._start = ctypes.addressof(self._tensors)
        self._list = (ctypes.c_void_p * _MOST_OPERANDS)()
        self.pointer = ctypes.cast(self._list, ctypes.POINTER(ctypes.POINTER(_c.sm86t_tensor)))

    def fill(self, views: Sequence[View | None]) -> int:
        if len(views) > _MOST_OPERANDS:
            raise InvalidError(f"{len(views)} operands are more than any op has")
        for at, view in enumerate(views):
            if view is None:
                self._list[at] = None
            else:
                pack_view(self._tensors, at * _TENSOR_BYTES, view)
                self._list[at] = self._start + at * _TENSOR_BYTES
        return len(views)


class _Frame(threading.local):
    def __init__(self) -> None:
        inputs = _Operands()
        outputs = _Operands()
        op = _c.sm86t_op(inputs=inputs.pointer, outputs=outputs.pointer)
        self.parts = (op, inputs, outputs)


_FRAME = _Frame()


def describe(
    contract: Contract,
    inputs: Sequence[View | None],
    outputs: Sequence[View | None],
    attributes: Any,
    accumulate: int = 0,
    policy: Any = None,
) -> _c.sm86t_op:
    """The thread's one sm86t_op, which holds until it is described again."""
    op, input_room, output_room = _FRAME.parts
    op.contract = contract.name
    op.input_count = input_room.fill(inputs)
    op.output_count = output_room.fill(outputs)
    op.attributes = attributes
    op.accumulate = accumulate
    op.policy = policy
    return op


def policy_of(forbid: Iterable[str], allow: Iterable[str]) -> Any:
    """A pointer to a policy. `forbid` names backends and providers."""
    names = [forbid] if isinstance(forbid, str) else list(forbid)
    backends = [name for name in names if hasattr(_c, f"SM86T_BACKEND_{name.upper()}")]
    policy = _c.sm86t_policy(
        forbidden_backends=mask_of("BACKEND", backends),
        forbidden_providers=mask_of("PROVIDER", set(names) - set(backends)),
        allowed=mask_of("ALLOW", allow),
    )
    return ctypes.pointer(policy)
