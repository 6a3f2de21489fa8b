"""Runs a student's function as an attack, before the same judge as a cell of the matrix."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from rewritelab.attacks.model import Attack, AttackBroken, Attacker, AttackStopped
from rewritelab.attacks.victims.doorman import Doorman, visit
from rewritelab.cell_judge import defender
from rewritelab.course.assignment import FLAGS, Assignment
from rewritelab.course.kit import Target
from rewritelab.course.student import Run, Services, run_function
from rewritelab.emu.engine import Engine, find_engine
from rewritelab.isa.elf import read_elf
from rewritelab.oracles.attack import LIMITS, Cause, Outcome, judge_attack
from rewritelab.rewriters import parse_defense
from rewritelab.rewriters.driver import explain

_PRESUMED = Outcome("succeeded", Cause("goal", "the lab's earlier step is the control"))
_LONGEST_PASSWORD = 16_000
_PROBE_SECONDS = 0.02
_STUCK = "the victim waits for input, and your code for output that never comes"


@dataclass(frozen=True)
class Attempt:
    attack: Attack
    outcome: Outcome
    run: Run


class _Answers(dict[str, object]):
    def __missing__(self, key: str) -> object:
        raise LookupError(f"answers.toml has no answer for {key} yet")


@dataclass(frozen=True)
class Bench:
    """What all of one student's attempts have in common."""

    assignment: Assignment
    folder: Path
    answers: Mapping[str, object]
    seconds: float | None
    """For one run of the student's code, before what a budget of probes adds."""
    engine: Engine | None = None

    def attempt(self, function: str, defense: str, seed: int) -> Attempt:
        """An exception counts as giving up: a defense can make sound code meet strange bytes."""
        assignment, spec, run = self.assignment, parse_defense(defense), Run()
        lab, victim = assignment.lab, assignment.victim
        perform = partial(self._perform, function, partial(_moved, assignment, defense), run)
        attack = Attack(function, "course", lab.title, victim, lab.goal, perform, budget=lab.budget)
        outcome = judge_attack(
            attack,
            assignment.program,
            defender(spec, victim, assignment.isa, FLAGS),
            self.engine or find_engine("unicorn"),
            seed=seed,
            limits=replace(LIMITS, seconds=self.seconds),
            needs=spec.needs_on(assignment.isa),
            control=_PRESUMED,
        )
        if "under attack" in outcome.cause.detail and "time limit" in outcome.cause.detail:
            run.problem = run.problem or _STUCK
        return Attempt(attack, outcome, run)

    def _perform(
        self, function: str, moved: Callable[[int], int], run: Run, attacker: Attacker
    ) -> None:
        channel = attacker.connect()

        def probe(password: bytes) -> bytes:
            if not attacker.probes.budget or len(password) > _LONGEST_PASSWORD:
                run.problem = f"probe is for lab 5, and takes at most {_LONGEST_PASSWORD:,} bytes"
                raise AttackBroken(run.problem)
            attacker.probes.spend()
            return Doorman(channel).ask([visit(bytes(password))])[0].text

        def target(services: Services) -> Target:
            return Target(**services, answers=_Answers(self.answers), elf=attacker.copy)  # type: ignore[arg-type]

        services = {**vars(channel), "probe": probe, "moved": moved}
        seconds = self.seconds and self.seconds + attacker.probes.budget * _PROBE_SECONDS
        try:
            path = (self.folder / "solution.py").absolute()
            run_function(path, function, target, services, seconds, run)
        finally:
            if attacker.probes.budget:
                Doorman(channel).quit()
        if run.problem:
            raise (AttackStopped if run.raised else AttackBroken)(run.problem)


def _moved(assignment: Assignment, defense: str, address: int) -> int:
    wanted = range(address % 2**63, address % 2**63 + 1)
    _, found = explain(read_elf(assignment.program), parse_defense(defense), wanted)
    return next((each.begin for each in found if each.original == address), address)
