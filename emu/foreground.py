"""Runs a guest in our place: on our streams and terminal, and with the signals sent to us.

The guest stays in our process group, so that it may read the terminal. The terminal's signals
therefore reach it directly, and only those from other senders are passed on. This takes over the
whole process, its children and its signals; a program with other work to do wants a Session.
"""

import ctypes
import os
import signal
import time
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import NoReturn

from rewritelab.emu.engine import Engine, Launch
from rewritelab.emu.guest import Guest, Observation
from rewritelab.emu.process_tree import ProcessTree
from rewritelab.emu.program import prepare
from rewritelab.emu.relay import Relay
from rewritelab.emu.watchdog import Watchdog
from rewritelab.isa.errors import BadInput

_PR_SET_PDEATHSIG = 1
_PR_SET_CHILD_SUBREAPER = 36
_SI_KERNEL = 0x80
_GRACE = 0.25
"""Seconds for what the guest leaves running, such as a tracer with lines still to print."""

_FROM_TERMINAL = {signal.SIGINT, signal.SIGQUIT, signal.SIGTSTP, signal.SIGWINCH}
_AWAITED = signal.valid_signals() - {signal.SIGKILL, signal.SIGSTOP, signal.SIGTTIN, signal.SIGTTOU}

_prctl = ctypes.CDLL(None).prctl


def own_environment() -> dict[str, str]:
    """As we received it: in the C locale, Python adds LC_CTYPE to os.environ."""
    with open("/proc/self/environ", "rb") as file:
        entries = (os.fsdecode(entry).partition("=") for entry in file.read().split(b"\0"))
    return {name: value for name, equals, value in entries if name and equals}


def run_in_foreground(
    engine: Engine, guest: Guest, *, stdout: int = 1, limit_streams: bool = False
) -> Observation:
    """The guest writes its stdout to our descriptor `stdout`. No process outlives the call.

    With `limit_streams`, stdout and stderr count toward the output limit, and so become pipes.
    """
    guest, isa = prepare(engine, guest)
    with engine.launch(guest, isa, _inherited_descriptors()) as launch:
        _prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, _AWAITED)
        try:
            relay = Relay({1: stdout, 2: 2} if limit_streams else {}, guest.limits.output)
            child = _start(launch, guest, relay.streams or {1: stdout}, mask)
            relay.start()
            tree = ProcessTree(child, adopter=os.getpid())
            watchdog = Watchdog(guest.limits, None if engine.contains_guest else tree)
            try:
                ending = _supervise(child, watchdog, relay)
            finally:
                _end_all(tree)
            relay.finish(None if isinstance(ending, int) else _GRACE)
            if relay.total > guest.limits.output:
                ending = Observation(None, limit=watchdog.exceeded(relay.total))
        finally:
            while signal.sigtimedwait(_AWAITED, 0):
                pass  # they were meant for the guest
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        return launch.observe(ending) if isinstance(ending, int) else ending


def _inherited_descriptors() -> tuple[int, ...]:
    """Those beyond the streams, as in `3<file`. Python's own are closed on exec."""
    found = []
    for descriptor in map(int, os.listdir("/proc/self/fd")):
        with suppress(OSError):  # the listing's own descriptor
            if descriptor > 2 and os.get_inheritable(descriptor):
                found.append(descriptor)
    return tuple(found)


def _start(launch: Launch, guest: Guest, streams: Mapping[int, int], mask: Iterable[int]) -> int:
    reader, writer = os.pipe()
    child = os.fork()
    if child == 0:
        _become(launch, guest, streams, mask, writer)
    os.close(writer)
    with open(reader, "rb") as pipe:
        if reason := pipe.read():
            os.waitpid(child, 0)
            raise BadInput(f"{guest.program}: cannot be started: {reason.decode()}")
    return child


def _become(
    launch: Launch, guest: Guest, streams: Mapping[int, int], mask: Iterable[int], complaints: int
) -> NoReturn:
    try:
        _prctl(_PR_SET_PDEATHSIG, int(signal.SIGKILL), 0, 0, 0)
        # Python ignores the first two. Its handler for SIGINT must not run between here and exec.
        for number in (signal.SIGPIPE, signal.SIGXFSZ):
            signal.signal(number, signal.SIG_DFL)
        if signal.getsignal(signal.SIGINT) != signal.SIG_IGN:
            signal.signal(signal.SIGINT, signal.SIG_DFL)
        for stream, target in streams.items():
            os.dup2(target, stream)
        for descriptor in launch.descriptors:
            os.set_inheritable(descriptor, True)
        if guest.directory:
            os.chdir(guest.directory)
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        os.execve(launch.executable, list(launch.argv), launch.environment)
    except (OSError, ValueError) as error:
        os.write(complaints, str(getattr(error, "strerror", error)).encode())
    finally:
        os._exit(1)


def _supervise(child: int, watchdog: Watchdog, relay: Relay) -> int | Observation:
    """The child's return code, or the limit that it reached first."""
    while (limit := watchdog.exceeded(relay.total)) is None:
        arrival = signal.sigtimedwait(_AWAITED, watchdog.patience())
        if arrival is None:
            continue
        if arrival.si_signo != signal.SIGCHLD:
            _forward(arrival, child)
        elif (status := _reap().get(child)) is not None:
            _await_stragglers()
            return os.waitstatus_to_exitcode(status)
    return Observation(None, limit=limit)


def _forward(arrival: signal.struct_siginfo, child: int) -> None:
    from_terminal = arrival.si_code == _SI_KERNEL and arrival.si_signo in _FROM_TERMINAL
    # A guest that signals its own group has the signal already.
    if not from_terminal and arrival.si_pid != child:
        os.kill(child, arrival.si_signo)
    if arrival.si_signo == signal.SIGTSTP:
        # The shell watches us, not the guest. In a group with no shell this has no effect.
        signal.raise_signal(signal.SIGTSTP)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, {signal.SIGTSTP})
        signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGTSTP})


def _reap() -> dict[int, int]:
    statuses = {}
    with suppress(ChildProcessError):
        while (ended := os.waitpid(-1, os.WNOHANG))[0]:
            statuses[ended[0]] = ended[1]
    return statuses


def _has_children() -> bool:
    _reap()
    try:
        os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
    except ChildProcessError:
        return False
    return True


def _await_stragglers() -> None:
    deadline = time.monotonic() + _GRACE
    while _has_children() and (left := deadline - time.monotonic()) > 0:
        signal.sigtimedwait({signal.SIGCHLD}, left)


def _end_all(tree: ProcessTree) -> None:
    """Orphans pass to us, so having no child means that nothing is left."""
    if _has_children():
        tree.kill()
        _await_stragglers()
