"""Finds out which hook a plugin's source was written for.

The evidence is the compiler's intermediate code, so macros, typedefs and comments cannot mislead.
zpoline and svc-hook share their entry point's name and type. Their hooks differ: (number, six
arguments) against (six arguments, number, return address). Where that leaves a doubt, the user must
say, since a wrong guess would run with the numbers and arguments mixed up.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from rewritelab.isa.errors import BadInput

OWN = "rewritelab"
ENTRY_POINTS: Mapping[str, str] = {
    OWN: "rewritelab_on_call",
    "zpoline": "__hook_init",
    "svc-hook": "__hook_init",
    "sabre": "sbr_init",
}

_DEFINITION = re.compile(
    r"^define ([^@\n]*)@([\w.$]+)\((.*)\)[^)\n]*\{\n((?s:.*?))^\}", re.MULTILINE
)
_EXPORTED_BY_ASSEMBLY = re.compile(r"^\s*\.glob[a]?l\s+(\w+)", re.MULTILINE)


@dataclass(frozen=True)
class Function:
    name: str
    exported: bool
    parameters: tuple[str, ...] = ()
    body: str = ""
    pointed_to: bool = False

    def tests(self, index: int) -> bool:
        """Whether it compares a parameter with small numbers, as it would a call's number."""
        name = re.escape(self.parameters[index])
        names = [name, *re.findall(rf"(%[\w.]+) = trunc [\w ]*i64 {name} to i32", self.body)]
        value = rf"i\d+ (?:{'|'.join(names)}),"
        return bool(re.search(rf"switch {value}|icmp (?:eq|ne) {value} [1-9]\d?\d?\b", self.body))


def functions_in_code(modules: Sequence[str]) -> list[Function]:
    """Those that modules of LLVM's intermediate code define."""
    # Every mention of a function but these is a call or a declaration.
    pointed_to = {
        name for text in modules for name in re.findall(r"ptr[^@\n,]*@([\w.$]+)(?![\w.$(])", text)
    }
    return [
        Function(
            name,
            exported="internal" not in linkage.split(),
            parameters=tuple(re.findall(r"%[\w.]+(?=,|$)", parameters)),
            body=body,
            pointed_to=name in pointed_to,
        )
        for text in modules
        for linkage, name, parameters, body in _DEFINITION.findall(text)
    ]


def functions_in_assembly(text: str) -> list[Function]:
    return [Function(name, exported=True) for name in _EXPORTED_BY_ASSEMBLY.findall(text)]


def exported(functions: Sequence[Function], name: str) -> Function | None:
    return next((f for f in functions if f.exported and f.name == name), None)


def entry_points(functions: Sequence[Function]) -> list[str]:
    return [name for name in dict.fromkeys(ENTRY_POINTS.values()) if exported(functions, name)]


def choose_interface(functions: Sequence[Function], source: Path, wanted: str | None) -> str:
    found = entry_points(functions)
    if wanted is not None:
        if ENTRY_POINTS[wanted] not in found:
            raise BadInput(
                f"{source}: a {wanted} plugin needs the entry point {ENTRY_POINTS[wanted]}; "
                "define it, and not as static"
            )
        return wanted
    if not found:
        names = ", ".join(dict.fromkeys(ENTRY_POINTS.values()))
        raise BadInput(f"{source}: a plugin needs an entry point; define one of {names}")
    if len(found) > 1:
        raise BadInput(f"{source}: defines {' and '.join(found)}; choose with --plugin-interface")
    fitting = {name for name, entry in ENTRY_POINTS.items() if entry in found}
    if len(fitting) > 1:
        hooks = [f for f in functions if f.pointed_to or f.name == "__hook_fn"]
        fitting = {name for hook in hooks for name in _interfaces_of_hook(hook)}
    if len(fitting) != 1:
        raise BadInput(
            f"{source}: cannot tell whether its hook takes the call's number first or seventh; "
            "add --plugin-interface zpoline or --plugin-interface svc-hook"
        )
    return fitting.pop()


def sabre_takes_counter(functions: Sequence[Function]) -> bool:
    """sbr_init has six parameters, one more for an rdtsc handler, and two more for paths."""
    start = exported(functions, ENTRY_POINTS["sabre"])
    return start is not None and len(start.parameters) in (7, 9)


def _interfaces_of_hook(hook: Function) -> tuple[str, ...]:
    """Two if its parameters say one thing and its use of them another."""
    if len(hook.parameters) not in (7, 8):
        return ()
    first, seventh = hook.tests(0), hook.tests(6)
    if len(hook.parameters) == 7 and (first or not seventh):
        return ("zpoline",)
    if len(hook.parameters) == 8 and (seventh or not first):
        return ("svc-hook",)
    return ("zpoline", "svc-hook")
