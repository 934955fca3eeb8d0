"""The role table, plans with their images, and the readiness ledger. None needs a device."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

from . import _c, _dlpack
from ._library import Handle, Path_, filled, optional_encode
from ._op import INFERRED, View, attributes_of, contract_named, describe, dtype_code, policy_of
from .device import Device
from .records import Declined, ImageResult, Obligation, PlanInfo, Role, Step
from .tensor import Tensor


def roles() -> list[Role]:
    """The role table: a row for each op."""
    rows = (filled(_c.sm86t_role, _c.sm86t_role_at, at) for at in range(_c.sm86t_role_count()))
    return [Role.of(row) for row in rows]


def _description(operand: Any) -> View:
    if isinstance(operand, Tensor):
        return operand._view
    if isinstance(operand, tuple):
        dtype, shape = operand
        return dtype_code(dtype), 0, shape, None
    capsule = _dlpack.capsule_of(operand)
    return _dlpack.view_of(_dlpack.open_capsule(capsule)[0])


class Plan:
    """How one op resolves, and the kernels that it comes to. It is for reading, not running."""

    def __init__(self, handle: int | None, owner: object) -> None:
        self._handle = handle
        self._owner = owner
        self.info = PlanInfo.of(filled(_c.sm86t_plan_info, _c.sm86t_plan_describe, handle))

    def _each(self, struct: Any, fill: Any, count: int) -> list[Any]:
        return [filled(struct, fill, self._handle, at) for at in range(count)]

    def steps(self) -> list[Step]:
        raws = self._each(_c.sm86t_step, _c.sm86t_plan_step, self.info.step_count)
        return [Step.of(raw) for raw in raws]

    def declined(self) -> list[Declined]:
        """The candidates that were passed over, each with its reason."""
        raws = self._each(_c.sm86t_declined, _c.sm86t_plan_declined, self.info.declined_count)
        return [Declined.of(raw) for raw in raws]

    def images(self) -> list[ImageResult]:
        """Each launch's cubin, with its hash, manifest and telemetry."""
        raws = self._each(_c.sm86t_image_result, _c.sm86t_plan_image, self.info.launch_count)
        return [ImageResult.of(raw) for raw in raws]

    def __repr__(self) -> str:
        return f"Plan({self.info.contract} on {self.info.backend})"


class _OwnedPlan(Handle):
    _free = _c.sm86t_plan_free


def plan(
    contract: str,
    *inputs: Any,
    outputs: str | Iterable[str] | None = None,
    device: Device | None = None,
    forbid: Iterable[str] = (),
    allow: Iterable[str] = (),
    **keywords: Any,
) -> Plan:
    """Plans an op for a device, or by default for an RTX 3090.

    An input is a tensor, or a pair such as ("bf16", (8, 1024)). `forbid` names backends and
    providers, and `allow` may have "tf32". The rest is as in Device.call.
    """
    op = contract_named(contract)
    placed = op.place_inputs(inputs, keywords)
    wanted = op.output_indices(outputs)
    input_views = [None if given is None else _description(given) for given in placed]
    output_views: Sequence[View | None] = [
        INFERRED if at in wanted else None for at in range(len(op.outputs))
    ]
    target = None
    if device:
        target = filled(_c.sm86t_device_info, _c.sm86t_device_describe, device._handle).target
    described = describe(
        op, input_views, output_views, attributes_of(keywords), policy=policy_of(forbid, allow)
    )
    owned = _OwnedPlan()
    owned._create(_c.sm86t_plan_create, described, target, None)
    return Plan(owned._handle, (owned, device))


class _Ledger(Handle):
    _free = _c.sm86t_ledger_free


def ledger(evidence: Path_ | None = None) -> list[Obligation]:
    """The readiness of each obligation, by the file that `sm86train qualify` wrote."""
    owned = _Ledger()
    owned._create(_c.sm86t_ledger_create, optional_encode(evidence))
    return [
        Obligation.of(filled(_c.sm86t_obligation, _c.sm86t_ledger_at, owned._handle, at))
        for at in range(_c.sm86t_ledger_count(owned._handle))
    ]
