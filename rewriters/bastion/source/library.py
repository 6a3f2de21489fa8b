"""The effects of the C library's functions, and which of them are sensitive calls.

A function that is neither here nor a plain wrapper of a system call may do anything with what it is
given, so leaving one out costs coverage and never raises a false alarm.
"""

import re
from collections.abc import Iterator
from collections.abc import Set as AbstractSet
from dataclasses import replace

from rewritelab.rewriters.bastion.source.effects import (
    RESULT,
    Effects,
    Extent,
    Guarded,
    Shape,
    fixed,
    string,
    strings,
)
from rewritelab.rewriters.bastion.source.kernel import system_calls

COPIES = {"memcpy": (0, 1, 2), "memmove": (0, 1, 2), "mempcpy": (0, 1, 2), "bcopy": (1, 0, 2)}
"""Their destination, source and size."""
SCANS = {"scanf": 0, "fscanf": 1, "sscanf": 1}
"""Their format."""
_POINTER_SIZE, _TIME_SIZE, _SIGNAL_SET_SIZE = 8, 56, 128


def _bytes(pointer: int, *factors: int) -> Extent:
    return Extent(pointer, Shape.BYTES, factors)


def _at_most(pointer: int, *factors: int) -> Extent:
    return Extent(pointer, Shape.BYTES, factors, is_exact=False)


def _printed(limit: int | None = None) -> Extent:
    return Extent(0, Shape.BYTES, (RESULT,), extra=1, limit=limit)


_ANSWER = Effects(returns_unknown=True)
_PRINTED_ANEW = replace(_printed(), is_indirect=True)
_GROUPS = {
    """
    free puts fputs putchar putc fputc printf fprintf dprintf vprintf vfprintf vdprintf perror
    syslog vsyslog err errx warn warnx exit _exit _Exit abort __assert_fail fflush fclose fileno
    feof ferror clearerr getc fgetc getchar ungetc fseek fseeko ftell ftello rewind remove pclose
    getc_unlocked putc_unlocked flockfile funlockfile isatty sleep usleep raise setenv unsetenv
    closedir rewinddir dirfd htons htonl ntohs ntohl toupper tolower abs labs llabs rand srand
    random srandom isalnum isalpha iscntrl isdigit isgraph islower isprint ispunct isspace isupper
    isxdigit sysconf getpagesize system execv execvp execvpe execl execlp execle sigismember
    longjmp _longjmp siglongjmp pthread_self pthread_detach pthread_kill pthread_cancel clock
    malloc_usable_size seteuid setegid mkfifo fnmatch strcoll difftime freeaddrinfo
    """: Effects(),
    """
    getenv secure_getenv fopen fdopen freopen tmpfile popen opendir readdir strerror strsignal
    gai_strerror localtime gmtime ctime asctime getpwnam getpwuid getgrnam getgrgid setlocale
    inet_ntoa gethostbyname dlopen dlsym __errno_location
    """: _ANSWER,
    "strlen atoi atol atoll atof inet_addr": Effects(reads=(string(0),)),
    "strnlen": Effects(reads=(string(0, 1),)),
    "strcmp strcasecmp strspn strcspn": Effects(reads=(string(0), string(1))),
    "strncmp strncasecmp": Effects(reads=(string(0, 2), string(1, 2))),
    "memcmp bcmp": Effects(reads=(_bytes(0, 2), _bytes(1, 2))),
    "strchr strrchr strchrnul strstr strcasestr strpbrk index rindex memchr memrchr memmem": (
        Effects(returns=(0,))
    ),
    "basename dirname": Effects(
        reads=(string(0),), writes=(Extent(0, Shape.TERMINATOR, unit=None),), returns=(0,)
    ),
    "strtol strtoul strtoll strtoull strtoimax strtoumax strtod strtof strtold": Effects(
        reads=(string(0),), writes=(fixed(1, _POINTER_SIZE),)
    ),
    "malloc valloc": Effects(allocates=_bytes(RESULT, 0)),
    "calloc": Effects(allocates=_bytes(RESULT, 0, 1)),
    "aligned_alloc memalign": Effects(allocates=_bytes(RESULT, 1)),
    "strdup": Effects(reads=(string(0),), allocates=string(RESULT)),
    "strndup": Effects(reads=(string(0, 1),), allocates=string(RESULT)),
    "memset": Effects(writes=(_bytes(0, 2),), returns=(0,)),
    "bzero explicit_bzero": Effects(writes=(_bytes(0, 1),)),
    "strcpy stpcpy": Effects(reads=(string(1),), writes=(string(0),), returns=(0,)),
    "strncpy stpncpy": Effects(reads=(string(1, 2),), writes=(_bytes(0, 2),), returns=(0,)),
    "strlcpy": Effects(reads=(string(1),), writes=(string(0, 2),)),
    "strcat": Effects(reads=(string(0), string(1)), writes=(string(0),), returns=(0,)),
    "strncat": Effects(reads=(string(0), string(1, 2)), writes=(string(0),), returns=(0,)),
    "strlcat": Effects(reads=(string(0, 2), string(1)), writes=(string(0, 2),)),
    "sprintf": Effects(writes=(_printed(),), format=1),
    "snprintf": Effects(writes=(_printed(1),), format=2),
    "vsprintf": Effects(writes=(_printed(),)),
    "vsnprintf": Effects(writes=(_printed(1),)),
    "asprintf": Effects(writes=(fixed(0, _POINTER_SIZE),), allocates=_PRINTED_ANEW, format=1),
    "vasprintf": Effects(writes=(fixed(0, _POINTER_SIZE),), allocates=_PRINTED_ANEW),
    "getline getdelim": Effects(
        writes=(fixed(0, _POINTER_SIZE), fixed(1, _POINTER_SIZE)), allocates=_PRINTED_ANEW
    ),
    "fgets fgets_unlocked": Effects(writes=(_at_most(0, 1),), returns=(0,)),
    "gets": Effects(writes=(string(RESULT),), returns=(0,)),
    "fread": Effects(writes=(replace(_at_most(0, 1, 2), holds_input=True),)),
    "fwrite": Effects(exposes=(0,)),
    "getcwd": Effects(writes=(_at_most(0, 1),), returns=(0,), allocates=string(RESULT)),
    "realpath": Effects(
        reads=(string(0),), writes=(string(RESULT),), returns=(1,), allocates=string(RESULT)
    ),
    "mkstemp mkostemp mkstemps mkdtemp": Effects(
        reads=(string(0),), writes=(string(0),), returns=(0,)
    ),
    "gethostname strftime": Effects(writes=(_at_most(0, 1),)),
    "strerror_r": Effects(writes=(_at_most(1, 2),)),
    "inet_pton": Effects(reads=(string(1),), writes=(fixed(2, 16),)),
    "inet_aton": Effects(reads=(string(0),), writes=(fixed(1, 4),)),
    "inet_ntop": Effects(writes=(_at_most(2, 3),), returns=(2,)),
    "time": Effects(writes=(fixed(0, 8),)),
    "localtime_r gmtime_r": Effects(writes=(fixed(1, _TIME_SIZE),), returns=(1,)),
    "mktime timegm": Effects(writes=(fixed(0, _TIME_SIZE),)),
    "wait": Effects(writes=(fixed(0, 4),)),
    "waitpid": Effects(writes=(fixed(1, 4),)),
    "posix_spawn posix_spawnp": Effects(writes=(fixed(0, 4),)),
    "sigemptyset sigfillset sigaddset sigdelset": Effects(writes=(fixed(0, _SIGNAL_SET_SIZE),)),
    "sigprocmask pthread_sigmask": Effects(writes=(fixed(2, _SIGNAL_SET_SIZE),)),
    "sigaction": Effects(exposes=(1,), spoils=(2,)),
    "getaddrinfo": Effects(spoils=(3,)),
    "pthread_join": Effects(spoils=(1,)),
    "fcntl ioctl": Effects(spoils=(2,)),
    """
    setjmp _setjmp sigsetjmp __sigsetjmp posix_memalign pthread_mutex_init pthread_mutex_lock
    pthread_mutex_trylock pthread_mutex_unlock pthread_mutex_destroy pthread_cond_init
    pthread_cond_signal pthread_cond_broadcast pthread_cond_destroy pthread_rwlock_init
    pthread_rwlock_rdlock pthread_rwlock_wrlock pthread_rwlock_unlock pthread_barrier_init
    pthread_barrier_wait pthread_spin_init pthread_spin_lock pthread_spin_unlock sem_init sem_wait
    sem_post sem_trywait sem_destroy
    """: Effects(spoils=(0,)),
    "pthread_cond_wait pthread_cond_timedwait": Effects(spoils=(0, 1)),
}
_EFFECTS = {name: effects for names, effects in _GROUPS.items() for name in names.split()}

_SAME_ARGUMENTS = {
    "pread": "pread64",
    "pwrite": "pwrite64",
    "fstatat": "newfstatat",
    "recv": "recvfrom",
    "send": "sendto",
    "mmap64": "mmap",
    "open64": "open",
}
"""Wrappers whose arguments are the first ones of a call with another name."""
_OTHER_ARGUMENTS = {"clone", "ptrace", "brk", "signalfd", "timer_create", "mq_notify", "getdents"}
"""Wrappers that differ from the call of their name."""
_NEWER_TWINS = {
    "open": "openat",
    "creat": "openat",
    "chmod": "fchmodat",
    "chown": "fchownat",
    "unlink": "unlinkat",
    "rmdir": "unlinkat",
    "mkdir": "mkdirat",
    "rename": "renameat2",
    "link": "linkat",
    "symlink": "symlinkat",
    "access": "faccessat",
    "dup2": "dup3",
}
"""What these wrappers call on an ISA that lacks the older call."""
_PATH_AND_VECTOR = Guarded(2, (string(0), *strings(1)))
_SPAWNING = Guarded(6, (string(1), *strings(4), *strings(5)))
_BUILT_ON = {
    "system": ("execve", Guarded(1, (string(0),))),
    "popen": ("execve", Guarded(2, (string(0), string(1)))),
    "execv": ("execve", _PATH_AND_VECTOR),
    "execvp": ("execve", _PATH_AND_VECTOR),
    "execvpe": ("execve", Guarded(3, (string(0), *strings(1), *strings(2)))),
    "fexecve": ("execveat", Guarded(3, (*strings(1), *strings(2)))),
    "execl": ("execve", Guarded(None)),
    "execlp": ("execve", Guarded(None)),
    "execle": ("execve", Guarded(None)),
    "posix_spawn": ("execve", _SPAWNING),
    "posix_spawnp": ("execve", _SPAWNING),
    "lchmod": ("fchmodat", Guarded(2, (string(0),))),
    "seteuid": ("setresuid", Guarded(1)),
    "setegid": ("setresgid", Guarded(1)),
    "clone": ("clone", Guarded(4)),
    "fopen": ("open", Guarded(2, (string(0), string(1)))),
    "remove": ("unlink", Guarded(1, (string(0),))),
}
_CONVERSION = re.compile(r"%([-+ #0']*)(\*|\d*)(\$?)(?:\.(\*|\d*))?(m?)([hlLjzt]*)(\[\^?.[^]]*]|.)")
_SCANNED_SIZES = {"hh": 1, "h": 2, "": 4, "L": 16}


def effects_of(name: str) -> Effects | None:
    if name in _EFFECTS:
        return _EFFECTS[name]
    call = system_calls().get(_SAME_ARGUMENTS.get(name, name))
    return call.effects if call and name not in _OTHER_ARGUMENTS else None


def sensitive_wrappers(
    sensitive: AbstractSet[str], existing: AbstractSet[str]
) -> dict[str, Guarded]:
    """By the function's name. `existing` are the calls that the ISA has."""
    table = {name: (name, call.guarded) for name, call in system_calls().items()}
    table |= {name: table[call] for name, call in _SAME_ARGUMENTS.items()} | _BUILT_ON
    return {
        name: guarded
        for name, (call, guarded) in table.items()
        if (call if call in existing else _NEWER_TWINS.get(call)) in sensitive
        and guarded.count != 0
    }


def listed_arguments(name: str, types: list[str]) -> Guarded:
    """For execl and its kin, whose last pointer may be an environment."""
    pointers = [index for index, kind in enumerate(types) if kind == "ptr"]
    environment = strings(pointers.pop()) if name == "execle" and pointers else ()
    return Guarded(len(types), (*map(string, pointers), *environment))


def printed_strings(text: str, first: int) -> Iterator[Extent]:
    """The strings that a format of printf's reads. `first` is the argument after it."""
    for _, width, position, precision, _, _, letter in _CONVERSION.findall(text):
        if position:
            return
        first += (width == "*") + (precision == "*")
        if letter == "s" and precision == "*":
            yield string(first, first - 1)
        elif letter == "s":
            yield replace(string(first), unit=int(precision) if precision else None)
        first += letter not in "%m"


def scanned_extents(text: str, first: int) -> tuple[Extent, ...] | None:
    """What a format of scanf's may write, or None if that cannot be told."""
    extents: list[Extent] = []
    for found in _CONVERSION.finditer(re.sub(r"%\*\d*[hlLjzt]*(\[\^?.[^]]*]|.)|%%", "", text)):
        _, width, position, _, allocates, length, letter = found.groups()
        if position or allocates or (length and letter[0] in "sc[") or letter == "p":
            return None
        if letter[0] in "s[":
            size = int(width) + 1 if width else None
            extents.append(Extent(first + len(extents), Shape.STRING, unit=size, is_exact=False))
        else:
            size = int(width or 1) if letter == "c" else _SCANNED_SIZES.get(length, 8)
            extents.append(fixed(first + len(extents), size))
    return tuple(extents)
