"""The document that `--json` writes."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any, TypeAlias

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
class Document:
    command: str
    seed: int | None
    results: Sequence[Result]
    seconds: float
    shard: Shard | None = None
    interrupted: bool = False
    """Then `results` has only those that had finished."""

    def as_json(self) -> dict[str, object]:
        return {
            "format": JSON_FORMAT,
            "command": self.command,
            "seed": self.seed,
            **({"shard": asdict(self.shard)} if self.shard else {}),
            **({"interrupted": True} if self.interrupted else {}),
            "results": self.results,
            "timing": {"seconds": round(self.seconds, 3)},
        }
