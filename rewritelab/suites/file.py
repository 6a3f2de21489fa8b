"""Reads a suite file into tests, and checks all that needs no other file."""

import os
import shlex
from collections.abc import Callable, Mapping
from contextlib import chdir
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from rewritelab.emu.engine import find_engine
from rewritelab.isa import ISAS, Isa, find_isa
from rewritelab.isa.errors import BadInput, unknown_name
from rewritelab.isa.files import read_file
from rewritelab.oracles.outside_rewriter import OutsideRewriter
from rewritelab.rewriters.defenses import DEFENSES, parse_defense
from rewritelab.rewriters.syscall_hook.options import HOOK
from rewritelab.rewriters.syscall_hook.plugins import PLUGINS
from rewritelab.suites.toml_lines import parse_toml
from rewritelab.suites.values import Value
from rewritelab.verify_job import MAX_INLINE_STDIN

MAX_BYTES = 1 << 20
REWRITES = ("defenses", "rewriter", "rewritten")

_ALIASES = {
    "tests": "test",
    "isa": "isas",
    "defense": "defenses",
    "engine": "engines",
    "args": "arguments",
    "sysroots": "sysroot",
}
_ONE_OF = (REWRITES, ("stdin", "stdin-text"))
"""A test that has one of a group inherits none of it."""
_MOST_SECONDS = 86_400


@dataclass(frozen=True)
class Entry:
    """A [[test]], with the defaults filled in. Its paths are as written."""

    table: Value
    values: Mapping[str, Value] = field(default_factory=dict)
    """Where each setting stands."""
    settings: Mapping[str, Any] = field(default_factory=dict)

    @property
    def label(self) -> str:
        words = [self.settings["program"], *map(shlex.quote, self.settings.get("arguments", ()))]
        return str(self.settings.get("name") or " ".join(words))

    def inherits(self, key: str) -> bool:
        return len(self.values[key].place) == 1

    def over(self, defaults: "Entry") -> "Entry":
        ruled_out = {key for keys in _ONE_OF if self.settings.keys() & keys for key in keys}
        settings = {key: each for key, each in defaults.settings.items() if key not in ruled_out}
        for key, own in self.settings.items():
            settings[key] = settings.get(key, {}) | own if isinstance(own, dict) else own
        return Entry(self.table, {**defaults.values, **self.values}, settings)


def read_suite(path: Path) -> list[Entry]:
    if os.path.isfile(path) and path.stat().st_size > MAX_BYTES:
        raise BadInput(f"{path}: is larger than the limit of {MAX_BYTES >> 20} MiB for a suite")
    data, lines = parse_toml(read_file(path), path)
    top = Value(data, path, lines)
    values = top.settings([*_READERS, "test"], _ALIASES)
    tests = values.pop("test", None)
    for value in values.values():
        items = value.items()
        if items and isinstance(items[0].data, dict) and value.key.lower() == "program":
            raise value.mistake(f"[[{value.key}]] starts no test; write [[test]], then program =")
    if "name" in values:
        raise values["name"].mistake("a name belongs to one test; put it under [[test]]")
    # A SPEC may name a plugin's file.
    with chdir(path.parent):
        defaults = _entry(top, values)
        entries = [_test(table).over(defaults) for table in (tests.items() if tests else ())]
    if not entries:
        raise BadInput(f'{path}: lists no test; add [[test]] and a line program = "PATH"')
    for entry in entries:
        if "program" not in entry.settings:
            raise entry.table.mistake('this test has no program; add program = "PATH"')
    return entries


def _test(table: Value) -> Entry:
    if not isinstance(table.data, dict):
        raise table.wrong_kind("a table; start each test with a line [[test]]")
    return _entry(table, table.settings(_READERS, _ALIASES))


def _entry(table: Value, values: Mapping[str, Value]) -> Entry:
    for keys in _ONE_OF:
        given = [value for key, value in values.items() if key in keys]
        if len(given) > 1:
            first, second = given[:2]
            raise second.mistake(
                f"{second.key} rules out {first.key} of line {first.line}; keep one"
            )
    return Entry(table, values, {key: _READERS[key](value) for key, value in values.items()})


def _names(find: Callable[[str], object]) -> Callable[[Value], tuple[object, ...]]:
    def read(value: Value) -> tuple[object, ...]:
        found = []
        for item in value.some():
            name = item.word().strip()
            with item.blamed():
                found.append(find(name))
        return tuple(dict.fromkeys(found))

    return read


def _defense(text: str) -> str:
    return str(parse_defense("+".join(map(_in_our_case, text.split("+")))))


def _in_our_case(layer: str) -> str:
    """Names go to lower case. Paths, and the options of a user's plugin, stay as they are."""
    name, colon, rest = layer.partition(":")
    name = name if name in DEFENSES else name.lower()
    if not (defense := DEFENSES.get(name)):
        return layer
    settings = [setting.partition("=") for setting in rest.split(",")]
    plugin = next((value for key, _, value in settings if key.lower() == "plugin"), None)
    is_foreign = name == HOOK and plugin is not None and plugin.lower() not in PLUGINS
    written = []
    for key, equals, value in settings:
        if key.lower() in defense.options or (name == HOOK and not is_foreign):
            key = key.lower()
            is_names = key in defense.parsers or key == "variants"
            if is_names or value.lower() in defense.options.get(key, ()):
                value = value.lower()
        written.append(key + equals + value)
    return name + colon + ",".join(written)


def _arguments(value: Value) -> tuple[str, ...]:
    if isinstance(value.data, str) and len(value.data.split()) > 1:
        raise value.mistake(
            f'{value.key} could be one argument or several; write a list, as in ["-n", "a b"]'
        )
    return tuple(item.text() for item in value.items())


def _variables(value: Value) -> dict[str, str]:
    if isinstance(value.data, dict):
        pairs = [(name, each.text(), each) for name, each in value.table().items()]
    else:
        pairs = []
        for item in value.items():
            name, equals, text = item.text().partition("=")
            if not equals:
                raise item.mistake(f"{name!r} does not set a variable; write NAME=VALUE")
            pairs.append((name, text, item))
    for name, _, item in pairs:
        if not name or "=" in name or "\0" in name:
            raise item.mistake(f"{name!r} cannot be the name of a variable")
    return {name: text for name, text, _ in pairs}


def _sysroots(value: Value) -> dict[Isa, Value]:
    if not isinstance(value.data, dict):
        return dict.fromkeys(ISAS, _path(value))
    sysroots: dict[Isa, Value] = {}
    for name, folder in value.table().items():
        with folder.blamed():
            isa = find_isa(name)
        if sysroots.setdefault(isa, _path(folder)) is not folder:
            raise folder.mistake(f"{isa} has a sysroot on line {sysroots[isa].line} already")
    return sysroots


def _path(value: Value) -> Value:
    """Whether it exists is known only once the ISA is."""
    value.word()
    return value


def _stdin_file(value: Value) -> Value:
    if "\n" in value.text():
        raise value.mistake(f"{value.key} names a file; for the text itself, use stdin-text")
    return _path(value)


def _stdin_text(value: Value) -> bytes:
    if not isinstance(value.data, str):
        raise value.wrong_kind("text in quotes")
    if len(data := value.data.encode()) > MAX_INLINE_STDIN:
        raise value.mistake(
            f"{value.key} is over the limit of {MAX_INLINE_STDIN:,} bytes; name a file with stdin"
        )
    return data


def _rewriter(value: Value) -> str:
    is_split = isinstance(value.data, list)
    command = shlex.join(item.text() for item in value.items()) if is_split else value.word()
    with value.blamed():
        OutsideRewriter(command).words()
    return command


def _compare(value: Value) -> str:
    known = ("outputs", "syscalls")
    if (name := value.word().strip().lower()) not in known:
        raise value.mistake(unknown_name("comparison", value.word(), known))
    return name


def _timeout(value: Value) -> float:
    seconds = value.data
    if isinstance(seconds, bool) or not isinstance(seconds, int | float):
        raise value.wrong_kind("a number of seconds, unquoted")
    if not 0 < seconds <= _MOST_SECONDS:
        raise value.mistake(f"{value.key} takes seconds above 0, up to {_MOST_SECONDS}")
    return seconds


_READERS: Mapping[str, Callable[[Value], object]] = {
    "name": Value.word,
    "program": Value.word,
    "arguments": _arguments,
    "stdin": _stdin_file,
    "stdin-text": _stdin_text,
    "isas": _names(find_isa),
    "defenses": _names(_defense),
    "rewriter": _rewriter,
    "rewritten": _path,
    "engines": _names(lambda name: find_engine(name.lower()).name),
    "sysroot": _sysroots,
    "env": _variables,
    "rewritten-env": _variables,
    "readable": lambda value: tuple(map(_path, value.items())),
    "compare": _compare,
    "timeout": _timeout,
    "max-mappings": lambda value: value.whole_number(1, 1 << 32),
}
