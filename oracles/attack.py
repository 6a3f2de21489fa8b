"""Judges one attack against one defense.

`blocked` is the verdict that must be earned: it needs both controls to pass, and an attack that
reached the target. Whatever else goes wrong is an `error`.
"""

import tempfile
from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal, NoReturn, TypeAlias, cast

from rewritelab.attacks.model import (
    Attack,
    AttackBroken,
    Attacker,
    AttackStopped,
    Channel,
    OutOfProbes,
    Probes,
    Step,
)
from rewritelab.emu.capabilities import CAPABILITIES, capabilities
from rewritelab.emu.engine import Engine
from rewritelab.emu.guest import Limits, Observation
from rewritelab.isa.description import Isa
from rewritelab.isa.elf import ElfFile, read_elf
from rewritelab.isa.errors import LabError
from rewritelab.isa.files import read_file, write_file
from rewritelab.oracles.attack_endings import FAULTS, check_message, describe, worker_deaths
from rewritelab.oracles.attack_stage import Stage, VictimRun, derive_seed

Verdict: TypeAlias = Literal["succeeded", "blocked", "untestable", "error"]
Rewriter: TypeAlias = Callable[[Path, Path], object]
"""Writes a defended form of the first path to the second."""

LIMITS = Limits(seconds=30, output=16 << 20)
"""For each run of a victim, before what an attack's budget adds."""

_PROBE_SECONDS = 0.03  # a fork under qemu-user, on a busy machine
_PROBE_OUTPUT = 512

# One for each file, since a guest can read its own. Equally long, since paths reach the stack.
_FOLDERS = ("victim", "target", "copied")


@dataclass(frozen=True)
class Cause:
    kind: Literal["goal", "check", "fault", "neutralized", "budget", "capability", "control"]
    detail: str


@dataclass(frozen=True)
class Controls:
    """Whether each passed; None if it was not run."""

    undefended_attack: bool | None = None
    benign_dialogue: bool | None = None


@dataclass(frozen=True)
class Outcome:
    verdict: Verdict
    cause: Cause
    trials: int = 0
    successes: int = 0
    controls: Controls = Controls()
    steps: tuple[Step, ...] = ()
    """Those of the trial that `cause` describes."""
    failed_step: str | None = None
    """The name of the step at which a blocked attack failed."""
    probes: int = 0
    """How many it spent in that trial."""


class _Withheld:
    """Stands in for the copy that a blind attack does not get."""

    def __init__(self, isa: Isa) -> None:
        self.isa = isa

    def __getattr__(self, name: str) -> NoReturn:
        raise AttackBroken("it is blind, and has no copy of the program to read")


def error(detail: str) -> Outcome:
    return Outcome("error", Cause("control", detail))


def default_trials(attack: Attack, *, randomizes: bool) -> int:
    """Without chance in the defense, a second trial would only repeat the first."""
    return attack.trials if randomizes else 1


def limits_for(attack: Attack, limits: Limits = LIMITS) -> Limits:
    """With room for the whole budget, so that it is the probes that run out and not the time."""
    seconds = limits.seconds and limits.seconds + attack.budget * _PROBE_SECONDS
    return replace(limits, seconds=seconds, output=limits.output + attack.budget * _PROBE_OUTPUT)


def judge_attack(
    attack: Attack,
    victim: Path,
    rewriter: Rewriter,
    engine: Engine,
    *,
    seed: int = 1,
    trials: int = 1,
    limits: Limits = LIMITS,
    needs: Collection[str] = (),
    control: Outcome | None = None,
    copier: Rewriter | None = None,
) -> Outcome:
    """`victim` is the attack's victim, built and undefended.

    `needs` names the capabilities that the defense relies on, as in `CAPABILITIES`. `control`
    spares a run: it is what `run_control` gave for the same attack, victim, engine and seed.
    `copier` writes the attacker's own copy in place of `rewriter`: on a machine of its own, an
    attacker need not run the followers that would stop it from looking around.
    """
    isa = read_elf(victim).isa
    try:
        if obstacle := engine.obstacle(isa) or _lack(engine, isa, needs):
            return Outcome("untestable", Cause("capability", obstacle))
    except LabError as failure:
        return error(f"the engine could not be probed: {failure}")
    with (
        tempfile.TemporaryDirectory(prefix="rewritelab-") as folder,
        Stage(engine, limits_for(attack, limits), attack.victim.files) as stage,
    ):
        plain, target, copy = (Path(folder, name, attack.victim.name) for name in _FOLDERS)
        for path in (plain, target, copy):
            path.parent.mkdir()
        write_file(plain, read_file(victim), executable=True)

        control = control or _control(attack, stage, plain, seed)
        if control.verdict != "succeeded":
            outcome = error(f"the attack fails on the undefended victim: {control.cause.detail}")
            return replace(outcome, controls=Controls(False), steps=control.steps)

        seeds = [derive_seed(seed, n) for n in range(trials)]
        try:
            rewriter(plain, target)
            if not attack.blind:
                (copier or rewriter)(plain, copy)
            # With each trial's own seed, since a defense may break under some layouts only.
            problems = (_benign_problem(attack, stage, target, each) for each in seeds)
            problem = next(filter(None, problems), None)
        except LabError as failure:
            problem = str(failure).replace(f"{folder}/", "")
        if problem:
            outcome = error(f"the defended victim does not work: {problem}")
            return replace(outcome, controls=Controls(True, False))

        runs = [_trial(attack, stage, target, copy, each) for each in seeds]
    decisive = min(runs, key=_weight)
    successes = sum(run.verdict == "succeeded" for run in runs)
    return replace(decisive, trials=trials, successes=successes, controls=Controls(True, True))


def run_control(attack: Attack, victim: Path, engine: Engine, *, seed: int = 1) -> Outcome:
    """The attack on the undefended victim, which is the same for a whole row of the matrix."""
    with (
        tempfile.TemporaryDirectory(prefix="rewritelab-") as folder,
        Stage(engine, limits_for(attack), attack.victim.files) as stage,
    ):
        plain = Path(folder, _FOLDERS[0], attack.victim.name)
        plain.parent.mkdir()
        write_file(plain, read_file(victim), executable=True)
        return _control(attack, stage, plain, seed)


def _lack(engine: Engine, isa: Isa, needs: Collection[str]) -> str | None:
    for name in sorted(needs):
        if name not in capabilities(engine, isa):
            return (
                f"the defense needs the capability {name} ({CAPABILITIES[name]}), "
                f"which {engine.name} lacks here"
            )
    return None


def _benign_problem(attack: Attack, stage: Stage, program: Path, seed: int) -> str | None:
    with stage.run(program, seed) as run:
        answered = False
        with suppress(EOFError):
            answered = attack.victim.benign_dialogue(run.channel)
        ending = run.finish()
    if ending.status != 0:
        return f"in a benign dialogue, {check_message(ending) or describe(ending)}"
    if deaths := worker_deaths(ending):
        return (
            f"in a benign dialogue, {check_message(deaths[0]) or describe(deaths[0], 'a worker')}"
        )
    if run.reached:
        return "it reaches an attack's goal in a benign dialogue"
    return None if answered else "it gives wrong answers in a benign dialogue"


def _weight(run: Outcome) -> int:
    """Among several runs, the least decides."""
    return ("succeeded", "error", "blocked").index(run.verdict)


def _control(attack: Attack, stage: Stage, plain: Path, seed: int) -> Outcome:
    """Every case must work, or a broken one would pass for one that a defense has stopped."""
    runs = _cases(attack, stage, plain, plain, derive_seed(seed, "control"))
    return _joined({case: run for case, run in runs.items() if run.verdict != "succeeded"} or runs)


def _trial(attack: Attack, stage: Stage, target: Path, copy: Path, seed: int) -> Outcome:
    return _joined(_cases(attack, stage, target, copy, seed))


def _cases(attack: Attack, stage: Stage, target: Path, copy: Path, seed: int) -> dict[str, Outcome]:
    cases = attack.cases or ("",)
    return {case: _attempt(attack, case, stage, target, copy, seed) for case in cases}


def _joined(runs: dict[str, Outcome]) -> Outcome:
    """Tells of all the cases. Where all were blocked, the failed step is the last, as always.

    A case that went unnoticed gives the cause, or the cell would claim that each one is detected.
    """
    decisive = min(
        reversed(runs.values()), key=lambda run: (_weight(run), run.cause.kind != "neutralized")
    )
    told = sorted(runs.values(), key=lambda run: run is decisive and run.verdict == "blocked")
    alike: dict[str, list[str]] = {}
    for case, run in runs.items():
        alike.setdefault(run.cause.detail, []).extend([f"case {case}"] if case else [])
    details = (f"{text} ({', '.join(cases)})" if cases else text for text, cases in alike.items())
    return replace(
        decisive,
        cause=replace(decisive.cause, detail="; ".join(details)),
        steps=tuple(step for run in told for step in run.steps),
        probes=sum(run.probes for run in runs.values()),
    )


def _attempt(
    attack: Attack, case: str, stage: Stage, target: Path, copy: Path, seed: int
) -> Outcome:
    targets: list[VictimRun] = []
    copies = 0

    @contextmanager
    def run_copy() -> Iterator[Channel]:
        nonlocal copies
        if attack.blind:
            raise AttackBroken("it is blind, and has no copy of the program to run")
        copies += 1
        # A seed of its own, or the copy would give away the target's layout.
        with stage.run(copy, derive_seed(seed, "copy", copies)) as run:
            try:
                yield run.channel
            except EOFError:
                raise AttackBroken(f"in its own copy, {describe(run.finish())}") from None

    def connect() -> Channel:
        if targets:
            raise AttackBroken("a trial has one target")
        targets.append(cleanup.enter_context(stage.run(target, seed)))
        return targets[0].channel

    steps: list[Step] = []
    probes = Probes(attack.budget)
    stopped = None
    with ExitStack() as cleanup:
        try:
            elf = cast(ElfFile, _Withheld(read_elf(target).isa)) if attack.blind else read_elf(copy)
            try:
                attack.run(Attacker(elf, run_copy, connect, stage.relay, steps, probes, case))
            except (EOFError, AttackStopped) as failure:
                stopped = failure
            if not targets:
                raise AttackBroken("it never connected to the target")
            ending = targets[0].finish()
            if attack.goal in targets[0].reached:
                outcome = Outcome("succeeded", Cause("goal", attack.goal.value))
            elif targets[0].spoken_to:
                outcome = _failure(ending, probes, stopped)
            else:
                raise AttackBroken(f"before it sent anything, {describe(ending)}")
        except AttackBroken as failure:
            outcome = error(f"the attack could not be carried out: {failure}")
        except LabError as failure:
            outcome = error(f"the victim could not be run: {failure}")
    failed_step = steps[-1].name if steps and outcome.verdict == "blocked" else None
    return replace(outcome, steps=tuple(steps), failed_step=failed_step, probes=probes.spent)


def _failure(ending: Observation, probes: Probes, stopped: Exception | None) -> Outcome:
    """Why an attack that reached the target missed its goal."""
    if message := check_message(ending):
        return Outcome("blocked", Cause("check", message))
    if ending.status is None and ending.signal not in FAULTS:
        # A hang, or a kill from outside, shows nothing about the defense.
        return error(f"under attack, {describe(ending)}")
    if ending.status != 0:
        return Outcome("blocked", Cause("fault", describe(ending)))

    deaths = worker_deaths(ending)
    checks = [message for death in deaths if (message := check_message(death))]
    # A wild probe can run into the code of a check, so a few of them do not make it the cause.
    if 2 * len(checks) > len(deaths):
        detail = f"{checks[-1]} (in {len(checks):,} of the {len(deaths):,} workers that died)"
        return Outcome("blocked", Cause("check", detail))
    if isinstance(stopped, OutOfProbes):
        detail = f"it spent {probes.spent:,} probes, of a budget of {probes.budget:,}"
        return Outcome("blocked", Cause("budget", detail))
    if crashes := [death for death in deaths if death.signal in FAULTS]:
        return Outcome("blocked", Cause("fault", describe(crashes[-1], "a worker")))
    if deaths:
        return error(f"under attack, {describe(deaths[-1], 'a worker')}")
    return Outcome("blocked", Cause("neutralized", "the victim ran on, and ended normally"))
