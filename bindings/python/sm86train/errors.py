"""The library's failures. Each is also the built-in exception that Python would raise."""

import builtins


class Error(Exception):
    """Any failure of the library, with its message."""


class InvalidError(Error, ValueError):
    """An argument breaks the call's contract."""


class UnsupportedError(Error, NotImplementedError):
    """A valid request that this build or device cannot serve."""


class OutOfMemoryError(Error, MemoryError):
    """On the host or the device."""


class NoDeviceError(Error, RuntimeError):
    """There is no driver or no such device, or the device was refused."""


class DeviceError(Error, RuntimeError):
    """The driver reported a failure."""


class EmitError(Error, RuntimeError):
    """A kernel's image could not be built or verified."""


class IndexError(Error, builtins.IndexError):
    """An earlier op was given an index out of range."""


class FileError(Error, OSError):
    """A file could not be read or written."""


class FormatError(Error, ValueError):
    """A file is damaged, or is not of the expected kind."""


_BY_STATUS = (
    InvalidError,
    UnsupportedError,
    OutOfMemoryError,
    NoDeviceError,
    DeviceError,
    EmitError,
    IndexError,
    FileError,
    FormatError,
)


def error_for(status: int, message: str) -> Error:
    return (_BY_STATUS[status - 1] if 0 < status <= len(_BY_STATUS) else Error)(message)
