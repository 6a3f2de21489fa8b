"""The defenses that are measured by default, and what their papers report of their cost."""

from dataclasses import dataclass

from rewritelab.papers import dang
from rewritelab.rewriters import Spec, parse_defense

_DANG = "Dang, Towards Improved Mitigations for Two Attacks on Memory Safety"
_JELESNIANSKI = (
    "Jelesnianski, Practical Exploit Mitigation Against Code Re-Use Attacks and System Call Abuse"
)
SOURCE = f"{_DANG}, §2.8.1"
_OTHER_PAPERS = {
    "mardu": (5.5, f"{_JELESNIANSKI}, chapter 3", "SPEC CPU2006"),
    "bastion": (0.17, f"{_JELESNIANSKI}, chapter 4", "nginx"),
    "oscar": (40, f"{_DANG}, chapter 3", "SPEC CPU2006"),
    "oscar:share=6": (24.7, f"{_DANG}, chapter 4", "SPEC CPU2006"),
}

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
"""Those of Dang's thesis."""
_OTHERS = (
    *("relocate", "aslr", "fine-aslr", "xom", "rerandomize", "mardu"),
    *("syscall-hook", "syscall-allowlist", "bastion"),
)
_ON_THE_HEAP = ("oscar", "oscar:share=6")


@dataclass(frozen=True)
class Reported:
    percent: float
    exact: bool
    """Whether the thesis measured this very form, and not only one like it."""
    source: str = SOURCE
    work: str = "SPEC CPU2006 on 32-bit x86"

    @property
    def ratio(self) -> float:
        return round(1 + self.percent / 100, 4)


def reported(defense: Spec) -> Reported | None:
    if defense.canonical in _OTHER_PAPERS:
        percent, source, work = _OTHER_PAPERS[defense.canonical]
        # Jelesnianski's defenses are compiled in, and have the kernel's help.
        return Reported(percent, source.startswith(_DANG), source, work)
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


def every_defense() -> list[Spec]:
    return parse_designs((*DESIGNS, *_OTHERS, *_ON_THE_HEAP))


def parse_designs(texts: tuple[str, ...]) -> list[Spec]:
    """No names means the thesis's designs. A repeated one counts once."""
    return [parse_defense(text) for text in dict.fromkeys(texts or DESIGNS)]
