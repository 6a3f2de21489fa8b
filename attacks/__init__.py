"""Toy victims, and the attacks on them. A new attack is one module, and one name below."""

from collections.abc import Mapping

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
from rewritelab.attacks.model import Attack
from rewritelab.isa.errors import unknown_name

__all__ = ["ATTACKS", "Attack", "find_attack"]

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


def find_attack(name: str) -> Attack:
    if name not in ATTACKS:
        raise unknown_name("attack", name, ATTACKS)
    return ATTACKS[name]
