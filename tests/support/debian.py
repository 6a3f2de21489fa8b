"""Programs that we did not write, from Debian's packages."""

import subprocess

from rewritelab.isa import host_isa
from tests.support.cache import ROOT, cached


def debian_root(isa, *packages):
    """A folder with these packages and their dependencies unpacked. Treat it as read-only."""

    def fetch(folder):
        subprocess.run([ROOT / "ci/debian-root", isa.name, folder, *packages], check=True)

    return cached("debian", (isa.name, sorted(packages)), fetch)


def busybox(isa):
    return debian_root(isa, "busybox-static") / "usr/bin/busybox"


def debian_tool(package, name):
    """The command that runs a program of this package here, with that release's libraries."""
    root = debian_root(host_isa(), package)
    libraries = root / "usr/lib" / host_isa().triple
    return [*libraries.glob("ld-linux*"), "--library-path", libraries, root / "usr/bin" / name]
