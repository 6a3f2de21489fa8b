"""Decides what to insert into each instance of a function.

A shadow byte bears the *mark* of the write that made it, and a check knows the marks that are right
for its cell. So a write that is legitimate for one cell cannot vouch for the next one.
"""

import re
import struct
import zlib
from collections import defaultdict
from dataclasses import replace
from os.path import basename

from rewritelab.isa.errors import BadInput
from rewritelab.rewriters.bastion.source.accesses import Argument, Read, Sink, Site, Way, Write
from rewritelab.rewriters.bastion.source.chains import Chains
from rewritelab.rewriters.bastion.source.emitting import ONLY_CHANGES, Edit, Emitter, is_word
from rewritelab.rewriters.bastion.source.instances import Instance, constant_of
from rewritelab.rewriters.bastion.source.outside import Outside
from rewritelab.rewriters.bastion.source.places import Place
from rewritelab.rewriters.bastion.source.program import Constant, Kind, Module

SITE_BEGIN, SITE_END = "__bastion_site_", "__bastion_after_"
INITIAL_MARK = 1
"""Of the value that a global has at the start."""
_MOST_MARKS, _CALL_BITS = 0xFFFF, 64
_FOLDER = re.compile(r" at /(.*/)?")
_RETURN_TWICE = {"clone", "clone3", "vfork", "syscall"}


class Instrumentation:
    def __init__(self, outside: Outside, chains: Chains, *, is_optimized: bool) -> None:
        self.edits: dict[Instance, dict[int, Edit]] = defaultdict(dict)
        self.constants: dict[bytes, str] = {}
        self.initial: dict[Module, dict[str, int]] = defaultdict(dict)
        """The globals that have a shadow copy, with their sizes."""
        self._outside, self._chains = outside, chains
        self._is_optimized = is_optimized
        names = sorted({sink.name for sink in outside.sinks})
        self._bits = {name: number % _CALL_BITS for number, name in enumerate(names)}
        self._marks = self._choose_marks()
        self._locked: dict[tuple[Instance, int], Site] = {}
        for read, places in chains.checks.items():
            self._check(read, places)
        for write in self._marks:
            self._record(write)
        for site in self._locked.values():
            self._lock(site)
        for instance, parameters in chains.passed.items():
            self._hand_over(instance, sorted(parameters))
        for sink in outside.sinks:
            self._bind(sink)
        for place in chains.cells:
            if (symbol := place.object.symbol) and symbol.module and symbol.type:
                self.initial[symbol.module][symbol.name] = symbol.type.size

    def _choose_marks(self) -> dict[Write, int]:
        reached: dict[Write, set[object]] = defaultdict(set)
        for cell in self._chains.cells.values():
            for write in cell.writes:
                reached[write].add(cell.key)
        # One instruction may be several writes, as when it receives a struct from several callers.
        merged: dict[object, set[object]] = defaultdict(set)
        for write, keys in reached.items():
            merged[_identity(write)] |= keys
        marks: dict[frozenset[object], int] = {}
        for keys in merged.values():
            marks.setdefault(frozenset(keys), INITIAL_MARK + 1 + len(marks))
        if len(marks) >= _MOST_MARKS:
            raise BadInput(f"bastion can tell at most {_MOST_MARKS} kinds of write apart")
        return {write: marks[frozenset(merged[_identity(write)])] for write in reached}

    def _at(self, instance: Instance, line: int, *, after: bool) -> Emitter:
        return Emitter(self.edits[instance].setdefault(line, Edit()), line, after=after)

    def _constant(self, calls: int, marks: list[int], text: str) -> str:
        """A `struct check` of shadow.h."""
        data = struct.pack(f"<QH{len(marks)}H", calls, len(marks), *marks) + text.encode() + b"\0"
        return "ptr " + self.constants.setdefault(data, f"@bastion.check.{len(self.constants)}")

    def _check(self, read: Read, places: list[Place]) -> None:
        site, chains = read.site, self._chains
        marks = {INITIAL_MARK, *(self._marks[write] for write in chains.allowed_writes(places))}
        calls = sum({1 << self._bits[name] for name in chains.calls[read]})
        names = list(dict.fromkeys(_FOLDER.sub(" at ", chains.name_of(p)) for p in places))
        name = " or ".join(names) if len(names) < 3 else f"{names[0]} or another variable"
        where = f"{basename(site.location.file)}:{site.location.line}"
        check = self._constant(calls, sorted(marks), f"{where}: {name} was overwritten")
        emit = self._at(site.instance, site.instruction.line, after=False)
        address, size = emit.address(site, read.extent, read.offset), emit.size(site, read.extent)
        emit.call("check", f"ptr {address}", f"i64 {size}", f"i64 {read.extent.shape:d}", check)
        self._note_race(site)

    def _record(self, write: Write) -> None:
        site, extent, mark = write.site, write.extent, self._marks[write]
        instance, instruction = site.instance, site.instruction
        function, lines = instance.function, [instruction.line]
        if write.way is Way.RESIZES:
            given = ", ".join(" ".join(each) for each in instruction.texts)
            edit = self.edits[instance].setdefault(instruction.line, Edit())
            edit.line = f"  {instruction.name} = call ptr @__bastion_resize({given}, i64 {mark})"
            return
        if write.way is Way.DECLARES:
            born = max(instruction.line, function.body_start - 1)
            lines = function.lifetimes.get(instruction.result, [born])
        elif write.way in (Way.STARTS, Way.RECEIVES):
            given_ = [Argument(n, *each) for n, each in enumerate(function.parameters)]
            site = replace(site, given=[*given_])
        elif write.way is Way.HANDS_OUT:
            mark = 0
        for line in lines:
            emit = self._at(instance, line, after=True)
            address, size = f"ptr {emit.address(site, extent)}", f"i64 {emit.size(site, extent)}"
            if self._chains.keeps_shadow(write):
                source = emit.address(site, write.reads[0].extent)
                emit.call("copy", address, f"ptr {source}", size, f"i64 {mark}")
            else:
                how = extent.shape | (0 if extent.is_exact else ONLY_CHANGES)
                emit.call("record", address, size, f"i64 {how:d}", f"i64 {mark}")
        self._note_race(site)

    def _note_race(self, site: Site) -> None:
        instruction = site.instruction
        if instruction.is_atomic or (instruction.is_volatile and self._outside.is_concurrent):
            self._locked[site.instance, instruction.line] = site

    def _lock(self, site: Site) -> None:
        """No thread or handler may come between such an access and its shadow."""
        edit, name = self.edits[site.instance][site.instruction.line], f"{site.instruction.line}"
        edit.before.insert(0, f"  %bastion.mask.{name} = call i64 @__bastion_lock()")
        edit.after.append(f"  call void @__bastion_unlock(i64 %bastion.mask.{name})")

    def _hand_over(self, instance: Instance, indices: list[int]) -> None:
        """Binds the parameters at each call, so that the function can tell that it was called."""
        function = instance.function
        indices = [n for n in indices if is_word(function.parameters[n][0])]
        indices = [n for n in indices if n not in function.copied]
        kinds = [function.parameters[n][0] for n in indices]
        agree = all(
            [kind for n in indices for kind, _ in call.texts[n : n + 1]] == kinds
            for _, call in instance.callers
        )
        is_open = instance.is_called_indirectly or instance.is_called_from_outside
        if is_open or not indices or not agree or (function.is_inline and self._is_optimized):
            return
        name = function.symbol.name

        def key(emit: Emitter, given: list[tuple[str, str]]) -> str:
            words = [emit.word(Argument(Constant(), *given[n])) for n in indices]
            return f"i64 {emit.key(str(zlib.crc32(name.encode())), words)}"

        for caller, call in instance.callers:
            emit = self._at(caller, call.line, after=False)
            emit.call("offer", key(emit, call.texts))
        emit = self._at(instance, function.body_start - 1, after=True)
        text = f"{name} was entered without a binding from one of its call sites"
        emit.call(
            "claim", key(emit, function.parameters), self._constant(2**_CALL_BITS - 1, [], text)
        )

    def _bind(self, sink: Sink) -> None:
        site, line = sink.site, sink.site.instruction.line
        if sink.number and self._is_fixed(sink):
            return  # the binary's own policy has such constants
        emit = self._at(site.instance, line, after=False)
        if sink.number:
            given = [each if each and is_word(each.type) else None for each in site.arguments]
            pairs = list(zip(given, sink.widths, strict=False))
            widths = [0 if not a else 4 if a.type not in ("i64", "ptr") else w for a, w in pairs]
            words = [emit.word(a, width=w) for a, w in zip(given, widths, strict=False) if a]
            key = emit.key(emit.word(sink.number, width=4), words)
            self.edits[site.instance][line].line = _labeled(site, widths)
        else:
            key = emit.value(f"ptrtoint ptr {emit.value('call ptr @llvm.stacksave.p0()')} to i64")
        emit.call("bind", f"i64 {key}", f"i64 {self._bits[sink.name]}")
        # A child on a stack of its own could not find the key, and would withdraw it a second time.
        if sink.name not in _RETURN_TWICE or (sink.name == "clone" and site.given is None):
            self._at(site.instance, line, after=True).call("unbind", f"i64 {key}")

    def _is_fixed(self, sink: Sink) -> bool:
        instance = sink.site.instance
        given = [each.value for each in (sink.number, *sink.site.arguments[: sink.count]) if each]
        constants = (constant_of(instance, value, only_inlined=True) for value in given)
        return all(constants) and not any(read in self._chains.checks for read in sink.reads)


def _identity(write: Write) -> object:
    site = write.site
    return site.instance, site.instruction.line, write.extent, write.way


def _labeled(site: Site, widths: list[int]) -> str:
    """The assembly between two symbols, by which the linked program shows where it went."""
    line = site.instance.function.module.lines[site.instruction.line]
    assert site.instruction.kind is Kind.ASSEMBLY
    start = line.index('"', line.index(" asm ")) + 1
    end = line.index('"', start)
    name = "".join(map(str, widths)).ljust(6, "0") + "_${:uid}"
    body = rf"{SITE_BEGIN}{name}:\0A{line[start:end]}\0A{SITE_END}{name}:"
    return f"{line[:start]}{body}{line[end:]}"
