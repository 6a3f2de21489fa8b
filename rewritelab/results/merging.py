"""Joins result files into the document that one run would have written."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from rewritelab.isa.errors import BadInput
from rewritelab.results.document import Change, Comparison, Document, Key, Result, Shard
from rewritelab.results.keys import key_of, normalized, title_of
from rewritelab.results.reading import damaged, read_document

_MISSING_SHOWN = 8
_MUST_AGREE = ("verdict", "expected", "trials", "successes", "rewriter", "cc")


@dataclass(frozen=True)
class _Part:
    path: Path
    document: Document


def merge(paths: Sequence[Path]) -> Document:
    """Takes all the shards of one run, or whole runs with one seed."""
    parts = [_Part(path, read_document(path)) for path in paths]
    first = parts[0]
    for part in parts[1:]:
        _check_alike(first, part)
    shards = [(part, part.document.shard) for part in parts if part.document.shard]
    results = _dealt_back(shards) if shards else _joined(parts)
    documents = [part.document for part in parts]
    command = first.document.command
    if any(each.command != command for each in documents) or len(results) > 1:
        command = "verify" if first.document.verifies else "matrix"
    return Document(
        command,
        first.document.seed,
        results,
        sum(each.seconds for each in documents),
        interrupted=any(each.interrupted for each in documents),
        baseline=_joined_comparisons(documents, results),
    )


def _check_alike(first: _Part, part: _Part) -> None:
    one, other = first.document, part.document
    if one.verifies != other.verifies:
        raise BadInput(
            f"{part.path}: holds results of `{other.command}`, but {first.path} those of"
            f" `{one.command}`; merge each kind by itself"
        )
    if one.seed != other.seed:
        raise BadInput(
            f"{part.path}: has seed {other.seed}, but {first.path} has {one.seed};"
            " give every job the same --seed"
        )
    if (one.shard is None) != (other.shard is None):
        whole, shard = (first, part) if other.shard else (part, first)
        raise BadInput(
            f"{whole.path}: is a whole run, but {shard.path} is a shard; merge the shards first"
        )


def _dealt_back(shards: Sequence[tuple[_Part, Shard]]) -> list[Result]:
    first, plan = shards[0]
    seen: dict[int, Path] = {}
    placed: dict[int, Result | None] = {}
    for part, shard in shards:
        if (shard.plan, shard.count, shard.total) != (plan.plan, plan.count, plan.total):
            raise BadInput(
                f"{part.path}: is a shard of another run than {first.path};"
                " give every job the same options and the same N in --shard K/N"
            )
        if shard.index in seen:
            raise BadInput(
                f"{part.path}: repeats shard {shard.index}/{shard.count},"
                f" which {seen[shard.index]} holds; name each shard once"
            )
        seen[shard.index] = part.path
        results = part.document.results
        unfinished = len(shard.positions) - len(results)
        if unfinished < 0 or (unfinished and not part.document.interrupted):
            raise damaged(part.path, f"it has {len(results)} of {len(shard.positions)} results")
        for position, result in zip(shard.positions, [*results, *[None] * unfinished], strict=True):
            if position in placed or position >= shard.total or shard.index > shard.count:
                raise damaged(part.path, "its results do not fit among the other shards'")
            placed[position] = result
    if missing := [str(n) for n in range(1, plan.count + 1) if n not in seen]:
        names = ", ".join(missing[:_MISSING_SHOWN]) + ", ..." * (len(missing) > _MISSING_SHOWN)
        raise BadInput(
            f"{first.path}: its run has {plan.count} shards, and is missing"
            f" shard{'s' * (len(missing) > 1)} {names}; name the files of all of them"
        )
    if len(placed) != plan.total:
        raise damaged(first.path, f"the shards hold {len(placed)} of {plan.total} results")
    return [result for _, result in sorted(placed.items()) if result is not None]


def _joined(parts: Sequence[_Part]) -> list[Result]:
    """A cell that two files have counts once, if they agree about it."""
    results: list[Result] = []
    earlier: dict[tuple[Key, object], tuple[Path, Result]] = {}
    for part in parts:
        verifies = part.document.verifies
        own = {}
        for result in part.document.results:
            # The same program may be verified on another stdin, which only the replay shows.
            identity = key_of(result), result.get("replay") if verifies else None
            if identity not in earlier:
                own[identity] = part.path, result
                results.append(result)
                continue
            path, twin = earlier[identity]
            for field in _MUST_AGREE:
                if result.get(field) != twin.get(field):
                    raise BadInput(
                        f"{part.path}: conflicts with {path} about"
                        f" {title_of(identity[0], verifies=verifies)}: `{field}` is"
                        f" {result.get(field)} here and {twin.get(field)} there; leave one out"
                    )
            if verifies and not identity[1] and result != twin:
                results.append(result)  # it may have had other arguments, which are not on record
        earlier |= own
    return results


def _joined_comparisons(parts: Sequence[Document], results: Sequence[Result]) -> Comparison | None:
    """What the jobs found against their baseline, which must not get lost in the merge."""
    comparisons = [part.baseline for part in parts if part.baseline]
    if not comparisons:
        return None
    changes = dict.fromkeys(_moved_changes(comparisons, results))
    ordered = sorted(changes, key=lambda each: len(results) if each.result is None else each.result)
    compared = min(len(results), sum(each.compared for each in comparisons))
    deferred = 0
    if any(part.interrupted for part in parts):
        deferred = max(0, max(each.compared + each.deferred for each in comparisons) - compared)
    return Comparison(comparisons[0].file, compared, deferred, tuple(ordered))


def _moved_changes(
    comparisons: Sequence[Comparison], results: Sequence[Result]
) -> Iterator[Change]:
    """A cell that one job missed has not vanished if another job ran it."""
    places: dict[Key, list[int]] = {}
    for n, result in enumerate(results):
        places.setdefault(key_of(result), []).append(n)
    for change in (change for each in comparisons for change in each.changes):
        found = places.get(normalized(change.key), [])
        if change.kind != "vanished":
            alike = (n for n in found if results[n]["verdict"] == change.after)
            yield replace(change, result=next(alike, None))
        elif not found:
            yield change
