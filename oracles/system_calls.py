"""Compares the system calls of two runs, thread by thread.

Inserted code changes the scheduling, so a mismatch proves nothing until both sides have had other
schedules. If either varies, the threads' calls are pooled, and only what is steady is compared.
"""

import signal
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from rewritelab.emu.guest import Observation
from rewritelab.emu.record import Call, Record
from rewritelab.oracles.equivalence import Divergence, describe_ending
from rewritelab.oracles.set_aside import Descriptor, SetAside, Step

_REPEATS_ALONE = 4
_REPEATS_THREADED = 8
_MOST_STATES = 32
_SUBJECTS_NAMED = 6
_TRANSFERS = ("read", "write", "pread", "pwrite", "send", "recv", "splice", "copy_file_range")

_Key = tuple[str, ...]
_Subject = tuple[str, str]
"""A call's name, and the file or path that it acts on."""


class Mismatch(NamedTuple):
    divergence: Divergence
    original: Call | None
    rewritten: Call | None


@dataclass(frozen=True)
class Finding:
    """With neither a mismatch nor a doubt, the calls agree."""

    mismatch: Mismatch | None = None
    doubt: str | None = None
    notes: tuple[str, ...] = ()
    compared: bool = True


@dataclass
class _Pool:
    """The calls of all threads on one subject."""

    required: Counter[_Key] = field(default_factory=Counter)
    optional: Counter[_Key] = field(default_factory=Counter)
    first: dict[_Key, Call] = field(default_factory=dict)
    split: bool = False


class _Run:
    def __init__(self, record: Record, rules: SetAside, *, rewritten: bool) -> None:
        self.whole = record.whole
        self.threads = rules.steps(record, rewritten=rewritten)
        self.order = {
            thread: required
            for thread, steps in self.threads.items()
            if (required := [(step.key, step.files) for step in steps if not step.optional])
        }
        self.pools: dict[_Subject, _Pool] = defaultdict(_Pool)
        for steps in self.threads.values():
            for step in steps:
                target = next((each[1:] for each in step.key[1:-1] if each[0] in "dp"), "")
                pool = self.pools[step.key[0], target]
                (pool.optional if step.optional else pool.required)[step.key] += 1
                pool.first.setdefault(step.key, step.call)
                pool.split |= step.split

    def pool(self, subject: _Subject) -> _Pool:
        return self.pools.get(subject) or _Pool()


def first_mismatch(original: Record, rewritten: Record, rules: SetAside) -> Mismatch | None:
    """In these two runs alone."""
    return _in_order(_Run(original, rules, rewritten=False), _Run(rewritten, rules, rewritten=True))


def compare_calls(
    before: Observation,
    after: Observation,
    rules: SetAside,
    repeat: Callable[[int], tuple[Observation, Observation]],
) -> Finding:
    """`repeat(n)` runs both sides with their n-th other schedule, from 1."""
    assert before.record and after.record
    ours = [_Run(before.record, rules, rewritten=False)]
    theirs = [_Run(after.record, rules, rewritten=True)]
    notes = []
    if not (before.record.whole and after.record.whole):
        count = min(len(before.record.calls), len(after.record.calls))
        notes.append(f"only the first {count:,} system calls were recorded and compared")
    in_order = _in_order(ours[0], theirs[0])
    if in_order is None:
        return Finding(notes=(*notes,))

    threaded = len(ours[0].threads) > 1
    varies = any(pool.split for pool in theirs[0].pools.values())
    suspects: list[_Subject] = []
    for attempt in range(1, 1 + (_REPEATS_THREADED if threaded else _REPEATS_ALONE)):
        original, rewritten = repeat(attempt)
        if doubt := _flaw_in_repeat((before, after), (original, rewritten)):
            return Finding(doubt=doubt)
        assert original.record and rewritten.record
        ours.append(_Run(original.record, rules, rewritten=False))
        theirs.append(_Run(rewritten.record, rules, rewritten=True))
        varies = varies or _differs(ours[0], ours[-1]) or _differs(theirs[0], theirs[-1])
        if varies and not all(run.whole for run in (*ours, *theirs)):
            note = "system calls were not compared: they vary, and are too many to pool"
            return Finding(notes=(note,), compared=False)
        suspects = [each for each in _subjects(ours, theirs) if _is_suspect(each, ours, theirs)]
        if varies and not suspects:
            return Finding(notes=(_pooling_note(ours, theirs),))
    if not varies or not (threaded or any(_differs(ours[0], run) for run in ours)):
        return Finding(in_order)
    for subject in suspects:
        if not threaded or subject not in ours[0].pools or _measure(subject, theirs):
            return Finding(_in_pool(subject, ours, theirs))
    return Finding(
        doubt=f"the calls of {_name(suspects[0])} vary with scheduling in the rewritten program"
        " alone, and never matched the original's"
    )


def _flaw_in_repeat(first: Sequence[Observation], repeats: Sequence[Observation]) -> str | None:
    for who, run in zip(("the original", "the rewritten program"), repeats, strict=True):
        if run.limit or not run.record:
            return f"with other scheduling, {who} {describe_ending(run)}"
    ending = describe_ending(repeats[1])
    if ending != describe_ending(first[1]) == describe_ending(repeats[0]):
        return f"with other scheduling, the rewritten program alone ended otherwise: {ending}"
    return None


def _differs(one: _Run, other: _Run) -> bool:
    """For two runs of one side."""
    if one.whole and other.whole:
        return one.order != other.order
    return any(
        mine != yours
        for thread, steps in one.order.items()
        for mine, yours in zip(steps, other.order.get(thread, ()), strict=False)
    )


def _in_order(ours: _Run, theirs: _Run) -> Mismatch | None:
    found = []
    for thread in sorted({*ours.threads, *theirs.threads}):
        expected, made = _align(ours.threads.get(thread, []), theirs.threads.get(thread, []))
        if (expected and made) or (expected and theirs.whole) or (made and ours.whole):
            texts = [describe_call(call) if call else "no more calls" for call in (expected, made)]
            if expected and made and texts[0] == texts[1] and expected.blocked != made.blocked:
                texts = [_with_mask(expected), _with_mask(made)]
            if call := expected or made:
                divergence = Divergence(
                    "syscall", texts[0], texts[1], thread=thread, call=call.name
                )
                found.append((call.number, Mismatch(divergence, expected, made)))
    return min(found, key=lambda each: each[0])[1] if found else None


def _align(ours: Sequence[Step], theirs: Sequence[Step]) -> tuple[Call | None, Call | None]:
    """The first calls that do not match. Each state is a count of our steps that are matched."""
    states = {0}
    passed_over: dict[tuple[int, str], Call] = {}
    made = None
    for step in theirs:
        after = {
            at + 1
            for at in states
            if at < len(ours) and ours[at].key == step.key and ours[at].files == step.files
        }
        if step.optional:
            passed_over.setdefault((max(states), step.call.name), step.call)
            after |= states
        if not after:
            made = step.call
            break
        if len(after) > _MOST_STATES:
            after.remove(sorted(after)[_MOST_STATES // 2])
        states = after
    at = max(states)
    if at == len(ours):
        return None, made
    # An optional call of the same name is most likely the expected one, gone wrong.
    return ours[at].call, passed_over.get((at, ours[at].call.name), made)


def _subjects(ours: Sequence[_Run], theirs: Sequence[_Run]) -> list[_Subject]:
    return list(dict.fromkeys(subject for run in (*ours, *theirs) for subject in run.pools))


_Measure = Callable[[Counter[_Key]], Counter[_Key]]


def _each_call(calls: Counter[_Key]) -> Counter[_Key]:
    return calls


def _amount(calls: Counter[_Key]) -> Counter[_Key]:
    """The bytes moved, for calls that move bytes; else their number."""
    total: Counter[_Key] = Counter()
    for key, count in calls.items():
        if not _moves_bytes(key[0]):
            total["calls",] += count
        elif key[-1][1:].isdigit():
            total["bytes",] += count * int(key[-1][1:])
    return +total


def _moves_bytes(name: str) -> bool:
    return name.startswith(_TRANSFERS) and not name.startswith(("readlink", "readahead"))


def _measure(subject: _Subject, runs: Sequence[_Run], *, split: bool = False) -> _Measure | None:
    """The finest one by which these runs all agree."""
    for measure in (_each_call, _amount)[split:]:
        first, *rest = (measure(run.pool(subject).required) for run in runs)
        if all(each == first for each in rest):
            return measure
    return None


def _common_measure(
    subject: _Subject, ours: Sequence[_Run], theirs: Sequence[_Run]
) -> _Measure | None:
    return _measure(subject, ours, split=any(run.pool(subject).split for run in theirs))


def _is_suspect(subject: _Subject, ours: Sequence[_Run], theirs: Sequence[_Run]) -> bool:
    """Whether the original always did the same to it, and the rewrite never did."""
    measure = _common_measure(subject, ours, theirs)
    if measure is None:
        return False
    expected = measure(ours[0].pool(subject).required)
    pools = (run.pool(subject) for run in theirs)
    return not any(
        measure(pool.required) <= expected <= measure(pool.required + pool.optional)
        for pool in pools
    )


def _in_pool(subject: _Subject, ours: Sequence[_Run], theirs: Sequence[_Run]) -> Mismatch:
    mine, yours = ours[0].pool(subject), theirs[0].pool(subject)
    made = yours.required + yours.optional
    missing = next(iter(mine.required - made), None)
    extra = next(iter(yours.required - mine.required), None)
    keys = (missing or extra or (), extra or missing or ())
    calls = mine.first.get(keys[0]), yours.first.get(keys[1])
    texts = []
    for call, counts, key in zip(calls, (mine.required, made), keys, strict=True):
        if _common_measure(subject, ours, theirs) is _amount:
            unit = "bytes" if _moves_bytes(subject[0]) else "calls"
            texts.append(f"{_amount(counts).total():,} {unit} in all: {_name(subject)}")
        else:
            texts.append(f"{counts[key]:,} of {describe_call(call)}" if call else "no such call")
    return Mismatch(Divergence("syscall", texts[0], texts[1], call=subject[0]), *calls)


def _pooling_note(ours: Sequence[_Run], theirs: Sequence[_Run]) -> str:
    note = (
        "the system calls vary with scheduling or addresses, so they were compared for all threads"
        " together, in any order"
    )
    subjects = _subjects(ours, theirs)
    for measure, words in ((_amount, "by count or bytes alone"), (None, "not at all")):
        names = [_name(s) for s in subjects if _common_measure(s, ours, theirs) is measure]
        if names:
            more = len(names) - _SUBJECTS_NAMED
            note += f"; {words}: {', '.join(names[:_SUBJECTS_NAMED])}"
            note += f" and {more} more" if more > 0 else ""
    return note


def _name(subject: _Subject) -> str:
    return f"{subject[0]}({subject[1]})" if subject[1] else subject[0]


def describe_call(call: Call) -> str:
    arguments = ", ".join(map(_describe_field, call.arguments))
    arguments = arguments.replace("[, ]", "[]").replace("[, ", "[").replace(", ]", "]")
    return f"{call.name}({arguments}) = {_describe_field(call.result)}"


def _with_mask(call: Call) -> str:
    return f"{describe_call(call)}, with the signal mask {call.blocked:#x}"


def _describe_field(text: str) -> str:
    match text[0]:
        case "d":
            descriptor = Descriptor.of(text)
            return f"{descriptor.number}<{descriptor.path.strip(chr(34))}>"
        case "g":
            return next((each.name for each in signal.Signals if f"g{each:d}" == text), text[1:])
    return text[1:]


def writes(record: Record) -> Iterator[tuple[Call, str, int]]:
    """Each call that wrote bytes, with the path of their file and their number."""
    for call in record.calls:
        if call.name.startswith(("write", "pwrite")) or call.name == "sendfile":
            target = call.arguments[0]
        elif call.name in ("splice", "copy_file_range", "tee"):
            target = call.arguments[1 if call.name == "tee" else 2]
        else:
            continue
        if target[0] == "d" and call.result[1:].isdigit():
            yield call, Descriptor.of(target).path, int(call.result[1:])
