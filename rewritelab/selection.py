"""Which cells `matrix` runs: its default selection, all of them, or a paper's."""

from collections.abc import Sequence

from rewritelab.attacks import ATTACK_REGISTRY, ATTACKS
from rewritelab.papers import PAPERS
from rewritelab.rewriters import DEFENSES, parse_defense
from rewritelab.rewriters.defenses import REGISTRY

_FORMS = {
    "shadow-stack": ("shadow-stack", "shadow-stack:kind=traditional"),
    "xom": ("xom", "fine-aslr+xom"),
    "rerandomize": tuple(
        f"rerandomize:{option}"
        for option in ("trigger=timer", "trigger=io", "trigger=fork", "pointers=offset")
    ),
    "syscall-hook": ("syscall-hook", "syscall-hook:plugin=mvx,variants=none/aslr"),
    "oscar": ("oscar", "oscar:share=6"),
    "bastion": ("bastion", "bastion:from=binary"),
}
"""The defenses that have more than their one plain form in the default matrix."""
_SPECIALIZED = {
    "stack-smash-data",
    "stack-smash-leak-data",
    "stack-smash-replay",
    "return-overwrite-data",
    "return-overwrite-leak-data",
    "stack-pivot",
    "expired-return",
}
"""Attacks that tell a shadow stack's options apart, and say little about other defenses."""
SLOW = {("brop", form) for form in _FORMS["rerandomize"] if ":trigger=" in form}
"""These spend a whole budget on ever new layouts, which takes longer than all the rest together."""


def default_attacks() -> list[str]:
    return [name for name in ATTACKS if name not in _SPECIALIZED]


def default_defenses() -> list[str]:
    return [form for name in DEFENSES for form in _FORMS.get(name, (name,))]


def all_defenses() -> list[str]:
    """Those of the default matrix and of every paper, with each defense's forms together."""
    theirs = (defense for paper in PAPERS.values() for defense in paper.defenses)
    forms: dict[str, str] = {}
    for text in (*default_defenses(), *theirs):
        forms.setdefault(parse_defense(text).canonical, text)
    names = [text.partition(":")[0] for text in default_defenses()]
    return sorted(forms.values(), key=lambda text: names.index(text.partition(":")[0]))


def select(
    attacks: Sequence[str] = (), defenses: Sequence[str] = (), *, everything: bool = False
) -> list[tuple[str, str]]:
    """Pairs of an attack and a SPEC. Only a run that names nothing leaves attacks or cells out.

    That run is also the same on every machine: the others include what outside packages add.
    """
    if not (attacks or defenses or everything):
        pairs = ((attack, each) for attack in default_attacks() for each in default_defenses())
        return [pair for pair in pairs if pair not in SLOW]
    if not defenses:
        defenses = [*(all_defenses() if everything else default_defenses()), *REGISTRY.outside()]
    attacks = attacks or [*ATTACKS, *ATTACK_REGISTRY.outside()]
    return [(attack, defense) for attack in attacks for defense in defenses]
