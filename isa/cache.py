"""Where the lab keeps what it has built, and the digest that tells one lab from another."""

import hashlib
import os
import tempfile
from collections.abc import Iterable
from functools import cache
from pathlib import Path

from rewritelab.isa.errors import BadInput

_PACKAGE = Path(__file__).parents[1]
_GUEST_SOURCES = (".c", ".h", ".S", ".inc", ".ld")
_SOURCES = (*_GUEST_SOURCES, ".py", ".toml")
_GUEST_LAYERS = ("isa", "emu", "rewriters", "attacks", "bench")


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


def sources_digest(*layers: str) -> str:
    """Of those folders' files. A version number alone would miss a checkout's edits."""
    return _digest(layers, _SOURCES)


def guest_sources_digest(paths: Iterable[Path]) -> str | None:
    """Of all that these files can include, if they are all the lab's own."""
    homes = [(_PACKAGE / layer).resolve() for layer in _GUEST_LAYERS]
    is_own = all(any(map(path.resolve().is_relative_to, homes)) for path in paths)
    return _digest(_GUEST_LAYERS, _GUEST_SOURCES) if is_own else None


@cache
def _digest(layers: tuple[str, ...], suffixes: tuple[str, ...]) -> str:
    digest = hashlib.sha256()
    for layer in layers:
        for folder, inner, names in os.walk(_PACKAGE / layer):
            inner[:] = sorted(name for name in inner if name != "__pycache__")
            for name in sorted(name for name in names if name.endswith(suffixes)):
                with open(os.path.join(folder, name), "rb", buffering=0) as file:
                    digest.update(hashlib.sha256(name.encode() + file.read()).digest())
    return digest.hexdigest()
