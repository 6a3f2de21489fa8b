"""C programs that we did not write, from Debian's source packages, ready for `build --libc`."""

import shutil
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

from tests.support.cache import ROOT, cached


@dataclass(frozen=True)
class Sources:
    """The files are in the cache. Treat them as read-only."""

    files: tuple[Path, ...]
    flags: tuple[str, ...]


def _prepared(package, prepare):
    """The folder that `prepare(unpacked, folder)` fills from a package, with Debian's patches."""

    def fill(folder):
        with tempfile.TemporaryDirectory() as space:
            subprocess.run([ROOT / "ci/debian-root", "source", space, package], check=True)
            prepare(Path(space, package), folder)

    return cached("debian-sources", package, fill)


def lua_sources():
    """The interpreter of Lua 5.4."""

    def prepare(unpacked, folder):
        for file in (unpacked / "src").glob("*.[ch]"):
            shutil.copy(file, folder)
        # Debian's rules write this header, which names a folder of modules.
        (folder / "lua5.4-deb-multiarch.h").write_text('#define DEB_HOST_MULTIARCH "none"\n')

    files = sorted(_prepared("lua5.4", prepare).glob("*.c"))
    return Sources(tuple(file for file in files if file.stem != "luac"), ("-DLUA_USE_POSIX",))


def sqlite_sources():
    """SQLite's shell, and the library as the one file that its own scripts make."""

    def prepare(unpacked, folder):
        build = unpacked.with_name("build")
        build.mkdir()
        configure = [unpacked / "configure", "--disable-tcl", "--disable-readline", "CFLAGS=-O0"]
        for command in (configure, ["make", "sqlite3.c", "shell.c"]):
            subprocess.run(command, cwd=build, stdout=subprocess.DEVNULL, check=True)
        for name in ("shell.c", "sqlite3.c", "sqlite3.h"):
            shutil.copy(build / name, folder)

    folder = _prepared("sqlite3", prepare)
    return Sources((folder / "shell.c", folder / "sqlite3.c"), ("-DSQLITE_OMIT_LOAD_EXTENSION",))
