"""The options of syscall-hook. Those that are not its own belong to its plugin."""

import os
from collections.abc import Mapping

from rewritelab.isa.errors import BadInput, unknown_name
from rewritelab.rewriters.syscall_hook.plugins import PLUGINS

HOOK = "syscall-hook"
HOOK_OPTIONS: Mapping[str, tuple[str, ...]] = {
    "plugin": tuple(PLUGINS),
    "unhooked": ("quiet", "warn", "stop"),
}
_LONGEST = 65536


def check_hook_options(options: Mapping[str, str]) -> dict[str, str]:
    """Gives them as the guest gets them. A plugin of the user's takes any option."""
    name = options["plugin"]
    if options["unhooked"] not in HOOK_OPTIONS["unhooked"]:
        raise unknown_name(f"{HOOK} unhooked", options["unhooked"], HOOK_OPTIONS["unhooked"])
    if "" in options or any("\0" in key + value for key, value in options.items()):
        raise BadInput(f"an option of {HOOK} has no name, or holds a zero byte; write key=value")
    try:
        "".join((*options, *options.values())).encode()
    except UnicodeEncodeError:
        raise BadInput(f"an option of {HOOK} is not UTF-8; choose another name") from None
    if sum(len(key + value) for key, value in options.items()) > _LONGEST:
        raise BadInput(f"the options of {HOOK} are longer than {_LONGEST} characters")
    plugin = PLUGINS.get(name)
    if plugin is None:
        if not set(name) & set("./") and not os.path.lexists(name):
            raise unknown_name(f"{HOOK} plugin", name, PLUGINS)
        return dict(options)
    for key in options:
        if key not in HOOK_OPTIONS and key not in plugin.options:
            raise unknown_name(f"{name} option", key, [*plugin.options, *HOOK_OPTIONS])
    return {k: plugin.options[k](k, v) if k in plugin.options else v for k, v in options.items()}
