"""Builds test plugins, and runs programs under them.

zig needs a minute to build musl for each ISA, so only the long tests let it. The others link
Debian's build of the same release, with everything else as users get it.
"""

import subprocess
from functools import cache

import pytest

from rewritelab.emu.engine import find_engine
from rewritelab.emu.guest import FIXED_ENVIRONMENT, Guest, Limits
from rewritelab.emu.session import run_guest
from rewritelab.isa.compiler import library_headers
from rewritelab.isa.elf import read_elf
from rewritelab.isa.sysroots import find_sysroot
from rewritelab.rewriters import rewrite
from rewritelab.rewriters.syscall_hook.building import compile_plugin
from tests.support.cache import ROOT, cached
from tests.support.debian import debian_root
from tests.support.toolchains import GUESTS

PLUGINS = GUESTS / "plugins"

_REPLACED = """
    malloc calloc realloc reallocarray free malloc_usable_size aligned_alloc posix_memalign memalign
    valloc __malloc_atfork signal sigaltstack syscall
"""

each_musl = pytest.mark.parametrize("musl", ["debian", pytest.param("zig", marks=pytest.mark.full)])


@cache
def debians_musl(isa):
    """The flags that link it."""
    archive = debian_root(isa, "musl-dev") / f"usr/lib/{isa}-linux-musl/libc.a"
    ask = [f"{isa.triple}-gcc", "-print-libgcc-file-name"]
    helpers = subprocess.check_output(ask, text=True).strip()

    def prepare(folder):
        # zig names these archives before the plugin's objects, which must win all the same.
        weaken = [f"--weaken-symbol={name}" for name in _REPLACED.split()]
        copy = [f"{isa.triple}-objcopy", "-g", *weaken, archive, folder / "libtheirs.a"]
        subprocess.run(copy, check=True)
        (folder / "libhelpers.a").symlink_to(helpers)

    folder = cached("plugins", (str(archive), helpers, _REPLACED), prepare)
    headers = [f"-isystem{path}" for path in library_headers(isa)]
    return ("-nostdlib", f"-L{folder}", "-ltheirs", "-lhelpers", *headers)


@cache
def _product():
    folders = (ROOT / "rewriters/syscall_hook", ROOT / "isa")
    found = (path for folder in folders for path in folder.rglob("*"))
    return [path.read_bytes() for path in sorted(found) if path.suffix in (".c", ".h", ".S", ".py")]


def built_plugin(source, isa, *, libc=True, musl="debian"):
    """`source` is named relative to tests/guests/plugins/."""
    source = PLUGINS / source
    flags = debians_musl(isa) if libc and musl == "debian" else ()

    def build(folder):
        compiled = compile_plugin([source], isa, libc=libc, flags=flags)
        (folder / "plugin").write_bytes(compiled.program)

    texts = [path.read_bytes() for path in (source, *sorted(PLUGINS.glob("*.h")))]
    return cached("plugins", (isa.name, libc, musl, texts, _product()), build) / "plugin"


def hooked(program, plugin, folder, options="", sysroot=None):
    output = folder / program.name
    rewrite(program, f"syscall-hook:plugin={plugin}{options}", output, sysroot=sysroot)
    return output


def run_hooked(engine, program, *arguments, sysroot=None, **environment):
    guest = Guest(
        program,
        arguments,
        {**FIXED_ENVIRONMENT, **environment},
        directory=program.parent,
        sysroot=find_sysroot(read_elf(program).isa, sysroot),
        limits=Limits(seconds=60),
    )
    return run_guest(find_engine(engine), guest)


def assert_prints(seen, text):
    ending = (seen.status, seen.signal, seen.limit, seen.stdout.decode())
    assert ending == (0, None, None, text), seen.stderr.decode(errors="replace")
