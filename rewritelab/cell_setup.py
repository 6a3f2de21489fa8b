"""How a run's victims are built, and which of the user's own tools defend them."""

from dataclasses import dataclass, replace
from pathlib import Path

from rewritelab.attacks.victims.linking import FREESTANDING, LINKS
from rewritelab.isa.errors import BadInput, unknown_name

EXTERNAL = "external"
"""The name of the column in which the user's tools stand."""
REQUIRED = "--require-blocked"
"""The source of an expectation that an `untestable` cell fails too."""
TOOL_SECONDS = 120.0


@dataclass(frozen=True)
class Setup:
    """Plain data, since it travels to a cluster's workers. Each field is one option of `matrix`."""

    rewriter: str | None = None
    cc: str | None = None
    """With `rewriter` too, the compiler's output goes into the rewriter."""
    victim_link: str = FREESTANDING
    sysroot: Path | None = None
    rewritten_env: tuple[tuple[str, str], ...] = ()
    """Names and values, for the victims of the column `external` alone."""
    require_blocked: tuple[str, ...] = ()
    """Attacks that the column `external` must block; without that column, every one must."""
    tool_timeout: float = TOOL_SECONDS
    """Seconds for each run of `rewriter` or `cc`."""
    cc_control: str | None = None
    """Builds the undefended victim beside `cc`, in place of the lab's own compiler."""

    def __post_init__(self) -> None:
        if self.victim_link not in LINKS:
            raise unknown_name("victim link", self.victim_link, LINKS)
        if self.rewritten_env and not self.has_tool:
            raise BadInput("--rewritten-env is for an outside tool; add --rewriter or --cc")
        if self.cc_control is not None and self.cc is None:
            raise BadInput("--cc-control builds the control for --cc; add --cc")
        if not 0 < self.tool_timeout < float("inf"):
            raise BadInput(f"--tool-timeout {self.tool_timeout} is not a number of seconds above 0")

    @property
    def has_tool(self) -> bool:
        return self.rewriter is not None or self.cc is not None

    @property
    def commands(self) -> dict[str, str]:
        """Those that were given, by their option."""
        given = {"--cc": self.cc, "--cc-control": self.cc_control, "--rewriter": self.rewriter}
        return {flag: command for flag, command in given.items() if command is not None}

    def for_cell(self, attack: str, column: str) -> "Setup":
        """Only what bears on that cell."""
        required = (attack,) if attack in self.require_blocked else ()
        if self.has_tool and column != EXTERNAL:
            return Setup(victim_link=self.victim_link, sysroot=self.sysroot)
        return replace(self, require_blocked=required)

    @property
    def words(self) -> list[str]:
        """As options of `matrix` or `attack`."""
        usual = Setup()
        options = [
            *self.commands.items(),
            *(("--rewritten-env", f"{name}={value}") for name, value in self.rewritten_env),
            ("--tool-timeout", self.tool_timeout != usual.tool_timeout and self.tool_timeout),
            ("--victim-link", self.victim_link != usual.victim_link and self.victim_link),
            ("--sysroot", self.sysroot),
            *(("--require-blocked", attack) for attack in self.require_blocked),
        ]
        return [word for flag, value in options if value for word in (flag, str(value))]
