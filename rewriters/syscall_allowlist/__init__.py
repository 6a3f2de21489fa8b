"""The baseline for BASTION: calls that reachable code can make are allowed, and no others."""

from rewritelab.rewriters.call_policy.calls import NO_CALLS, parse_calls

ALLOWLIST = "syscall-allowlist"
ALLOWLIST_OPTIONS = {"allow": (NO_CALLS,)}
ALLOWLIST_PARSERS = {"allow": parse_calls}
