"""Reads a result file back. What gets past the schema is safe for every report to use."""

import json
from dataclasses import fields
from functools import cache
from pathlib import Path
from typing import Any, NoReturn

from rewritelab.isa.errors import BadInput
from rewritelab.isa.files import read_file
from rewritelab.results import JSON_FORMAT
from rewritelab.results.document import Change, Comparison, Document, Shard

_COMMANDS = ("matrix", "attack", "verify")
_LONGEST_COMPLAINT = 120


@cache
def schema_text() -> str:
    return Path(__file__).with_name("schema.json").read_text(encoding="utf-8")


def read_document(path: Path) -> Document:
    """Of `matrix`, `attack` or `verify`."""
    data = _parsed(path)
    version = data.get("format") if isinstance(data, dict) else None
    if type(version) is not int:
        raise BadInput(f"{path}: is not a result of rewritelab; name a file that --json wrote")
    if version > JSON_FORMAT:
        raise BadInput(
            f"{path}: has format {version}, which is newer than this rewritelab's"
            f" ({JSON_FORMAT}); upgrade rewritelab"
        )
    if isinstance(command := data.get("command"), str) and command not in _COMMANDS:
        raise BadInput(
            f"{path}: holds results of `{command[:40]}`; name those of matrix, attack or verify"
        )
    _validate(path, data)
    shard, baseline = data.get("shard"), data.get("baseline")
    return Document(
        data["command"],
        data["seed"],
        data["results"],
        data.get("timing", {}).get("seconds", 0),
        shard and _shard(shard),
        data.get("interrupted", False),
        baseline and _comparison(baseline),
    )


def damaged(path: Path, why: str) -> BadInput:
    return BadInput(f"{path}: is damaged: {why}; make it again with --json")


def _parsed(path: Path) -> Any:
    def refuse(constant: str) -> NoReturn:
        raise ValueError(constant)

    if not (data := read_file(path)).strip():
        raise damaged(path, "it is empty")
    try:
        # Given bytes, json sees for itself a BOM and UTF-16, which PowerShell's `>` writes.
        return json.loads(data, parse_constant=refuse)
    except json.JSONDecodeError as error:
        raise damaged(path, f"it is not JSON at line {error.lineno}") from None
    except (ValueError, RecursionError):
        raise damaged(path, "it is not JSON") from None


def _validate(path: Path, data: dict[str, Any]) -> None:
    from jsonschema import Draft202012Validator

    if error := next(Draft202012Validator(json.loads(schema_text())).iter_errors(data), None):
        why = error.message
        if len(why) > _LONGEST_COMPLAINT:  # it starts with the whole value
            why = f"...{why[-_LONGEST_COMPLAINT:]}"
        place = error.json_path.removeprefix("$").removeprefix(".")
        raise damaged(path, f"{place}: {why}" if place else why)


def _shard(data: dict[str, Any]) -> Shard:
    index, count, total = (int(data[name]) for name in ("index", "count", "total"))
    return Shard(index, count, data["plan"], total, tuple(map(int, data["positions"])))


def _comparison(data: dict[str, Any]) -> Comparison:
    changes = (Change(*(each[field.name] for field in fields(Change))) for each in data["changes"])
    return Comparison(data["file"], data["compared"], data["deferred"], tuple(changes))
