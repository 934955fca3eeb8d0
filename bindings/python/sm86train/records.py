"""What the library reports, as plain values. The headers say what each field means.

`make bindings` writes this file from them.
"""

# fmt: off
from __future__ import annotations

import builtins
from dataclasses import dataclass

from . import _c
from ._library import array_at, bit_names, optional_text, text


@dataclass(frozen=True)
class Role:
    version: int
    contract: str | None
    signature_hash: int
    op_type: str | None
    epilogue: str | None
    epilogue_input: int
    input_count: int
    output_count: int
    providers: tuple[str, ...]
    backward: str | None
    signature: str

    @staticmethod
    def of(raw: _c.sm86t_role) -> Role:
        return Role(
            raw.version,
            optional_text(raw.contract),
            raw.signature_hash,
            optional_text(raw.op_type),
            optional_text(raw.epilogue),
            raw.epilogue_input,
            raw.input_count,
            raw.output_count,
            bit_names(_c.sm86t_provider_name, raw.providers),
            optional_text(raw.backward),
            text(raw.signature),
        )


@dataclass(frozen=True)
class DeviceInfo:
    is_emulated: bool
    name: str | None
    description: str | None
    target: Target | None
    memory_bytes: int
    cubin_launches: int
    ptx_launches: int
    cpu_kernels: int
    replays: int
    cublaslt_calls: int
    note: str | None
    driver_version: int

    @staticmethod
    def of(raw: _c.sm86t_device_info) -> DeviceInfo:
        return DeviceInfo(
            bool(raw.is_emulated),
            optional_text(raw.name),
            optional_text(raw.description),
            Target.of(raw.target[0]) if raw.target else None,
            raw.memory_bytes,
            raw.cubin_launches,
            raw.ptx_launches,
            raw.cpu_kernels,
            raw.replays,
            raw.cublaslt_calls,
            optional_text(raw.note),
            raw.driver_version,
        )


@dataclass(frozen=True)
class PlanInfo:
    backend: str | None
    provider: str | None
    contract: str | None
    rows: int
    workspace_bytes: int
    launch_count: int
    declined_count: int
    step_count: int

    @staticmethod
    def of(raw: _c.sm86t_plan_info) -> PlanInfo:
        return PlanInfo(
            optional_text(_c.sm86t_backend_name(raw.backend)),
            optional_text(_c.sm86t_provider_name(raw.provider)),
            optional_text(raw.contract),
            raw.rows,
            raw.workspace_bytes,
            raw.launch_count,
            raw.declined_count,
            raw.step_count,
        )


@dataclass(frozen=True)
class Step:
    backend: str | None
    name: str | None
    launch: int

    @staticmethod
    def of(raw: _c.sm86t_step) -> Step:
        return Step(
            optional_text(_c.sm86t_backend_name(raw.backend)),
            optional_text(raw.name),
            raw.launch,
        )


@dataclass(frozen=True)
class Declined:
    backend: str | None
    provider: str | None
    reason: str | None

    @staticmethod
    def of(raw: _c.sm86t_declined) -> Declined:
        return Declined(
            optional_text(_c.sm86t_backend_name(raw.backend)),
            optional_text(_c.sm86t_provider_name(raw.provider)),
            optional_text(raw.reason),
        )


@dataclass(frozen=True)
class ImageResult:
    failure: str | None
    instruction: int
    code: str | None
    bytes: builtins.bytes
    byte_count: int
    sha256: builtins.bytes
    manifest: Manifest | None
    telemetry: Telemetry | None

    @staticmethod
    def of(raw: _c.sm86t_image_result) -> ImageResult:
        return ImageResult(
            optional_text(_c.sm86t_failure_code(raw.failure)),
            raw.instruction,
            optional_text(raw.code),
            array_at(raw.bytes, raw.byte_count),
            raw.byte_count,
            bytes(raw.sha256),
            Manifest.of(raw.manifest[0]) if raw.manifest else None,
            Telemetry.of(raw.telemetry[0]) if raw.telemetry else None,
        )


@dataclass(frozen=True)
class Obligation:
    readiness: str | None
    name: str | None
    stage: str | None
    reason: str | None
    first_entry: int
    op_count: int

    @staticmethod
    def of(raw: _c.sm86t_obligation) -> Obligation:
        return Obligation(
            optional_text(_c.sm86t_readiness_name(raw.readiness)),
            optional_text(raw.name),
            optional_text(raw.stage),
            optional_text(raw.reason),
            raw.first_entry,
            raw.op_count,
        )


@dataclass(frozen=True)
class Parameter:
    dtype: str | None
    name: str | None
    rank: int
    flags: int
    shape: tuple[int, ...]
    initial_mean: float
    initial_deviation: float
    initial_bound: float
    tied_to: str | None

    @staticmethod
    def of(raw: _c.sm86t_parameter) -> Parameter:
        return Parameter(
            optional_text(_c.sm86t_dtype_name(raw.dtype)),
            optional_text(raw.name),
            raw.rank,
            raw.flags,
            tuple(raw.shape[:raw.rank]),
            raw.initial_mean,
            raw.initial_deviation,
            raw.initial_bound,
            optional_text(raw.tied_to),
        )


@dataclass(frozen=True)
class StoreReport:
    skipped: int
    steps: int
    count: int
    loss: float
    gradient_norm: float

    @staticmethod
    def of(raw: _c.sm86t_store_report) -> StoreReport:
        return StoreReport(
            raw.skipped,
            raw.steps,
            raw.count,
            raw.loss,
            raw.gradient_norm,
        )


@dataclass(frozen=True)
class GraphInfo:
    plan_count: int
    arena_bytes: int
    unshared_bytes: int
    fusion_count: int

    @staticmethod
    def of(raw: _c.sm86t_graph_info) -> GraphInfo:
        return GraphInfo(
            raw.plan_count,
            raw.arena_bytes,
            raw.unshared_bytes,
            raw.fusion_count,
        )


@dataclass(frozen=True)
class Fusion:
    backend: str | None
    provider: str | None
    contract: str | None
    parts: str | None
    reason: str | None

    @staticmethod
    def of(raw: _c.sm86t_fusion) -> Fusion:
        return Fusion(
            optional_text(_c.sm86t_backend_name(raw.backend)),
            optional_text(_c.sm86t_provider_name(raw.provider)),
            optional_text(raw.contract),
            optional_text(raw.parts),
            optional_text(raw.reason),
        )


@dataclass(frozen=True)
class LmProgress:
    flags: int
    step: int
    steps: int
    epoch: float
    validation_loss: float
    tokens: int
    loss: float
    rate: float
    gradient_norm: float
    seconds: float
    positions: int
    rank: int
    ranks: int

    @staticmethod
    def of(raw: _c.sm86t_lm_progress) -> LmProgress:
        return LmProgress(
            raw.flags,
            raw.step,
            raw.steps,
            raw.epoch,
            raw.validation_loss,
            raw.tokens,
            raw.loss,
            raw.rate,
            raw.gradient_norm,
            raw.seconds,
            raw.positions,
            raw.rank,
            raw.ranks,
        )


@dataclass(frozen=True)
class LmNeeds:
    bytes: int
    free_bytes: int

    @staticmethod
    def of(raw: _c.sm86t_lm_needs) -> LmNeeds:
        return LmNeeds(
            raw.bytes,
            raw.free_bytes,
        )


@dataclass(frozen=True)
class LmScore:
    tokens: int
    loss: float

    @staticmethod
    def of(raw: _c.sm86t_lm_score) -> LmScore:
        return LmScore(
            raw.tokens,
            raw.loss,
        )


@dataclass(frozen=True)
class Target:
    backends: tuple[str, ...]
    compute_capability: int
    multiprocessors: int
    shared_bytes: int
    threads: int
    vector_set: int
    preferred_backends: tuple[str, ...]
    tensor_rate: int

    @staticmethod
    def of(raw: _c.sm86t_target) -> Target:
        return Target(
            bit_names(_c.sm86t_backend_name, raw.backends),
            raw.compute_capability,
            raw.multiprocessors,
            raw.shared_bytes,
            raw.threads,
            raw.vector_set,
            bit_names(_c.sm86t_backend_name, raw.preferred_backends),
            raw.tensor_rate,
        )


@dataclass(frozen=True)
class Manifest:
    registers: int
    variant: Variant | None
    extents: Extents | None
    scalar_abi: ScalarAbi | None
    grid: tuple[int, ...]
    block: tuple[int, ...]
    shared_bytes: int
    dynamic_shared_bytes: int
    expected_instructions: int
    expected_bytes: int
    program: str | None
    ptx: str | None
    telemetry: Telemetry | None

    @staticmethod
    def of(raw: _c.sm86t_manifest) -> Manifest:
        return Manifest(
            raw.registers,
            Variant.of(raw.variant[0]) if raw.variant else None,
            Extents.of(raw.extents[0]) if raw.extents else None,
            ScalarAbi.of(raw.scalar_abi[0]) if raw.scalar_abi else None,
            tuple(raw.grid),
            tuple(raw.block),
            raw.shared_bytes,
            raw.dynamic_shared_bytes,
            raw.expected_instructions,
            raw.expected_bytes,
            optional_text(raw.program),
            optional_text(raw.ptx),
            Telemetry.of(raw.telemetry[0]) if raw.telemetry else None,
        )


@dataclass(frozen=True)
class Telemetry:
    failure: str | None
    offending_value: int
    variant: str
    extents: Extents | None
    grid: tuple[int, ...]
    block: tuple[int, ...]
    registers: int
    shared_bytes: int
    reduction_passes: int
    algorithm_passes: int
    host_fallbacks: int
    expected_instructions: int
    expected_bytes: int
    actual_instructions: int
    actual_bytes: int
    constant_loads: int
    global_loads: int
    global_stores: int
    barriers: int
    encoded_fields: int
    encoded_bits: int
    highest_bit: int

    @staticmethod
    def of(raw: _c.sm86t_telemetry) -> Telemetry:
        return Telemetry(
            optional_text(_c.sm86t_failure_code(raw.failure)),
            raw.offending_value,
            text(raw.variant),
            Extents.of(raw.extents[0]) if raw.extents else None,
            tuple(raw.grid),
            tuple(raw.block),
            raw.registers,
            raw.shared_bytes,
            raw.reduction_passes,
            raw.algorithm_passes,
            raw.host_fallbacks,
            raw.expected_instructions,
            raw.expected_bytes,
            raw.actual_instructions,
            raw.actual_bytes,
            raw.constant_loads,
            raw.global_loads,
            raw.global_stores,
            raw.barriers,
            raw.encoded_fields,
            raw.encoded_bits,
            raw.highest_bit,
        )


@dataclass(frozen=True)
class Variant:
    name: str | None
    entry: str | None

    @staticmethod
    def of(raw: _c.sm86t_variant) -> Variant:
        return Variant(
            optional_text(raw.name),
            optional_text(raw.entry),
        )


@dataclass(frozen=True)
class Extents:
    rows: int
    width: int
    elements: int
    depth: int
    heads: int
    queries: int
    keys: int

    @staticmethod
    def of(raw: _c.sm86t_extents) -> Extents:
        return Extents(
            raw.rows,
            raw.width,
            raw.elements,
            raw.depth,
            raw.heads,
            raw.queries,
            raw.keys,
        )


@dataclass(frozen=True)
class ScalarAbi:
    count: int
    scalars: tuple[Scalar, ...]

    @staticmethod
    def of(raw: _c.sm86t_scalar_abi) -> ScalarAbi:
        return ScalarAbi(
            raw.count,
            tuple(Scalar.of(s[0]) for s in raw.scalars[:raw.count]),
        )


@dataclass(frozen=True)
class Scalar:
    offset: int
    bytes: int
    is_pointer: bool
    name: str | None

    @staticmethod
    def of(raw: _c.sm86t_scalar) -> Scalar:
        return Scalar(
            raw.offset,
            raw.bytes,
            bool(raw.is_pointer),
            optional_text(raw.name),
        )
