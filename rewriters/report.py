"""What a rewrite did. Each rewritten file carries its own `Manifest`."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from rewritelab.rewriters.call_policy.policy import Policy


class Function(NamedTuple):
    """Addresses are as the files give them, before any load bias."""

    address: int
    size: int
    moved_address: int
    moved_size: int
    """Zero if the body stayed where it was."""
    reason: str | None
    """Why the function was left unprotected; None if it is protected."""


@dataclass(frozen=True)
class Manifest:
    """Code outside every function's two ranges is the defense's own, or was never recognized."""

    defense: str
    functions: tuple[Function, ...]
    entropy_bits: float | None = None
    """Of one layout; None for a defense that does not randomize."""
    readable_share: float | None = None
    """Of the original code, on pages that cannot be execute-only; None if none is made so."""


@dataclass(frozen=True)
class RewrittenModule:
    source: Path
    output: Path
    manifest: Manifest
    policy: "Policy | None" = field(default=None, compare=False)
    """The program's, under syscall-allowlist and bastion."""


@dataclass(frozen=True)
class UnprotectedModule:
    path: Path
    reason: str


@dataclass(frozen=True)
class Report:
    modules: tuple[RewrittenModule, ...]
    """The program first. For the defense `none`, a copy with no functions."""
    unprotected: tuple[UnprotectedModule, ...] = ()
    """What the program loads at start that was left as it is."""
