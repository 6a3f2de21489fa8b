"""Prints the instrumented modules.

Instances of a function that need the same insertions share one body. The function's own name goes
to its root instance, or else to the body with the least in it; the others are copies.
"""

import re
from collections import defaultdict

from rewritelab.rewriters.bastion.source.emitting import DECLARATIONS, Edit
from rewritelab.rewriters.bastion.source.flows import Flows
from rewritelab.rewriters.bastion.source.instances import Instance
from rewritelab.rewriters.bastion.source.instructions import FIELD_MARK
from rewritelab.rewriters.bastion.source.instrumenting import INITIAL_MARK, Instrumentation
from rewritelab.rewriters.bastion.source.program import Function, Module
from rewritelab.rewriters.bastion.source.syntax import GLOBAL_NAME, closing, split

COPY_SUFFIX = ".bastion."
_Body = tuple[tuple[int, str], ...]
"""The lines that differ from the original's."""

_DEBUG = re.compile(r",? !dbg !\d+|^!llvm\.dbg\.cu = .*$|, !llvm\.loop !\d+", re.MULTILINE)
_CHECK = re.compile(r"@bastion\.check\.\d+")
_LINKAGE = re.compile(r"^define ((weak|linkonce|weak_odr|dso_local|hidden|protected) )*")
_STACK_POINTER = "declare ptr @llvm.stacksave.p0()"


class Printer:
    def __init__(self, flows: Flows, instrumentation: Instrumentation) -> None:
        self._flows, self._plan = flows, instrumentation
        self._instances: dict[Function, list[Instance]] = defaultdict(list)
        for instance in flows.instances:
            self._instances[instance.function].append(instance)
        self._suffixes: dict[Instance, str] = {}
        self._bodies: dict[Function, dict[_Body, str]] = {}
        self._imports: dict[Module, dict[str, None]] = defaultdict(dict)
        self._entries = flows.escaped_functions if _starts_itself(flows) else set()
        # Callers are found before their callees, so this order keeps the recursion shallow.
        for function in reversed(self._instances):
            self._name_bodies(function)

    def modules(self) -> list[str | None]:
        """None for a module that needs no change."""
        modules = self._flows.program.modules
        if not self._plan.edits:
            return [None] * len(modules)
        return [self._module(number, module) for number, module in enumerate(modules)]

    def _name_bodies(self, function: Function) -> None:
        if function in self._bodies:
            return
        named = self._bodies[function] = {}
        bodies = {instance: self._body(instance) for instance in self._instances[function]}
        for instance in sorted(bodies, key=lambda each: (not each.is_root, len(bodies[each]))):
            suffix = f"{COPY_SUFFIX}{len(named)}" if named else ""
            self._suffixes[instance] = named.setdefault(bodies[instance], suffix)

    def _body(self, instance: Instance) -> _Body:
        function, module = instance.function, instance.function.module
        edits = dict(self._plan.edits.get(instance, {}))
        changed = {line: edit.line for line, edit in edits.items() if edit.line}
        for call, (callee, *_) in instance.callees.items():
            if not callee.is_root:
                self._name_bodies(callee.function)
                if suffix := self._suffixes[callee]:
                    changed[call.line] = self._redirected(module, call.line, callee, suffix)
        if function.symbol in self._entries and "naked" not in function.attributes:
            line = function.body_start - 1
            edit = edits.get(line, Edit())
            edits[line] = Edit(edit.before, None, ["  call void @__bastion_start()", *edit.after])
        for line, edit in edits.items():
            own = changed.get(line, module.lines[line])
            changed[line] = "\n".join([*edit.before, own.replace("musttail ", ""), *edit.after])
        return tuple(sorted(changed.items()))

    def _redirected(self, module: Module, index: int, callee: Instance, suffix: str) -> str:
        line, function = module.lines[index], callee.function
        called = next(m for m in GLOBAL_NAME.finditer(line) if line[m.end()] == "(")
        name = _suffixed(function.symbol.name, suffix)
        if function.module is not module:
            self._imports[module][_declaration(function, name)] = None
        return f"{line[: called.start()]}@{name}{line[called.end() :]}"

    def _module(self, number: int, module: Module) -> str | None:
        lines, added = list(module.lines), list(self._imports[module])
        for function in module.functions:
            for body, suffix in self._bodies.get(function, {}).items():
                if suffix:
                    added.append(_copy(function, body, suffix))
                    continue
                for index, text in body:
                    lines[index] = text
            # The optimizer would inline this body, which is not the one that other files call.
            lines[function.start] = lines[function.start].replace(
                "available_externally", "internal"
            )
        added += self._initializers(number, module)
        if not added and lines == module.lines:
            return None
        text = "\n".join([*lines, *added])
        used = set(_CHECK.findall(text))
        checks = [
            _constant(name, data) for data, name in self._plan.constants.items() if name in used
        ]
        needed = [] if _STACK_POINTER in text else [_STACK_POINTER]
        text = "\n".join([text, *checks, *needed, DECLARATIONS])
        return _DEBUG.sub("", "\n".join(map(_without_field_mark, text.split("\n"))))

    def _initializers(self, number: int, module: Module) -> list[str]:
        """Each module records its own globals. The runtime calls the first, and that the rest."""
        calls = [
            f"  call void @__bastion_record(ptr @{name}, i64 {size}, i64 0, i64 {INITIAL_MARK})"
            for name, size in self._plan.initial.get(module, {}).items()
        ]
        modules = self._flows.program.modules
        others = [n for n, each in enumerate(modules) if n and self._plan.initial.get(each)]
        declarations = []
        if number == 0:
            calls += [f"  call void @__bastion_globals_{n}()" for n in others]
            declarations = [f"declare hidden void @__bastion_globals_{n}()" for n in others]
        elif not calls:
            return []
        header = f"define hidden void @__bastion_globals_{number}() nounwind uwtable {{"
        return [*declarations, header, *calls, "  ret void", "}"]


def _starts_itself(flows: Flows) -> bool:
    """Such a program may never run the runtime's constructor."""
    own = flows.program.exported.get("_start")
    return bool((own and own.module) or re.search(r"\b_start:", flows.program.assembly))


def _suffixed(name: str, suffix: str) -> str:
    return f'{name[:-1]}{suffix}"' if name.startswith('"') else name + suffix


def _renamed(function: Function, name: str) -> str:
    header = function.module.lines[function.start]
    return header.replace(f"@{function.symbol.name}(", f"@{name}(", 1)


def _declaration(function: Function, name: str) -> str:
    """Without the attributes and types that only its own module can name."""
    header = _renamed(function, name)
    start = header.index(f"@{name}(") + len(name) + 1
    has_more = header[: closing(header, start)].endswith("...)")
    kinds = [kind if "%" not in kind else "ptr" for kind, _ in function.parameters]
    result = _LINKAGE.sub("", header[: start - len(name) - 1])
    result = "void " if "%" in result else result
    return f"declare hidden {result}@{name}({', '.join(kinds + ['...'] * has_more)})"


def _copy(function: Function, body: _Body, suffix: str) -> str:
    changed, lines = dict(body), function.module.lines
    header = _renamed(function, _suffixed(function.symbol.name, suffix))
    header = re.sub(r" comdat(\([^)]*\))?", "", header.replace("available_externally", "internal"))
    if not function.symbol.is_private:
        header = _LINKAGE.sub("define hidden ", header)
    rest = (changed.get(n, lines[n]) for n in range(function.start + 1, function.end + 1))
    return "\n".join([header, *rest])


def _constant(name: str, data: bytes) -> str:
    spelled = "".join(f"\\{byte:02X}" for byte in data)
    return f'{name} = private unnamed_addr constant [{len(data)} x i8] c"{spelled}", align 8'


def _without_field_mark(line: str) -> str:
    start = line.find(f" = call ptr @{FIELD_MARK}")
    if start < 0:
        return line
    opening = line.index("(", start)
    pointer = split(line[opening + 1 : closing(line, opening) - 1])[0]
    return f"{line[:start]} = getelementptr i8, {pointer}, i64 0"
