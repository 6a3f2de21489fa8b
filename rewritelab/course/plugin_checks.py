"""Lab 8: judges a student's plugin with the lab's own attacks and its oracle of equivalence."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from rewritelab.attacks.model import PRIVATE_FILE, Attack
from rewritelab.bench.workloads import bundled
from rewritelab.course.assignment import Assignment
from rewritelab.course.folder import read_small
from rewritelab.emu.engine import find_engine
from rewritelab.emu.guest import Limits
from rewritelab.isa import Isa
from rewritelab.isa.elf import read_elf
from rewritelab.isa.errors import LabError
from rewritelab.oracles.attack import LIMITS, Outcome, judge_attack
from rewritelab.oracles.verification import Verdict, Verification
from rewritelab.rewriters import rewrite
from rewritelab.rewriters.syscall_hook.building import cached_plugin
from rewritelab.verify_job import VerifyJob

_DIALOGUE = b"publish\nfreeze\nprotect\nthaw\nprotect\npage news\npublish\nquit\n"
_OTHER_FILES = ("notes", "key.pub", "old/key")
_REAL_RUNS = (("644", *_OTHER_FILES), ("400", PRIVATE_FILE))


@contextmanager
def _defense(source: Path, isa: Isa) -> Iterator[str]:
    """A SPEC for the plugin, from a path that cannot hold a SPEC's punctuation."""
    read_small(source)
    with tempfile.TemporaryDirectory(prefix="rewritelab-") as folder:
        plugin = shutil.copy(cached_plugin([source], isa), Path(folder, "plugin"))
        yield f"syscall-hook:plugin={plugin}"


def attack_plugin(
    assignment: Assignment, source: Path, attack: Attack, seed: int, seconds: float
) -> Outcome:
    with _defense(source, assignment.isa) as defense:
        return judge_attack(
            replace(attack, victim=assignment.victim),
            assignment.program,
            lambda program, output: rewrite(program, defense, output),
            find_engine("unicorn"),
            seed=seed,
            limits=replace(LIMITS, seconds=seconds),
        )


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
    found = _usable_chmod(seconds)
    program, runs = found or bundled("compress", assignment.isa, Limits()).counted.program, [("1",)]
    with _defense(source, read_elf(program).isa) as defense:
        for arguments in _REAL_RUNS if found else runs:
            job = VerifyJob(str(program), arguments, defense, seed=seed, timeout=seconds)
            result = _verify(job, (PRIVATE_FILE, *_OTHER_FILES))
            if result.verdict is not Verdict.EQUIVALENT:
                return " ".join([program.name, *arguments]), result
    stand_in = "the lab's own compress, since this machine's chmod does not run here,"
    return str(found or stand_in), result


def _usable_chmod(seconds: float) -> Path | None:
    """The control: under a plugin that does nothing, it must work and be equivalent."""
    with suppress(LabError):
        job = VerifyJob("/bin/chmod", _REAL_RUNS[0], "syscall-hook", timeout=max(seconds, 30))
        result = _verify(job, _OTHER_FILES)
        if result.verdict is Verdict.EQUIVALENT and result.original and not result.original.status:
            return Path(job.program)
    return None


def _verify(job: VerifyJob, files: tuple[str, ...]) -> Verification:
    with tempfile.TemporaryDirectory(prefix="rewritelab-") as folder:
        for name in files:
            Path(folder, name).parent.mkdir(exist_ok=True)
            Path(folder, name).touch(0o600)
        return replace(job, directory=Path(folder), compare="outputs").run()[0]
