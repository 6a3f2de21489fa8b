"""The security columns of Jelesnianski's Table 3.1.

The text of the thesis from which this was taken has a damaged table: six rows have a sign too many,
and some signs contradict §3.2. There the prediction is the one that §3.2 states, and is marked.
"""

from rewritelab.papers.model import FROM_TEXT, Heading, Paper

_ASLR, _XOM, _AGAIN = "Load-time ASLR", "Load-time+XoM", "Re-randomization"
_PAGES = "the lab shuffles functions, and never pages"
_TRAMPOLINES = (
    "In the lab a code pointer is a trampoline, at an unknown distance from any body, so "
    "arithmetic on it reaches only whole functions. In the paper's row it is the code's address."
)

PAPER = Paper(
    "mardu",
    "Jelesnianski, Practical Exploit Mitigation Against Code Re-Use Attacks and System Call Abuse, "
    "Table 3.1: Classifications of ASLR-based code-reuse defenses (its security columns)",
    (
        Heading(
            "A1",
            "JIT-ROP",
            attacks=("jit-rop",),
            remark="▲ counts as ● here, since what it lets through is the attack of A3",
            counts_as={"▲": "●"},
        ),
        Heading("A2", "Blind ROP", attacks=("brop",)),
        Heading("A3", "Low-profile JIT-ROP", attacks=("low-profile-jit-rop",)),
        Heading(
            "A4",
            "Code pointer offsetting",
            attacks=("pointer-offset", "function-reuse"),
            remark="▲ if only the second succeeds",
        ),
    ),
    {
        Heading(_ASLR, "Fine-ASLR", "fine-aslr"): "✗ ✗ N/A ✗",
        Heading(_ASLR, "Oxymoron", remark=_PAGES): "✗ ✗ N/A ✗",
        Heading(_ASLR, "Pagerando", remark=_PAGES): "✗ ✗ N/A ✗",
        Heading(_ASLR, "Isomeron", remark="no defense here runs two copies of each function"): (
            "● ● N/A ▲"
        ),
        Heading(_XOM, "Readactor/Readactor++", "fine-aslr+xom"): "● ✗' N/A ▲",
        Heading(_XOM, "LR2", "fine-aslr+xom"): "● ✗' N/A ▲",
        Heading(_XOM, "kR^X", remark="it protects a kernel"): "● ✗ N/A ▲",
        Heading(_AGAIN, "RuntimeASLR", "rerandomize:trigger=fork"): "✗ ● N/A ✗",
        Heading(_AGAIN, "TASR", remark="no defense here tracks and updates code pointers"): (
            "▲ ● ✗' ✗"
        ),
        Heading(_AGAIN, "ReRanz", "rerandomize:trigger=io"): "▲ ● ✗' ▲'",
        Heading(_AGAIN, "Shuffler", "rerandomize:trigger=timer"): "● ● ✗' ▲'",
        Heading(_AGAIN, "CodeArmor", "rerandomize:pointers=offset"): "● ● ● ✗",
        Heading("Our Approach", "MARDU", "mardu"): "● ● ● ▲",
    },
    {
        "●": "the attack is blocked",
        "▲": "it is mitigated; in A4, only whole functions can be reused",
        "✗": "the defense is vulnerable",
        "N/A": "the paper does not apply the attack; the lab runs it, and compares nothing",
        FROM_TEXT: "as §3.2 says; our copy of the table is damaged, and has another sign here",
    },
    vulnerable="✗",
    mitigated="▲",
    protected="●",
    note=(
        "A row is run with the lab's defense of the same design, so a verdict says nothing of the "
        "system that the row names."
    ),
    differences={
        ("Fine-ASLR", "Code pointer offsetting"): _TRAMPOLINES,
        ("RuntimeASLR", "Code pointer offsetting"): _TRAMPOLINES,
        ("CodeArmor", "Blind ROP"): (
            "The lab's defense only moves the code as one block. An offset means the same code in "
            "every layout, so what a probe found stays true."
        ),
        ("CodeArmor", "Low-profile JIT-ROP"): (
            "The lab's defense leaves code readable and moves it every 50 ms, so leak and use fall "
            "within one period. CodeArmor hides its code (§3.2.1), and its period can be 55 µs "
            "(§3.2.2)."
        ),
    },
)
