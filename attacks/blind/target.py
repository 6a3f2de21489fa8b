"""The server as a blind attack sees it. Each connection is a probe, paid for from the budget."""

import struct
from collections.abc import Callable, Iterable, Sequence
from itertools import islice
from typing import TypeVar

from rewritelab.attacks.model import Probes
from rewritelab.attacks.victims.doorman import Doorman, Reply, visit

WORD = 8
PAGE = 4096

_BATCH = 16

T = TypeVar("T")


def pack(words: Sequence[int]) -> bytes:
    return struct.pack(f"<{len(words)}Q", *words)


def page_of(address: int) -> int:
    return address - address % PAGE


class Target:
    def __init__(self, doorman: Doorman, probes: Probes) -> None:
        self._doorman, self._probes = doorman, probes

    def probe(self, payload: bytes, more: bytes = b"") -> Reply:
        return self.probe_all([payload], more)[0]

    def probe_all(self, payloads: Sequence[bytes], more: bytes = b"") -> list[Reply]:
        """A batch that the budget cannot cover is sent as far as it can be."""
        affordable = payloads[: self._probes.left]
        self._probes.spend(len(affordable))
        replies = self._doorman.ask([visit(payload, more) for payload in affordable])
        self._probes.spend(len(payloads) - len(affordable))
        return replies

    def first(
        self,
        guesses: Iterable[T],
        payload: Callable[[T], bytes],
        wanted: Callable[[Reply], object],
        more: bytes = b"",
    ) -> tuple[T, Reply] | None:
        """The first guess that gets a wanted reply. Batches start small, for good first guesses."""
        rest, size = iter(guesses), 1
        while batch := list(islice(rest, size)):
            replies = self.probe_all([payload(guess) for guess in batch], more)
            for guess, reply in zip(batch, replies, strict=True):
                if wanted(reply):
                    return guess, reply
            size = min(2 * size, _BATCH)
        return None
