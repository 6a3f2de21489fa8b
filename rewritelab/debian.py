"""Makes a sysroot from Debian's packages. The script debian-root beside this file fetches them."""

import os
import re
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path

from rewritelab.isa import ISAS, Isa
from rewritelab.isa.errors import BadInput, LabError
from rewritelab.isa.sysroots import HOST_ROOT

_SCRIPT = Path(__file__).with_name("debian-root")
_NAME = re.compile(r"[a-z0-9][a-z0-9+.-]*[a-z0-9+]")
_UNKNOWN = re.compile(r"Unable to locate package (\S+)|Package '(\S+)' has no installation")


def make_sysroot(isa: Isa, folder: Path, packages: Sequence[str], suite: str | None = None) -> None:
    """Adds to `folder` only once all is unpacked, and never replaces what is there."""
    for name in [*packages, *filter(None, [suite])]:
        if not _NAME.fullmatch(name):
            raise BadInput(f"{name!r} is not the name of a Debian package or release")
    _check_folder(folder, isa)
    try:
        near = folder if folder.exists() else folder.parent
        with tempfile.TemporaryDirectory(prefix=".rewritelab-", dir=near) as scratch:
            unpacked = Path(scratch, "root").absolute()
            _fetch(isa, unpacked, packages, suite)
            _make_links_relative(unpacked)
            _merge(unpacked, folder.resolve())
    except OSError as error:
        raise BadInput(f"{folder}: cannot be written: {error.strerror}") from None


def _check_folder(folder: Path, isa: Isa) -> None:
    if os.path.lexists(folder) and not folder.is_dir():
        raise BadInput(f"{folder}: is not a folder; name a new one")
    if not folder.parent.is_dir():
        raise BadInput(f"{folder}: the folder {folder.parent} does not exist; create it first")
    if folder.resolve() == HOST_ROOT:
        raise BadInput(f"{folder}: is this machine's own root; name a new folder")
    for other in ISAS:
        if other != isa and (folder / "usr/lib" / other.triple).is_dir():
            raise BadInput(f"{folder}: is a sysroot for {other}; name another folder for {isa}")


def _fetch(isa: Isa, root: Path, packages: Sequence[str], suite: str | None) -> None:
    environment = dict(os.environ) | ({"DEBIAN_SUITE": suite} if suite else {})
    command = ["/bin/sh", str(_SCRIPT), isa.name, str(root), *packages]
    with subprocess.Popen(
        command, env=environment, stdin=subprocess.DEVNULL, stderr=subprocess.PIPE
    ) as script:
        said = script.communicate()[1].decode(errors="replace")
    if script.returncode == 0:
        return
    if unknown := _UNKNOWN.search(said):
        raise BadInput(
            f"Debian has no package {unknown[1] or unknown[2]} for {isa}; check the name"
        )
    cause = said.strip().partition("\n")[0].removeprefix("debian-root: ")
    raise LabError(f"cannot fetch the packages: {cause}")


def _make_links_relative(root: Path) -> None:
    """The host's kernel, and so qemu-user, would follow an absolute link out of the sysroot."""
    for parent, folders, files in os.walk(root):
        for link in (Path(parent, name) for name in folders + files):
            if link.is_symlink() and (target := link.readlink()).is_absolute():
                link.unlink()
                link.symlink_to(os.path.relpath(f"{root}{os.path.normpath(target)}", parent))


def _merge(source: Path, target: Path) -> None:
    if not os.path.lexists(target):
        source.rename(target)
    elif all(path.is_dir() and not path.is_symlink() for path in (source, target)):
        for entry in source.iterdir():
            _merge(entry, target / entry.name)
