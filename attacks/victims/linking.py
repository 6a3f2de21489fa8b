"""The ways to link a victim: with no C library, with musl inside, or against a sysroot's glibc."""

from functools import cache
from pathlib import Path

from rewritelab.attacks.model import Victim
from rewritelab.isa import Isa
from rewritelab.isa.compiler import cached_dynamic_program, cached_program
from rewritelab.isa.sysroots import find_glibc, find_sysroot

FREESTANDING, STATIC, DYNAMIC = LINKS = ("freestanding", "static", "dynamic")

HOSTED_FLAGS = ("-fno-builtin",)
"""A compiler that knows malloc and free may take the heap's bugs for dead code."""


def sources_of(victim: Victim, link: str) -> tuple[Path, ...]:
    own_calls = Path(__file__).with_name("system_calls.c")
    return victim.sources if link == FREESTANDING else (*victim.sources, own_calls)


def link_obstacle(isa: Isa, link: str, sysroot: Path | None) -> str | None:
    """Why this machine cannot build or run such a victim, with the remedy; else None."""
    if link != DYNAMIC or _has_glibc(isa, find_sysroot(isa, sysroot)):
        return None
    where = f"{sysroot} has none" if sysroot else "none was found"
    return (
        f"a dynamic victim needs glibc for {isa}, and {where}; install "
        f"libc6-{isa.debian_architecture}-cross, or run `rewritelab sysroot --isa {isa} DIR libc6` "
        "and add --sysroot DIR"
    )


@cache
def _has_glibc(isa: Isa, sysroot: Path | None) -> bool:
    return find_glibc(isa, sysroot) is not None


def cached_victim(victim: Victim, isa: Isa, link: str, sysroot: Path | None = None) -> Path:
    """A PIE with symbols, in the cache. Treat the file as read-only."""
    sources = sources_of(victim, link)
    if link == FREESTANDING:
        return cached_program(sources, isa)
    if link == STATIC:
        return cached_program(sources, isa, libc=True, flags=HOSTED_FLAGS)
    glibc = find_glibc(isa, sysroot)
    assert glibc, "link_obstacle comes first"
    return cached_dynamic_program(sources, isa, glibc)
