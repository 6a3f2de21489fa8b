"""Turns a suite's tests into jobs, one for each ISA and rewrite, and checks the files they name.

Every job starts in the suite's folder, so the file's paths reach the guest as they are written,
and results are the same wherever the suite lies.
"""

import os
import re
import shutil
from collections.abc import Callable, Iterator, Mapping
from contextlib import chdir, suppress
from dataclasses import dataclass, field, replace
from difflib import get_close_matches
from functools import cache
from pathlib import Path
from typing import Any

from rewritelab.emu.engine import find_engine
from rewritelab.isa import ISAS, Isa, find_isa
from rewritelab.isa.elf import read_elf
from rewritelab.isa.errors import BadInput
from rewritelab.oracles.outside_rewriter import OutsideRewriter
from rewritelab.oracles.verification import EXTERNAL, Comparison
from rewritelab.results.document import Key
from rewritelab.results.keys import key_of
from rewritelab.rewriters.cache import plugin_files
from rewritelab.rewriters.defenses import parse_defense
from rewritelab.suites.file import REWRITES, Entry, read_suite
from rewritelab.suites.values import Value
from rewritelab.verify_job import VerifyJob

MAX_CASES = 20_000

_ISA = "{isa}"


@dataclass(frozen=True)
class Overrides:
    """What the command line says. Its relative paths start in the working directory."""

    isas: tuple[str, ...] = ()
    defenses: tuple[str, ...] = ()
    rewriter: str | None = None
    engines: tuple[str, ...] = ()
    env: Mapping[str, str] = field(default_factory=dict)
    rewritten_env: Mapping[str, str] = field(default_factory=dict)
    sysroot: Path | None = None
    readable: tuple[Path, ...] = ()
    compare: Comparison | None = None
    seed: int = 1
    timeout: float | None = None
    max_mappings: int | None = None


@dataclass(frozen=True)
class Case:
    """One test on one ISA under one rewrite. It has a result for each engine."""

    job: VerifyJob
    isa: Isa
    label: str

    @property
    def defense(self) -> str:
        return self.job.defense or EXTERNAL

    @property
    def keys(self) -> list[Key]:
        job = self.job
        about = {"name": job.name, "program": job.program, "arguments": job.arguments}
        about |= {"isa": self.isa.name, "defense": self.defense}
        return [key_of(about | {"engine": engine}) for engine in job.engines]


def plan_suite(path: Path, overrides: Overrides | None = None) -> list[Case]:
    """In the order of the file: by test, then ISA, then defense."""
    planner = _Planner(path.parent, overrides or Overrides())
    cases: list[Case] = []
    seen: dict[Key, tuple[Entry, Case]] = {}
    for entry in read_suite(path):
        for case in planner.cases(entry):
            clash = next((seen[key] for key in case.keys if key in seen), None)
            if clash and (clash[0] is entry or clash[1] == case):
                continue  # the same work, as when --defense replaces all that two tests differ in
            if clash:
                raise entry.table.mistake(
                    f"the results of this test and the one on line {clash[0].table.line} could"
                    " not be told apart; give each a name of its own"
                )
            seen |= dict.fromkeys(case.keys, (entry, case))
            cases.append(case)
            if len(cases) > MAX_CASES:
                raise BadInput(f"{path}: has over {MAX_CASES:,} cases, the limit; split it")
    isas = {case.isa for case in cases}
    for isa in planner.only:
        if isa not in isas:
            raise BadInput(f"{path}: has no test on {isa}, which --isa asks for")
    if overrides and overrides.sysroot and len(isas) > 1:
        raise BadInput("--sysroot fits one ISA; add --isa, or give each a sysroot in the suite")
    return cases


class _Planner:
    def __init__(self, folder: Path, given: Overrides) -> None:
        self._folder, self._given = folder, given
        self._is_here = folder.resolve() == Path.cwd()
        self._isa_of = cache(lambda name: read_elf(folder / name).isa)
        self.only = tuple(map(find_isa, given.isas))
        self._engines = tuple(dict.fromkeys(find_engine(name).name for name in given.engines))
        self._rewrites: list[dict[str, Any]] = [
            {"defense": self._rebased_defense(spec)} for spec in given.defenses
        ]
        if given.rewriter is not None:
            if given.defenses:
                raise BadInput("--defense and --rewriter both replace the suite's; keep one")
            _check_command(given.rewriter, Path())
            start = None if self._is_here else self._rebased(Path())
            self._rewrites = [{"rewriter": given.rewriter, "rewriter_directory": start}]

    def cases(self, entry: Entry) -> Iterator[Case]:
        for isa in self._isas(entry):
            job = self._job(entry, isa)
            for rewrite in self._rewrites or self._own_rewrites(entry, isa):
                yield Case(replace(job, **rewrite), isa, entry.label)

    def _isas(self, entry: Entry) -> list[Isa]:
        listed = entry.settings.get("isas", ISAS)
        if _ISA in entry.settings["program"]:
            return [isa for isa in listed if isa in (self.only or ISAS)]
        if not set(listed) & set(self.only or ISAS):
            return []
        program = entry.values["program"]
        own = self._program_isa(program, program.text())
        if own not in listed or (
            len(listed) > 1 and "isas" in entry.values and not entry.inherits("isas")
        ):
            raise program.mistake(
                f"{program.text()} is built for {own}, but line {entry.values['isas'].line} asks"
                f" for {', '.join(map(str, listed))}; put {_ISA} in the path, or change isas"
            )
        return [own] if own in (self.only or ISAS) else []

    def _job(self, entry: Entry, isa: Isa) -> VerifyJob:
        settings, given = entry.settings, self._given
        usual = VerifyJob(self._program(entry.values["program"], isa))
        stdin = settings.get("stdin-text", b"")
        if "stdin" in settings:
            hint = "; for the text itself, use stdin-text"
            stdin = Path(self._existing(settings["stdin"], isa, "file", os.path.isfile, hint))
        sysroot = given.sysroot and self._rebased(given.sysroot)
        if not sysroot and isa in settings.get("sysroot", ()):
            sysroot = self._existing_folder(settings["sysroot"][isa], isa)
        readable = [self._existing_folder(each, isa) for each in settings.get("readable", ())]

        def variables(key: str) -> dict[str, str]:
            return {name: _filled(text, isa) for name, text in settings.get(key, {}).items()}

        return replace(
            usual,
            arguments=tuple(_filled(word, isa) for word in settings.get("arguments", ())),
            engines=self._engines or settings.get("engines", usual.engines),
            stdin=stdin,
            env={**variables("env"), **given.env},
            rewritten_env={**variables("rewritten-env"), **given.rewritten_env},
            sysroot=sysroot,
            readable=(*readable, *map(self._rebased, given.readable)),
            compare=given.compare or settings.get("compare"),
            seed=given.seed,
            timeout=given.timeout or settings.get("timeout", usual.timeout),
            max_mappings=given.max_mappings or settings.get("max-mappings", usual.max_mappings),
            directory=None if self._is_here else self._folder,
            name=settings.get("name"),
        )

    def _own_rewrites(self, entry: Entry, isa: Isa) -> list[dict[str, Any]]:
        settings = entry.settings
        if not settings.keys() & REWRITES:
            raise entry.table.mistake(
                "this test has no defenses, rewriter or rewritten; add one, or give --defense"
            )
        if "rewritten" in settings:
            return [{"rewritten": Path(self._program(settings["rewritten"], isa))}]
        if "rewriter" in settings:
            with entry.values["rewriter"].blamed():
                _check_command(_filled(settings["rewriter"], isa), self._folder)
            return [{"rewriter": settings["rewriter"]}]
        specs = [_filled(spec, isa) for spec in settings["defenses"]]
        with entry.values["defenses"].blamed():
            for spec in specs:
                _check_plugins(spec, self._folder)
        return [{"defense": spec} for spec in specs]

    def _program(self, value: Value, isa: Isa) -> str:
        name = _filled(value.text(), isa)
        if (found := self._program_isa(value, name)) != isa:
            raise value.mistake(f"{name} is built for {found}, not {isa}")
        return name

    def _program_isa(self, value: Value, name: str) -> Isa:
        with value.blamed():
            if not os.path.exists(self._folder / name):
                raise self._absent("file", name)
            return self._isa_of(name)

    def _existing_folder(self, value: Value, isa: Isa) -> Path:
        return Path(self._existing(value, isa, "folder", os.path.isdir))

    def _existing(
        self, value: Value, isa: Isa, kind: str, exists: Callable[[Path], bool], hint: str = ""
    ) -> str:
        name = _filled(value.text(), isa)
        if not exists(self._folder / name):
            raise value.mistake(self._absent(kind, name, hint))
        return name

    def _absent(self, kind: str, name: str, hint: str = "") -> BadInput:
        """Suggests a name for the first part of the path that is missing."""
        path = Path(name)
        missing = [
            each for each in (path, *path.parents) if not os.path.exists(self._folder / each)
        ]
        with suppress(OSError, IndexError):
            beside = sorted(os.listdir(self._folder / missing[-1].parent))
            if near := get_close_matches(missing[-1].name.lower(), beside, n=1, cutoff=0.7):
                meant = missing[-1].with_name(near[0]) / path.relative_to(missing[-1])
                if os.path.exists(self._folder / meant) and near[0] not in map(str, ISAS):
                    hint = f"; did you mean {str(meant)!r}?"
        return BadInput(f"there is no {kind} {name!r}{hint or '; paths start at the suite file'}")

    def _rebased(self, path: Path) -> Path:
        if path.is_absolute() or self._is_here:
            return path
        return Path(os.path.relpath(Path.cwd(), self._folder.resolve()), path)

    def _rebased_defense(self, spec: str) -> str:
        _check_plugins(spec, Path())
        for file in plugin_files(parse_defense(spec)):
            if not self._is_here:
                moved = f"plugin={self._rebased(file)}"
                spec = re.sub(r"(?<=[:,])plugin=[^,+]*", moved.replace("\\", r"\\"), spec)
        return spec


def _filled(text: str, isa: Isa) -> str:
    return text.replace(_ISA, isa.name)


def _check_command(command: str, folder: Path) -> None:
    tool = OutsideRewriter(command).words()[0]
    if "{" not in tool and not shutil.which(folder.absolute() / tool if "/" in tool else tool):
        raise BadInput(f"the rewriter {tool} is not found, or is not executable")


def _check_plugins(spec: str, folder: Path) -> None:
    with chdir(folder):
        for file in plugin_files(parse_defense(spec)):
            if not os.path.isfile(file):
                raise BadInput(f"the plugin {file} is not a file; check the path")
