"""All that a package needs to add a defense, an attack or a victim. See docs/extending.md."""

from pathlib import Path

from rewritelab.attacks import find_victim, victims
from rewritelab.attacks.model import (
    Attack,
    AttackBroken,
    Attacker,
    AttackStopped,
    Channel,
    Goal,
    Victim,
)
from rewritelab.isa.elf import ElfFile
from rewritelab.isa.errors import BadInput, Refusal
from rewritelab.rewriters.defenses import OutsideDefense, RewriteJob

__all__ = [
    "SUPERVISED",
    "Attack",
    "AttackBroken",
    "AttackStopped",
    "Attacker",
    "BadInput",
    "Channel",
    "ElfFile",
    "Goal",
    "OutsideDefense",
    "Refusal",
    "RewriteJob",
    "Victim",
    "find_victim",
]

SUPERVISED = tuple(Path(victims.__file__).with_name(name) for name in ("supervised.c", "io.c"))
"""Sources that give a victim its `main`, its `hand_over` and its I/O. It defines `serve`."""
