"""Python's low-level declarations."""

from headers import TEXT, VOID, Api, Array, Function, Named, Pointer, Type, is_of_lm

START = '''"""The C API, for ctypes. `make bindings` writes this file from the headers."""

# fmt: off
# ruff: noqa: E501
import ctypes as c

from ._library import CORE, LM, Struct, declare
'''


def spell(api: Api, kind: Type) -> str:
    kind = api.resolve(kind)
    if isinstance(kind, Array):
        return f"{spell(api, kind.item)} * {kind.length}"
    if isinstance(kind, Function):
        parts = [kind.result, *kind.parameters.values()]
        return f"c.CFUNCTYPE({', '.join(spell(api, part) for part in parts)})"
    if isinstance(kind, Named):
        return "None" if kind == VOID else f"c.c_{kind.name.removesuffix('_t')}"
    return spell_pointer(api, kind)


def spell_pointer(api: Api, kind: Pointer) -> str:
    target = api.resolve(kind.target)
    if kind == TEXT:
        return "c.c_char_p"
    if isinstance(target, Function):
        return spell(api, target)
    if api.struct_behind(kind):
        return f"c.POINTER({api.struct_behind(kind)})"
    if target == TEXT or api.struct_behind(target):
        return f"c.POINTER({spell(api, target)})"
    return "c.c_void_p"


def write(api: Api) -> str:
    lines = [START]
    lines += [f"{name} = {value}" for name, value in api.constants.items()]
    lines += ["", *(f"class {name}(Struct): ..." for name in api.structs), ""]
    for name, fields in api.structs.items():
        lines.append(f"{name}._fields_ = [")
        lines += [f'    ("{field}", {spell(api, kind)}),' for field, kind in fields.items()]
        lines.append("]")
    lines.append("")
    for name, function in api.functions.items():
        is_status = function.result == Named("sm86t_status")
        result = '"status"' if is_status else spell(api, function.result)
        parts = [result, *(spell(api, kind) for kind in function.parameters.values())]
        library = "LM" if is_of_lm(name) else "CORE"
        lines.append(f'{name} = declare({library}, "{name}", {", ".join(parts)})')
    return "\n".join(lines) + "\n"
