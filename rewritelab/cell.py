"""One cell of the matrix, and its result."""

import shlex
from collections.abc import Hashable
from dataclasses import asdict, dataclass, field

from rewritelab.attacks import ATTACKS, Attack
from rewritelab.attacks.expectations import Expectation
from rewritelab.cell_setup import EXTERNAL, Setup
from rewritelab.isa import Isa
from rewritelab.oracles.attack import Outcome, default_trials
from rewritelab.results.document import Key
from rewritelab.rewriters import Spec

EXTERNAL_SPEC = Spec(EXTERNAL, ())
"""None of the lab's defenses: the cell's `setup` names the tools."""


@dataclass(frozen=True)
class Cell:
    isa: Isa
    attack: Attack
    defense: Spec
    engine: str
    seed: int
    trials: int
    setup: Setup = field(default_factory=Setup)

    @property
    def is_external(self) -> bool:
        return self.defense == EXTERNAL_SPEC

    @property
    def is_required(self) -> bool:
        return self.attack.name in self.setup.require_blocked

    @property
    def replay(self) -> str:
        words = ["rewritelab", "attack", self.attack.name, "--isa", self.isa.name]
        words += [] if self.is_external else ["--defense", str(self.defense)]
        words += [*self.setup.words, "--engine", self.engine, "--seed", str(self.seed)]
        if self.trials != usual_trials(self.attack, self.defense):
            words += ["--trials", str(self.trials)]
        return shlex.join(words)

    @property
    def row(self) -> Hashable:
        """Cells with the same row can share the attack's run on the undefended victim."""
        setup = self.setup
        build = setup if setup.cc_control else (setup.victim_link, setup.sysroot)
        return self.attack.name, self.isa.name, self.engine, self.seed, build

    @property
    def column(self) -> Hashable | None:
        """Cells with the same have the same defended victim, and can share its benign dialogue.

        None where another package's code or a user's tool has a part, which is not relied on to
        leave its process as it was or to do the same twice.
        """
        if self.is_external or self.defense.is_outside or self.attack not in ATTACKS.values():
            return None
        build = (self.attack.victim.name, self.isa.name, self.setup.victim_link, self.setup.sysroot)
        return build, self.defense.canonical, self.engine

    @property
    def key(self) -> Key:
        return self.isa.name, self.engine, self.attack.name, str(self.defense)


@dataclass(frozen=True)
class CellResult:
    cell: Cell
    outcome: Outcome
    expectation: Expectation | None

    @property
    def unexpected(self) -> bool:
        """The cell was tested and contradicts the prediction, or is required and was not tested."""
        if self.outcome.verdict == "untestable":
            return self.cell.is_required
        return (
            self.expectation is not None
            and self.outcome.verdict in ("succeeded", "blocked")
            and self.outcome.verdict != self.expectation.verdict
        )

    def as_json(self) -> dict[str, object]:
        return {
            "isa": self.cell.isa.name,
            "engine": self.cell.engine,
            "attack": self.cell.attack.name,
            "defense": str(self.cell.defense),
            "verdict": self.outcome.verdict,
            "expected": self.expectation.verdict if self.expectation else None,
            "cause": asdict(self.outcome.cause),
            "trials": self.outcome.trials,
            "successes": self.outcome.successes,
            "replay": self.cell.replay,
            "controls": asdict(self.outcome.controls),
            "steps": [asdict(step) for step in self.outcome.steps],
            "failed_step": self.outcome.failed_step,
            "probes": self.outcome.probes,
            "family": self.cell.attack.family,
            "expectation": self.expectation and asdict(self.expectation),
            "victim_link": self.cell.setup.victim_link,
            "rewriter": self.cell.setup.rewriter,
            "cc": self.cell.setup.cc,
            "output": asdict(self.outcome.output),
            "pictures": asdict(self.outcome.pictures),
        }


def usual_trials(attack: Attack, defense: Spec) -> int:
    """An outside tool may randomize, for all we know."""
    return default_trials(attack, randomizes=defense.randomizes or defense == EXTERNAL_SPEC)
