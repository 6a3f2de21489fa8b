"""`rewritelab.verify`: does the rewritten program still do the same thing?"""

import time
from collections.abc import Iterable
from dataclasses import dataclass

from rewritelab.api import inputs
from rewritelab.api.apart import call_apart
from rewritelab.api.inputs import PathLike, Stdin, Variables, Words
from rewritelab.api.result import Judgment
from rewritelab.cli.verify_report import as_json, as_text
from rewritelab.emu.engine import find_engine
from rewritelab.emu.guest import Limits, Observation
from rewritelab.oracles.coverage import Coverage
from rewritelab.oracles.equivalence import Divergence
from rewritelab.oracles.verification import Comparison, Verdict, Verification
from rewritelab.results.baseline import read_baseline
from rewritelab.results.document import Document
from rewritelab.verify_job import VerifyJob


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class VerifyResult(Judgment):
    """With several engines, its fields are those of the first that is not `equivalent`."""

    program: str
    isa: str
    engine: str
    defense: str
    verdict: str
    """equivalent, different, not-applied, refused or untestable."""
    reason: str | None
    divergence: Divergence | None
    """The first difference."""
    coverage: Coverage
    original: Observation | None
    rewritten: Observation | None
    replay: str
    """A command line."""
    verifications: tuple[Verification, ...]
    """One for each engine."""

    __eq__ = object.__eq__
    __hash__ = object.__hash__

    def __repr__(self) -> str:
        subject = f"{self.program!r} ({self.isa}, {self.defense}, {self.engine})"
        return (
            f"<VerifyResult of {subject}: {': '.join(filter(None, (self.verdict, self.reason)))}>"
        )


def verify(
    program: PathLike,
    *arguments: Words,
    defense: str | None = None,
    rewritten: PathLike | None = None,
    rewriter: Words | None = None,
    engine: str | Iterable[str] = "unicorn",
    stdin: Stdin = b"",
    env: Variables | None = None,
    rewritten_env: Variables | None = None,
    sysroot: PathLike | None = None,
    readable: Words = (),
    directory: PathLike | None = None,
    compare: Comparison | None = None,
    seed: int = 1,
    timeout: float = 60,
    max_mappings: int = Limits.mappings,
    baseline: PathLike | None = None,
) -> VerifyResult:
    """Runs a program and its rewrite, and compares them. A bad verdict is no error.

    Give exactly one of `defense` (a SPEC), `rewritten` (a file) and `rewriter` (a command).
    """
    started = time.monotonic()
    if compare is not None:
        inputs.check_choice("comparison", compare, ("outputs", "syscalls"))
    if baseline is not None:
        read_baseline(inputs.path("baseline", baseline), "verify")
    job = VerifyJob(
        inputs.word("program", program),
        inputs.arguments_of(arguments),
        defense=None if defense is None else inputs.word("defense", defense),
        rewritten=None if rewritten is None else inputs.path("rewritten", rewritten),
        rewriter=inputs.command("rewriter", rewriter),
        engines=tuple(dict.fromkeys(inputs.words("engine", engine))),
        stdin=inputs.stdin_source(stdin),
        env=inputs.variables("env", env),
        rewritten_env=inputs.variables("rewritten_env", rewritten_env),
        sysroot=inputs.folder("sysroot", sysroot),
        readable=inputs.folders("readable", readable),
        compare=compare,
        seed=inputs.number("seed", seed, 0, inputs.MAX_SEED),
        timeout=inputs.seconds("timeout", timeout),
        max_mappings=inputs.number("max_mappings", max_mappings, 1, 1 << 32),
        directory=inputs.folder("directory", directory),
    )
    # The others change the working directory or the resource limits of the process that runs them.
    is_gentle = not job.directory and all(find_engine(e).contains_guest for e in job.engines)
    found = job.run() if is_gentle else call_apart(job.run)
    worst = next((each for each in found if each.verdict is not Verdict.EQUIVALENT), found[0])
    entries = [as_json(each, job) for each in found]
    result = VerifyResult(
        document=Document("verify", seed, entries, time.monotonic() - started),
        text="\n\n".join(map(as_text, found)),
        program=worst.program,
        isa=worst.isa.name,
        engine=worst.engine,
        defense=worst.defense,
        verdict=worst.verdict.value,
        reason=worst.reason,
        divergence=worst.divergence,
        coverage=worst.coverage,
        original=worst.original,
        rewritten=worst.rewritten,
        replay=job.replay,
        verifications=tuple(found),
    )
    return result if baseline is None else result.against(baseline)
