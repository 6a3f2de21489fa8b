"""Reads the body of a function, and keeps what moves values or addresses."""

import linecache
import re

from rewritelab.isa.errors import BadInput
from rewritelab.rewriters.bastion.source.program import (
    Constant,
    Field,
    FirstField,
    Function,
    Instruction,
    Kind,
    Local,
    Module,
    Move,
    Offset,
    Program,
    Shift,
    Value,
)
from rewritelab.rewriters.bastion.source.syntax import (
    GLOBAL_NAME,
    NAME,
    closing,
    split,
    typed,
    unescape,
    without_attributes,
)

FIELD_MARK = "llvm.ptr.annotation"
"""Stands at every use of a struct's field, because the sources are compiled so."""

_LINE = re.compile(rf"  (?:(%{NAME}) = )?(?:(?:must|no)?tail )?(\w+) ?(.*?)((?:, ![\w.]+ !\d+)*)")
_DEBUG = re.compile(r"!dbg !(\d+)")
_FLAGS = re.compile(
    r"(?:(?:inbounds|nuw|nusw|nsw|exact|disjoint|nneg|samesign|volatile|atomic|weak|fast|nnan"
    r"|ninf|nsz|arcp|contract|afn|reassoc|\w+cc|inrange\([^)]*\)) )*"
)
_ORDERING = re.compile(r'( syncscope\("\w*"\))?( (unordered|monotonic|acq\w+|release|seq_cst))+$')
_ASSEMBLY = re.compile(r'asm (?:\w+ )*"([^"]*)", "([^"]*)"')
_NAMED_LABEL = re.compile(r"(?:^|[\s;])[A-Za-z_.][\w.]*:(?:\s|$)")
_LABEL = re.compile(rf"label %({NAME})")
_NUMBER = re.compile(r"-?\d+")
_WORDS = {"null": 0, "zeroinitializer": 0, "false": 0, "true": 1}
_NARROW = ("i1", "i8", "i16")
_SMALL_MASK = range(1 << 16)

_CASTS = {"trunc", "zext", "sext", "ptrtoint", "inttoptr", "bitcast", "addrspacecast"}
_CONVERSIONS = {"fptrunc", "fpext", "fptoui", "fptosi", "uitofp", "sitofp"}
_ON_ADDRESSES = {"add", "sub", "and", "or", "xor", "shl", "lshr", "ashr", "mul", "udiv"}
_ON_NUMBERS = {"sdiv", "urem", "srem", "fadd", "fsub", "fmul", "fdiv", "frem", "fneg"}
_PARTS = {"freeze", "extractvalue", "insertvalue", "extractelement", "insertelement"}
_PARTS |= {"shufflevector", "select"}
_WITHOUT_VALUES = {"switch", "unreachable", "fence", "indirectbr"}


def read_constant(module: Module, text: str, *, in_initializer: bool = False) -> Constant:
    if _NUMBER.fullmatch(text):
        return Constant(int(text))
    if text.startswith("@"):
        return Constant(None, module.symbols.get(text[1:]))
    if text.startswith("getelementptr"):
        element, base, *indices = split(text[text.index("(") + 1 : -1])
        start = read_constant(module, typed(base)[1], in_initializer=in_initializer)
        spelled = [typed(index)[1] for index in indices]
        if in_initializer and element == "i8" and not start.moves and spelled[0].isdigit():
            return Constant(None, start.symbol, (Offset(int(spelled[0])),))
        return Constant(None, start.symbol, start.moves + _moves(module, element, spelled))
    if text.startswith(("ptrtoint (", "inttoptr (", "bitcast (")):
        inner = text[text.index("(") + 1 : text.rindex(" to ")]
        return read_constant(module, typed(inner)[1], in_initializer=in_initializer)
    if not text.startswith("blockaddress") and (named := GLOBAL_NAME.search(text)):
        return Constant(None, module.symbols.get(named[1]), (Shift(None, True),))
    return Constant(_WORDS.get(text))


def _moves(module: Module, element: str, indices: list[str]) -> tuple[Move, ...]:
    kind = module.types[element]
    moves: list[Move] = []
    if indices and indices[0] != "0":
        moves.append(Shift(kind, indices[0].startswith("-")))
    for index in indices[1:]:
        if kind.element:
            kind = kind.element
            if index != "0":
                moves.append(Shift(kind))
        elif kind.fields and kind.is_named:
            moves.append(Field(kind, int(index)))
            kind = kind.fields[int(index)]
        else:
            # The pieces in which a struct is passed, or the inside of a union or a vector.
            moves.append(Shift(None))
            break
    return tuple(moves)


class Reader:
    def __init__(self, program: Program, function: Function) -> None:
        self._program = program
        self._function = function
        self._module = function.module
        self._numbers = {name: n for n, (_, name) in enumerate(function.parameters)}
        self._constants: dict[str, Constant] = {}

    def read(self) -> None:
        function, labels = self._function, set()
        for index in range(function.start + 1, function.end):
            line = self._module.lines[index]
            found = _LINE.fullmatch(line)
            if not found:
                labels.add(line.partition(":")[0])
                continue
            name, operation, rest, notes = found.groups()
            if operation != "alloca" and not function.body_start:
                function.body_start = index
            function.has_labels |= operation in ("indirectbr", "callbr") or "blockaddress(" in rest
            if operation in ("br", "indirectbr"):
                function.has_loop |= not labels.isdisjoint(_LABEL.findall(rest))
            elif operation not in _WITHOUT_VALUES and rest != "void":
                debug = _DEBUG.search(notes)
                instruction = Instruction(Kind.NUMBER, index, debug[1] if debug else "")
                if name:
                    instruction.name, instruction.result = name, self._number(name)
                    function.definitions[instruction.result] = instruction
                if self._fill(instruction, operation, rest):
                    function.instructions.append(instruction)
        function.values = len(self._numbers)
        self._find_locals()

    def _number(self, name: str) -> int:
        return self._numbers.setdefault(name, len(self._numbers))

    def _value(self, text: str) -> Value:
        if text.startswith("%"):
            return self._number(text)
        if text not in self._constants:
            self._constants[text] = read_constant(self._module, text)
        return self._constants[text]

    def _set(self, instruction: Instruction, kind: Kind, operands: list[str]) -> None:
        instruction.kind = kind
        instruction.texts = [typed(operand) for operand in operands]
        instruction.operands = [self._value(text) for _, text in instruction.texts]

    def _fill(self, instruction: Instruction, operation: str, rest: str) -> bool:
        """False if the instruction does not matter."""
        flags = _FLAGS.match(rest)
        assert flags
        rest = rest[flags.end() :]
        instruction.is_volatile = "volatile" in flags[0]
        if operation in ("call", "callbr"):
            return self._fill_call(instruction, without_attributes(rest))
        parts = split(rest)
        if "atomic" in flags[0] or operation in ("atomicrmw", "cmpxchg"):
            instruction.is_atomic = True
            parts = [_ORDERING.sub("", part) for part in parts]
        if operation == "load":
            self._set(instruction, Kind.LOAD, parts[1:2])
            instruction.type = parts[0]
        elif operation == "store":
            self._set(instruction, Kind.STORE, [parts[1], parts[0]])
            instruction.type = instruction.texts[1][0]
        elif operation == "getelementptr":
            self._set(instruction, Kind.MOVE, parts[1:])
            indices = [text for _, text in instruction.texts[1:]]
            instruction.moves = _moves(self._module, parts[0], indices)
            self._learn_field_name(instruction)
        elif operation == "alloca":
            self._set(instruction, Kind.ALLOCA, [p for p in parts[1:] if not p.startswith("align")])
            instruction.type = parts[0]
        elif operation in ("atomicrmw", "cmpxchg"):
            parts[0] = parts[0][parts[0].index("ptr ") :]
            self._set(instruction, Kind.EXCHANGE, parts[:-1])
            instruction.type = instruction.texts[1][0]
        else:
            self._fill_computation(instruction, operation, rest, parts)
        return True

    def _fill_computation(
        self, instruction: Instruction, operation: str, rest: str, parts: list[str]
    ) -> None:
        if operation in _CASTS or operation in _CONVERSIONS:
            source, _, target = rest.rpartition(" to ")
            self._set(instruction, Kind.MOVE, [source])
            widths = (instruction.texts[0][0], target)
            if operation in _CONVERSIONS or any(width in _NARROW for width in widths):
                instruction.kind = Kind.NUMBER
        elif operation in _ON_ADDRESSES or operation in _ON_NUMBERS:
            kind = typed(parts[0])[0]
            self._set(instruction, Kind.NUMBER, [parts[0], *(f"{kind} {p}" for p in parts[1:])])
            last = instruction.operands[-1]
            number = last.number if isinstance(last, Constant) else None
            is_mask = operation == "and" and number is not None and number in _SMALL_MASK
            is_distance = instruction.name.startswith("%sub.ptr.")
            is_wide = kind not in (*_NARROW, "i32")
            if operation in _ON_ADDRESSES and is_wide and not is_mask and not is_distance:
                instruction.kind = Kind.ARITHMETIC
                instruction.moves = (Shift(None, operation == "sub" or (number or 0) < 0),)
            instruction.template = operation
        elif operation in ("icmp", "fcmp"):
            first = parts[0].partition(" ")[2]
            self._set(instruction, Kind.NUMBER, [first, f"{typed(first)[0]} {parts[1]}"])
        elif operation == "phi":
            kind, parts[0] = typed(parts[0])
            self._set(instruction, Kind.MERGE, [f"{kind} {split(p[2:-2])[0]}" for p in parts])
        elif operation in _PARTS:
            self._set(instruction, Kind.MERGE, [part for part in parts if not part.isdigit()])
        elif operation == "ret":
            self._set(instruction, Kind.RETURN, parts)
        else:
            where = self._function.location(instruction)
            raise BadInput(f"{where}: bastion cannot analyze this code, which needs `{operation}`")

    def _fill_call(self, instruction: Instruction, text: str) -> bool:
        instruction.type, text = typed(text)
        if text.startswith("("):  # the type of a function with variable arguments
            text = text[closing(text, 0) :].lstrip()
        if assembly := _ASSEMBLY.match(text):
            start, kind = assembly.end(), Kind.ASSEMBLY
            instruction.template, instruction.constraints = unescape(assembly[1]), assembly[2]
            self._program.assembly += "\n" + instruction.template
            self._function.has_labels |= bool(_NAMED_LABEL.search(instruction.template))
        else:
            start, kind = text.index("("), Kind.CALL
            if text[0] not in "@%":
                start = closing(text, start)
            instruction.callee = self._value(text[:start])
        arguments = split(text[start + 1 : closing(text, start) - 1])
        self._set(instruction, kind, [a for a in arguments if not a.startswith("metadata")])
        if text.startswith(f"@{FIELD_MARK}"):
            self._fill_field_mark(instruction)
        elif text.startswith("@llvm.lifetime."):
            variable = instruction.operands[-1]
            if text.startswith("@llvm.lifetime.start") and isinstance(variable, int):
                self._function.lifetimes.setdefault(variable, []).append(instruction.line)
            return False
        return True

    def _fill_field_mark(self, instruction: Instruction) -> None:
        instruction.kind = Kind.MOVE
        del instruction.operands[1:], instruction.texts[1:]
        base = instruction.operands[0]
        if not isinstance(base, Constant):
            return
        step = base.moves[-1] if base.moves else None
        if not isinstance(step, Field):
            instruction.moves = (FirstField(),)
            step = Field(base.symbol.type.core, 0) if base.symbol and base.symbol.type else None
        # LLVM's text has no name for a field of a global, but it has the column of that name.
        if step and instruction.debug:
            column = self._module.places[instruction.debug][3]
            text = linecache.getline(*self._function.location(instruction))
            if named := re.match(r"\.(\w+)", text[max(column - 2, 0) :]):
                self._name_field(instruction, step, named[1])

    def _learn_field_name(self, instruction: Instruction) -> None:
        name = instruction.name[1:].rstrip("0123456789")
        if name and instruction.moves and isinstance(last := instruction.moves[-1], Field):
            self._name_field(instruction, last, name)

    def _name_field(self, instruction: Instruction, step: Field, name: str) -> None:
        instruction.field_name = step, name
        self._program.field_names.setdefault(step, set()).add(name)

    def _find_locals(self) -> None:
        function = self._function
        found = {
            each.result: Local(each)
            for each in function.instructions
            if each.kind is Kind.ALLOCA and not each.operands and each.type[0] not in "%[{<"
        }
        for each in function.instructions:
            others = each.operands
            is_access = each.kind is Kind.LOAD or each.kind is Kind.STORE
            if is_access and isinstance(others[0], int) and (local := found.get(others[0])):
                (local.loads if each.kind is Kind.LOAD else local.stores).append(each)
                if not each.is_volatile and not each.is_atomic:
                    others = others[1:]
            for operand in others:
                if isinstance(operand, int):
                    found.pop(operand, None)
        function.locals = found
