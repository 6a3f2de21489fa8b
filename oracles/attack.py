"""Judges one attack against one defense.

`blocked` is the verdict that must be earned: it needs both controls to pass, and an attack that
reached the target. Whatever else goes wrong is an `error`.
"""

import signal
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal, TypeAlias

from rewritelab.attacks.model import Attack, AttackBroken, Attacker, Channel, Step
from rewritelab.emu.engine import Engine
from rewritelab.emu.guest import Limits, Observation
from rewritelab.isa.elf import read_elf
from rewritelab.isa.errors import LabError
from rewritelab.isa.files import read_file, write_file
from rewritelab.oracles.attack_stage import Stage, VictimRun, derive_seed

Verdict: TypeAlias = Literal["succeeded", "blocked", "untestable", "error"]
Rewriter: TypeAlias = Callable[[Path, Path], object]
"""Writes a defended form of the first path to the second."""

LIMITS = Limits(seconds=30, output=16 << 20)
"""For each run of a victim."""

# One for each file, since a guest can read its own. Equally long, since paths reach the stack.
_FOLDERS = ("victim", "target", "copied")
_CHECK_PREFIX = "rewritelab: CHECK: "
_FAULTS = {
    *(signal.SIGSEGV, signal.SIGBUS, signal.SIGILL, signal.SIGTRAP),
    *(signal.SIGFPE, signal.SIGABRT, signal.SIGSYS),
}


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


def error(detail: str) -> Outcome:
    return Outcome("error", Cause("control", detail))


def judge_attack(
    attack: Attack,
    victim: Path,
    rewriter: Rewriter,
    engine: Engine,
    *,
    seed: int = 1,
    trials: int = 1,
    limits: Limits = LIMITS,
) -> Outcome:
    """`victim` is the attack's victim, built and undefended."""
    if obstacle := engine.obstacle(read_elf(victim).isa):
        return Outcome("untestable", Cause("capability", obstacle))
    with (
        tempfile.TemporaryDirectory(prefix="rewritelab-") as folder,
        Stage(engine, limits) as stage,
    ):
        plain, target, copy = (Path(folder, name, attack.victim.name) for name in _FOLDERS)
        for path in (plain, target, copy):
            path.parent.mkdir()
        write_file(plain, read_file(victim), executable=True)

        control = _trial(attack, stage, plain, plain, derive_seed(seed, "control"))
        if control.verdict != "succeeded":
            failure = error(f"the attack fails on the undefended victim: {control.cause.detail}")
            return replace(failure, controls=Controls(False), steps=control.steps)

        seeds = [derive_seed(seed, n) for n in range(trials)]
        try:
            rewriter(plain, target)
            rewriter(plain, copy)
            # With each trial's own seed, since a defense may break under some layouts only.
            problems = (_benign_problem(attack, stage, target, each) for each in seeds)
            problem = next(filter(None, problems), None)
        except LabError as failure:
            problem = str(failure).replace(f"{folder}/", "")
        if problem:
            outcome = error(f"the defended victim does not work: {problem}")
            return replace(outcome, controls=Controls(True, False))

        runs = [_trial(attack, stage, target, copy, each) for each in seeds]
    decisive = min(runs, key=lambda run: ("succeeded", "error", "blocked").index(run.verdict))
    successes = sum(run.verdict == "succeeded" for run in runs)
    return replace(decisive, trials=trials, successes=successes, controls=Controls(True, True))


def _benign_problem(attack: Attack, stage: Stage, program: Path, seed: int) -> str | None:
    with stage.run(program, seed) as run:
        answered = False
        with suppress(EOFError):
            answered = attack.victim.benign_dialogue(run.channel)
        ending = run.finish()
    if ending.status != 0:
        return f"in a benign dialogue, {_check_message(ending) or _describe(ending)}"
    if run.reached:
        return "it reaches an attack's goal in a benign dialogue"
    return None if answered else "it gives wrong answers in a benign dialogue"


def _trial(attack: Attack, stage: Stage, target: Path, copy: Path, seed: int) -> Outcome:
    targets: list[VictimRun] = []
    copies = 0

    @contextmanager
    def run_copy() -> Iterator[Channel]:
        nonlocal copies
        copies += 1
        with stage.run(copy, derive_seed(seed, "copy", copies)) as run:
            try:
                yield run.channel
            except EOFError:
                raise AttackBroken(f"in its own copy, {_describe(run.finish())}") from None

    def connect() -> Channel:
        if targets:
            raise AttackBroken("a trial has one target")
        targets.append(cleanup.enter_context(stage.run(target, seed)))
        return targets[0].channel

    steps: list[Step] = []
    with ExitStack() as cleanup:
        try:
            with suppress(EOFError):
                attack.run(Attacker(read_elf(copy), run_copy, connect, stage.relay, steps))
            if not targets:
                raise AttackBroken("it never connected to the target")
            ending = targets[0].finish()
            if attack.goal in targets[0].reached:
                outcome = Outcome("succeeded", Cause("goal", attack.goal.value))
            elif targets[0].spoken_to:
                outcome = _failure(ending)
            else:
                raise AttackBroken(f"before it sent anything, {_describe(ending)}")
        except AttackBroken as failure:
            outcome = error(f"the attack could not be carried out: {failure}")
        except LabError as failure:
            outcome = error(f"the victim could not be run: {failure}")
    return replace(outcome, steps=tuple(steps))


def _failure(ending: Observation) -> Outcome:
    """Why an attack that reached the target missed its goal."""
    if message := _check_message(ending):
        return Outcome("blocked", Cause("check", message))
    if ending.status == 0:
        return Outcome("blocked", Cause("neutralized", "the victim ran on, and ended normally"))
    if ending.status is not None or ending.signal in _FAULTS:
        return Outcome("blocked", Cause("fault", _describe(ending)))
    # A hang, or a kill from outside, shows nothing about the defense.
    return error(f"under attack, {_describe(ending)}")


def _check_message(ending: Observation) -> str | None:
    if ending.signal == signal.SIGABRT:
        for line in ending.stderr.decode(errors="replace").splitlines():
            if line.startswith(_CHECK_PREFIX):
                return line.removeprefix(_CHECK_PREFIX)
    return None


def _describe(ending: Observation) -> str:
    if ending.limit:
        return ending.limit
    if ending.signal is None:
        return f"the victim exited with status {ending.status}"
    names = {known.value: known.name for known in signal.Signals}
    return f"the victim died of {names.get(ending.signal, f'signal {ending.signal}')}"
