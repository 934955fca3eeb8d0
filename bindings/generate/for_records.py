"""A typed Python record for each struct that the library fills in."""

from headers import TEXT, Api, Array, Named, Pointer, Type

START = '''"""What the library reports, as plain values. The headers say what each field means.

`make bindings` writes this file from them.
"""

# fmt: off
from __future__ import annotations

import builtins
from dataclasses import dataclass

from . import _c
from ._library import array_at, bit_names, optional_text, text
'''

ROOTS = [
    "role", "device_info", "plan_info", "step", "declined", "image_result", "obligation",
    "parameter", "store_report", "graph_info", "fusion", "lm_progress", "lm_needs", "lm_score",
]  # fmt: skip
NAMERS = {
    "sm86t_backend": "sm86t_backend_name",
    "sm86t_dtype": "sm86t_dtype_name",
    "sm86t_failure": "sm86t_failure_code",
    "sm86t_provider": "sm86t_provider_name",
    "sm86t_readiness": "sm86t_readiness_name",
}

# Fields whose length is in another.
COUNTED = {
    "bytes": ("bytes", "array_at(raw.bytes, raw.byte_count)"),
    "scalars": ("tuple[Scalar, ...]", "tuple(Scalar.of(s[0]) for s in raw.scalars[:raw.count])"),
    "shape": ("tuple[int, ...]", "tuple(raw.shape[:raw.rank])"),
}


def class_name(struct: str) -> str:
    return struct.removeprefix("sm86t_").title().replace("_", "")


def convert(api: Api, field: str, kind: Type) -> tuple[str, str] | None:
    """The field's annotation and its value, or None for a handle or an address."""
    raw = f"raw.{field}"
    if field in COUNTED and not isinstance(kind, Named):
        return COUNTED[field]
    if kind == TEXT:
        return "str | None", f"optional_text({raw})"
    if struct := api.struct_behind(kind):
        name = class_name(struct)
        return f"{name} | None", f"{name}.of({raw}[0]) if {raw} else None"
    if isinstance(kind, Array):
        whole = {"char": ("str", f"text({raw})"), "uint8_t": ("bytes", f"bytes({raw})")}
        return whole.get(getattr(kind.item, "name", ""), ("tuple[int, ...]", f"tuple({raw})"))
    if not isinstance(kind, Named) or field == "size" or field.startswith("reserved"):
        return None
    if kind.name in NAMERS and field.endswith(("backends", "providers")):
        return "tuple[str, ...]", f"bit_names(_c.{NAMERS[kind.name]}, {raw})"
    if kind.name in NAMERS:
        return "str | None", f"optional_text(_c.{NAMERS[kind.name]}({raw}))"
    if field.startswith("is_"):
        return "bool", f"bool({raw})"
    return "float" if kind.name in ("float", "double") else "int", raw


def reachable(api: Api) -> list[str]:
    structs = [f"sm86t_{root}" for root in ROOTS]
    for struct in structs:
        for kind in api.structs[struct].values():
            inner = kind.target if isinstance(kind, Pointer) else kind
            found = api.struct_behind(kind) or api.struct_behind(inner)
            if found and found not in structs:
                structs.append(found)
    return structs


def write(api: Api) -> str:
    lines = [START]
    for struct in reachable(api):
        name = class_name(struct)
        pairs = {field: convert(api, field, kind) for field, kind in api.structs[struct].items()}
        fields = {field: pair for field, pair in pairs.items() if pair}
        lines += ["", "@dataclass(frozen=True)", f"class {name}:"]
        for field, (annotation, _) in fields.items():
            # A field named `bytes` would hide the type from the annotations after it.
            lines.append(f"    {field}: {annotation.replace('bytes', 'builtins.bytes')}")
        lines += ["", "    @staticmethod", f"    def of(raw: _c.{struct}) -> {name}:"]
        lines.append(f"        return {name}(")
        lines += [f"            {value}," for _, value in fields.values()]
        lines += ["        )", ""]
    return "\n".join(lines)
