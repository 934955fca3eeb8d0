"""Training on NVIDIA SM86 GPUs and on the CPU, with libsm86train.

NumPy is all that this needs. `sm86train.functional` and `sm86train.optim` are for PyTorch's users,
and import it when they are first used.
"""

import importlib
from types import ModuleType

from . import _c, errors, lm, records
from .device import Device
from .errors import Error
from .graph import Graph, Value
from .plans import Plan, ledger, plan, roles
from .store import Store
from .tensor import Tensor

__all__ = [
    "Device",
    "Error",
    "Graph",
    "Plan",
    "Store",
    "Tensor",
    "Value",
    "errors",
    "ledger",
    "lm",
    "plan",
    "records",
    "roles",
]
__version__ = ".".join(str(_c.sm86t_version() // unit % 1000) for unit in (1000000, 1000, 1))


def __getattr__(name: str) -> ModuleType:
    if name in ("functional", "optim"):
        return importlib.import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
