"""Programs that we did not write, from Debian's packages."""

import subprocess

from tests.support.cache import ROOT, cached


def debian_root(isa, *packages):
    """A folder with these packages and their dependencies unpacked. Treat it as read-only."""

    def fetch(folder):
        subprocess.run([ROOT / "ci/debian-root", isa.name, folder, *packages], check=True)

    return cached("debian", (isa.name, sorted(packages)), fetch)


def busybox(isa):
    return debian_root(isa, "busybox-static") / "usr/bin/busybox"
