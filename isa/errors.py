"""The lab's errors. Each message is one line for the user: the thing, the cause, the remedy."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path


class LabError(Exception):
    """The lab itself could not do the job."""

    exit_code = 3


class BadInput(LabError):
    """A file, name or option that the user gave is wrong."""

    exit_code = 2


class Refusal(LabError):
    """The program is well formed, but cannot be rewritten soundly."""

    exit_code = 1

    def __init__(self, *message: object, reason: str | None = None) -> None:
        super().__init__(*message)
        self.reason = reason or str(self)
        """The cause alone, without the file's name."""

    @classmethod
    def of(cls, path: Path, reason: str) -> "Refusal":
        return cls(f"{path}: cannot be rewritten: {reason}", reason=reason)


def unknown_name(kind: str, name: str, known: Iterable[str]) -> BadInput:
    """The error for a mistyped name: it suggests the nearest one, or else lists them all."""
    import difflib

    names = list(known)
    nearest = difflib.get_close_matches(name.lower(), names, n=1, cutoff=0.5)
    if nearest:
        return BadInput(f"unknown {kind} {name!r}; did you mean {nearest[0]!r}?")
    return BadInput(f"unknown {kind} {name!r}; choose from: {', '.join(names) or '(none)'}")


@contextmanager
def naming(path: Path) -> Iterator[None]:
    """Puts a file's name before the errors of code that saw only its bytes."""
    try:
        yield
    except BadInput as error:
        raise BadInput(f"{path}: {error}") from None
    except Refusal as error:
        raise Refusal.of(path, error.reason) from None
