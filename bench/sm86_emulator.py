"""Counts and models launches in the emulator: an op of ours, its twin, or a kernel of any cubin."""

import ctypes
import os
import shutil
import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from ctypes import POINTER, byref, c_char_p, c_double, c_uint32, c_uint64, c_void_p, sizeof
from dataclasses import dataclass, field
from math import prod
from pathlib import Path

from abi import Attributes, Op, Policy, Tensor
from workloads import ROOT

CARDS = ("rtx3090", "rtx3060", "a6000")
UNITS = ("issue", "FMA", "ALU", "tensor", "XU", "L1", "L2", "DRAM")
DTYPES = {"f32": (1, 4), "bf16": (2, 2), "f16": (3, 2), "i32": (4, 4), "i64": (5, 8), "u8": (6, 1)}
SECTOR_BYTES = 32

# From emu.h, device.h and cuda.h.
SETTING_CARD, SETTING_RUN, SETTING_REPORT, SETTING_ALLOW_UNWRITTEN = range(12, 16)
RUN_ALL, RUN_COUNT, RUN_SAMPLE = range(3)
PIPE_COUNT = 10
BACKEND_SM86, BACKEND_PTX = 1, 2
MAX_DYNAMIC_SHARED_SIZE_BYTES = 8
MULTIPROCESSOR_COUNT = 16

TOOLS = Path(os.environ.get("SM86TRAIN_TOOLS", Path.home() / ".cache/sm86train/tools"))


def fields(kind: type, names: str) -> list[tuple[str, type]]:
    return [(name, kind) for name in names.split()]


class Counters(ctypes.Structure):
    _fields_ = (
        *fields(c_uint64, "launches blocks instructions"),
        ("instructions_by_pipe", c_uint64 * PIPE_COUNT),
        *fields(c_uint64, "thread_instructions hmmas global_load_bytes global_load_sectors"),
        *fields(c_uint64, "global_store_bytes global_store_sectors shared_passes bank_conflicts"),
        *fields(c_uint64, "graph_launches driver_calls allocations releases waits"),
    )


class Loop(ctypes.Structure):
    _fields_ = (
        *fields(c_uint32, "start end"),
        *fields(c_uint64, "instructions hmmas shared_bytes global_bytes"),
    )


class Footprint(ctypes.Structure):
    _fields_ = fields(c_uint64, "address bytes loaded_sectors stored_sectors")


class Launch(ctypes.Structure):
    _fields_ = (
        ("name_text", c_char_p),
        *fields(c_uint32 * 3, "grid block"),
        *fields(c_uint32, "registers shared_bytes stack_bytes resident_blocks"),
        *fields(c_uint32, "is_exact footprint_count"),
        ("footprint_array", POINTER(Footprint)),
        ("counted", Counters),
        ("stack_accesses", c_uint64),
        ("main_loop", Loop),
        ("problem", c_char_p),
        *fields(c_double, "cycles launch_cycles seconds l2_bytes dram_bytes"),
        ("busy", c_double * len(UNITS)),
    )
    name: str
    footprints: list[Footprint]


class Card(ctypes.Structure):
    _fields_ = (
        *fields(c_double, "f32_flops bf16_flops dram_bytes"),
        *fields(c_uint64, "memory_bytes allocated_bytes"),
    )


class PlanInfo(ctypes.Structure):
    _fields_ = (
        *fields(c_uint32, "size backend"),
        ("provider", c_uint64),
        ("contract", c_char_p),
        *fields(c_uint64, "rows workspace_bytes"),
        *fields(c_uint32, "launch_count declined_count step_count reserved"),
    )


class DeviceInfo(ctypes.Structure):
    _fields_ = (*fields(c_uint32, "size is_emulated"), *fields(c_void_p, "name text target"))


class Manifest(ctypes.Structure):
    _fields_ = (
        *fields(c_uint32, "size registers"),
        *fields(c_void_p, "variant extents scalar_abi"),
        *fields(c_uint32 * 3, "grid block"),
        *fields(c_uint32, "shared_bytes dynamic_shared_bytes instructions bytes"),
        *fields(c_char_p, "program ptx"),
    )


class PlanResult(ctypes.Structure):
    _fields_ = (
        *fields(c_uint32, "size failure"),
        ("manifest", POINTER(Manifest)),
        ("telemetry", c_void_p),
    )


Observer = ctypes.CFUNCTYPE(None, c_void_p, POINTER(Launch))


@dataclass(frozen=True)
class Operand:
    """A dense tensor. With no type, an output takes the contract's type and shape."""

    dtype: str = ""
    shape: tuple[int, ...] = ()


@dataclass(frozen=True)
class Call:
    contract: str
    inputs: Sequence[Operand | None]
    outputs: Sequence[Operand | None]
    attributes: Mapping[str, float] = field(default_factory=dict)
    accumulate: int = 0
    allowed: int = 0


@dataclass(frozen=True)
class Buffer:
    """A kernel's argument that points to so many bytes."""

    size: int


Argument = Buffer | bytes


@dataclass
class Run:
    launches: list[Launch]
    operands: dict[int, int]  # the size of each, by its address; the workspace is not among them

    @property
    def seconds(self) -> float:
        return float(sum(launch.seconds for launch in self.launches))

    @property
    def longest(self) -> Launch:
        return max(self.launches, key=lambda launch: launch.cycles)

    def count(self, counter: str) -> int:
        return sum(getattr(launch.counted, counter) for launch in self.launches)


def find_tool(name: str) -> str:
    folders = [TOOLS / "cuda/bin", os.environ["PATH"], "/usr/local/cuda/bin"]
    path = shutil.which(name, path=os.pathsep.join(map(str, folders)))
    return path or sys.exit(f"there is no {name}: run ./bootstrap tools")


def tensor_of(operand: Operand) -> Tensor:
    dtype = DTYPES[operand.dtype][0] if operand.dtype else 0
    return Tensor(sizeof(Tensor), dtype, None, len(operand.shape), 0, operand.shape)


def tensors_of(operands: Sequence[Operand | None]) -> object:
    views = [ctypes.pointer(tensor_of(each)) if each else POINTER(Tensor)() for each in operands]
    return (POINTER(Tensor) * len(views))(*views)


class Emulator:
    def __init__(self) -> None:
        self.driver = ctypes.CDLL(str(ROOT / "lib/libsm86emu.so.1"))
        self.library = ctypes.CDLL(str(ROOT / "lib/libsm86train.so"))
        self.library.sm86t_last_error.restype = c_char_p
        self.devices: dict[str, c_void_p] = {}
        self.allocated: list[c_uint64] = []
        context = c_void_p()
        self.call_driver("cuInit", 0)
        self.call_driver("cuDevicePrimaryCtxRetain", byref(context), 0)
        self.call_driver("cuCtxSetCurrent", context)

    def call_driver(self, name: str, *arguments: object) -> None:
        if result := getattr(self.driver, name)(*arguments):
            sys.exit(f"{name} failed with error {result}")

    def call_library(self, name: str, *arguments: object) -> None:
        if getattr(self.library, f"sm86t_{name}")(*arguments):
            sys.exit(self.library.sm86t_last_error().decode())

    def set(self, setting: int, value: int) -> None:
        self.driver.sm86emu_set(setting, c_uint64(value))

    def pose_as(self, card: str) -> Card:
        self.set(SETTING_CARD, CARDS.index(card))
        ratings = Card()
        self.driver.sm86emu_describe_card(byref(ratings))
        return ratings

    def device(self, card: str) -> c_void_p:
        """Opening one checks a few kernels' results, so they must really run."""
        self.pose_as(card)
        if card not in self.devices:
            self.set(SETTING_RUN, RUN_ALL)
            self.call_library(
                "device_open", byref(self.devices.setdefault(card, c_void_p())), b"emu", None
            )
        return self.devices[card]

    def allocate(self, size: int) -> int:
        self.allocated.append(c_uint64())
        self.call_driver("cuMemAlloc_v2", byref(self.allocated[-1]), c_uint64(max(size, 1)))
        return self.allocated[-1].value

    def observe(
        self, queue: Callable[[], None], exact: bool = False, report: int = 0
    ) -> list[Launch]:
        """Also frees what was allocated."""
        launches = []

        def keep(_: object, pointer: "ctypes._Pointer[Launch]") -> None:
            launch = Launch.from_buffer_copy(pointer.contents)
            launch.name = launch.name_text.decode()
            given = launch.footprint_array[: launch.footprint_count]
            launch.footprints = [Footprint.from_buffer_copy(each) for each in given]
            launches.append(launch)

        observer = Observer(keep)
        self.set(SETTING_RUN, RUN_COUNT if exact else RUN_SAMPLE)
        self.set(SETTING_REPORT, report)
        self.driver.sm86emu_observe(observer, None)
        queue()
        self.call_driver("cuCtxSynchronize")
        self.driver.sm86emu_observe(None, None)
        self.set(SETTING_REPORT, 0)
        while self.allocated:
            self.call_driver("cuMemFree_v2", self.allocated.pop())
        return launches

    @contextmanager
    def plan(self, call: Call, card: str, backend: int) -> Iterator[tuple[c_void_p, float]]:
        """Gives the plan, and the processor time that making it took."""
        info, plan = DeviceInfo(sizeof(DeviceInfo)), c_void_p()
        self.call_library("device_describe", self.device(card), byref(info))
        op = Op(sizeof(Op), call.accumulate, call.contract.encode())
        op.input_count, op.inputs = len(call.inputs), tensors_of(call.inputs)
        op.output_count, op.outputs = len(call.outputs), tensors_of(call.outputs)
        op.attributes = ctypes.pointer(Attributes(sizeof(Attributes), **call.attributes))
        op.policy = ctypes.pointer(Policy(sizeof(Policy), 0xF & ~backend, 0, call.allowed))
        start = time.process_time()
        self.call_library("plan_create", byref(plan), byref(op), c_void_p(info.target), None)
        yield plan, time.process_time() - start
        self.library.sm86t_plan_free(plan)

    def describe(self, plan: c_void_p) -> PlanInfo:
        info = PlanInfo(sizeof(PlanInfo))
        self.call_library("plan_describe", plan, byref(info))
        return info

    def twins_of(self, plan: c_void_p) -> Iterator[bytes]:
        for index in range(self.describe(plan).launch_count):
            result = PlanResult(sizeof(PlanResult))
            self.call_library("plan_manifest", plan, index, byref(result))
            yield result.manifest.contents.ptx

    def output_bytes(self, plan: c_void_p, index: int) -> int:
        output = Tensor(sizeof(Tensor))
        self.call_library("plan_output", plan, index, byref(output))
        each: int = self.library.sm86t_dtype_bytes(output.dtype)
        return each * int(prod(output.shape[: output.rank]))

    def run_op(
        self, call: Call, card: str, twin: bool = False, exact: bool = False, report: int = 0
    ) -> Run:
        """The twin is the same kernel as PTX, compiled by ptxas."""
        if twin:
            os.environ["SM86EMU_PTXAS"] = find_tool("ptxas")
        with self.plan(call, card, BACKEND_PTX if twin else BACKEND_SM86) as (plan, _):
            self.call_library("plan_prepare", plan, self.device(card))
            sizes = [DTYPES[x.dtype][1] * prod(x.shape) if x else 0 for x in call.inputs]
            sizes += [self.output_bytes(plan, i) if y else 0 for i, y in enumerate(call.outputs)]
            addresses = [self.allocate(size) if size else 0 for size in sizes]
            inputs, outputs = addresses[: len(call.inputs)], addresses[len(call.inputs) :]
            arguments = [(c_void_p * len(some))(*some) for some in (inputs, outputs)]
            workspace = c_void_p(self.allocate(self.describe(plan).workspace_bytes))
            every_row = ctypes.c_int64(-1)
            launches = self.observe(
                lambda: self.call_library("plan_run", plan, *arguments, every_row, workspace, None),
                exact,
                report,
            )
        return Run(launches, dict(zip(addresses, sizes, strict=True)))

    @contextmanager
    def module(self, cubin: Path) -> Iterator[c_void_p]:
        module = c_void_p()
        if not cubin.is_file():
            sys.exit(f"there is no file {cubin}")
        self.call_driver("cuModuleLoad", byref(module), bytes(cubin))
        yield module
        self.call_driver("cuModuleUnload", module)

    def launch(
        self,
        module: c_void_p,
        name: str,
        grid: Sequence[int],
        block: Sequence[int],
        arguments: Sequence[bytes],
        shared_bytes: int = 0,
    ) -> None:
        function = c_void_p()
        if self.driver.cuModuleGetFunction(byref(function), module, name.encode()):
            sys.exit(f"the cubin has no kernel {name}; cuobjdump -symbols lists those it has")
        if shared_bytes:
            limit = MAX_DYNAMIC_SHARED_SIZE_BYTES
            self.call_driver("cuFuncSetAttribute", function, limit, shared_bytes)
        pointers = (c_char_p * (len(arguments) + 1))(*arguments)
        shape = [*[*grid, 1, 1][:3], *[*block, 1, 1][:3]]
        self.call_driver("cuLaunchKernel", function, *shape, shared_bytes, None, pointers, None)

    def run_kernel(
        self,
        cubin: Path,
        name: str,
        grid: Sequence[int],
        block: Sequence[int],
        arguments: Sequence[Argument],
        card: str,
        shared_bytes: int = 0,
        exact: bool = False,
        report: int = 0,
    ) -> Run:
        self.pose_as(card)
        operands, values = {}, []
        for argument in arguments:
            if isinstance(argument, Buffer):
                address = self.allocate(argument.size)
                operands[address] = argument.size
            values.append(bytes(c_uint64(address)) if isinstance(argument, Buffer) else argument)
        with self.module(cubin) as module:
            launches = self.observe(
                lambda: self.launch(module, name, grid, block, values, shared_bytes), exact, report
            )
        return Run(launches, operands)
