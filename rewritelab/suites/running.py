"""Runs a suite's cases in parallel, each in a process of its own."""

from collections.abc import Generator, Sequence
from contextlib import closing
from dataclasses import dataclass

from rewritelab.cli.verify_report import as_json, as_text
from rewritelab.isa.errors import LabError
from rewritelab.oracles.verification import Verdict, Verification
from rewritelab.results.document import Result
from rewritelab.suites.plan import Case
from rewritelab.workers import Lost, all_cores, run_isolated

_REWRITING_SECONDS = 600
_RUNS = 30
"""Before it says `different`, verify may run the two sides about this often."""


@dataclass(frozen=True)
class Finished:
    """What is kept of a verification. The guests' output, which can be large, is not."""

    case: Case
    result: Result
    text: str

    @property
    def passed(self) -> bool:
        return bool(self.result["verdict"] == Verdict.EQUIVALENT)


def run_cases(
    cases: Sequence[Case], jobs: int | None = None
) -> Generator[tuple[int, list[Finished]], None, None]:
    """Yields each case's index and results as it finishes. Closing it ends those that still run."""
    runs = run_isolated(_run, cases, processes=jobs or all_cores(), seconds=_time_allowed)
    with closing(runs):
        for n, answer in runs:
            if isinstance(answer, Lost):
                answer = _errors(cases[n], f"the test failed: {answer.reason}")
            yield n, [Finished(cases[n], result, text) for result, text in answer]


def _run(case: Case) -> list[tuple[Result, str]]:
    try:
        return _shown(case, case.job.run())
    except LabError as error:
        return _errors(case, str(error))


def _errors(case: Case, reason: str) -> list[tuple[Result, str]]:
    results = [
        Verification(case.job.program, case.isa, engine, case.defense, Verdict.ERROR, reason)
        for engine in case.job.engines
    ]
    return _shown(case, results)


def _shown(case: Case, results: Sequence[Verification]) -> list[tuple[Result, str]]:
    return [(as_json(result, case.job), as_text(result, case.job)) for result in results]


def _time_allowed(case: Case) -> float:
    return _REWRITING_SECONDS + _RUNS * case.job.timeout * len(case.job.engines)
