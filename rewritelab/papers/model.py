"""A paper's table. Of an entry's row and column, one names a defense and the other attacks."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

UNSTATED = "."
"""In place of a prediction that the paper does not make."""
FROM_TEXT = "'"
"""After a prediction that comes from the paper's text and not from its table."""


@dataclass(frozen=True)
class Heading:
    group: str
    name: str
    defense: str | None = None
    """The SPEC that stands for it, if it is a defense that the lab has."""
    attacks: tuple[str, ...] = ()
    """The attacks that stand for it, the most harmful first."""
    remark: str = ""
    """Why it has no counterpart, or how the counterpart differs."""
    counts_as: Mapping[str, str] = field(default_factory=dict, compare=False)
    """Predictions that its attacks cannot tell from another."""

    def __str__(self) -> str:
        return f"{self.group}, {self.name}" if self.group else self.name


@dataclass(frozen=True)
class Entry:
    row: Heading
    column: Heading
    printed: str

    @property
    def prediction(self) -> str:
        return self.printed.removesuffix(FROM_TEXT)

    @property
    def pairs(self) -> list[tuple[str, str]]:
        """The attack and the SPEC of each cell that decides it."""
        defense = self.row.defense or self.column.defense
        return [(a, defense) for a in self.row.attacks or self.column.attacks] if defense else []


@dataclass(frozen=True)
class Paper:
    name: str
    title: str
    columns: tuple[Heading, ...]
    rows: Mapping[Heading, str]
    """Each with its predictions, a word to a column."""
    legend: Mapping[str, str]
    vulnerable: str = "N"
    """The sign for an entry whose first attack succeeds."""
    mitigated: str = "N"
    """For one in which only a later attack does."""
    protected: str = "Y"
    note: str = ""
    differences: Mapping[tuple[str, str], str] = field(default_factory=dict)
    """By the names of row and column: why the lab's defense fares otherwise than the paper's."""

    @property
    def entries(self) -> Iterator[Entry]:
        for row, predictions in self.rows.items():
            for column, printed in zip(self.columns, predictions.split(), strict=True):
                yield Entry(row, column, printed)

    @property
    def pairs(self) -> list[tuple[str, str]]:
        return list(dict.fromkeys(pair for entry in self.entries for pair in entry.pairs))

    @property
    def defenses(self) -> list[str]:
        return list(dict.fromkeys(defense for _, defense in self.pairs))
