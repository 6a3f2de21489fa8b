"""What commands print: one-line messages, and the JSON document."""

import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

from rewritelab.isa.files import write_file

JSON_FORMAT = 1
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
    import json

    document = {
        "format": JSON_FORMAT,
        "command": command,
        "seed": seed,
        "results": results,
        "timing": {"seconds": round(seconds, 3)},
    }
    text = json.dumps(document, indent=2) + "\n"
    if destination == STDOUT:
        sys.stdout.write(text)
    else:
        write_file(Path(destination), text.encode())
