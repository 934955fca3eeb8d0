"""The structs that describe an op, for the benchmarks that call the library from Python."""

import ctypes

SM86T_MAX_RANK = 8


class Tensor(ctypes.Structure):
    _fields_ = (
        ("size", ctypes.c_uint32),
        ("dtype", ctypes.c_uint32),
        ("data", ctypes.c_void_p),
        ("rank", ctypes.c_uint32),
        ("flags", ctypes.c_uint32),
        ("shape", ctypes.c_int64 * SM86T_MAX_RANK),
        ("strides", ctypes.c_int64 * SM86T_MAX_RANK),
    )


class Attributes(ctypes.Structure):
    """The start of sm86t_attributes, which its size makes enough."""

    _fields_ = (
        ("size", ctypes.c_uint32),
        ("epsilon", ctypes.c_float),
        ("gelu_form", ctypes.c_uint32),
        ("rope_pairing", ctypes.c_uint32),
        ("scale", ctypes.c_float),
        ("causal", ctypes.c_uint32),
        ("window", ctypes.c_int64),
        ("dropout", ctypes.c_float),
        ("has_ignore_label", ctypes.c_uint32),
        ("ignore_label", ctypes.c_int64),
        ("beta1", ctypes.c_float),
        ("beta2", ctypes.c_float),
        ("undecayed", ctypes.c_int64),
        ("weight_decay", ctypes.c_float),
        ("activation", ctypes.c_uint32),
    )


class Policy(ctypes.Structure):
    _fields_ = (
        ("size", ctypes.c_uint32),
        ("forbidden_backends", ctypes.c_uint32),
        ("forbidden_providers", ctypes.c_uint64),
        ("allowed", ctypes.c_uint64),
    )


class Op(ctypes.Structure):
    _fields_ = (
        ("size", ctypes.c_uint32),
        ("accumulate", ctypes.c_uint32),
        ("contract", ctypes.c_char_p),
        ("input_count", ctypes.c_uint32),
        ("output_count", ctypes.c_uint32),
        ("inputs", ctypes.POINTER(ctypes.POINTER(Tensor))),
        ("outputs", ctypes.POINTER(ctypes.POINTER(Tensor))),
        ("attributes", ctypes.POINTER(Attributes)),
        ("policy", ctypes.POINTER(Policy)),
    )
