"""`rewritelab.matrix` and `rewritelab.attack`: does the attack now fail?

Cells run in forked processes, so the command itself does the work, in a Python of its own.
"""

import io
import tempfile
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import redirect_stdout
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, NamedTuple, Self, TypedDict, TypeVar, Unpack

from rewritelab.api import inputs
from rewritelab.api.apart import call_apart
from rewritelab.api.inputs import PathLike, Variables, Words
from rewritelab.api.result import Judgment
from rewritelab.isa import Isa, find_isa
from rewritelab.isa.errors import BadInput, unknown_name
from rewritelab.results.document import Document


class CellOptions(TypedDict, total=False):
    """The options that `matrix` and `attack` share."""

    engine: str
    seed: int
    trials: int | None
    rewriter: Words | None
    cc: Words | None
    cc_control: Words | None
    victim_link: Literal["freestanding", "static", "dynamic"]
    sysroot: PathLike | None
    rewritten_env: Variables | None
    require_blocked: str | Iterable[str]
    tool_timeout: float
    baseline: PathLike | None


class Cause(NamedTuple):
    kind: str
    detail: str


class Step(NamedTuple):
    name: str
    detail: str
    listing: tuple[str, ...]


@dataclass(frozen=True, repr=False)
class Cell:
    isa: str
    engine: str
    attack: str
    defense: str
    verdict: str
    """succeeded, blocked, untestable or error."""
    expected: str | None
    cause: Cause
    trials: int
    successes: int
    steps: tuple[Step, ...]
    replay: str = field(compare=False)
    """A command line."""

    @classmethod
    def of(cls, entry: Mapping[str, Any]) -> Self:
        return cls(
            **{name: entry[name] for name in ("isa", "engine", "attack", "defense")},
            verdict=entry["verdict"],
            expected=entry["expected"],
            cause=Cause(entry["cause"]["kind"], entry["cause"]["detail"]),
            trials=entry["trials"],
            successes=entry["successes"],
            steps=tuple(Step(s["name"], s["detail"], (*s["listing"],)) for s in entry["steps"]),
            replay=entry["replay"],
        )

    def __str__(self) -> str:
        subject = f"{self.attack} against {self.defense} ({self.isa}, {self.engine})"
        return f"{subject}: {self.verdict} ({self.cause.kind})"

    def __repr__(self) -> str:
        return f"<Cell {self}>"


@dataclass(frozen=True, kw_only=True, repr=False)
class MatrixResult(Judgment):
    """Iterating over it gives the cells."""

    cells: tuple[Cell, ...]
    notes: tuple[str, ...]
    """One line for each unusable entry point that the run met."""

    def cell(
        self, attack: str | None = None, defense: str | None = None, isa: str | Isa | None = None
    ) -> Cell:
        """The one cell with those names."""
        wanted = attack, defense, isa and find_isa(str(isa)).name
        found = [
            cell
            for cell in self.cells
            if all(
                name in (None, own)
                for name, own in zip(wanted, (cell.attack, cell.defense, cell.isa), strict=True)
            )
        ]
        if len(found) != 1:
            names = ", ".join(map(str, filter(None, wanted))) or "no name"
            raise BadInput(f"{len(found)} cells match {names}; name exactly one")
        return found[0]

    def __iter__(self) -> Iterator[Cell]:
        return iter(self.cells)

    def __len__(self) -> int:
        return len(self.cells)

    def __repr__(self) -> str:
        counts = Counter(cell.verdict for cell in self.cells).most_common()
        tally = ", ".join(f"{count} {verdict}" for verdict, count in counts)
        return f"<MatrixResult, {'passed' if self.passed else 'failed'}: {tally}>"


@dataclass(frozen=True, kw_only=True, repr=False)
class AttackResult(MatrixResult):
    """A matrix of one cell."""

    @property
    def verdict(self) -> str:
        return self.cell().verdict

    @property
    def cause(self) -> Cause:
        return self.cell().cause

    @property
    def steps(self) -> tuple[Step, ...]:
        return self.cell().steps

    @property
    def replay(self) -> str:
        return self.cell().replay

    def __repr__(self) -> str:
        return f"<AttackResult of {self.cell()}>"


_Kind = TypeVar("_Kind", bound=MatrixResult)


def matrix(
    *,
    isa: str | Isa | Iterable[str | Isa] = (),
    defense: str | Iterable[str] = (),
    attack: str | Iterable[str] = (),
    paper: str | None = None,
    all: bool = False,
    jobs: int | None = None,
    shard: str | tuple[int, int] | None = None,
    scheduler: str | None = None,
    **options: Unpack[CellOptions],
) -> MatrixResult:
    """Runs attacks against defenses, on each ISA. A bad verdict is no error."""
    part = "/".join(map(str, shard)) if isinstance(shard, tuple) else shard
    own = {"isa": isa, "defense": defense, "attack": attack, "paper": paper, "jobs": jobs}
    flags = _flags(own | {"shard": part, "scheduler": scheduler}, options)
    return _result(MatrixResult, "matrix", [*flags, *["--all"] * bool(all)])


def attack(
    name: str,
    *,
    isa: str | Isa | None = None,
    defense: str | None = None,
    **options: Unpack[CellOptions],
) -> AttackResult:
    """Runs one cell, by default on this machine's ISA and with no defense."""
    named = {"isa": isa, "defense": defense}
    own = {key: inputs.word(key, value) for key, value in named.items() if value is not None}
    words = [*_flags(own, options), "--explain", "--", inputs.word("name", name)]
    return _result(AttackResult, "attack", words)


def _flags(own: Mapping[str, object], options: CellOptions) -> Iterator[str]:
    for keyword in options.keys() - CellOptions.__optional_keys__:
        raise TypeError(unknown_name("keyword", keyword, [*own, *CellOptions.__annotations__]))
    variables = inputs.variables("rewritten_env", options.get("rewritten_env"))
    spelled = {
        "rewriter": inputs.command("rewriter", options.get("rewriter")),
        "cc": inputs.command("cc", options.get("cc")),
        "cc_control": inputs.command("cc_control", options.get("cc_control")),
        "rewritten_env": map("=".join, variables.items()),
    }
    for keyword, value in {**own, **options, **spelled}.items():
        values = inputs.words(keyword, str(value) if isinstance(value, int | float) else value)
        yield from (f"--{keyword.replace('_', '-')}={each}" for each in values)


def _result(kind: type[_Kind], command: str, words: list[str]) -> _Kind:
    document, text, notes = call_apart(_run_command, command, words)
    cells = tuple(map(Cell.of, document.results))
    return kind(document=document, text=text, cells=cells, notes=notes)


def _run_command(command: str, words: list[str]) -> tuple[Document, str, tuple[str, ...]]:
    from rewritelab.cli.group import dispatch
    from rewritelab.extensions import problems
    from rewritelab.results.reading import read_document

    printed = io.BytesIO()
    with (
        tempfile.TemporaryDirectory(prefix="rewritelab-") as folder,
        redirect_stdout(io.TextIOWrapper(printed, "utf-8", write_through=True)),
    ):
        file = Path(folder, "results.json")
        dispatch([command, f"--json={file}", *words])
        return read_document(file), printed.getvalue().decode().rstrip("\n"), tuple(problems())
