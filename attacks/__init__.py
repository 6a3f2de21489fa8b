"""Toy victims, and the attacks on them. A new attack is one module, and one name below."""

from collections.abc import Mapping

from rewritelab.attacks import (
    brop,
    function_reuse,
    jit_rop,
    low_profile_jit_rop,
    pointer_offset,
    return_overwrite,
    rop,
    stack_smash,
    syscall_argument,
    syscall_indirect,
    syscall_path,
    syscall_unused,
    trampoline_reuse,
)
from rewritelab.attacks.model import Attack
from rewritelab.isa.errors import unknown_name

__all__ = ["ATTACKS", "Attack", "find_attack"]

ATTACKS: Mapping[str, Attack] = {
    module.ATTACK.name: module.ATTACK
    for module in (
        stack_smash,
        return_overwrite,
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
    )
}


def find_attack(name: str) -> Attack:
    if name not in ATTACKS:
        raise unknown_name("attack", name, ATTACKS)
    return ATTACKS[name]
