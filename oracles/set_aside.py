"""The one list of the system calls that are not held against a rewrite; docs/verify.md has it too.

Added code may also make the program's calls on its behalf, so where a call was made never excuses
it alone. A call that is harmless and made by added code is *optional*: it may stand for one of the
original's, or for none. Under syscall-hook, a call that the runtime performs belongs to whoever
sent it there, and a call that it makes anywhere else can stand for nobody's.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator
from fcntl import F_GETFD, F_SETFD
from pathlib import PurePath
from signal import SIGILL, SIGSEGV
from termios import TCGETS
from typing import NamedTuple

from rewritelab.emu.record import Call, Record, Site, quoted
from rewritelab.oracles.hook import Hook, Output, Part


def _names(text: str) -> frozenset[str]:
    return frozenset(text.split())


UNRECORDED = _names(
    # Memory management
    "brk mmap munmap mremap mprotect pkey_mprotect pkey_alloc madvise mincore mlock mlock2 munlock"
    " mlockall munlockall mbind get_mempolicy set_mempolicy membarrier riscv_flush_icache"
    # A thread's own registers and stacks
    " arch_prctl set_tid_address rseq sigaltstack rt_sigreturn"
    # Futexes
    " futex set_robust_list get_robust_list sched_yield"
    # Clocks and random bytes, which show in what the program does with them
    " clock_gettime gettimeofday time times getrusage getcpu getrandom"
)
UNRECORDED_IN_RUNTIME = _names("getpid gettid geteuid rt_sigprocmask")
"""The lab's runtimes make these around each call of the program; they would fill the record."""
_OPENS = _names("open openat")
_LOOKS_AT_NAME = _names(
    "stat lstat newfstatat statx statfs access faccessat faccessat2 readlink readlinkat getcwd"
)
_LOOKS_AT_DESCRIPTOR = _names("read pread64 lseek fstat getdents64 close")
_ASKS = _names(
    "getpid gettid getppid getuid geteuid getgid getegid getpgid getpgrp getsid uname sysinfo"
    " getrlimit sched_getaffinity clock_getres riscv_hwprobe rt_sigpending getitimer fstat"
)
_MAKES_DESCRIPTOR = _names("memfd_create eventfd eventfd2 timerfd_create pipe pipe2")
_SENDS_SIGNAL = _names("kill tkill tgkill rt_sigqueueinfo rt_tgsigqueueinfo")
_WAITS = _names(
    "nanosleep clock_nanosleep poll ppoll select pselect6 epoll_wait epoll_pwait epoll_pwait2"
    " rt_sigtimedwait"
)
_INTERVAL_TIMER_SIGNALS = {"=0": 14, "=1": 26, "=2": 27}

_HOOK_SIGNALS = {SIGILL.value, SIGSEGV.value}
_MASKED_BY_HOOK = _names("clone clone3 fork vfork")

_SHARED_MEMORY = _names("shmat shmctl")
_IPC_STAT = "=2"
_RLIMIT_NOFILE, _RLIMIT_LOCKS = "=7", "=10"
_SA_SIGINFO, _SA_RESETHAND = 0x4, 0x8000_0000

_LOADER = re.compile(r"ld(64)?(-.*)?\.so(\.\d+)*")
_MUSL = re.compile(r"ld-musl-.*|libc\.so")
_LIBRARY = re.compile(r'\.so(\.[^/]*)?"$|/ld-musl-[^/]*\.path"$')
_OWN_IMAGE = re.compile(
    r'p"/proc/(self|thread-self|\d+)(/task/\d+)?/(exe|s?maps|smaps_rollup|stat|statm|status|auxv)"'
)
_OWN_MEMORY = 'p"/proc/self/mem"'
_INODE_NUMBER = re.compile(r"(?<=:\[)\d+(?=\])|(?<=/#)\d+|(?<=/proc/)\d+")


class Step(NamedTuple):
    """A call that is compared."""

    call: Call
    key: tuple[str, ...]
    """Its name, arguments and result, without the numbers of descriptors, timers and segments."""
    files: tuple[int, ...]
    """Tells apart open files of one name, by the order in which the thread first used them."""
    optional: bool
    split: bool
    """The runtime's signal ended it part of the way through."""


class Descriptor(NamedTuple):
    number: str
    serial: str
    path: str

    @classmethod
    def of(cls, field: str) -> "Descriptor":
        number, serial, path = field[1:].split(" ", 2)
        return cls(number, serial, _INODE_NUMBER.sub("", path))


class SetAside:
    """What the runtime made for itself is what the rewrite makes more of than the original.

    One of the lab's runtimes that takes a signal also stands in for the calls that set actions and
    masks. Those are then compared by their effect: the mask with which each other call is made.
    """

    def __init__(
        self,
        original: Record,
        rewritten: Record,
        is_added: Callable[[Site], bool],
        variables: Collection[str],
        *,
        is_ours: bool = False,
        hook: Hook | None = None,
        output: Output | None = None,
    ) -> None:
        self._is_added, self._hook = is_added, hook
        self._output = output and f"p{quoted(output.given)}"
        self._variables = tuple(f'e"{name}=' for name in variables)
        self._files = set(_files_made(rewritten) - _files_made(original))
        handlers = [call for call in rewritten.calls if _installs_handler(call)]
        surplus = Counter(map(_signal, handlers))
        surplus -= Counter(map(_signal, filter(_installs_handler, original.calls)))
        added = (_signal(call) for call in handlers if self._is_defenses(call))
        taken = {signal for signal in added if signal and signal in surplus}
        self._signals = taken | _HOOK_SIGNALS if hook else taken
        self._mask = ~sum(1 << signal - 1 for signal in self._signals)
        self._stands_in = is_ours and bool(taken - _HOOK_SIGNALS if hook else taken)
        self._wraps_handlers = self._stands_in or hook is not None
        self._any_mask = {"rt_sigaction", "exit", *(_MASKED_BY_HOOK if hook else ())}
        installed = filter(_installs_handler, original.calls)
        self._one_shots = {_signal(call) for call in installed if _flags(call) & _SA_RESETHAND}

    def steps(self, record: Record, *, rewritten: bool) -> dict[str, list[Step]]:
        """By thread."""
        threads: dict[str, list[Step]] = defaultdict(list)
        met: dict[tuple[str, str], dict[str, int]] = defaultdict(dict)
        own: set[str] = set()
        for call in self._resumed(self._visible(record)):
            descriptors = _descriptors(call)
            optional = rewritten and self._is_defenses(call) and self._is_harmless(call, own)
            if optional and self._part(call) is Part.RUNTIME:
                continue
            files = []
            for each in descriptors:
                if each.path not in self._files:
                    known = met[call.thread, each.path]
                    files.append(known.setdefault(each.serial, len(known)))
            split = call.cut_short_by in self._signals
            threads[call.thread].append(Step(call, self._key(call), (*files,), optional, split))
        return dict(threads)

    def _part(self, call: Call) -> Part | None:
        return self._hook.part_at(call.site) if self._hook else None

    def _is_defenses(self, call: Call) -> bool:
        if self._part(call) is Part.PERFORMER:
            return call.sender is not None and self._is_added(call.sender)
        return self._is_added(call.site)

    def _visible(self, record: Record) -> Iterator[Call]:
        """Without the search for libraries, and without the program's looks at its own image."""
        loaders = {path for path in record.modules if _LOADER.fullmatch(PurePath(path).name)}
        # musl's loader is its C library too, so there only the path tells.
        musl = {path for path in record.modules if _MUSL.fullmatch(PurePath(path).name)}
        hidden: set[str] = set()
        for call in record.calls:
            if call.name == "rt_sigaction" and _signal(call) in self._signals:
                continue
            if self._stands_in and _shows_in_masks_alone(call):
                continue
            if _only_looks(call):
                first = call.arguments[0]
                path = next((field for field in call.arguments if field[0] == "p"), "")
                module = (call.sender or call.site).module
                if (
                    (module in loaders and module not in musl)
                    or (first[0] == "d" and Descriptor.of(first).serial in hidden)
                    or _OWN_IMAGE.fullmatch(path)
                    or (module in musl and _LIBRARY.search(path))
                ):
                    if call.result[0] == "d":
                        hidden.add(Descriptor.of(call.result).serial)
                    continue
            yield call

    def _resumed(self, calls: Iterator[Call]) -> Iterator[Call]:
        """A call that the runtime's signal interrupted counts once, with its first timeout."""
        interrupted: dict[tuple[str, str], Call] = {}
        for call in calls:
            if call.cut_short_by in self._signals and call.result == "=-1 EINTR":
                interrupted.setdefault((call.thread, call.name), call)
            elif (first := interrupted.pop((call.thread, call.name), None)) and call.name in _WAITS:
                yield call._replace(arguments=first.arguments)
            else:
                yield call

    def _is_harmless(self, call: Call, own: set[str]) -> bool:
        """Also adds to `own` the open files, timers and segments that it makes."""
        name, arguments = call.name, call.arguments
        descriptors = _descriptors(call)
        part = self._part(call)
        is_output = part is Part.PLUGIN and self._output in arguments
        if name in _MAKES_DESCRIPTOR or (
            name in _OPENS and (_only_looks(call) or _OWN_MEMORY in arguments or is_output)
        ):
            made = descriptors if name in _MAKES_DESCRIPTOR else descriptors[-1:]
            if name in _MAKES_DESCRIPTOR or call.result[0] == "d":
                own.update(each.serial for each in made if each.path in self._files)
            return True
        if name in _ASKS or name in _LOOKS_AT_NAME or name == "rt_sigprocmask":
            return True
        if part is Part.PLUGIN and _keeps_descriptor_aside(call, own):
            return True
        if part is Part.RUNTIME and name == "pread64":
            return True
        if part is Part.RUNTIME and name == "rt_tgsigqueueinfo":  # a signal that it held back
            return arguments[1] == f"=thread {call.thread}"
        if name == "rt_sigaction" and self._wraps_handlers:
            if arguments[1] == "=NULL":
                return True
            return arguments[1] == "=SIG_DFL" and _signal(call) in self._one_shots
        if name == "prlimit64" and part is Part.PERFORMER and arguments[1] == _RLIMIT_LOCKS:
            return True  # Linux ignores it, and bastion hides its shadow there
        if name in ("prlimit64", "rt_sigaction"):
            return arguments[2 if name == "prlimit64" else 1] == "=NULL"
        if name in _SENDS_SIGNAL:
            # A process's lineage begins that of all its threads, and of its children.
            target = arguments[0].removeprefix("=thread ")
            is_ours = name == "tkill" or f"{call.thread}.".startswith(f"{target}.")
            # Related processes have the same runtime, which can name their threads one by one.
            is_ours |= self._stands_in and name in ("tgkill", "rt_tgsigqueueinfo")
            asks = name == "tgkill" and _signal(call) == 0
            return asks or (is_ours and _signal(call) in self._signals)
        if name == "shmget":
            if harmless := int(arguments[0][1:], 0) == 0:
                own.add(f"m{call.result}")
            return harmless
        if name in _SHARED_MEMORY:
            return f"m{arguments[0]}" in own or (name == "shmctl" and arguments[1] == _IPC_STAT)
        if name == "setitimer":
            return _INTERVAL_TIMER_SIGNALS.get(arguments[0]) in self._signals
        if name == "timer_create":
            if harmless := _signal(call) in (0, *self._signals):
                own.add(arguments[2])
            return harmless
        if name.startswith("timer_"):
            return arguments[0] in own
        # A name in the arguments could lead anywhere, whatever the descriptor.
        return (
            bool(descriptors)
            and all(each.serial in own for each in descriptors)
            and not any(field[0] == "p" for field in arguments)
        )

    def _key(self, call: Call) -> tuple[str, ...]:
        # The first argument of select is one more than a descriptor's number.
        arguments = call.arguments[call.name in ("select", "pselect6") :]
        result = call.result
        if call.name in _SHARED_MEMORY:
            arguments = arguments[1:]
        elif call.name == "shmget" and result[1:].isdigit():
            result = "=_"
        if self._wraps_handlers and _installs_handler(call):
            arguments = (*arguments[:2], f"={_flags(call) & ~(_SA_SIGINFO | _SA_RESETHAND):#x}")
        elif self._wraps_handlers and call.name not in self._any_mask:
            arguments = (*arguments, f"s{call.blocked:#x}")
        key = [call.name]
        for field in (*arguments, result):
            match field[0]:
                case "d":
                    key.append("d" + Descriptor.of(field).path)
                case "s":
                    key.append(f"s{int(field[1:], 16) & self._mask:#x}")
                case "t":
                    key.append("t")
                case _ if not field.startswith(self._variables):
                    key.append(field)
        return (*key,)


def _keeps_descriptor_aside(call: Call, own: set[str]) -> bool:
    """What it takes to hold a copy of a descriptor at a number that the program never reaches."""
    name, arguments = call.name, call.arguments
    if call.result == "=-1 EBADF":
        return True
    if name == "prlimit64":
        return arguments[:2] == ("=0", _RLIMIT_NOFILE)
    if name not in ("fcntl", "ioctl", "close", "fstatfs"):
        return False
    command = int(arguments[1][1:], 0) if name in ("fcntl", "ioctl") else None
    if name == "fcntl" and call.result[0] == "d":
        own.add(f"n{Descriptor.of(call.result).number}")
        return True
    if name == "close" or (name, command) == ("fcntl", F_SETFD):
        return arguments[0][0] == "d" and f"n{Descriptor.of(arguments[0]).number}" in own
    return name == "fstatfs" or (name, command) in (("fcntl", F_GETFD), ("ioctl", TCGETS))


def _only_looks(call: Call) -> bool:
    if call.name in _OPENS:
        flags = call.arguments[-2]
        return flags.startswith("=O_RDONLY") and "O_CREAT" not in flags and "O_TRUNC" not in flags
    return call.name in _LOOKS_AT_NAME or call.name in _LOOKS_AT_DESCRIPTOR


def _descriptors(call: Call) -> list[Descriptor]:
    return [Descriptor.of(field) for field in (*call.arguments, call.result) if field[0] == "d"]


def _files_made(record: Record) -> Counter[str]:
    makers = (c for c in record.calls if c.name in _MAKES_DESCRIPTOR or c.name in _OPENS)
    paths = {each.serial: each.path for call in makers for each in _descriptors(call)}
    return Counter(paths.values())


def _installs_handler(call: Call) -> bool:
    return call.name == "rt_sigaction" and call.arguments[1] == "=a handler" and call.result == "=0"


def _flags(handler: Call) -> int:
    return int(handler.arguments[2][1:], 0)


def _shows_in_masks_alone(call: Call) -> bool:
    if call.name == "rt_sigaction":
        return call.arguments[1] == "=NULL" or call.result != "=0"
    return call.name == "rt_sigprocmask"


def _signal(call: Call) -> int | None:
    return next((int(field[1:]) for field in call.arguments if field[0] == "g"), None)
