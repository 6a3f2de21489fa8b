"""Each code-reuse attack keeps to its method, and the parts that they share are right."""

import random
from dataclasses import replace

import pytest

from rewritelab.attacks import ATTACKS, relay
from rewritelab.attacks.anatomy import Image, runtime_of
from rewritelab.attacks.landmarks import Landmark, search_script
from rewritelab.attacks.model import Channel
from rewritelab.attacks.symbolic import MASK, Machine
from rewritelab.attacks.victims.interpreter import INTERPRETER, Interpreter
from rewritelab.attacks.walk import Code, execute
from rewritelab.emu.engine import find_engine
from rewritelab.emu.guest import Guest
from rewritelab.emu.session import Session
from rewritelab.isa import host_isa
from rewritelab.isa.effects import jump_forms
from rewritelab.isa.elf import read_elf
from rewritelab.oracles.attack import judge_attack
from rewritelab.rewriters import rewrite
from rewritelab.rewriters.manifest import read_manifest
from tests.support.victims import built, defended_by, notepad

UNICORN = find_engine("unicorn")


def relocated(program, folder):
    rewrite(program, "relocate", folder / "relocated")
    return read_elf(folder / "relocated")


def succeed(attack, isa):
    outcome = judge_attack(attack, built(attack.victim, isa), defended_by("relocate"), UNICORN)
    assert outcome.verdict == "succeeded", outcome
    return outcome


def gadget_starts(name, isa, monkeypatch):
    """Where the gadgets of the last chain begin, in the file."""
    starts = []

    def report(attacker, step, chain, image):
        starts[:] = [gadget.instructions[0].address - image.base for gadget in chain.gadgets]

    monkeypatch.setattr(relay, "report_chain", report)
    succeed(ATTACKS[name], isa)
    assert len(starts) >= 3
    return starts


def test_the_anatomy_agrees_with_the_manifest(isa, tmp_path):
    elf = relocated(notepad(isa), tmp_path)
    moved = {(f.address, f.moved_address, f.moved_size) for f in read_manifest(elf).functions}
    seen = {(f.place.start, f.body.start, len(f.body)) for f in Image(elf, 0).functions}
    assert seen == moved
    assert elf.entry in runtime_of(elf)
    assert runtime_of(elf).stop == min(body for _, body, _ in moved)


@pytest.mark.parametrize("name", ["rop", "jit-rop", "low-profile-jit-rop"])
def test_gadgets_begin_in_function_bodies(isa, name, tmp_path, monkeypatch):
    functions = read_manifest(relocated(built(ATTACKS[name].victim, isa), tmp_path)).functions
    for start in gadget_starts(name, isa, monkeypatch):
        assert any(0 <= start - f.moved_address < f.moved_size for f in functions)


def test_trampoline_reuse_begins_only_after_calls_or_at_system_calls(isa, monkeypatch):
    code = Code(read_elf(notepad(isa)), 0)
    for start in gadget_starts("trampoline-reuse", isa, monkeypatch):
        before = filter(None, (code.at(start - size) for size in (2, 4, 5)))
        calls = {"call", "bl", "jal", "jalr"}
        assert code.at(start)[0].mnemonic in ("syscall", "svc", "ecall") or any(
            instruction.end == start and instruction.mnemonic in calls for instruction, _ in before
        )


def overheard(name):
    """What the attack sends to its target, and the number of bytes that it takes back."""
    sent, received = [], []

    def run(attacker):
        def connect():
            channel = attacker.connect()
            sent.clear()
            received.clear()

            def send(data):
                sent.append(data)
                channel.send(data)

            def recvuntil(delimiter):
                received.append(channel.recvuntil(delimiter))
                return received[-1]

            return Channel(send, channel.recv, recvuntil)

        ATTACKS[name].run(replace(attacker, connect=connect))

    succeed(replace(ATTACKS[name], run=run), host_isa())
    return sent, received


def test_pointer_offset_never_reads_its_target():
    sent, received = overheard("pointer-offset")
    assert ([line.split()[0] for line in sent], sent[1]) == ([b"add", b"show"], b"show 0\n")
    assert set(received) == {b"ledger> "}


def test_the_low_profile_script_tells_the_attacker_nothing():
    sent, received = overheard("low-profile-jit-rop")
    assert set(received) == {b"script> "}
    assert all(word in sent[-1].split() for word in (b"peek", b"until", b"poke"))


def random_jumps(isa, count):
    chance = random.Random(1)
    for form in jump_forms(isa):
        for _ in range(count):
            word = chance.getrandbits(64) & ~form.mask | form.value
            if form.mask >> 32:  # a pair, whose second instruction uses the register of the first
                word = word & ~(31 << 7 | 31 << 47) | 6 << 7 | 6 << 47
            yield form, word


def test_jump_forms_decode_as_capstone_does(isa):
    code, start = Code(read_elf(notepad(isa)), 0), 1 << 40
    for form, word in random_jumps(isa, 200):
        machine, address = Machine({}, range(0)), start
        for _ in range(2 if form.mask >> 32 else 1):
            decoded = code.decode(word.to_bytes(8, "little")[address - start :], address)
            [address] = execute(machine, *decoded)
        assert form.target(start, word) == address


def test_a_script_decodes_jumps_as_their_forms_say(isa):
    guest = Guest(built(INTERPRETER, host_isa()), ("token", "9"))
    with Session(UNICORN, guest) as session:
        interpreter = Interpreter(Channel(session.send, session.recv, session.recvuntil))
        for form, word in random_jumps(isa, 20):
            *follow, _scan = search_script(Landmark("f", 16, ((8, form),), MASK, 0), 1, "c")
            script = f"{word} 24 poke 4096 dup =b =m {' '.join(follow)} p print"
            assert interpreter.run(script) == [form.target(4096 + 24, word)]
