"""Derives BASTION's metadata from a binary, and puts it into that with the checks."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path

from rewritelab.isa.description import Isa
from rewritelab.isa.elf import ElfFile
from rewritelab.isa.errors import Refusal
from rewritelab.rewriters import _engine
from rewritelab.rewriters.bastion.monitor import add_monitor, monitor_image
from rewritelab.rewriters.bastion.options import CONTEXTS, Settings
from rewritelab.rewriters.call_policy.callers import Callers
from rewritelab.rewriters.call_policy.derivation import allowlist, analyze, call_set
from rewritelab.rewriters.call_policy.embedding import enforcer, with_policy
from rewritelab.rewriters.call_policy.policy import Policy
from rewritelab.rewriters.call_policy.tables import encode

BINDINGS_SECTION = ".rewritelab.bindings"
"""What the source path knows about variable arguments."""

_GUEST = Path(__file__).with_name("guest")


def warm_up(options: Mapping[str, str], isa: Isa) -> None:
    if options["monitor"] == "inline":
        enforcer(_GUEST, isa)
    else:
        monitor_image(isa)


def prepare(
    options: Mapping[str, str], program: ElfFile, sysroot: Path | None, moved: Mapping[Path, bytes]
) -> tuple[Callable[[str], bytes], Policy]:
    if _engine.is_go(program.data):
        reason = "a Go program: its runtime switches stacks and makes up frames"
        raise Refusal.of(program.path, f"{reason}; use syscall-allowlist")
    settings = Settings.of(options)
    reach = analyze(program, sysroot, moved)
    section = program.section(BINDINGS_SECTION) if "arguments" in settings.contexts else None
    rules = replace(
        allowlist(reach, settings.allowed),
        sensitive=call_set(program.isa, settings.sensitive),
        contexts=sum(1 << CONTEXTS.index(name) for name in settings.contexts),
        bindings=program.contents(section) if section else b"",
    )
    callers = Callers(reach, rules.sensitive, whole=bool(rules.bindings))
    tables = encode(reach, callers, rules)
    host = moved.get(program.path)
    if settings.monitor == "ptrace":
        embed = partial(add_monitor, program.data, host, tables, program.isa)
    else:
        embed = partial(with_policy, program, host, _GUEST, tables)
    return embed, Policy(reach, callers, rules)
