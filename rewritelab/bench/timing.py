"""The method of every benchmark: runs take turns, and each figure is a ratio with its spread.

Times are CPU times, user plus system, of a process and all that it waited for. A ratio is taken
within each round, so a machine that slows down slows both sides.
"""

import os
import resource
import statistics
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Generic, TypeVar

Name = TypeVar("Name")
Result = TypeVar("Result")

_SHORTEST = 1e-6


@dataclass(frozen=True)
class Sample(Generic[Result]):
    seconds: float
    output: Result


@dataclass(frozen=True)
class Spread:
    values: tuple[float, ...]

    @property
    def median(self) -> float:
        return statistics.median(self.values)

    def as_json(self) -> dict[str, object]:
        return {"ratio": self.median, "least": min(self.values), "most": max(self.values)}

    def __str__(self) -> str:
        return f"{self.median:.3g} ({min(self.values):.3g}–{max(self.values):.3g})"


def timed(run: Callable[[], Result]) -> Sample[Result]:
    """Counts the child processes that `run` waits for. No other thread may wait for one."""
    before = _children_seconds()
    output = run()
    return Sample(_children_seconds() - before, output)


def interleave(runs: Mapping[Name, Callable[[], Result]], rounds: int) -> dict[Name, list[Result]]:
    """What each run gave in each round. The order turns around in every other round."""
    results: dict[Name, list[Result]] = {name: [] for name in runs}
    for index in range(rounds):
        for name in list(runs)[:: -1 if index % 2 else 1]:
            results[name].append(runs[name]())
    return results


def seconds(samples: Sequence[Sample[Result]], overheads: Sequence[Sample[Result]] = ()) -> Spread:
    """Their times, less the usual time of `overheads`."""
    overhead = seconds(overheads).median if overheads else 0
    return Spread(tuple(max(sample.seconds - overhead, _SHORTEST) for sample in samples))


def ratio(above: Spread, below: Spread) -> Spread:
    return Spread(tuple(a / b for a, b in zip(above.values, below.values, strict=True)))


def geometric_mean(ratios: Sequence[Spread]) -> Spread:
    """Round by round, so that the mean has a spread too."""
    rounds = zip(*(each.values for each in ratios), strict=True)
    return Spread(tuple(map(statistics.geometric_mean, rounds)))


def machine() -> str:
    lines: list[str] = []
    with suppress(OSError):
        lines = Path("/proc/cpuinfo").read_text(errors="replace").splitlines()
    model = next((line.partition(": ")[2] for line in lines if "model name" in line), "unknown CPU")
    return f"{model}, {os.cpu_count()} cores"


def _children_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime
