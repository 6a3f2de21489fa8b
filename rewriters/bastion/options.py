"""The options of `bastion` in a SPEC."""

from collections.abc import Mapping
from dataclasses import dataclass

from rewritelab.isa.errors import BadInput, unknown_name
from rewritelab.rewriters.call_policy.calls import KERNELS_CALLS, NO_CALLS, all_calls, parse_calls

BASTION = "bastion"
CONTEXTS = ("call-type", "control-flow", "arguments")
BASTION_OPTIONS = {
    "contexts": ("all", *CONTEXTS),
    "from": ("source", "binary"),
    "monitor": ("inline", "ptrace"),
    "calls": ("default", "all"),
    "allow": (NO_CALLS,),
}

_PAPERS_CALLS = """
    mmap mremap remap_file_pages mprotect execve execveat sendmsg sendmmsg socket clone fork ptrace
    chmod setgid setreuid setuid bind connect accept4 accept listen
"""
"""Jelesnianski's §4.2.1. Its last entry, `system`, is a function that clones and executes."""
_TWINS = """
    clone3 vfork fchmod fchmodat fchmodat2 pkey_mprotect setregid setresuid setresgid
"""
SENSITIVE_CALLS = frozenset((_PAPERS_CALLS + _TWINS).split())


@dataclass(frozen=True)
class Settings:
    contexts: frozenset[str]
    sensitive: frozenset[str]
    """By name. An ISA may lack some, as aarch64 lacks `fork`."""
    allowed: frozenset[str]
    """Calls that the user says the program makes, in ways that no analysis sees."""
    monitor: str

    @classmethod
    def of(cls, options: Mapping[str, str]) -> "Settings":
        chosen = CONTEXTS if options["contexts"] == "all" else options["contexts"].split("/")
        calls = options["calls"].split("/")
        added = {name for name in calls if name not in ("default", "all") and name[0] != "-"}
        dropped = {name[1:] for name in calls if name.startswith("-")}
        sensitive = _base_set(calls[0]) | added
        allowed = frozenset(options["allow"].split("/")) - {NO_CALLS}
        return cls(frozenset(chosen), frozenset(sensitive - dropped), allowed, options["monitor"])


def parse_contexts(key: str, value: str) -> str:
    names = value.split("/")
    for name in names:
        if name not in BASTION_OPTIONS[key]:
            raise unknown_name("bastion context", name, BASTION_OPTIONS[key])
    if "all" in names or set(names) == set(CONTEXTS):
        return "all"
    return "/".join(name for name in CONTEXTS if name in names)


def parse_sensitive_calls(key: str, value: str) -> str:
    """`default` stands for the usual set, `all` for every call, and `-NAME` takes one out."""
    words = set(value.split("/"))
    dropped = {word[1:] for word in words if word.startswith("-")}
    added = {word for word in words if not word.startswith("-")} - {"default", "all"}
    for name in sorted(added | dropped):
        parse_calls(key, name)
    for name in sorted(added.intersection(KERNELS_CALLS)):
        raise BadInput(f"{key} cannot guard {name}, which no function of a program calls")
    base = "all" if "all" in words else "default" if "default" in words or dropped else None
    for name in sorted(dropped - (_base_set(base) - added)):
        raise BadInput(f"{key} cannot leave out {name}, which it names or would not guard anyway")
    if NO_CALLS in added or not (_base_set(base) - dropped) | added:
        raise BadInput(f"{key} must leave some call to guard, as in {key}=execve/mprotect")
    changes = [*sorted(added - _base_set(base)), *(f"-{name}" for name in sorted(dropped))]
    return "/".join([base, *changes] if base else changes)


def _base_set(word: str | None) -> frozenset[str]:
    if word == "all":
        return all_calls().difference(KERNELS_CALLS)
    return SENSITIVE_CALLS if word == "default" else frozenset()


BASTION_PARSERS = {"contexts": parse_contexts, "calls": parse_sensitive_calls, "allow": parse_calls}
