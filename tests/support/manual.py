"""The examples in docs/, for tests to run."""

import re
import socket

from tests.support.cache import ROOT

ADDER = ROOT / "docs/examples/adder.c"


def blocks(page, language):
    found = re.findall(rf"```{language}\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)
    assert found
    return found


def with_free_port(command):
    """The examples' port for gdb may be taken."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return command.replace("1234", str(probe.getsockname()[1]))
