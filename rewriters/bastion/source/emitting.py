"""Writes the calls to runtime.c, as LLVM's text, around one instruction."""

from dataclasses import dataclass, field

from rewritelab.rewriters.bastion.source.accesses import Argument, Site
from rewritelab.rewriters.bastion.source.effects import RESULT, Extent
from rewritelab.rewriters.bastion.source.program import Constant, Kind

DECLARATIONS = """
declare hidden void @__bastion_start()
declare hidden void @__bastion_record(ptr, i64, i64, i64)
declare hidden void @__bastion_check(ptr, i64, i64, ptr)
declare hidden void @__bastion_copy(ptr, ptr, i64, i64)
declare hidden ptr @__bastion_resize(ptr, i64, i64)
declare hidden void @__bastion_offer(i64)
declare hidden void @__bastion_claim(i64, ptr)
declare hidden void @__bastion_bind(i64, i64)
declare hidden void @__bastion_unbind(i64)
declare hidden i64 @__bastion_lock()
declare hidden void @__bastion_unlock(i64)
"""
MIXER = 0x9E3779B97F4A7C15
"""As in shadow.h."""
ONLY_CHANGES = 1 << 16
_NO_LIMIT = (1 << 63) - 1


@dataclass
class Edit:
    before: list[str] = field(default_factory=list)
    line: str | None = None
    after: list[str] = field(default_factory=list)
    values: int = 0


def is_word(kind: str) -> bool:
    return kind in ("ptr", "i1", "i8", "i16", "i32", "i64")


class Emitter:
    """Adds to one side of the edit of a line."""

    def __init__(self, edit: Edit, line: int, *, after: bool) -> None:
        self._edit, self._line = edit, line
        self._lines = edit.after if after else edit.before

    def value(self, text: str) -> str:
        self._edit.values += 1
        name = f"%bastion.{self._line}.{self._edit.values}"
        self._lines.append(f"  {name} = {text}")
        return name

    def call(self, name: str, *arguments: str) -> None:
        self._lines.append(f"  call void @__bastion_{name}({', '.join(arguments)})")

    def word(self, argument: Argument, *, width: int = 8, is_signed: bool = True) -> str:
        kind, text = argument.type, argument.text
        if kind == "ptr":
            text = self.value(f"ptrtoint ptr {text} to i64")
        elif kind != "i64":
            text = self.value(f"{'sext' if is_signed else 'zext'} {kind} {text} to i64")
        return text if width == 8 else self.value(f"and i64 {text}, {(1 << 8 * width) - 1}")

    def key(self, start: str, words: list[str]) -> str:
        for word in words:
            start = self.value(f"add i64 {self.value(f'mul i64 {start}, {MIXER}')}, {word}")
        return start

    def address(self, site: Site, extent: Extent, offset: int = 0) -> str:
        argument = self._argument(site, extent.pointer)
        text = argument.text
        if argument.type != "ptr":
            text = self.value(f"inttoptr {argument.type} {text} to ptr")
        if extent.is_indirect:
            text = self.value(f"load ptr, ptr {text}")
        return self.value(f"getelementptr i8, ptr {text}, i64 {offset}") if offset else text

    def size(self, site: Site, extent: Extent) -> str:
        if extent.unit is None:
            return str(_NO_LIMIT)
        size = str(extent.unit)
        for index in extent.factors:
            factor = self.word(self._argument(site, index))
            size = factor if size == "1" else self.value(f"mul i64 {size}, {factor}")
        if extent.extra:
            size = self.value(f"add i64 {size}, {extent.extra}")
        if extent.limit is not None:
            limit = self.word(self._argument(site, extent.limit))
            is_over = self.value(f"icmp ugt i64 {size}, {limit}")
            is_count = self.value(f"icmp sgt i64 {size}, 0")
            is_cut = self.value(f"and i1 {is_over}, {is_count}")
            size = self.value(f"select i1 {is_cut}, i64 {limit}, i64 {size}")
        return size

    def _argument(self, site: Site, index: int) -> Argument:
        if index != RESULT:
            argument = site.argument(index)
            assert argument
            return argument
        instruction = site.instruction
        kind, text = instruction.type, instruction.name
        if instruction.kind is Kind.ALLOCA:
            kind = "ptr"
        elif kind.startswith("{"):  # assembly with several outputs
            kind, text = (
                kind[1:].split(",")[0].strip(),
                self.value(f"extractvalue {kind} {text}, 0"),
            )
        return Argument(Constant(), kind, text)
