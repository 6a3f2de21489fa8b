"""Decides whether each step of a lab is passed, and says why not."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from rewritelab.course.attempts import Attempt, Bench
from rewritelab.course.model import Equivalence, Exploit, Facts, Guard, Mark, Prediction, Step, Task
from rewritelab.course.plugin_checks import attack_plugin, verify_real_program, verify_victim
from rewritelab.isa.errors import BadInput, LabError
from rewritelab.oracles.equivalence import Divergence

_VERDICTS = ("succeeded", "blocked")
_NOTHING_SENT = "before it sent anything"


@dataclass(frozen=True)
class Marker:
    bench: Bench
    seeds: Sequence[int]

    def marks(self, task: Task) -> list[Mark]:
        """For the task's own step, and those that depend on it."""
        if isinstance(task, Facts):
            return [self._facts(task)]
        if isinstance(task, Exploit):
            return list(self._exploit(task))
        try:
            return [self._guard(task) if isinstance(task, Guard) else self._equivalence(task)]
        except BadInput as error:  # above all, the plugin does not compile
            message = str(error).replace(f"{self.bench.folder.absolute()}/", "")
            return [self._mark(task, False, message)]

    def _mark(self, step: Step, passed: bool, message: str, printed: str = "") -> Mark:
        number = self.bench.assignment.lab.number_of(step)
        return Mark(number, step.title, passed, message, None if passed else step.hint, printed)

    def _facts(self, step: Facts) -> Mark:
        answers, facts = self.bench.answers, self.bench.assignment.facts
        problems = [
            f"{key} is not {'right for your victim' if key in answers else 'answered yet'}"
            for key in step.keys
            if isinstance(answers.get(key), bool | float) or answers.get(key) not in facts[key]
        ]
        return self._mark(step, not problems, "; ".join(problems) or "the answers are right")

    def _exploit(self, step: Exploit) -> Iterator[Mark]:
        for n, seed in enumerate(self.seeds):
            attempt = self.bench.attempt(step.function, step.defense, seed)
            if attempt.outcome.verdict != "succeeded" or attempt.run.problem:
                luck = f"it worked with {n} of the seeds, but with the next " if n else ""
                mark = self._mark(step, False, luck + explanation(attempt), attempt.run.printed)
                break
        else:
            mark = self._mark(step, True, explanation(attempt), attempt.run.printed)
        yield mark
        for prediction in step.predictions:
            if mark.passed:
                yield self._prediction(prediction, step.function)
            else:
                # Code that never works would count as blocked.
                yield self._mark(prediction, False, f"step {mark.step} must pass first")

    def _prediction(self, step: Prediction, function: str) -> Mark:
        predicted = self.bench.answers.get(step.key)
        if predicted not in _VERDICTS:
            return self._mark(step, False, f'{step.key} must be "succeeded" or "blocked"')
        # A search that fails spends its whole budget, and thousands of layouts are trials enough.
        for seed in self.seeds[:1] if self.bench.assignment.lab.budget else self.seeds:
            attempt = self.bench.attempt(function, step.defense, seed)
            if attempt.outcome.verdict != "blocked":
                break
        found = attempt.outcome.verdict
        message = explanation(attempt)
        if found in _VERDICTS:
            lead = "as you predicted" if found == predicted else f"you predicted {predicted}"
            detail = attempt.outcome.cause.detail
            message = f"{lead}: {function} {'was ' * (found == 'blocked')}{found} ({detail})"
        return self._mark(step, found == predicted, message, attempt.run.printed)

    def _guard(self, step: Guard) -> Mark:
        bench, source = self.bench, self.bench.folder.absolute() / "plugin.c"
        attack, outcome = attack_plugin(
            bench.assignment, source, step.attacks, self.seeds, bench.seconds or 0
        )
        if outcome.verdict != "blocked":
            lead = f"{attack.name} succeeded: " if outcome.verdict == "succeeded" else ""
            return self._mark(step, False, lead + outcome.cause.detail)
        names = " and ".join(attack.name for attack in step.attacks)
        return self._mark(step, True, f"{names}: blocked ({outcome.cause.detail})")

    def _equivalence(self, step: Equivalence) -> Mark:
        bench, source = self.bench, self.bench.folder.absolute() / "plugin.c"
        arguments = (bench.assignment, source, self.seeds[0], bench.seconds or 0)
        subject, result = (
            ("the victim", verify_victim(*arguments))
            if step.of_victim
            else verify_real_program(*arguments)
        )
        why = result.reason or (result.divergence and _difference(result.divergence))
        message = f"{subject} is {result.verdict.value}" + (f": {why}" if why else "")
        return self._mark(step, result.verdict.value == "equivalent", message)


def _difference(divergence: Divergence) -> str:
    what = " ".join(filter(None, (divergence.kind, divergence.path)))
    return f"in {what}, {divergence.original!r} became {divergence.rewritten!r}"


def explanation(attempt: Attempt) -> str:
    outcome, run = attempt.outcome, attempt.run
    if run.problem or outcome.verdict == "succeeded":
        return run.problem or outcome.cause.detail
    if _NOTHING_SENT in outcome.cause.detail:
        printing = "; what it prints does not count" if run.printed else ""
        return f"{attempt.attack.name} sent nothing to the victim{printing}"
    if outcome.verdict == "blocked":
        return f"the goal was not reached: {outcome.cause.detail}"
    if outcome.controls.benign_dialogue is False or outcome.verdict == "untestable":
        raise LabError(outcome.cause.detail)
    return outcome.cause.detail
