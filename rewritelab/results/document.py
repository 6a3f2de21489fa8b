"""The document that `--json` writes."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any, Literal, TypeAlias

from rewritelab.results import JSON_FORMAT

Result: TypeAlias = Mapping[str, Any]
Key: TypeAlias = tuple[str, str, str, str]
"""What a result is about: the ISA, the engine, the attack or the program, and the defense."""


@dataclass(frozen=True)
class Shard:
    index: int
    """From 1."""
    count: int
    plan: str
    """A digest of the whole run's work, which all its shards have in common."""
    total: int
    """How many results the whole run has."""
    positions: tuple[int, ...]
    """Where this shard's results stand among those, from 0."""


@dataclass(frozen=True)
class Change:
    """One cell that is not as it was in the baseline."""

    kind: Literal["regressed", "vanished", "fixed", "changed", "new"]
    isa: str
    engine: str
    subject: str
    defense: str
    before: str | None
    after: str | None
    result: int | None
    """Its place in `results`, from 0, unless it has vanished."""

    @property
    def key(self) -> Key:
        return self.isa, self.engine, self.subject, self.defense

    @property
    def is_worse(self) -> bool:
        return self.kind in ("regressed", "vanished")


@dataclass(frozen=True)
class Comparison:
    file: str
    compared: int
    """How many of this run's results the baseline has too."""
    deferred: int
    """How many of the baseline's are left to another shard, or had not finished."""
    changes: tuple[Change, ...]

    @property
    def is_empty(self) -> bool:
        return not (self.compared or self.deferred)

    @property
    def passed(self) -> bool:
        return not self.is_empty and not any(change.is_worse for change in self.changes)

    def as_json(self) -> dict[str, object]:
        return {"passed": self.passed, **asdict(self)}


@dataclass(frozen=True)
class Document:
    command: str
    seed: int | None
    results: Sequence[Result]
    seconds: float
    shard: Shard | None = None
    interrupted: bool = False
    """Then `results` has only those that had finished."""
    baseline: Comparison | None = None

    @property
    def verifies(self) -> bool:
        """Else its results are cells of the matrix."""
        return self.command == "verify"

    def as_json(self) -> dict[str, object]:
        return {
            "format": JSON_FORMAT,
            "command": self.command,
            "seed": self.seed,
            **({"shard": asdict(self.shard)} if self.shard else {}),
            **({"interrupted": True} if self.interrupted else {}),
            "results": self.results,
            **({"baseline": self.baseline.as_json()} if self.baseline else {}),
            "timing": {"seconds": round(self.seconds, 3)},
        }
