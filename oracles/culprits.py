"""Finds the instruction behind a difference, and its callers.

Following calls is slow, so it is done in one more run, which on the emulator is the same run.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from rewritelab.emu.guest import Observation
from rewritelab.emu.record import Call, Record, Site, quoted
from rewritelab.oracles.equivalence import Divergence
from rewritelab.oracles.locations import Location, Locator
from rewritelab.oracles.stage import Stage
from rewritelab.oracles.system_calls import Mismatch, writes

_NO_CALL = 1 << 62


@dataclass(frozen=True)
class Crash:
    """Of the rewritten program."""

    why: str
    """Empty for a signal from outside."""
    location: Location


@dataclass(frozen=True)
class Culprits:
    stage: Stage
    seed: int
    locator: Locator
    before: Observation
    after: Observation

    def of_outputs(self, found: Sequence[Divergence], crash: Crash | None) -> list[Divergence]:
        """Only the first is given callers."""
        return [
            replace(each, location=each.location or self._of_output(each, crash, deep=index == 0))
            for index, each in enumerate(found)
        ]

    def of_mismatch(self, mismatch: Mismatch) -> Divergence:
        location = self._of_either(mismatch.original, mismatch.rewritten, deep=True)
        return replace(mismatch.divergence, location=location)

    def crash(self) -> Crash | None:
        death = self.after.death
        if death is None or self.after.signal == self.before.signal:
            return None
        again = self.stage.run_rewritten(self.seed, callers_of=_NO_CALL).death
        callers = again.callers if again and replace(again, callers=()) == death else ()
        return Crash(death.why, self.locator.locate(self.locator.site_of(death), callers))

    def _of_output(self, found: Divergence, crash: Crash | None, *, deep: bool) -> Location | None:
        if found.kind != "status":
            calls = (_writer(run.record, found) for run in (self.before, self.after))
            return self._of_either(*calls, deep=deep)
        if crash:
            return crash.location
        if death := self.before.death:
            return self.locator.locate(Site(death.module, death.offset))
        return self._of_either(_exit(self.before.record), None, deep=deep)

    def _of_either(self, ours: Call | None, theirs: Call | None, *, deep: bool) -> Location | None:
        call = ours or theirs
        if call is None:
            return None
        callers: tuple[Site, ...] = ()
        if deep:
            run = self.stage.run_original if ours else self.stage.run_rewritten
            again = run(self.seed, callers_of=call.number).record
            if again and again.calls[call.number : call.number + 1] == (call,):
                callers = again.callers
        return self.locator.locate(call.sender or call.site, callers)


def _exit(record: Record | None) -> Call | None:
    calls = reversed(record.calls) if record and record.whole else ()
    return next((c for c in calls if c.thread == "1" and c.name in ("exit", "exit_group")), None)


def _writer(record: Record | None, found: Divergence) -> Call | None:
    """The last call that wrote the first byte that differs."""
    if record is None or found.offset is None:
        return None
    name = found.kind if found.path is None else quoted(found.path)
    writer, end = None, 0
    for call, path, size in writes(record):
        if path != name:
            continue
        if call.name.startswith("pwrite") and call.arguments[3] != "=-1":
            end = int(call.arguments[3][1:]) + size
        else:
            end = end + size if found.path is None else call.position
        if end - size <= found.offset < end:
            writer = call
    return writer
