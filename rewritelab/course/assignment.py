"""One lab for one student on one ISA: its victim, built once and kept in the cache."""

import hashlib
import json
import unicodedata
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from rewritelab.attacks.model import Victim
from rewritelab.course.model import Lab
from rewritelab.course.toys import Variant, variant_of
from rewritelab.isa import Isa
from rewritelab.isa.cache import cache_folder, sources_digest
from rewritelab.isa.compiler import compile_program
from rewritelab.isa.errors import BadInput
from rewritelab.isa.files import write_file

FLAGS = ("-O0",)
"""Unoptimized code follows its source, which makes it the easiest to read."""

_LONGEST_ID = 200


def normal_id(student: str) -> str:
    """An ID as it counts: a roster, a folder and a student may each spell it in their own case."""
    return unicodedata.normalize("NFKC", student).strip().casefold()


def check_id(student: str) -> str:
    if len(student) > _LONGEST_ID or not normal_id(student).isprintable():
        raise BadInput(f"a student's ID is at most {_LONGEST_ID} printable characters")
    return student.strip()


@dataclass(frozen=True)
class Assignment:
    lab: Lab
    isa: Isa
    student: str = ""

    @cached_property
    def variant(self) -> Variant:
        return variant_of(self.lab.toy, self.lab.number, normal_id(self.student))

    @cached_property
    def victim(self) -> Victim:
        """With this student's sources."""
        names = (name for name in self.variant.files if name.endswith(".c"))
        return replace(self.lab.toy.victim, sources=tuple(self._home / name for name in names))

    @cached_property
    def program(self) -> Path:
        """Treat the file as read-only."""
        path = self._home / self.victim.name
        if not path.exists():
            # gdb then looks for the sources in its own working folder.
            debugging = ("-g", f"-fdebug-prefix-map={self._home}=.", "-fdebug-compilation-dir=.")
            built = compile_program(self.victim.sources, self.isa, flags=(*FLAGS, *debugging))
            write_file(path, built.program, executable=True)
        return path

    @cached_property
    def facts(self) -> dict[str, Any]:
        """For each key that the lab asks for or gives, the values that are right."""
        path = self._home / f"facts-{self.lab.number}.json"
        try:
            return dict(json.loads(path.read_bytes()))
        except (OSError, ValueError):
            from rewritelab.course.facts import measure

            write_file(path, json.dumps(found := measure(self)).encode())
            return found

    @cached_property
    def _home(self) -> Path:
        made_from = (self.isa.name, self.variant.files, sources_digest("isa", "course"))
        home = cache_folder("course") / hashlib.sha256(repr(made_from).encode()).hexdigest()[:24]
        home.mkdir(exist_ok=True)
        for name, text in self.variant.files.items():
            if not (home / name).exists():
                write_file(home / name, text.encode())
        return home
