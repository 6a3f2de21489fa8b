"""Lab 8: judges a student's plugin with the lab's own attacks and its oracle of equivalence."""

import shutil
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from rewritelab.attacks.model import PRIVATE_FILE, Attack
from rewritelab.bench.workloads import bundled
from rewritelab.course.assignment import Assignment
from rewritelab.emu.engine import find_engine
from rewritelab.emu.guest import Limits
from rewritelab.isa import Isa
from rewritelab.isa.elf import read_elf
from rewritelab.isa.errors import BadInput, LabError
from rewritelab.oracles.attack import LIMITS, Outcome, judge_attack, run_control
from rewritelab.oracles.verification import Verdict, Verification
from rewritelab.rewriters import rewrite
from rewritelab.rewriters.syscall_hook.building import cached_plugin
from rewritelab.verify_job import VerifyJob

_DIALOGUE = b"publish\nfreeze\nprotect\nthaw\nprotect\npage news\npublish\nquit\n"
_CHMOD = Path("/bin/chmod")
_OTHER_FILES = ("notes", "key.pub", "old/key")
_REAL_RUNS = (("644", *_OTHER_FILES), ("400", PRIVATE_FILE))


@contextmanager
def _defense(source: Path, isa: Isa) -> Iterator[str]:
    """A SPEC for the plugin, from a path that cannot hold a SPEC's punctuation."""
    with tempfile.TemporaryDirectory(prefix="rewritelab-") as folder:
        plugin = shutil.copy(cached_plugin([source], isa), Path(folder, "plugin"))
        yield f"syscall-hook:plugin={plugin}"


def attack_plugin(
    assignment: Assignment,
    source: Path,
    attacks: Sequence[Attack],
    seeds: Sequence[int],
    seconds: float,
) -> tuple[Attack, Outcome]:
    """The first run that was not blocked, or else the last."""
    engine, program = find_engine("unicorn"), assignment.program
    with _defense(source, assignment.isa) as defense:
        for attack in (replace(each, victim=assignment.victim) for each in attacks):
            control = run_control(attack, program, engine, seed=seeds[0])
            if control.verdict != "succeeded":
                raise LabError(f"{attack.name} fails without a defense: {control.cause.detail}")
            for seed in seeds:
                outcome = judge_attack(
                    attack,
                    program,
                    lambda plain, output: rewrite(plain, defense, output),
                    engine,
                    seed=seed,
                    limits=replace(LIMITS, seconds=seconds),
                    control=control,
                )
                if outcome.verdict != "blocked":
                    return attack, outcome
    return attack, outcome


def verify_victim(assignment: Assignment, source: Path, seed: int, seconds: float) -> Verification:
    job = VerifyJob(
        str(assignment.program), ("token", "1"), stdin=_DIALOGUE, seed=seed, timeout=seconds
    )
    with _defense(source, assignment.isa) as defense:
        return _verify(replace(job, defense=defense), assignment.victim.files)


def verify_real_program(
    assignment: Assignment, source: Path, seed: int, seconds: float
) -> tuple[str, Verification]:
    """This machine's own chmod needs no sysroot. Where the lab cannot run it, a stand-in does."""
    verify = partial(_verify_runs, seed=seed, seconds=seconds)
    try:
        isa = read_elf(_CHMOD).isa
    except BadInput:
        pass
    else:
        with _defense(source, isa) as defense, suppress(LabError):
            subject, result = verify(_CHMOD, _REAL_RUNS, defense)
            # A failure is the student's only if a plugin that does nothing passes.
            if _works(result) or _works(verify(_CHMOD, _REAL_RUNS, "syscall-hook")[1]):
                return subject, result
    stand_in = bundled("compress", assignment.isa, Limits()).counted
    with _defense(source, assignment.isa) as defense:
        _, result = verify(stand_in.program, [stand_in.arguments], defense)
    return f"the lab's own compress, standing in for {_CHMOD},", result


def _works(result: Verification) -> bool:
    ran_well = result.original is not None and result.original.status == 0
    return ran_well and result.verdict is Verdict.EQUIVALENT


def _verify_runs(
    program: Path, runs: Sequence[tuple[str, ...]], defense: str, *, seed: int, seconds: float
) -> tuple[str, Verification]:
    """The first that fails, or else the last; each with its name."""
    for arguments in runs:
        job = VerifyJob(str(program), arguments, defense, seed=seed, timeout=seconds)
        if not _works(result := _verify(job, (PRIVATE_FILE, *_OTHER_FILES))):
            return " ".join([program.name, *arguments]), result
    return str(program), result


def _verify(job: VerifyJob, files: tuple[str, ...]) -> Verification:
    with tempfile.TemporaryDirectory(prefix="rewritelab-") as folder:
        for name in files:
            Path(folder, name).parent.mkdir(exist_ok=True)
            Path(folder, name).touch(0o600)
        return replace(job, directory=Path(folder), compare="outputs").run()[0]
