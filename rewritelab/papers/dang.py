"""Dang's Table 2.1, turned on its side: the thesis has a design to a column."""

from rewritelab.papers.model import Heading, Paper

_SCENARIOS = {
    "Contiguous writes, no info disclosure": "stack-smash",
    "Contiguous writes, with info disclosure": "stack-smash-leak",
    "Arbitrary writes, no info disclosure": "return-overwrite",
    "Arbitrary writes, with info disclosure": "return-overwrite-leak",
}
_FIXED = "Parallel shadow stack (fixed offset)"
_RANDOM = "Parallel shadow stack (randomized offset)"
_TRADITIONAL = "Protected traditional shadow stack"
_DESIGNS = (
    ("-fstack-protector-all", "Check", "canary", "Y Y N N N N N N"),
    (_FIXED, "Check", "shadow-stack:offset=fixed", "Y Y Y N N N N N"),
    (_FIXED, "Overwrite", "shadow-stack:offset=fixed,on-return=overwrite", "Y N Y N N N N N"),
    (_RANDOM, "Check", "shadow-stack", "Y Y Y N Y N N N"),
    (_RANDOM, "Overwrite", "shadow-stack:on-return=overwrite", "Y N Y N Y N N N"),
    (_TRADITIONAL, "Check", "shadow-stack:kind=traditional", "Y Y Y N Y N Y N"),
    (
        _TRADITIONAL,
        "Overwrite",
        "shadow-stack:kind=traditional,on-return=overwrite",
        "Y N Y N Y N Y N",
    ),
)

PAPER = Paper(
    "dang",
    "Dang, Towards Improved Mitigations for Two Attacks on Memory Safety, "
    "Table 2.1: Security properties of each mechanism",
    tuple(
        Heading(scenario, target, attacks=(attack + suffix,))
        for scenario, attack in _SCENARIOS.items()
        for target, suffix in (("RA", ""), ("Data", "-data"))
    ),
    {Heading(group, name, spec): predictions for group, name, spec, predictions in _DESIGNS},
    {
        "Y": "protected: the attack is blocked",
        "N": "vulnerable: the attack succeeds",
        "RA": "the attack aims at the return address",
        "Data": "it aims at data on the stack above that",
    },
    note="The thesis argues its table for 32-bit x86, and prints a design to a column.",
)
