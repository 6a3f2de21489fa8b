"""The gadget search, on code small enough to check by eye."""

import pytest

from rewritelab.attacks.chain import Call, find_chain
from rewritelab.attacks.model import AttackBroken
from rewritelab.attacks.walk import Code
from rewritelab.isa import find_isa
from rewritelab.isa.compiler import compile_program
from rewritelab.isa.elf import parse_elf

WIDE = 0x1122334455667788


def chain_in(tmp_path, assembly, status):
    source = tmp_path / "gadgets.s"
    source.write_text(f".intel_syntax noprefix\n.globl _start\n_start: {assembly}\n")
    elf = parse_elf(compile_program([source], find_isa("x86_64")).program, source)
    return find_chain(Code(elf, 0), (Call("exit_group", (status,), None),), range(0))


@pytest.mark.parametrize(
    "between",
    [
        "",
        "jmp 1f; int3; 1:",
        "rdtsc;",
        "mov r11, gs:[8]; cmp r11, [rsp]; je 1f; ud2; 1:",
        "mov r11, gs:[8]; cmp r11, [rsp]; jne _start + 1;",
    ],
    ids=["nothing", "a jump", "an unknown instruction", "a taken check", "an untaken check"],
)
def test_a_loader_is_found_whatever_stands_before_its_return(tmp_path, between):
    assembly = f"pop rbx; {between} ret; lea rdi, [rbx + 1]; mov eax, 231; syscall"
    chain = chain_in(tmp_path, assembly, WIDE)
    assert [gadget.purpose for gadget in chain.gadgets] == ["load rbx", "call exit_group"]
    assert chain.stack[:8] == (WIDE - 1).to_bytes(8, "little")


def test_a_value_must_fit_the_move_that_carries_it(tmp_path):
    assembly = "pop rbx; ret; mov edi, ebx; mov eax, 231; syscall"
    assert chain_in(tmp_path, assembly, 7).stack[0] == 7
    with pytest.raises(AttackBroken, match="no gadgets for exit_group"):
        chain_in(tmp_path, assembly, WIDE)


@pytest.mark.parametrize(("test", "needed"), [("cmp rbx, 5; jne", 5), ("test rbx, rbx; je", 1)])
def test_a_branch_on_the_payload_is_solved(tmp_path, test, needed):
    assembly = f"pop rdi; pop rbx; {test} _start + 1000; ret; mov eax, 231; syscall"
    assert chain_in(tmp_path, assembly, 7).stack[:9:8] == bytes([7, needed])


def test_a_value_that_a_branch_ruled_out_is_not_chosen_later(tmp_path):
    assembly = "pop rdi; cmp rdi, 7; je _start + 1000; ret; mov eax, 231; syscall"
    assert chain_in(tmp_path, assembly, 8).stack[0] == 8
    with pytest.raises(AttackBroken):
        chain_in(tmp_path, assembly, 7)


def test_a_trap_ends_a_gadget(tmp_path):
    with pytest.raises(AttackBroken):
        chain_in(tmp_path, "pop rdi; int3; ret; mov eax, 231; syscall", 7)
