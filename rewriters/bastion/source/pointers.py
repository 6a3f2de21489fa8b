"""Finds the places that each value may point to, by inclusion (Andersen's analysis).

What code outside the analysis can reach has *escaped*, and a pointer from there is UNKNOWN. A value
with too many places lets them escape too, which bounds the work on a large program.
"""

from collections import deque
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import partial

from rewritelab.rewriters.bastion.source.places import READ_ONLY, UNKNOWN, Object, Place, Storage
from rewritelab.rewriters.bastion.source.program import Move, Symbol

_TOO_MANY = "shares a pointer with too many other objects"
_MOST_PLACES_IN_OBJECT = 400


class Node:
    """A value, or the contents of a place."""

    __slots__ = ("fresh", "places", "successors", "users")

    def __init__(self) -> None:
        self.places: dict[Place, None] = {}  # ordered, so that a build can be repeated
        self.fresh: list[Place] = []
        self.successors: dict[Node, None] = {}
        self.users: list[Callable[[Place], None]] = []


@dataclass
class _Contents:
    stored: dict[Place, Node] = field(default_factory=dict)
    loaded: dict[Place, Node] = field(default_factory=dict)
    copies: dict[tuple[Place, Place], None] = field(default_factory=dict)
    """The sources in this object, each with its destination."""


class Pointers:
    def __init__(self, most_places: int, *, is_hasty: bool, on_escape: Callable[[Symbol], None]):
        """A hasty analysis forgets which of the escaped objects a pointer leads to."""
        self.spoiled: dict[Object, dict[Place, str]] = {}
        """What may be written unseen, and why."""
        self._most_places = most_places
        self._is_hasty = is_hasty
        self._on_escape = on_escape
        self._contents: dict[Object, _Contents] = {}
        self._waiting: deque[Node] = deque()
        self._exits: dict[str, Node] = {}
        self._escaped: set[Place] = set()
        self._chores: deque[Callable[[], None]] = deque()

    def later(self, chore: Callable[[], None]) -> None:
        self._chores.append(chore)

    def solve(self) -> None:
        while self._chores or self._waiting:
            if self._chores:
                self._chores.popleft()()
                continue
            node = self._waiting.popleft()
            fresh, node.fresh = node.fresh, []
            users = tuple(node.users)
            for successor in tuple(node.successors):
                for place in fresh:
                    if place not in successor.places:
                        self.add(successor, place)
            for user in users:
                for place in fresh:
                    user(place)

    def add(self, node: Node, place: Place) -> None:
        if self._is_hasty and place.object.has_escaped:
            place = UNKNOWN
        if place in node.places:
            return
        is_full = len(node.places) >= self._most_places and not isinstance(node, _Exit)
        if is_full and place is not UNKNOWN:
            self.add(self._exit(_TOO_MANY), place)
            self.add(node, UNKNOWN)
            return
        node.places[place] = None
        if not node.fresh:
            self._waiting.append(node)
        node.fresh.append(place)

    def flow(self, source: Node, target: Node) -> None:
        if source is not target and target not in source.successors:
            source.successors[target] = None
            for place in tuple(source.places):
                self.add(target, place)

    def watch(self, node: Node, user: Callable[[Place], None]) -> None:
        """Calls `user` once for each of the node's places, now or later."""
        node.users.append(user)
        for place in tuple(node.places)[: len(node.places) - len(node.fresh)]:
            user(place)

    def move(self, source: Node, moves: Iterable[Move], target: Node) -> None:
        self.watch(source, lambda place: self.add(target, moved(place, moves)))

    def load(self, place: Place, target: Node) -> None:
        if place is UNKNOWN or (self._is_hasty and place.object.has_escaped):
            self.add(target, UNKNOWN)
        elif place.object.storage not in (Storage.UNKNOWN, Storage.FUNCTION):
            self.flow(self._loaded(place), target)

    def store(self, source: Node, place: Place) -> None:
        if place is UNKNOWN or (self._is_hasty and place.object.has_escaped):
            self.escape(source, "has its address stored in memory that is not followed")
        elif place.object.storage not in (Storage.UNKNOWN, Storage.FUNCTION):
            self.flow(source, self._stored(place))

    def copy(self, source: Place, target: Place) -> None:
        """Field by field, as far as both have fields."""
        if source is READ_ONLY or source.object.storage is Storage.FUNCTION:
            return
        if source is UNKNOWN or target.object.storage is Storage.UNKNOWN:
            between = Node()
            self.load(source, between)
            self.store(between, target)
            return
        contents = self._contents.setdefault(source.object, _Contents())
        if (source, target) not in contents.copies:
            contents.copies[source, target] = None
            for part in tuple(contents.stored):
                self._copy_part(part, source, target)

    def escape(self, node: Node, reason: str) -> None:
        """The reason completes a sentence about a variable."""
        self.flow(node, self._exit(reason))

    def spoil(self, place: Place, reason: str) -> None:
        """It is written unseen, but nothing keeps its address."""
        if place.object.storage not in (Storage.UNKNOWN, Storage.FUNCTION, Storage.CONSTANT):
            self.hide(place, reason)
            self.add(self._stored(place), UNKNOWN)

    def hide(self, place: Place, reason: str) -> None:
        """The same, but the pointers that it may hold are known."""
        self.spoiled.setdefault(place.object, {}).setdefault(place, reason)

    def why_spoiled(self, place: Place) -> str | None:
        reasons = self.spoiled.get(place.object, {})
        return next((why for other, why in reasons.items() if other.overlaps(place)), None)

    def _exit(self, reason: str) -> Node:
        if reason not in self._exits:
            self._exits[reason] = _Exit()
            self._exits[reason].users.append(partial(self._escape, reason=reason))
        return self._exits[reason]

    def _escape(self, place: Place, reason: str) -> None:
        # From any field but a buffer, code may find its way to the struct around it.
        if not (place.type and place.type.is_bytes):
            place = place.object.at()
        if place in self._escaped or place.object.storage is Storage.UNKNOWN:
            return
        self._escaped.add(place)
        if place.object.storage is Storage.FUNCTION:
            assert place.object.symbol
            self._on_escape(place.object.symbol)
        else:
            self.spoil(place, reason)
            self.escape(self._loaded(place), reason)
        place.object.has_escaped |= not place.path

    def _stored(self, place: Place) -> Node:
        contents = self._contents.setdefault(place.object, _Contents())
        if place not in contents.stored:
            node = contents.stored[place] = Node()
            for other, loaded in contents.loaded.items():
                if other.overlaps(place):
                    self.flow(node, loaded)
            for source, target in contents.copies:
                self.later(partial(self._copy_part, place, source, target))
            if len(contents.stored) > _MOST_PLACES_IN_OBJECT:
                self.later(lambda: self._escape(place.object.at(), "is used as too many types"))
        return contents.stored[place]

    def _loaded(self, place: Place) -> Node:
        contents = self._contents.setdefault(place.object, _Contents())
        if place not in contents.loaded:
            node = contents.loaded[place] = Node()
            for other, stored in contents.stored.items():
                if other.overlaps(place):
                    self.flow(stored, node)
        return contents.loaded[place]

    def _copy_part(self, part: Place, source: Place, target: Place) -> None:
        if part.overlaps(source):
            self.store(self._stored(part), counterpart(part, source, target))


class _Exit(Node):
    """Lets all escape that comes to it, however many."""


def moved(place: Place, moves: Iterable[Move]) -> Place:
    for move in moves:
        place = place.moved(move)
    return place


def counterpart(part: Place, whole: Place, other: Place) -> Place:
    """What is to `other` as `part` is to `whole`, when one of the two is copied to the other."""
    if other.type and (other.type.is_bytes or other.type.core.is_union):
        is_piece = bool(other.path) and not other.path[-1].struct.fields
        if not is_piece:
            return other
    return moved(other, part.below(whole) or ())
