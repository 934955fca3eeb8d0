"""The public headers' declarations, as plain data."""

from __future__ import annotations

import operator
import os
import re
import subprocess
import tempfile
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pycparser import c_ast, c_parser

INTEGERS = [f"{sign}int{bits}_t" for sign in ("", "u") for bits in (8, 16, 32, 64)]
OPERATORS = {"+": operator.add, "*": operator.mul, "|": operator.or_, "<<": operator.lshift}
NOT_FROZEN = {"emu.h"}


@dataclass(frozen=True)
class Named:
    name: str


@dataclass(frozen=True)
class Pointer:
    target: Type
    is_const: bool  # of what it points to


@dataclass(frozen=True)
class Array:
    item: Type
    length: int


@dataclass(frozen=True)
class Function:
    result: Type
    parameters: dict[str, Type]


Type = Named | Pointer | Array | Function
VOID = Named("void")
TEXT = Pointer(Named("char"), is_const=True)


@dataclass
class Api:
    constants: dict[str, int] = field(default_factory=dict)
    constant_types: dict[str, str] = field(default_factory=dict)  # where a typedef goes before
    aliases: dict[str, Type] = field(default_factory=dict)
    handles: list[str] = field(default_factory=list)
    structs: dict[str, dict[str, Type]] = field(default_factory=dict)
    functions: dict[str, Function] = field(default_factory=dict)

    def resolve(self, kind: Type) -> Type:
        while isinstance(kind, Named) and kind.name in self.aliases:
            kind = self.aliases[kind.name]
        return kind

    def struct_behind(self, kind: Type) -> str | None:
        """The name of the struct that `kind` points to, if it does."""
        target = kind.target if isinstance(kind, Pointer) else None
        return target.name if isinstance(target, Named) and target.name in self.structs else None


def preprocess(include: Path) -> str:
    """Every frozen header, followed by an enum that holds the value of each whole-number macro."""
    names = sorted({path.name for path in (include / "sm86train").glob("*.h")} - NOT_FROZEN)
    source = "".join(f"#include <sm86train/{name}>\n" for name in names)
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "stddef.h").write_text("")
        Path(folder, "stdint.h").write_text("".join(f"typedef int {t};" for t in INTEGERS))
        command = [*os.environ.get("CC", "cc").split(), "-E", "-P", "-nostdinc", "-xc", "-"]
        command += [f"-I{folder}", f"-I{include}", "-D__attribute__(x)="]
        macros = subprocess.check_output([*command, "-dM"], input=source, text=True)
        whole = re.findall(r"^#define (SM86T_\w+) \(?(?:-?\d+\)?$|SM86T_)", macros, re.MULTILINE)
        source += "enum {" + ", ".join(f"macro_{name} = {name}" for name in sorted(whole)) + "};"
        return subprocess.check_output(command, input=source, text=True)


def evaluate(api: Api, node: Any) -> int:
    if isinstance(node, c_ast.Constant):
        return int(node.value.rstrip("uU"), 0)
    if isinstance(node, c_ast.ID):
        return api.constants[node.name]
    if isinstance(node, c_ast.UnaryOp):
        return {"-": -1}[node.op] * evaluate(api, node.expr)
    return OPERATORS[node.op](evaluate(api, node.left), evaluate(api, node.right))


def read_type(api: Api, node: Any) -> Type:
    if isinstance(node, c_ast.PtrDecl):
        return Pointer(read_type(api, node.type), "const" in getattr(node.type, "quals", []))
    if isinstance(node, c_ast.ArrayDecl):
        return Array(read_type(api, node.type), evaluate(api, node.dim))
    if isinstance(node, c_ast.FuncDecl):
        return Function(read_type(api, node.type), read_members(api, node.args.params))
    if isinstance(node.type, c_ast.Struct):
        return Named(node.type.name)
    return Named(" ".join(node.type.names))


def read_members(api: Api, declarations: Any) -> dict[str, Type]:
    return {each.name: read_type(api, each.type) for each in declarations if each.name}


def read_struct(api: Api, struct: Any) -> None:
    if struct.decls:
        api.structs[struct.name] = read_members(api, struct.decls)
    else:
        api.handles.append(struct.name)


def read_enum(api: Api, enum: Any, type_name: str | None) -> None:
    value = -1
    for enumerator in enum.values.enumerators:
        name = enumerator.name.removeprefix("macro_")
        value = evaluate(api, enumerator.value) if enumerator.value else value + 1
        api.constants[name] = value
        if type_name:
            api.constant_types[name] = type_name


def read_api(include: Path) -> Api:
    api = Api()
    latest_alias = None
    for node in c_parser.CParser().parse(preprocess(include)).ext:
        inner = node.type.type if isinstance(node.type, c_ast.TypeDecl) else node.type
        alias = None
        if isinstance(inner, c_ast.Enum):
            read_enum(api, inner, latest_alias)
        elif isinstance(inner, c_ast.Struct):
            read_struct(api, inner)
        elif node.name not in INTEGERS:
            kind = read_type(api, node.type)
            if isinstance(node, c_ast.Typedef):
                api.aliases[node.name] = kind
                alias = node.name if isinstance(kind, Named) else None
            elif isinstance(kind, Function):
                api.functions[node.name] = kind
        latest_alias = alias
    api.handles = [name for name in dict.fromkeys(api.handles) if name not in api.structs]
    return api


def is_of_lm(name: str) -> bool:
    return name.startswith("sm86t_lm_")
