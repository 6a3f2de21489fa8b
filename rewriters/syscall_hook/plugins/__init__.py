"""The plugins that come with the lab. Each is the C files in its folder, and a line here."""

from collections.abc import Mapping

from rewritelab.rewriters.syscall_hook.plugins.description import Plugin
from rewritelab.rewriters.syscall_hook.plugins.fault import FAULT
from rewritelab.rewriters.syscall_hook.plugins.mvx import MVX
from rewritelab.rewriters.syscall_hook.plugins.trace import TRACE

PLUGINS: Mapping[str, Plugin] = {
    plugin.name: plugin
    for plugin in (
        Plugin("identity"),  # keep one to a line
        TRACE,
        FAULT,
        MVX,
    )
}
