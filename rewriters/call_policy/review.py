"""A policy as text and as JSON."""

from collections.abc import Iterator
from dataclasses import asdict
from textwrap import wrap

from rewritelab.rewriters.call_policy.policy import DIRECT, INDIRECT, NOT_CALLABLE, Call, Policy

_WIDTH = 100
_EXAMPLES = 3


def summary(policy: Policy) -> Iterator[str]:
    """What is checked, and what is not."""
    if policy.sensitive:
        types = [call.call_type for call in policy.calls if call.is_sensitive]
        counts = ", ".join(f"{types.count(t)} {t}" for t in (NOT_CALLABLE, DIRECT, INDIRECT))
        yield f"{len(types):7}  sensitive calls: {counts}"
    else:
        more = f", and {len(policy.loaders)} more to the loader alone" if policy.loaders else ""
        yield f"{len(policy.allowed):7}  of {policy.known_calls} system calls are allowed{more}"
    for places, what in (
        (policy.open_sites, "sites may make any call, since their numbers are not known"),
        (policy.blind_calls, "calls end a walk of the stack, since their frames are not known"),
    ):
        if names := list(dict.fromkeys(place.function for place in places)):
            more = ", ..." if len(names) > _EXAMPLES else ""
            yield f"{len(places):7}  {what}: {', '.join(names[:_EXAMPLES])}{more}"
    if policy.lookers:
        yield (
            f"{'':7}  dlsym is used by {', '.join(policy.lookers)}; if it is given a name that is "
            "not in that file, list its calls with allow="
        )
    if policy.sensitive and not policy.covers_variables:
        yield (
            f"{'':7}  variable arguments are not covered; "
            "`rewritelab build --defense bastion` covers them, from source"
        )


def as_text(policy: Policy) -> Iterator[str]:
    yield "Derived from:"
    yield from (f"  {path}" for path in policy.modules)
    yield ""
    if policy.sensitive:
        yield "Sensitive calls. Under each wrapper are its callers, with the arguments that the"
        yield "call must have when it comes from there; _ is one that is not a constant."
        for call in policy.calls:
            yield from _sensitive(call) if call.is_sensitive else ()
    else:
        yield "Allowed calls, and the functions that make them. Any other stops the program."
        for call in policy.calls:
            wrappers = [*dict.fromkeys(way.wrapper for way in call.ways)]
            wrappers += ["(the loader alone)"] * (call.name in policy.loaders)
            yield from _listing(f"  {call.name:24}", wrappers or ["(always, or by allow=)"])
    for places, heading in (
        (policy.open_sites, "Sites that may make any call, since their numbers are not known:"),
        (policy.blind_calls, "Calls at which a walk of the stack ends unchecked:"),
    ):
        if places:
            yield from ("", heading)
            yield from (f"  {p.function} ({p.module}+{p.return_address:#x})" for p in places)
    if policy.sensitive:
        yield from ("", "Control flow: each function on a way to those calls, and who may call it.")
        for name, is_indirect, callers in policy.chains():
            yield from _listing(f"  {name} <- ", [*callers, *["(a pointer)"] * is_indirect])


def as_json(policy: Policy) -> dict[str, object]:
    return {
        "modules": policy.modules,
        "allowed": policy.allowed,
        "loaders": policy.loaders,
        "sensitive": [asdict(call) for call in policy.calls if call.is_sensitive],
        "open_sites": [asdict(site) for site in policy.open_sites],
        "blind_calls": [asdict(site) for site in policy.blind_calls],
        "variable_arguments": policy.covers_variables,
    }


def _sensitive(call: Call) -> Iterator[str]:
    yield ""
    yield f"{call.name}: {call.call_type}"
    for way in call.ways:
        yield f"  {way.wrapper} in {way.module}{', also through a pointer' * way.is_indirect}"
        for caller in way.callers:
            arguments = [argument or "_" for argument in caller.arguments]
            place = f"{caller.function} ({caller.module}+{caller.return_address:#x})"
            yield f"    {place}: {call.name}({', '.join(arguments)})"


def _listing(head: str, words: list[str]) -> list[str]:
    text = ", ".join(words) or "(nothing)"
    indent = " " * min(len(head), 26)
    return wrap(
        text,
        _WIDTH,
        initial_indent=head,
        subsequent_indent=indent,
        break_long_words=False,
        break_on_hyphens=False,
    )
