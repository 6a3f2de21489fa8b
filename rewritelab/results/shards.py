"""Deals a run's work out among shards, the same way on every machine."""

import hashlib
from collections.abc import Hashable, Sequence

from rewritelab.isa.errors import BadInput
from rewritelab.results.document import Shard


def choose_shard(
    work: Sequence[str], index: int, count: int, groups: Sequence[Hashable] | None = None
) -> Shard:
    """`work` describes each result to come. Those with the same group go to the same shard.

    Neighbors cost about the same, so dealing them in turn evens the shards out.
    """
    members = groups or range(len(work))
    numbers = {group: n for n, group in enumerate(dict.fromkeys(members))}
    if count > len(numbers):
        raise BadInput(f"this run has {len(numbers)} parts, too few for {count} shards; use fewer")
    positions = (n for n, group in enumerate(members) if numbers[group] % count == index - 1)
    plan = hashlib.sha256(ascii(list(work)).encode()).hexdigest()[:16]
    return Shard(index, count, plan, len(work), tuple(positions))
