"""What commands print: one-line messages, and the JSON document."""

import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from rewritelab.isa.files import write_file
from rewritelab.results import JSON_FORMAT  # noqa: F401 - released under this name

if TYPE_CHECKING:
    from rewritelab.results.document import Document

STDOUT = "-"


def printable(text: str) -> str:
    """Users' and guests' text with its control characters spelled out, safe for a terminal."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def complain(message: str) -> None:
    print(f"rewritelab: {printable(message)}", file=sys.stderr)


def write_json(
    destination: str,
    command: str,
    seed: int | None,
    results: Sequence[Mapping[str, object]],
    seconds: float,
) -> None:
    """Writes the document that `--json` asks for. Only `timing` may differ between runs."""
    from rewritelab.results.document import Document

    write_document(destination, Document(command, seed, results, seconds))


def write_document(destination: str, document: "Document") -> None:
    import json

    text = json.dumps(document.as_json(), indent=2) + "\n"
    if destination == STDOUT:
        sys.stdout.write(text)
    else:
        write_file(Path(destination), text.encode())
