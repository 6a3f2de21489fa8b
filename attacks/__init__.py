"""Toy victims, and the attacks on them. A new attack is one module, and one name below."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from rewritelab.attacks import (
    brop,
    double_free,
    expired_return,
    function_reuse,
    jit_rop,
    low_profile_jit_rop,
    pointer_offset,
    return_overwrite,
    return_overwrite_data,
    return_overwrite_leak,
    return_overwrite_leak_data,
    rop,
    stack_pivot,
    stack_smash,
    stack_smash_data,
    stack_smash_leak,
    stack_smash_leak_data,
    stack_smash_replay,
    syscall_argument,
    syscall_indirect,
    syscall_path,
    syscall_unused,
    trampoline_reuse,
    use_after_free,
)
from rewritelab.attacks.model import Attack, Goal, Victim
from rewritelab.isa.errors import BadInput
from rewritelab.isa.files import read_file
from rewritelab.isa.registry import NAME, Registry, expect, stdout_aside

__all__ = ["ATTACKS", "VICTIMS", "Attack", "find_attack", "find_victim"]

ATTACKS: Mapping[str, Attack] = {
    module.ATTACK.name: module.ATTACK
    for module in (
        stack_smash,
        stack_smash_data,
        stack_smash_leak,
        stack_smash_leak_data,
        return_overwrite,
        return_overwrite_data,
        return_overwrite_leak,
        return_overwrite_leak_data,
        stack_smash_replay,
        stack_pivot,
        expired_return,
        rop,
        jit_rop,
        brop,
        low_profile_jit_rop,
        pointer_offset,
        trampoline_reuse,
        function_reuse,
        syscall_unused,
        syscall_indirect,
        syscall_path,
        syscall_argument,
        use_after_free,
        double_free,
    )
}
VICTIMS: Mapping[str, Victim] = {attack.victim.name: attack.victim for attack in ATTACKS.values()}


def _admit_victim(name: str, found: object) -> Victim:
    victim = expect(found, Victim, name)
    if VICTIMS.get(name, victim) != victim or not NAME.fullmatch(name):
        raise BadInput(f"a victim cannot be named {name!r}; rename it")
    if isinstance(victim.sources, str | Path) or not victim.sources:
        raise BadInput(f"the sources of {name} are not a tuple of paths")
    if isinstance(victim.files, str) or not all(map(NAME.fullmatch, victim.files)):
        raise BadInput(f"the files of {name} are not a tuple of plain names")
    sources = tuple(Path(source).absolute() for source in victim.sources)
    for source in sources:
        read_file(source)
    return victim if name in VICTIMS else replace(victim, sources=sources, files=(*victim.files,))


def _admit_attack(name: str, found: object) -> Attack:
    attack = expect(found, Attack, name)
    if not isinstance(attack.victim, Victim):
        raise BadInput("its victim is not a Victim; find_victim(NAME) gives one")
    if not isinstance(attack.goal, Goal):
        raise BadInput("its goal is not a Goal")
    if not isinstance(attack.family, str) or isinstance(attack.cases, str):
        raise BadInput("its family must be a string, and its cases a tuple")
    if attack.trials < 1 or attack.budget < 0:
        raise BadInput("it needs at least one trial, and a budget of 0 or more")
    victim = _admit_victim(attack.victim.name, attack.victim)
    return replace(attack, victim=victim, cases=(*attack.cases,), run=stdout_aside()(attack.run))


ATTACK_REGISTRY = Registry("attack", ATTACKS, _admit_attack)
VICTIM_REGISTRY = Registry("victim", VICTIMS, _admit_victim)


def find_attack(name: str) -> Attack:
    return ATTACK_REGISTRY.find(name)


def find_victim(name: str) -> Victim:
    return VICTIM_REGISTRY.find(name)
