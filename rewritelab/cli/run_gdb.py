"""`run --gdb`: the socket on which the emulator waits for gdb."""

import os
import shlex
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from rewritelab.cli.output import complain
from rewritelab.emu.engine import Engine
from rewritelab.emu.guest import Guest
from rewritelab.emu.program import prepare
from rewritelab.isa.errors import BadInput

_LOOPBACK = "127.0.0.1"


@contextmanager
def awaiting_gdb(engine: Engine, guest: Guest, port: int) -> Iterator[Guest]:
    """Port 0 means any that is free."""
    if not engine.serves_gdb:
        raise BadInput(f"--gdb needs the engine unicorn; leave out --engine {engine.name}")
    prepare(engine, guest)  # so that nobody is invited to a program that cannot start
    try:
        listener = socket.create_server((_LOOPBACK, port), backlog=1)
    except OSError as error:
        reason = os.strerror(error.errno or 0)
        raise BadInput(f"--gdb {port}: {reason}; choose another port, or 0 for any") from None
    with listener:
        words = ["gdb-multiarch", "-ex", f"set sysroot {guest.sysroot or '/'}"]
        words += ["-ex", f"target remote {_LOOPBACK}:{listener.getsockname()[1]}"]
        complain(f"waiting for: {shlex.join([*words, str(guest.program.absolute())])}")
        yield replace(guest, debugger=listener.fileno())
