"""BASTION's chapter has no security table. This one holds its two examples, and our own claims."""

from rewritelab.papers.model import UNSTATED, Heading, Paper

_CONTEXTS, _OTHERS = "BASTION's contexts", "Other defenses"
_EXAMPLES, _OURS = "The examples of §4.3.4", "Predicted by the lab, from §4.3.1 to §4.3.3"

PAPER = Paper(
    "bastion",
    "Jelesnianski, Practical Exploit Mitigation Against Code Re-Use Attacks and System Call Abuse, "
    "chapter 4 (BASTION)",
    (
        Heading(_CONTEXTS, "Call-Type", "bastion:contexts=call-type"),
        Heading(_CONTEXTS, "Control-Flow", "bastion:contexts=control-flow"),
        Heading(_CONTEXTS, "Both of those", "bastion:contexts=call-type/control-flow"),
        Heading(_CONTEXTS, "Argument Integrity", "bastion:contexts=arguments"),
        Heading(_CONTEXTS, "All three", "bastion"),
        Heading(_OTHERS, "System call filtering", "syscall-allowlist"),
        Heading(_OTHERS, "Shadow stack", "shadow-stack"),
        Heading(_OTHERS, "MARDU", "mardu"),
    ),
    {
        Heading(_EXAMPLES, "(1) execve(), hijacked", attacks=("syscall-path",)): ". . Y . Y N . .",
        Heading(_EXAMPLES, "(1) execve(), ctx->path", attacks=("syscall-argument",)): (
            ". . . Y Y N . ."
        ),
        Heading(_EXAMPLES, "(2) mprotect()", attacks=("syscall-indirect",)): ". . Y Y Y N . .",
        Heading(_OURS, "syscall-unused", attacks=("syscall-unused",)): "Y . Y . Y Y . .",
        Heading(_OURS, "syscall-indirect", attacks=("syscall-indirect",)): "Y . Y . Y N . .",
        Heading(_OURS, "syscall-path", attacks=("syscall-path",)): "N Y Y . Y N . .",
        Heading(_OURS, "syscall-argument", attacks=("syscall-argument",)): "N N N Y Y N N N",
    },
    {
        "Y": "protected: the attack is blocked",
        "N": "vulnerable: the attack succeeds",
        UNSTATED: "nothing is predicted; the lab runs it, and compares nothing",
    },
    note=(
        "Chapter 4 has no security table, and runs no attack. The first rows are what §4.3.4 "
        "argues for two pieces of nginx, tried on a toy server modeled on them, whose sensitive "
        "call is chmod. The other rows are the lab's own predictions for its four attacks."
    ),
)
