"""Decides where the next probes for code go.

They go where they are likely to tell something: to pages that have shown life, and to places where
a linker or a loader would put more code. The rest reach ever farther from the image, without end.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import groupby

from rewritelab.attacks.blind.target import PAGE, page_of

_WIDEST_ALIGNMENT = 16 * PAGE
_FAR_TURNS = 4
_LIKELY_SAMPLES = 8
_RUN_SAMPLES = 48
_SPARSE_SAMPLES = 8
_DENSE_SAMPLES = 96
_DENSE_SHARE = 0.08
_GOLDEN_RATIO = 0.618


class Territory:
    def __init__(self, home: int, readable: Sequence[int], instruction_alignment: int) -> None:
        """`home` is an address in the program's text."""
        self._step = instruction_alignment
        self._readable = {page_of(home), *readable}
        self._lowest, self._highest = min(self._readable), max(self._readable)
        # The text is the segment after the headers, so its distance gives the alignment away.
        distance = page_of(home) - self._lowest
        self._alignment = min(distance & -distance or PAGE, _WIDEST_ALIGNMENT)
        self._sampled: Counter[int] = Counter()
        self._alive: Counter[int] = Counter()
        self._speaking = {page_of(home)}

    def __str__(self) -> str:
        return f"{len(self._alive)} of {len(self._sampled):,} pages tried show life"

    def saw_life(self, address: int, *, speaks: bool) -> None:
        self._alive[page_of(address)] += 1
        if speaks:
            self._speaking.add(page_of(address))

    def around(self, address: int, distance: int) -> list[int]:
        """More addresses near one that was of use; none once all have been tried."""
        pages = range(page_of(address - distance), address + distance, PAGE)
        return [
            each
            for page in pages
            for each in self._take(page, _DENSE_SAMPLES if self._alive[page] else _SPARSE_SAMPLES)
        ]

    def anywhere(self, turn: int) -> list[int]:
        shares = dict.fromkeys(self._far(turn), 1)
        shares |= dict.fromkeys(self._likely(), _LIKELY_SAMPLES)
        for run in self._live_runs():
            shares |= dict.fromkeys(run, max(_RUN_SAMPLES // len(run), _LIKELY_SAMPLES))
        for page in self._speaking:
            dense = self._alive[page] >= _DENSE_SHARE * max(self._sampled[page], 1)
            shares[page] = _DENSE_SAMPLES if dense else 2 * _SPARSE_SAMPLES
        return [each for page in sorted(shares) for each in self._take(page, shares[page])]

    def _live_runs(self) -> Iterator[list[int]]:
        """A long run of pages is one piece of code, and no likelier than a short one."""
        pages = enumerate(sorted(self._alive))
        for _, run in groupby(pages, lambda pair: pair[1] - pair[0] * PAGE):
            yield [page for _, page in run]

    def _likely(self) -> Iterator[int]:
        """Where segments could start or are seen to end, next to code, and after the image."""
        end = self._highest + self._alignment - (self._highest - self._lowest) % self._alignment
        yield from range(self._lowest, end, self._alignment)
        yield from (p for p in self._readable if not {p - PAGE, p + PAGE} <= self._readable)
        yield from (page + side for page in self._alive for side in (-PAGE, PAGE))
        yield from range(end, end + self._alignment, PAGE)

    def _far(self, turn: int) -> range:
        """The reach goes 1, 2, 1, 4, 1, 2, 1, 8, so that each distance gets an equal share."""
        if turn % _FAR_TURNS:
            return range(0)
        reach = (turn & -turn) // _FAR_TURNS * _WIDEST_ALIGNMENT
        return range(max(self._lowest - reach, PAGE), self._highest + reach, PAGE)

    def _take(self, page: int, samples: int) -> list[int]:
        """The next addresses of a page, in an order that keeps those tried evenly spread."""
        places = PAGE // self._step
        stride = (int(places * _GOLDEN_RATIO) | 1) * self._step
        start = self._sampled[page]
        self._sampled[page] = min(start + samples, places)
        return [page + n * stride % PAGE for n in range(start, self._sampled[page])]
