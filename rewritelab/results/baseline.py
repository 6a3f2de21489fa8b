"""Compares a run with an earlier one. Only the loss of a good verdict counts as worse."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path

from rewritelab.isa.errors import BadInput
from rewritelab.results.document import Change, Comparison, Document, Key, Result
from rewritelab.results.keys import key_of, normalized, subject_of
from rewritelab.results.reading import read_document

GOOD = ("blocked", "equivalent")


def read_baseline(path: Path, command: str) -> Document:
    """Part of a run is refused: the cells that it lacks could get worse unseen."""
    baseline = read_document(path)
    if baseline.verifies != (command == "verify"):
        raise BadInput(f"{path}: holds results of `{baseline.command}`, not of `{command}`")
    if baseline.interrupted:
        raise BadInput(f"{path}: is from a run that was interrupted; use a whole run as baseline")
    if (shard := baseline.shard) and shard.count > 1:
        raise BadInput(
            f"{path}: is only shard {shard.index}/{shard.count};"
            " join the shards with `rewritelab merge` to get a baseline"
        )
    return baseline


def compare(
    baseline: Document, file: str, run: Document, planned: Iterable[Key] = ()
) -> Comparison:
    """`planned` is the whole run, of which `run` may be a part."""
    to_come = set(map(normalized, planned))
    before: dict[int, list[str]] = defaultdict(list)
    vanished: dict[Key, Change] = {}
    deferred = 0
    for old, matches in zip(baseline.results, _matches(baseline, run), strict=True):
        for n in matches:
            before[n].append(old["verdict"])
        if matches or (run.command, baseline.command) == ("attack", "matrix"):
            continue  # `attack` asks about its one cell only
        if run.interrupted or (run.shard and (key_of(old) in to_come or _is_vague(old))):
            deferred += 1
        elif old["verdict"] in GOOD:
            vanished[key_of(old)] = Change("vanished", *_named(old), old["verdict"], None, None)
    changes = (_change(n, result, before.get(n, ())) for n, result in enumerate(run.results))
    return Comparison(file, len(before), deferred, (*filter(None, changes), *vanished.values()))


def _change(n: int, result: Result, before: Sequence[str]) -> Change | None:
    after = result["verdict"]
    if not before:
        return Change("new", *_named(result), None, after, n)
    was = next((verdict for verdict in before if verdict in GOOD), before[0])
    if was == after:
        return None
    if was in GOOD:
        return Change("regressed", *_named(result), was, after, n)
    return Change("fixed" if after in GOOD else "changed", *_named(result), was, after, n)


def _named(result: Result) -> Key:
    return result["isa"], result["engine"], subject_of(result), result["defense"]


def _is_vague(result: Result) -> bool:
    """Early versions of verify did not record the arguments, so such a result stands for any."""
    return "program" in result and "arguments" not in result


def _program_key(result: Result) -> Key:
    return key_of({**result, "name": None, "arguments": ()})


def _matches(baseline: Document, run: Document) -> Iterable[list[int]]:
    """For each result of the baseline, the places of the same cell in the run."""
    exact: dict[Key, list[int]] = defaultdict(list)
    vague: dict[Key, list[int]] = defaultdict(list)
    by_program = defaultdict(list)
    for n, result in enumerate(run.results):
        by_program[_program_key(result)].append(n)
        (vague if _is_vague(result) else exact)[key_of(result)].append(n)
    replays = {old.get("replay") for old in baseline.results}
    for old in baseline.results:
        if _is_vague(old):
            yield by_program[_program_key(old)]
            continue
        found = exact[key_of(old)]
        if run.verifies and old.get("replay"):
            # Merged runs can differ in what the key leaves out, such as stdin.
            same = [n for n in found if run.results[n].get("replay") == old["replay"]]
            found = same or [n for n in found if run.results[n].get("replay") not in replays]
        yield found or vague[_program_key(old)]
