"""Judges one attack against one defense.

`blocked` is the verdict that must be earned: it needs both controls to pass, and an attack that
reached the target. Whatever else goes wrong is an `error`.
"""

import os
import tempfile
from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field, replace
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
from rewritelab.oracles.attack_stage import Placed, Stage, VictimRun, derive_seed
from rewritelab.oracles.attack_symbols import with_symbols_of
from rewritelab.oracles.pictures import Pictures, pictures_of

Verdict: TypeAlias = Literal["succeeded", "blocked", "untestable", "error"]
Rewriter: TypeAlias = Callable[[Path, Path], object]
"""Writes a defended form of the first path to the second, or returns one that is `Placed`."""

LIMITS = Limits(seconds=30, output=16 << 20)
"""For each run of a victim, before what an attack's budget adds."""

_PROBE_SECONDS = 0.03  # a fork under qemu-user, on a busy machine
_PROBE_OUTPUT = 512
_KEPT_OUTPUT = 2048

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
class Output:
    """The end of what a victim wrote, with backslash escapes for all but plain text."""

    stdout: str = ""
    stderr: str = ""

    @classmethod
    def of(cls, ending: Observation, program: Path) -> "Output":
        # The loader names files by their paths, which differ from run to run.
        place = os.fsencode(f"{program.parent.parent}/")
        return cls(*(_tail(data.replace(place, b"")) for data in (ending.stdout, ending.stderr)))


def _tail(data: bytes) -> str:
    lines = data[-_KEPT_OUTPUT:].decode("latin-1").split("\n")
    return "\n".join(line.encode("unicode_escape").decode() for line in lines)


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
    output: Output = Output()
    """Of the target in that trial, or of the benign dialogue that failed."""
    pictures: Pictures = field(default_factory=Pictures)
    """Of the target in that trial, on an engine that can take them."""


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
    sysroot: Path | None = None,
    working: set[int] | None = None,
) -> Outcome:
    """`victim` is the attack's victim, built and undefended.

    `needs` names the capabilities that the defense relies on, as in `CAPABILITIES`. `control`
    spares a run: it is what `run_control` gave for the same attack, victim, engine and seed.
    `copier` writes the attacker's own copy in place of `rewriter`: on a machine of its own, an
    attacker need not run the followers that would stop it from looking around. `working`
    holds the trials' seeds with which this defended victim has passed its benign dialogue on this
    engine, and gets those with which it passes now.
    """
    isa = read_elf(victim).isa
    try:
        if obstacle := engine.obstacle(isa) or _lack(engine, isa, needs):
            return Outcome("untestable", Cause("capability", obstacle))
    except LabError as failure:
        return error(f"the engine could not be probed: {failure}")
    with (
        tempfile.TemporaryDirectory(prefix="rewritelab-") as folder,
        Stage(engine, limits_for(attack, limits), attack.victim.files, sysroot) as stage,
    ):
        plain, target, copy = (Path(folder, name, attack.victim.name) for name in _FOLDERS)
        for path in (plain, target, copy):
            path.parent.mkdir()
        write_file(plain, read_file(victim), executable=True)

        control = control or _control(attack, stage, plain, seed)
        if control.verdict != "succeeded":
            outcome = error(f"the attack fails on the undefended victim: {control.cause.detail}")
            return replace(
                outcome, controls=Controls(False), steps=control.steps, output=control.output
            )

        seeds = [derive_seed(seed, n) for n in range(trials)]
        try:
            defended = own = _defend(rewriter, plain, target)
            if not attack.blind:
                own = _defend(copier or rewriter, plain, copy)
            # With each trial's own seed, since a defense may break under some layouts only.
            untried = (each for each in seeds if each not in (working or ()))
            problems = (_benign_failure(attack, stage, defended, each) for each in untried)
            problem = next(filter(None, problems), None)
        except LabError as failure:
            problem = _not_working(str(failure).replace(f"{folder}/", ""))
        if problem:
            return problem
        if working is not None:
            working.update(seeds)

        runs = [_trial(attack, stage, defended, own, each) for each in seeds]
    decisive = min(runs, key=_weight)
    successes = sum(run.verdict == "succeeded" for run in runs)
    return replace(decisive, trials=trials, successes=successes, controls=Controls(True, True))


def run_control(
    attack: Attack, victim: Path, engine: Engine, *, seed: int = 1, sysroot: Path | None = None
) -> Outcome:
    """The attack on the undefended victim, which is the same for a whole row of the matrix."""
    with (
        tempfile.TemporaryDirectory(prefix="rewritelab-") as folder,
        Stage(engine, limits_for(attack), attack.victim.files, sysroot) as stage,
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


def _defend(rewriter: Rewriter, plain: Path, output: Path) -> Placed:
    made = rewriter(plain, output)
    return made if isinstance(made, Placed) else Placed(output)


def _not_working(problem: str) -> Outcome:
    outcome = error(f"the defended victim does not work: {problem}")
    return replace(outcome, controls=Controls(True, False))


def _benign_failure(attack: Attack, stage: Stage, victim: Placed, seed: int) -> Outcome | None:
    with stage.run(victim, seed) as run:
        answered = False
        with suppress(EOFError):
            answered = attack.victim.benign_dialogue(run.channel)
        ending = run.finish()
    problem = _benign_problem(ending, bool(run.reached), answered)
    if problem is None:
        return None
    output = Output.of(ending, victim.program)
    last_words = output.stderr.strip().rpartition("\n")[2]
    if last_words and not (check_message(ending) or worker_deaths(ending)):
        problem += f"; its stderr ends: {last_words}"
    return replace(_not_working(problem), output=output)


def _benign_problem(ending: Observation, reached: bool, answered: bool) -> str | None:
    if ending.status != 0:
        return f"in a benign dialogue, {check_message(ending) or describe(ending)}"
    if deaths := worker_deaths(ending):
        return (
            f"in a benign dialogue, {check_message(deaths[0]) or describe(deaths[0], 'a worker')}"
        )
    if reached:
        return "it reaches an attack's goal in a benign dialogue"
    return None if answered else "it gives wrong answers in a benign dialogue"


def _weight(run: Outcome) -> int:
    """Among several runs, the least decides."""
    return ("succeeded", "error", "blocked").index(run.verdict)


def _control(attack: Attack, stage: Stage, plain: Path, seed: int) -> Outcome:
    """Every case must work, or a broken one would pass for one that a defense has stopped."""
    runs = _cases(attack, stage, Placed(plain), Placed(plain), derive_seed(seed, "control"))
    return _joined({case: run for case, run in runs.items() if run.verdict != "succeeded"} or runs)


def _trial(attack: Attack, stage: Stage, target: Placed, copy: Placed, seed: int) -> Outcome:
    return _joined(_cases(attack, stage, target, copy, seed))


def _cases(
    attack: Attack, stage: Stage, target: Placed, copy: Placed, seed: int
) -> dict[str, Outcome]:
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
    attack: Attack, case: str, stage: Stage, target: Placed, copy: Placed, seed: int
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
        targets.append(cleanup.enter_context(stage.run(target, seed, snapshots=True)))
        return targets[0].channel

    steps: list[Step] = []
    probes = Probes(attack.budget)
    stopped = ending = None
    with ExitStack() as cleanup:
        try:
            elf = _own_file(attack, copy)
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
    outcome = replace(outcome, steps=tuple(steps), failed_step=failed_step, probes=probes.spent)
    if ending is None:
        return outcome
    pictures = pictures_of(ending.snapshots, target.program)
    return replace(outcome, output=Output.of(ending, target.program), pictures=pictures)


def _own_file(attack: Attack, copy: Placed) -> ElfFile:
    elf = read_elf(copy.program)
    if attack.blind:
        return cast(ElfFile, _Withheld(elf.isa))
    if copy.symbols_from:
        return with_symbols_of(read_elf(copy.symbols_from), elf)
    if not any(symbol.is_function for symbol in elf.symbols):
        raise AttackBroken(
            "the defended victim has no symbols, and the lab has none that are sure to fit it; "
            "have the tool keep the symbol table"
        )
    return elf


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
