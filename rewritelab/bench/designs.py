"""The designs of Dang's thesis, and what it reports of their cost in §2.8.1."""

from dataclasses import dataclass

from rewritelab.papers import dang
from rewritelab.rewriters import Spec, parse_defense

SOURCE = "Dang, Towards Improved Mitigations for Two Attacks on Memory Safety, §2.8.1"

_PARALLEL, _CHECKING, _ZEROING, _TRADITIONAL, _CANARY = 3.51, 0.8, 0.16, 9.69, 2.54
_PLAIN_PARALLEL = "shadow-stack:offset=fixed,on-return=overwrite"
_MEASURED = {
    "canary",
    "shadow-stack:offset=fixed",
    _PLAIN_PARALLEL,
    f"{_PLAIN_PARALLEL},zeroing=on",
    "shadow-stack:kind=traditional",
}

DESIGNS = (*dang.PAPER.defenses, "shadow-stack:zeroing=on", f"{_PLAIN_PARALLEL},zeroing=on")


@dataclass(frozen=True)
class Reported:
    percent: float
    exact: bool
    """Whether the thesis measured this very form, and not only one like it."""


def reported(defense: Spec) -> Reported | None:
    exact = defense.canonical in _MEASURED
    match defense.layers:
        case [layer] if layer.defense.name == "canary":
            return Reported(_CANARY, exact)
        case [layer] if layer.defense.name == "shadow-stack":
            if layer.options["kind"] == "traditional":
                return Reported(_TRADITIONAL, exact)
            extra = _CHECKING * (layer.options["on-return"] == "check")
            extra += _ZEROING * (layer.options["zeroing"] == "on")
            return Reported(round(_PARALLEL + extra, 2), exact)
    return None


def parse_designs(texts: tuple[str, ...]) -> list[Spec]:
    """No names means the thesis's designs. A repeated one counts once."""
    return [parse_defense(text) for text in dict.fromkeys(texts or DESIGNS)]
