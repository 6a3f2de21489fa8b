"""docs/bastion-study.md says what is so: its command gives its table, and its limit is real."""

import json
import re
import subprocess
from dataclasses import replace
from functools import partial

import pytest

from rewritelab.attacks import ATTACKS, syscall_path
from rewritelab.attacks.anatomy import Image
from rewritelab.attacks.flow import explore
from rewritelab.attacks.survey import WORD
from rewritelab.attacks.symbolic import Machine, Stack
from rewritelab.attacks.walk import Code, walk
from tests.support.cache import ROOT
from tests.support.commands import lab
from tests.support.victims import WINS, ending, judge

PAGE = (ROOT / "docs/bastion-study.md").read_text()
STACK_WORDS = 64


def documented():
    """By attack and SPEC: the context that fires, or GOAL."""
    [table] = re.findall(r"^\| `contexts=` \|.*?\n\n", PAGE, re.MULTILINE | re.DOTALL)
    heading, _, *rows = (
        [cell.strip(" `*") for cell in line.strip("|").split("|")]
        for line in table.strip().splitlines()
    )
    return {
        (attack, f"bastion:contexts={contexts},from={way}"): word
        for contexts, ways, *words in rows
        for way in ways.split(", ")
        for attack, word in zip(heading[2:], words, strict=True)
    }


@pytest.mark.one_isa
def test_the_command_gives_the_table(isa):
    [command] = re.findall(r"```bash\nrewritelab (.*?)```", PAGE, re.DOTALL)
    words = subprocess.check_output(["bash", "-c", f"printf '%s\\n' {command}"], text=True).split()
    run = lab(*words, "--isa", isa.name, "--json", "-")
    results = json.loads(run.stdout)["results"]
    assert [result for result in results if result["verdict"] != result["expected"]] == []
    seen = {}
    for result in results:
        contexts = set(re.findall(r"bastion: ([\w-]+): fchmod", result["cause"]["detail"]))
        word = "GOAL" if result["verdict"] == "succeeded" else "/".join(contexts)
        seen[result["attack"], result["defense"]] = word
    assert seen == documented()
    assert len(seen) == 4 * 7 * 2


def site_after_the_call(image, caller, callee):
    flow = explore(Code(image.elf, image.base), [image.address(caller)])
    [call] = (at for at, target in flow.callees.items() if target == image.address(callee))
    return min(site for site in flow.return_sites if site > call)


def frame_size(image, name):
    """Up to its first call, which is one of `say`."""
    code, say = Code(image.elf, image.base), image.address("say")
    entry = Machine({code.isa.stack_pointer: Stack(0)}, range(0))
    stops = walk(
        code, entry, image.address(name), guesses=400, steps=400, until=lambda _, at: at == say
    )
    return -next(stops).machine.registers[code.isa.stack_pointer].offset


def forge_the_callers(attacker, *, shifted, measured):
    """syscall-path, with the very stack that the operator's `release` would have.

    The frame of serve stands in for that of release_key. Unless frame pointers link the frames,
    its callers must be shifted down by the difference in size.
    """
    hijack = syscall_path.prepare(attacker)
    target, image = hijack.target, hijack.target.image
    # Measured once for each build, and before a shadow stack moves its bodies.
    build = Image(image.elf, 0)
    names = ("serve", "release_key")
    if (key := tuple(map(build.span, ("main", *names)))) not in measured:
        sites = [site_after_the_call(build, "main", name) for name in names]
        measured[key] = sites, frame_size(build, names[0]) - frame_size(build, names[1])
    sites, difference = measured[key]
    true, false = (WORD.pack(image.base + site) for site in sites)
    shift = difference if shifted else 0
    stack = target.read(hijack.slot, STACK_WORDS * WORD.size)
    top = stack.index(true)
    target.write(hijack.slot + top - shift, false + stack[top + WORD.size :])
    target.write(hijack.slot, WORD.pack(hijack.entry))
    attacker.did("return", "`save` makes edit_draft return")
    target.publisher.save()
    target.publisher.quit()


@pytest.mark.parametrize("defense", ["bastion", "bastion:from=binary"])
@pytest.mark.one_isa
def test_a_forged_chain_of_real_return_sites_needs_a_shadow_stack(isa, defense):
    path, measured = ATTACKS["syscall-path"], {}
    attacks = [
        replace(path, run=partial(forge_the_callers, shifted=each, measured=measured))
        for each in (False, True)
    ]
    [winner] = (attack for attack in attacks if ending(judge(attack, defense, isa)) == WINS)
    stopped = judge(winner, f"shadow-stack+{defense}", isa)
    assert ending(stopped) == ("check", "return"), stopped
    assert stopped.cause.detail.startswith("shadow-stack")
