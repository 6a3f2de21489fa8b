"""Where the lab keeps what it has built, and the digest that tells one lab from another."""

import hashlib
import os
import tempfile
from functools import cache
from pathlib import Path

from rewritelab.isa.errors import BadInput

_PACKAGE = Path(__file__).parents[1]
_SOURCES = (".py", ".c", ".h", ".S", ".inc", ".ld", ".toml")


def cache_folder(name: str) -> Path:
    home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    chosen = os.environ.get("REWRITELAB_CACHE")
    folder = Path(chosen or Path(home, "rewritelab"), name).absolute()
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        if chosen:
            raise BadInput(f"{chosen}: cannot be REWRITELAB_CACHE: {error.strerror}") from None
    return folder if os.access(folder, os.W_OK) else Path(_temporary_cache().name)


@cache
def _temporary_cache() -> tempfile.TemporaryDirectory[str]:
    """Lasts until this process ends. Containers often have no home that can be written."""
    return tempfile.TemporaryDirectory(prefix="rewritelab-")


@cache
def sources_digest(*layers: str) -> str:
    """Of those folders' files. A version number alone would miss a checkout's edits."""
    digest = hashlib.sha256()
    for layer in layers:
        for path in sorted((_PACKAGE / layer).rglob("*")):
            if path.suffix in _SOURCES:
                digest.update(hashlib.sha256(path.name.encode() + path.read_bytes()).digest())
    return digest.hexdigest()
