"""The plugin mvx: a leader and followers, which must agree on every system call."""

from rewritelab.isa.errors import BadInput
from rewritelab.rewriters.syscall_hook.plugins.description import OptionParser, Plugin

MOST_FOLLOWERS = 7
_LONGEST_TIMEOUT = 86_400


def _number_in(allowed: range) -> OptionParser:
    def parse(key: str, text: str) -> str:
        if not (text.isascii() and text.isdigit() and len(text) < 20 and int(text) in allowed):
            limits = f"from {allowed.start} to {allowed[-1]}"
            raise BadInput(f"the option {key} takes a whole number {limits}, not {text!r}")
        return str(int(text))

    return parse


def _variants(key: str, text: str) -> str:
    """The registry of defenses checks the names."""
    if not 1 <= text.count("/") <= MOST_FOLLOWERS or ":" in text:
        raise BadInput(
            f"the option {key} takes the leader's defense and 1 to {MOST_FOLLOWERS} followers', "
            f"as in {key}=none/aslr, not {text!r}"
        )
    return text


MVX = Plugin(
    "mvx",
    {
        "followers": _number_in(range(MOST_FOLLOWERS + 1)),
        "variants": _variants,
        "timeout": _number_in(range(1, _LONGEST_TIMEOUT + 1)),
    },
    shared=("calls",),
)
