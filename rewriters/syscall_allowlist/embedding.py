"""Derives the allowlist, and puts it into a program."""

from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path

from rewritelab.isa.description import Isa
from rewritelab.isa.elf import ElfFile
from rewritelab.rewriters.call_policy.derivation import allowlist, analyze
from rewritelab.rewriters.call_policy.embedding import enforcer, with_policy
from rewritelab.rewriters.call_policy.policy import Policy
from rewritelab.rewriters.call_policy.tables import encode

_GUEST = Path(__file__).with_name("guest")


def warm_up(options: Mapping[str, str], isa: Isa) -> None:
    enforcer(_GUEST, isa)


def prepare(
    options: Mapping[str, str], program: ElfFile, sysroot: Path | None, moved: Mapping[Path, bytes]
) -> tuple[Callable[[str], bytes], Policy]:
    reach = analyze(program, sysroot, moved)
    rules = allowlist(reach, options["allow"].split("/"))
    tables = encode(reach, None, rules)
    embed = partial(with_policy, program, moved.get(program.path), _GUEST, tables)
    return embed, Policy(reach, None, rules)
