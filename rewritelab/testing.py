"""Assertions with readable failures, and the object behind pytest's `lab` fixture.

Nothing here imports pytest, so any test runner can use it.
"""

import os
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, suppress
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import rewritelab
from rewritelab.api import inputs
from rewritelab.api.inputs import PathLike, Words
from rewritelab.api.result import Judgment
from rewritelab.cli.output import printable
from rewritelab.isa import Isa, find_isa
from rewritelab.isa.errors import BadInput

if TYPE_CHECKING:
    from rewritelab import (
        AttackResult,
        BuildResult,
        Cell,
        MatrixResult,
        Process,
        RewriteResult,
        RunResult,
        VerifyResult,
    )

_CELLS_IN_FULL = 3
_SECONDS = 60


def assert_equivalent(
    subject: "VerifyResult | PathLike", *arguments: Words, **options: Any
) -> "VerifyResult":
    """Takes a result of `verify`, or its arguments. Only the verdict `equivalent` passes."""
    __tracebackhide__ = True
    if isinstance(subject, Judgment):
        _check_result(subject, rewritelab.VerifyResult, bool(arguments or options))
        result = subject
    else:
        result = rewritelab.verify(subject, *arguments, **options)
    if result.verdict != "equivalent":
        headline = printable(f"{result.verdict}, not equivalent: {result.reason}")
        raise AssertionError(f"{headline}\n\n{result.text}\n\nReplay: {result.replay}")
    _hold_to_baseline(result)
    return result


def assert_blocked(subject: "MatrixResult | str | Iterable[str]", **options: Any) -> "MatrixResult":
    """Takes a result of `attack` or `matrix`, or attacks' names and the keywords of `matrix`.

    It passes only if there are cells, and the verdict of each is `blocked`.
    """
    __tracebackhide__ = True
    if isinstance(subject, Judgment):
        _check_result(subject, rewritelab.MatrixResult, bool(options))
        assert isinstance(subject, rewritelab.MatrixResult)
        result = subject
    elif not (attacks := inputs.words("an attack", subject)):
        raise BadInput("assert_blocked needs an attack; name at least one")
    elif not any(options.get(column) for column in ("defense", "rewriter", "cc")):
        raise BadInput("assert_blocked needs a defense; give defense=, rewriter= or cc=")
    else:
        result = rewritelab.matrix(attack=attacks, **options)
    if not result.cells:
        raise AssertionError("no cell was run, so nothing was blocked")
    if failing := [cell for cell in result.cells if cell.verdict != "blocked"]:
        raise AssertionError("\n".join(map(printable, _failure(failing, len(result.cells)))))
    _hold_to_baseline(result)
    return result


def _check_result(result: Judgment, kind: type, has_options: bool) -> None:
    if not isinstance(result, kind):
        raise TypeError(f"this assertion is for a {kind.__name__}, not {result!r}")
    if has_options:
        raise TypeError("a result takes no further arguments; give them to the call that makes it")


def _hold_to_baseline(result: Judgment) -> None:
    __tracebackhide__ = True
    if result.baseline and not result.baseline.passed:
        from rewritelab.results.review import review_of
        from rewritelab.results.text import comparison_lines

        lines = comparison_lines(review_of(result.document), result.baseline)
        raise AssertionError("\n".join(map(printable, lines)))


def _failure(failing: list["Cell"], total: int) -> Iterator[str]:
    if total > 1:
        yield from (f"not blocked in {len(failing)} of {total} cells", "")
    for n, cell in enumerate(failing):
        yield f"{cell}, not blocked"
        yield f"  cause   {cell.cause.detail}"
        if cell.trials > 1:
            yield f"  trials  {cell.successes} of {cell.trials} reached the goal"
        for number, step in enumerate(cell.steps if n < _CELLS_IN_FULL else (), 1):
            yield f"  {number}. {step.name}: {step.detail}"
            yield from (f"       {line}" for line in step.listing)
        yield from (f"Replay: {cell.replay} --explain", "")


class Lab:
    """The API, bound to one ISA and one engine, with its files in one folder.

    Each method takes the keywords of the function with its name. Guests get 60 s by default.
    """

    def __init__(self, isa: str | Isa, folder: PathLike, engine: str = "unicorn") -> None:
        self.isa, self.engine = find_isa(str(isa)).name, engine
        self.folder = Path(folder).absolute()
        self._processes = ExitStack()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        """Ends the guests of `process` that still run."""
        self._processes.close()

    def __repr__(self) -> str:
        return f"<Lab for {self.isa} on {self.engine}, in {str(self.folder)!r}>"

    def build(
        self,
        *sources: Words,
        code: str | None = None,
        output: PathLike | None = None,
        **options: Any,
    ) -> "BuildResult":
        """`code` is C itself, in place of a file or besides."""
        paths = [*map(Path, inputs.words("a source", *sources))]
        if code is not None:
            paths.append(self._fresh("program", ".c"))
            paths[-1].write_text(code, encoding="utf-8")
        name = paths[0].stem if paths else options.get("victim") or "program"
        return rewritelab.build(paths, isa=self.isa, output=self._place(output, name), **options)

    def rewrite(
        self, program: PathLike, *, defense: str, output: PathLike | None = None, **options: Any
    ) -> "RewriteResult":
        output = self._place(output, f"{Path(self._own(program)).name}-rewritten")
        return rewritelab.rewrite(program, defense=defense, output=output, **options)

    def run(self, program: PathLike, *arguments: Words, **options: Any) -> "RunResult":
        return rewritelab.run(self._own(program), *arguments, **self._for_guest(options))

    def process(self, program: Words, *arguments: Words, **options: Any) -> "Process":
        name, *rest = inputs.words("program", program) or [""]
        started = rewritelab.process(self._own(name), rest, *arguments, **self._for_guest(options))
        return self._processes.enter_context(started)

    def verify(self, program: PathLike, *arguments: Words, **options: Any) -> "VerifyResult":
        return rewritelab.verify(self._own(program), *arguments, **self._for_guest(options))

    def attack(self, name: str, **options: Any) -> "AttackResult":
        return rewritelab.attack(name, isa=self.isa, **{"engine": self.engine, **options})

    def matrix(self, **options: Any) -> "MatrixResult":
        return rewritelab.matrix(isa=self.isa, **{"engine": self.engine, **options})

    def assert_equivalent(
        self, subject: "VerifyResult | PathLike", *arguments: Words, **options: Any
    ) -> "VerifyResult":
        __tracebackhide__ = True
        if isinstance(subject, Judgment):
            return assert_equivalent(subject, *arguments, **options)
        return assert_equivalent(self.verify(subject, *arguments, **options))

    def assert_blocked(
        self, subject: "MatrixResult | str | Iterable[str]", **options: Any
    ) -> "MatrixResult":
        __tracebackhide__ = True
        if isinstance(subject, Judgment):
            return assert_blocked(subject, **options)
        return assert_blocked(subject, isa=self.isa, **{"engine": self.engine, **options})

    def _for_guest(self, options: dict[str, Any]) -> dict[str, Any]:
        return {"engine": self.engine, "timeout": _SECONDS, **options}

    def _own(self, program: PathLike) -> PathLike:
        """Or a test that is named after one ISA would pass on another."""
        from rewritelab.isa.elf import read_elf

        found = self.isa
        with suppress(BadInput):  # a script, or what the call itself will refuse
            found = read_elf(inputs.path("program", program)).isa.name
        if found != self.isa:
            raise BadInput(
                f"{os.fspath(program)}: is built for {found}; this test is for {self.isa}"
            )
        return program

    def _place(self, output: PathLike | None, name: str) -> Path:
        return self._fresh(name) if output is None else self.folder / output

    def _fresh(self, stem: str, suffix: str = "") -> Path:
        paths = (self.folder / f"{stem}{f'-{n}' * (n > 1)}{suffix}" for n in count(1))
        return next(path for path in paths if not os.path.lexists(path))
