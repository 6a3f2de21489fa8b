"""Reads the modules of a program, and joins their names as the linker would."""

import os
import re
from collections.abc import Sequence

from rewritelab.rewriters.bastion.source.instructions import Reader, read_constant
from rewritelab.rewriters.bastion.source.program import Function, Module, Program, Symbol
from rewritelab.rewriters.bastion.source.syntax import (
    GLOBAL_NAME,
    NAME,
    Type,
    Types,
    closing,
    split,
    typed,
    unescape,
)

_TYPE = re.compile(rf"^(%{NAME}) = type (.*)$", re.MULTILINE)
_LAYOUT = re.compile(r'^target datalayout = "(.*)"$', re.MULTILINE)
_GLOBAL = re.compile(rf"@({NAME}) = (.*?)\b(global|constant|alias|ifunc) (.*)")
_ATTRIBUTES = re.compile(r"^attributes (#\d+) = (.*)$", re.MULTILINE)
_RECORD = re.compile(
    r"^!(\d+) = (?:distinct )?!DI(?:Location|Subprogram|Lexical\w+)\((.*)", re.MULTILINE
)
_FILE = re.compile(r'^!(\d+) = !DIFile\(filename: "([^"]*)", directory: "([^"]*)"', re.MULTILINE)
_RECORD_PARTS = [re.compile(rf"\b{key}: !?(\d+)") for key in ("scope", "file", "line", "column")]
_VIEW = re.compile(rf"getelementptr [a-z ]*\((%{NAME}|\[[^,]*\]), ptr @({NAME}),")
_PRIVATE = re.compile(r"\b(internal|private|available_externally)\b")
_WEAK = re.compile(r"\b(weak|linkonce|common)(_odr)?\b")


def parse_program(texts: Sequence[str], assembly: str) -> Program:
    program = Program(assembly=assembly)
    known: dict[object, Type] = {}
    initializers = []
    for text in texts:
        layout = _LAYOUT.search(text)
        assert layout
        module = Module(text.split("\n"), Types(layout[1], dict(_TYPE.findall(text)), known))
        program.modules.append(module)
        _read_debug_records(module, text)
        initializers.append(_declare(program, module, text))
    for module, (_, aliases) in zip(program.modules, initializers, strict=True):
        for name, target in aliases.items():
            _redirect(program, module.symbols[name], module.symbols[target])
    for module, (values, _) in zip(program.modules, initializers, strict=True):
        for symbol, value in values:
            if symbol.module is module:
                _read_initializer(module, symbol, value, 0)
        for function in module.functions:
            Reader(program, function).read()
    return program


def _read_debug_records(module: Module, text: str) -> None:
    for number, name, folder in _FILE.findall(text):
        path = os.path.normpath(os.path.join(unescape(folder), unescape(name)))
        module.files[number] = path
    for number, body in _RECORD.findall(text):
        found = (part.search(body) for part in _RECORD_PARTS)
        scope, file, line, column = (each[1] if each else "" for each in found)
        module.places[number] = scope, file, int(line or 0), int(column or 0)


def _declare(
    program: Program, module: Module, text: str
) -> tuple[list[tuple[Symbol, str]], dict[str, str]]:
    """Gives the initializers and the aliases, which can be read once every name is known."""
    attributes = dict(_ATTRIBUTES.findall(text))
    views = {name: kind for kind, name in _VIEW.findall(text)}
    values, aliases, constructors = [], {}, []
    for index, line in enumerate(module.lines):
        if line.startswith(("define ", "declare ")):
            _declare_function(program, module, index, attributes)
        elif line == "}":
            module.functions[-1].end = index
        elif line.startswith("module asm "):
            program.assembly += "\n" + unescape(line)
        elif line.startswith("@") and (found := _GLOBAL.match(line)):
            name, linkage, kind, rest = found.groups()
            if name in ("llvm.global_ctors", "llvm.global_dtors"):
                constructors += GLOBAL_NAME.findall(rest)
            if name.startswith("llvm."):
                continue
            symbol = _symbol(program, module, name, linkage)
            symbol.is_thread_local |= "thread_local" in linkage
            if kind in ("alias", "ifunc"):
                target = GLOBAL_NAME.findall(rest)[-1]
                if kind == "ifunc":
                    constructors.append(target)
                elif _takes_over(symbol, module, linkage):
                    aliases[name] = target
            elif "extern" not in linkage and _takes_over(symbol, module, linkage):
                value, *details = split(rest)
                symbol.type = _declared_type(module, typed(value)[0], views.get(name))
                symbol.is_constant = kind == "constant"
                symbol.is_in_section = any(each.startswith("section ") for each in details)
                values.append((symbol, value))
    program.constructors += [module.symbols[name] for name in constructors]
    return values, aliases


def _declare_function(
    program: Program, module: Module, index: int, attributes: dict[str, str]
) -> None:
    line = module.lines[index]
    found = GLOBAL_NAME.search(line)
    assert found
    linkage = line[: found.start()]
    symbol = _symbol(program, module, found[1], linkage)
    symbol.is_function = True
    if line.startswith("declare "):
        module.declarations[found[1]] = index
        return
    end = closing(line, found.end())
    function = Function(symbol, module, index)
    for number, parameter in enumerate(split(line[found.end() + 1 : end - 1])):
        if parameter != "...":
            function.parameters.append(typed(parameter))
        if copied := re.search(r"\bbyval\(([^()]*)\)", parameter):
            function.copied[number] = copied[1]
    function.attributes = "".join(attributes[key] for key in re.findall(r"#\d+", line[end:]))
    function.debug = "".join(re.findall(r"!dbg !(\d+)", line[end:]))
    module.functions.append(function)
    if _takes_over(symbol, module, linkage):
        symbol.function = function


def _symbol(program: Program, module: Module, name: str, linkage: str) -> Symbol:
    if _PRIVATE.search(linkage):
        symbol = Symbol(name, is_private=True)
    else:
        symbol = program.exported.setdefault(name, Symbol(name))
    module.symbols[name] = symbol
    return symbol


def _takes_over(symbol: Symbol, module: Module, linkage: str) -> bool:
    is_weak = bool(_WEAK.search(linkage))
    if symbol.module and (is_weak or not symbol.is_weak):
        return False
    symbol.module, symbol.is_weak = module, is_weak
    return True


def _redirect(program: Program, alias: Symbol, target: Symbol) -> None:
    if alias.function:
        return  # a weak alias, which another file has overridden
    for symbols in (program.exported, *(module.symbols for module in program.modules)):
        if symbols.get(alias.name) is alias:
            symbols[alias.name] = target


def _declared_type(module: Module, text: str, view: str | None) -> Type:
    """An initialized struct often gets a type without a name, which spells out its padding."""
    kind = module.types[text]
    if not kind.core.fields or kind.core.is_named:
        return kind
    if view:
        seen = module.types[view]
        if seen.size == kind.size:
            return seen
        if seen.size and kind.size % seen.size == 0:
            return module.types[f"[{kind.size // seen.size} x {view}]"]
    for name in module.types.named:
        named = module.types[name]
        if named.fields and named.size == kind.size and set(named.offsets) <= set(kind.offsets):
            return named
    return Type(kind.size, is_union=True)


def _read_initializer(module: Module, symbol: Symbol, text: str, offset: int) -> None:
    spelled, value = typed(text)
    if value.startswith('c"'):
        if symbol.is_constant and offset == 0:
            symbol.text = unescape(value[2:-1]).partition("\0")[0]
    elif "@" not in value:
        return
    elif value.startswith(("{", "[", "<")):
        kind = module.types[spelled]
        inner = value[2:-2] if value.startswith("<{") else value[1:-1]
        for index, part in enumerate(split(inner.strip())):
            if kind.offsets:
                distance = kind.offsets[index]
            else:
                distance = index * kind.element.size if kind.element else 0
            _read_initializer(module, symbol, part, offset + distance)
    else:
        symbol.pointers.append((offset, read_constant(module, value, in_initializer=True)))
