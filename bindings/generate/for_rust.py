"""Rust's low-level declarations."""

from headers import VOID, Api, Array, Function, Named, Type, is_of_lm

START = """//! `make bindings` writes this file from the headers, which hold each item's contract.
use core::ffi::{c_char, c_void};
"""

SCALARS = {"char": "c_char", "void": "c_void", "float": "f32", "double": "f64"}
SCALARS |= {f"int{bits}_t": f"i{bits}" for bits in (8, 16, 32, 64)}
SCALARS |= {f"uint{bits}_t": f"u{bits}" for bits in (8, 16, 32, 64)}
KEYWORDS = {"as", "fn", "in", "loop", "match", "mod", "move", "ref", "type", "use", "where"}


def identifier(name: str) -> str:
    return f"r#{name}" if name in KEYWORDS else name


def signature(api: Api, function: Function) -> str:
    parameters = (f"{identifier(n)}: {spell(api, k)}" for n, k in function.parameters.items())
    result = "" if function.result == VOID else f" -> {spell(api, function.result)}"
    return f"({', '.join(parameters)}){result}"


def spell(api: Api, kind: Type) -> str:
    if isinstance(kind, Named):
        return SCALARS.get(kind.name, kind.name)
    if isinstance(kind, Array):
        return f"[{spell(api, kind.item)}; {kind.length}]"
    if isinstance(kind, Function):
        return f'unsafe extern "C" fn{signature(api, kind)}'
    if isinstance(api.resolve(kind.target), Function):
        return f"Option<{spell(api, kind.target)}>"
    return f"*{'const' if kind.is_const else 'mut'} {spell(api, kind.target)}"


def write(api: Api) -> str:
    lines = [START]
    for name, value in api.constants.items():
        spelled = api.constant_types.get(name, "i64" if value < 0 else "u32")
        lines.append(f"pub const {name}: {spelled} = {value};")
    lines += ["", *(f"pub type {name} = {spell(api, k)};" for name, k in api.aliases.items())]
    lines += ["", *(f"handle!({name});" for name in api.handles)]
    for name, fields in api.structs.items():
        lines += ["", "#[repr(C)]", "#[derive(Clone, Copy, Debug)]", f"pub struct {name} {{"]
        lines += [f"    pub {identifier(n)}: {spell(api, kind)}," for n, kind in fields.items()]
        lines += ["}", f"sized!({name});"] if "size" in fields else ["}"]
    for gate, of_lm in (([], False), (['#[cfg(feature = "lm")]'], True)):
        lines += ["", *gate, 'extern "C" {']
        for name, function in api.functions.items():
            if is_of_lm(name) == of_lm:
                lines.append(f"    pub fn {name}{signature(api, function)};")
        lines.append("}")
    return "\n".join(lines) + "\n"
