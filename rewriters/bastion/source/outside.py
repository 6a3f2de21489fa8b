"""Calls that leave the program's C: to the library, to the kernel, and into assembly.

This is where the sensitive calls are found.
"""

import re
from collections.abc import Callable
from collections.abc import Set as AbstractSet
from dataclasses import replace
from functools import partial

from rewritelab.isa.description import Isa
from rewritelab.rewriters.bastion.source import library
from rewritelab.rewriters.bastion.source.accesses import Argument, Read, Sink, Site, Way, Write
from rewritelab.rewriters.bastion.source.effects import (
    RESULT,
    Effects,
    Extent,
    Guarded,
    Shape,
    fixed,
    string,
)
from rewritelab.rewriters.bastion.source.flows import Flows
from rewritelab.rewriters.bastion.source.instances import constant_of
from rewritelab.rewriters.bastion.source.kernel import system_call_operands, system_calls
from rewritelab.rewriters.bastion.source.places import UNKNOWN, Object, Place, Storage
from rewritelab.rewriters.bastion.source.pointers import Node
from rewritelab.rewriters.bastion.source.program import Constant, Kind, Location, Program, Symbol
from rewritelab.rewriters.call_policy.calls import call_numbers

ANY_CALL = "syscall"

_ALWAYS_OUTSIDE = {"memcpy", "memmove", "memset"}
"""The compiler itself takes these to mean what they do in the library."""
_GENERIC_WRAPPER = re.compile(r"_*(\w+_)?(syscall|system_call)\d?")
_INTRINSIC = re.compile(r"llvm\.(\w+)")
_DEPTHS = dict.fromkeys(Shape, 1) | {Shape.MESSAGE_DATA: 2}
_DEPTHS |= dict.fromkeys((Shape.BYTES, Shape.STRING, Shape.TERMINATOR, Shape.POINTERS), 0)
_PRIVATE_AND_ANONYMOUS, _KIND_OF_MAPPING, _READABLE_AND_WRITABLE = 0x22, 0x2F, 3
_OUTPUT_STREAMS = (1, 2)
_NAMED_OUTSIDE = "can be reached by name from assembly or the library"
_SHARING = {"clone", "clone3", "rt_sigaction", "sigaction", "pthread_create"}


class Outside:
    def __init__(
        self, program: Program, isa: Isa, sensitive: AbstractSet[str], *, libc: bool
    ) -> None:
        self.flows = Flows(program, lambda symbol: symbol.name in _ALWAYS_OUTSIDE, self._call)
        self.sinks: list[Sink] = []
        self.results: dict[tuple[object, object], list[Write]] = {}
        """By instance and instruction, what the result of an outside call is computed from."""
        self.gaps: list[tuple[Location, str]] = []
        self.is_concurrent = False
        numbers = call_numbers(isa)
        self.wrappers = library.sensitive_wrappers(sensitive, numbers.keys())
        self._names = {number: name for name, number in numbers.items()}
        self._pointers = self.flows.pointers
        self.isa, self._sensitive, self._libc = isa, sensitive, libc
        self._break = Object("the heap", Storage.PAGES).at()
        self._tokens = Node()
        self._through_pointers: list[tuple[Site, Symbol]] = []
        self._special: dict[str, Callable[[Site], None]] = {
            "realloc": self._resize,
            "pthread_create": self._start_thread,
            "qsort": partial(self._compare, 3, 0, 0),
            "bsearch": partial(self._compare, 4, 0, 1),
            "strtok": partial(self._tokenize, None),
            "strtok_r": partial(self._tokenize, 2),
            "strsep": partial(self._tokenize, 0),
            **dict.fromkeys(("getopt", "getopt_long", "getopt_long_only"), self._read_options),
        }

    def analyze(self) -> None:
        program = self.flows.program
        main = program.exported.get("main")
        if main and main.function:
            self.flows.start_at(main.function, owns_environment=not self._libc)
        for symbol in self._entries():
            self._pointers.escape(self.flows.holding(self.flows.place_of(symbol)), _NAMED_OUTSIDE)
        self._pointers.solve()
        while self._through_pointers:
            self._call_through_pointer(*self._through_pointers.pop())
            self._pointers.solve()
        entries = {*self._entries(), main}
        self.is_concurrent |= bool(self.flows.escaped_functions - entries)
        for symbol in self.flows.escaped_functions:
            if not symbol.function and symbol.name in self.wrappers:
                del self.wrappers[symbol.name]
                self._note_lost_wrapper(symbol)
        if (generic := program.exported.get(ANY_CALL)) not in self.flows.escaped_functions:
            self.wrappers[ANY_CALL] = Guarded(None)
        elif generic and not generic.function:
            self._note_lost_wrapper(generic)

    def _entries(self) -> list[Symbol]:
        """What the loader, assembly or the library may call or change by its name."""
        program = self.flows.program
        words = set(re.findall(r"[\w.]+", program.assembly)) | {"_start"}
        found = list(program.constructors)
        for module in program.modules:
            for name, symbol in module.symbols.items():
                is_known = library.effects_of(name) or name in self._special
                replaces = (is_known if self._libc else name == "_exit") and not symbol.is_private
                is_named = name in words and name != "main"
                if symbol.module and (is_named or replaces or symbol.is_in_section):
                    found.append(symbol)
        return found

    def _note_lost_wrapper(self, symbol: Symbol) -> None:
        for module in self.flows.program.modules:
            mention = re.compile(rf"@{symbol.name}\b(?!\()")
            users = (i for i in self.flows.instances if i.function.module is module)
            for function in dict.fromkeys(instance.function for instance in users):
                for each in function.instructions:
                    holders = (v.symbol for v in each.operands if isinstance(v, Constant))
                    held = (p.symbol for h in holders if h for _, p in h.pointers)
                    if mention.search(module.lines[each.line]) or symbol in held:
                        reason = f"{symbol.name} is called through a pointer that is not followed"
                        self.gaps.append((function.location(each), reason))
                        return

    def _call(self, site: Site, symbol: Symbol | None) -> None:
        if site.instruction.kind is Kind.ASSEMBLY:
            self._run_assembly(site)
        elif symbol is None:
            self._lose(site, "unknown code")
        elif not isinstance(site.instruction.callee, Constant):
            self._through_pointers.append((site, symbol))
        elif intrinsic := _INTRINSIC.match(symbol.name):
            self._run_intrinsic(site, intrinsic[1])
        else:
            self._call_library(site, symbol.name)

    def _call_through_pointer(self, site: Site, symbol: Symbol) -> None:
        if len(self.flows.node(site.instance, site.instruction.callee).places) == 1:
            self._call_library(site, symbol.name)
            return
        if library.effects_of(symbol.name) != Effects():
            self._lose(site, f"{symbol.name}, through a pointer,")
        self.flows.escaped_functions.add(symbol)

    def _call_library(self, site: Site, name: str) -> None:
        self.is_concurrent |= name in _SHARING
        if _GENERIC_WRAPPER.fullmatch(name) and (number := site.argument(0)):
            self._call_kernel(replace(site, given=site.arguments[1:]), number, is_own=False)
            return
        if guarded := self.wrappers.get(name):
            if guarded.count is None:
                guarded = library.listed_arguments(name, [t for t, _ in site.instruction.texts])
            self._add_sink(Sink(site, name, site.location, guarded.count or 0), guarded)
        if name in library.COPIES:
            self._copy(site, *library.COPIES[name])
        elif name in library.SCANS:
            self._scan(site, name, library.SCANS[name])
        elif name in self._special:
            self._special[name](site)
        elif effects := library.effects_of(name):
            self._apply(site, name, effects)
        else:
            self._lose(site, name)

    def _run_intrinsic(self, site: Site, name: str) -> None:
        if name in _ALWAYS_OUTSIDE:
            self._call_library(site, name)
        elif name == "va_start":
            extra = self.flows.holding(self.flows.extra_arguments(site.instance))
            self._store_through(site, 0, extra)
        elif name == "va_copy":
            self._store_through(site, 0, self.flows.contents(self._node(site, 1)))
        elif name in ("frameaddress", "returnaddress", "thread"):
            self._pointers.add(self._node(site, RESULT), UNKNOWN)
        elif site.instruction.result >= 0:
            self._apply(site, name, Effects(returns=tuple(range(len(site.arguments)))))

    def _run_assembly(self, site: Site) -> None:
        instruction = site.instruction
        operands = system_call_operands(instruction, self.isa)
        if operands and operands[0] is not None:
            given = [
                Argument(each, "i64", str(each.number))
                if isinstance(each, Constant)
                else (None if each is None else site.argument(each))
                for each in operands
            ]
            assert given[0]
            self._call_kernel(replace(site, given=given[1:]), given[0], is_own=True)
        elif not instruction.template.strip() and "=*" not in instruction.constraints:
            self._apply(site, "assembly", Effects(returns=tuple(range(len(site.arguments)))))
        else:
            if operands is not None:
                self.gaps.append((site.location, "the operands of this system call are not clear"))
            self._lose(site, "assembly")

    def _call_kernel(self, site: Site, number: Argument, *, is_own: bool) -> None:
        found = constant_of(site.instance, number.value)
        name = self._names.get(found[0].number or 0) if found and not found[0].symbol else None
        call = system_calls().get(name or "")
        location = (found and found[1]) or site.location
        own = number if is_own else None
        if not name or not call:
            if not found:
                reason = "which system call this is varies, so what it points to is not checked"
                self.gaps.append((location, reason))
                sink = Sink(site, ANY_CALL, location, 6, [], own, (8,) * 6, selector=number)
                self._add_sink(sink, Guarded(6))
            self._lose(site, "a system call")
            return
        self.is_concurrent |= name in _SHARING
        if name in self._sensitive:
            sink = Sink(site, name, location, len(call.widths), [], own, call.widths)
            self._add_sink(sink, call.guarded)
        self._apply(site, name, call.effects)

    def _add_sink(self, sink: Sink, guarded: Guarded) -> None:
        sink.reads = [
            self._read(sink.site, each) for each in self._given(sink.site, guarded.extended)
        ]
        self.sinks.append(sink)
        for index in guarded.unchecked:
            if sink.site.argument(index) and sink.site.number(index) is None:
                reason = f"what argument {index + 1} of {sink.name} may point to is not checked"
                self.gaps.append((sink.location, reason))

    def _node(self, site: Site, index: int) -> Node:
        if index == RESULT:
            result = site.instruction.result
            return self.flows.node(site.instance, result) if result >= 0 else Node()
        argument = site.argument(index)
        return self.flows.node(site.instance, argument.value) if argument else Node()

    def _reach(self, site: Site, extent: Extent) -> Node:
        node = self._node(site, extent.pointer)
        for _ in range(_DEPTHS[extent.shape] + extent.is_indirect):
            node = self.flows.contents(node)
        return node

    def _given(self, site: Site, extents: tuple[Extent, ...]) -> list[Extent]:
        """Those whose arguments the call has: a program may declare a function as it likes."""

        def is_given(index: int | None) -> bool:
            if index == RESULT:
                return site.instruction.result >= 0
            return index is None or site.argument(index) is not None

        return [e for e in extents if all(map(is_given, (e.pointer, e.limit, *e.factors)))]

    def _read(self, site: Site, extent: Extent) -> Read:
        return Read(site, extent, self._reach(site, extent))

    def _write(self, write: Write, stored: Node | None = None, *, is_cleared: bool = False) -> None:
        size = write.site.size(write.extent)
        if not write.extent.is_exact and not write.extent.factors:
            size = 1  # a bound from the table, which may exceed what this call is given

        def reach(place: Place) -> None:
            place = place.filled(size, is_cleared=is_cleared)
            self.flows.note_write(place, write)
            if stored:
                self._pointers.store(stored, place)

        self._pointers.watch(self._reach(write.site, write.extent), reach)

    def _apply(self, site: Site, name: str, effects: Effects) -> None:
        effects = self._adapted(site, name, effects)
        result = self._node(site, RESULT)
        reads = tuple(self._read(site, each) for each in self._given(site, effects.reads))
        # The arguments of a system call do not determine what it reads or returns.
        is_computed = name not in system_calls()
        given = [each for each in site.arguments if each and is_computed]
        inputs = tuple(each.value for each in given if each.type != "ptr")
        copied = tuple(each.value for n in effects.returns if (each := site.argument(n)))
        origin = Write(
            site, Extent(RESULT), inputs=copied if effects.allocates else inputs + copied
        )
        origin.reads = () if effects.writes or effects.allocates else reads
        self.results.setdefault((site.instance, site.instruction), []).append(origin)
        writes = self._given(site, effects.writes)
        for extent in effects.writes:
            if extent not in writes:
                self._spoil(site, extent.pointer, name)
        for extent in writes:
            stored = self.flows.holding(UNKNOWN) if extent.holds_input else None
            if name.startswith("strto"):
                stored = self._node(site, 0)
            is_cleared = "zero" in name or (name == "memset" and site.number(1) == 0)
            self._write(
                Write(site, extent, Way.STORES, inputs, reads), stored, is_cleared=is_cleared
            )
        for extent in self._given(site, (effects.allocates,) if effects.allocates else ()):
            storage = Storage.PAGES if name.startswith("mmap") else Storage.HEAP
            block = Object(f"the memory from {name} at {site.location}", storage).at()
            if extent.is_indirect:
                self._store_through(site, extent.pointer, self.flows.holding(block), hidden=False)
            else:
                self._pointers.add(result, block)
            self._write(Write(site, extent, Way.STORES, inputs if reads else (), reads))
        for index in effects.returns:
            self._pointers.flow(self._node(site, index), result)
        if effects.returns_unknown:
            self._pointers.add(result, self._break if name == "brk" else UNKNOWN)
        for index in effects.spoils:
            self._spoil(site, index, name)
        for index in effects.exposes:
            held = self.flows.contents(self._node(site, index))
            self._pointers.escape(held, f"has its address passed to {name} at {site.location}")
        for index in effects.keeps:
            self._pointers.escape(
                self._node(site, index), f"is passed to {name} at {site.location}"
            )

    def _adapted(self, site: Site, name: str, effects: Effects) -> Effects:
        """To what the constant arguments say."""
        if effects.format is not None and (text := site.text(effects.format)):
            return replace(effects, reads=tuple(library.printed_strings(text, effects.format + 1)))
        if name in ("mmap", "mmap64"):
            is_own = (site.number(3) or 0) & _KIND_OF_MAPPING == _PRIVATE_AND_ANONYMOUS
            if is_own and (site.number(2) or 0) & 3 == _READABLE_AND_WRITABLE:
                return replace(
                    effects, returns_unknown=False, allocates=Extent(RESULT, factors=(1,))
                )
        if name == "write" and site.number(0) in _OUTPUT_STREAMS:
            return replace(effects, exposes=())
        return effects

    def _spoil(self, site: Site, index: int, name: str) -> None:
        reason = f"is changed by {name} at {site.location}"
        node = self._node(site, index)
        if name in ("readv", "preadv"):
            node = self.flows.contents(node)
        self._pointers.watch(node, lambda place: self._pointers.spoil(place, reason))

    def _lose(self, site: Site, name: str) -> None:
        reason = f"is passed to {name} at {site.location}"
        for operand in site.instruction.operands:
            self._pointers.escape(self.flows.node(site.instance, operand), reason)
        self._pointers.add(self._node(site, RESULT), UNKNOWN)

    def _store_through(self, site: Site, index: int, node: Node, *, hidden: bool = True) -> None:
        def reach(place: Place) -> None:
            self._pointers.store(node, place)
            if hidden:
                self._pointers.hide(place, "")

        self._pointers.watch(self._node(site, index), reach)

    def _copy(self, site: Site, target: int, source: int, count: int) -> None:
        if len(site.arguments) <= count:
            self._lose(site, "a copy")
            return
        size, extent = site.number(count), Extent(target, factors=(count,))
        sources = Node()
        self._pointers.watch(
            self._node(site, source), lambda place: self._pointers.add(sources, place.filled(size))
        )
        read = Read(site, replace(extent, pointer=source), sources)
        write = Write(site, extent, Way.COPIES, reads=(read,))

        def reach(place: Place) -> None:
            place = place.filled(size)
            self.flows.note_write(place, write)
            self._pointers.watch(sources, lambda other: self._pointers.copy(other, place))

        self._pointers.watch(self._node(site, target), reach)
        self._pointers.flow(self._node(site, target), self._node(site, RESULT))

    def _scan(self, site: Site, name: str, index: int) -> None:
        text = site.text(index)
        writes = None if text is None else library.scanned_extents(text, index + 1)
        if writes is None:
            effects = Effects(spoils=tuple(range(index + 1, len(site.arguments))))
        else:
            effects = Effects(reads=(string(0),) * (name == "sscanf"), writes=writes)
        self._apply(site, name, effects)

    def _resize(self, site: Site) -> None:
        if not self._libc:
            self._lose(site, "realloc")
            return
        result = self._node(site, RESULT)
        block = Object(f"the memory from realloc at {site.location}", Storage.HEAP)
        self._pointers.add(result, block.at())
        self._pointers.flow(self._node(site, 0), result)
        write = Write(site, Extent(RESULT), Way.RESIZES)
        self._pointers.watch(result, lambda place: self.flows.note_write(place.object.at(), write))

    def _start_thread(self, site: Site) -> None:
        self._spoil(site, 0, "pthread_create")
        self.flows.call_back(site, site.instruction.operands[2], [self._node(site, 3)])

    def _compare(self, callback: int, first: int, second: int, site: Site) -> None:
        compared = [self._node(site, first), self._node(site, second)]
        self.flows.call_back(site, site.instruction.operands[callback], compared)
        if first == second:
            reason = f"is sorted by qsort at {site.location}"
            self._pointers.watch(compared[0], lambda place: self._pointers.hide(place, reason))
        self._pointers.flow(compared[1], self._node(site, RESULT))

    def _tokenize(self, state: int | None, site: Site) -> None:
        result = self._node(site, RESULT)
        if state != 0:
            self._pointers.flow(self._node(site, 0), result)
        if state is None:
            self._pointers.flow(result, self._tokens)
            self._pointers.flow(self._tokens, result)
        else:
            self._pointers.flow(self.flows.contents(self._node(site, state)), result)
            self._write(Write(site, fixed(state, 8)), result)
        self._write(Write(site, Extent(RESULT, Shape.TERMINATOR, unit=None)))

    def _read_options(self, site: Site) -> None:
        words = self.flows.contents(self._node(site, 1))
        if found := self.flows.program.exported.get("optarg"):
            self._pointers.store(words, self.flows.place_of(found))
        self._write(Write(site, Extent(1, Shape.POINTERS, unit=None)))
        flags = self.flows.contents(self._node(site, 3))
        self._pointers.escape(flags, f"is set by getopt_long at {site.location}")
        self._spoil(site, 4, "getopt_long")
