"""What a run on the emulator shows of re-randomization."""

from collections import defaultdict


def layouts_run(seen):
    """At least so many: the most places at which one stretch of code ran."""
    places = defaultdict(set)
    for block in seen.profile:
        if (around := block.surroundings) and block.size >= 12:
            code = around.content[around.lead :][: block.size]
            # A layout is one piece, so twins within it lie close together.
            places[around.below.module, code].add(block.offset >> 22)
    return max(map(len, places.values()), default=0)


def threads_stopped(seen):
    """Those that were running when another one changed the layout."""
    calls = (call for call in seen.record.calls if call.name == "rt_tgsigqueueinfo")
    named = ((call.thread, call.arguments[1].removeprefix("=thread ")) for call in calls)
    return {target for sender, target in named if target != sender}
