"""What the source path covers of a program's arguments, and what it does not."""

from dataclasses import dataclass

from rewritelab.rewriters.report import Report


@dataclass(frozen=True, order=True)
class Gap:
    """A place where a chain of values toward a sensitive call is not followed any further."""

    file: str
    line: int
    reason: str


@dataclass(frozen=True, order=True)
class SensitiveCall:
    file: str
    line: int
    name: str
    """Of the library's function, or of the system call if the program makes it itself."""


@dataclass(frozen=True, order=True)
class SensitiveVariable:
    """Memory that has a shadow copy. The line is one at which it is checked."""

    file: str
    line: int
    name: str
    calls: tuple[str, ...]


@dataclass(frozen=True)
class Coverage:
    calls: tuple[SensitiveCall, ...] = ()
    variables: tuple[SensitiveVariable, ...] = ()
    gaps: tuple[Gap, ...] = ()


@dataclass(frozen=True)
class SourceReport:
    report: Report
    warnings: str
    """The compiler's."""
    coverage: Coverage | None = None
    """None unless the defense checks variable arguments."""

    @property
    def gaps(self) -> tuple[Gap, ...]:
        return self.coverage.gaps if self.coverage else ()
