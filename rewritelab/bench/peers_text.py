"""The races as text: a table for each subject."""

from collections.abc import Iterator, Sequence

from click import style

from rewritelab.bench.peers import Race
from rewritelab.cli.output import printable
from rewritelab.tables import Column, table_lines, wrap

TITLES = {
    "engine": "The emulator beside other ways to run a program",
    "hook": "syscall-hook's plugins beside the plain program and strace",
    "rewriting": "rewrite --defense shadow-stack beside a disassembler",
}


def race_lines(races: Sequence[Race], rounds: int, machine: str, width: int) -> Iterator[str]:
    for subject, title in TITLES.items():
        if own := [race for race in races if race.subject == subject]:
            yield from (style(line, bold=True) for line in wrap(title, width))
            yield from _table(own, width)
    meaning = (
        f"the CPU time of A over that of B, so below 1 the lab is faster: the median of {rounds} "
        f"interleaved round{'s' * (rounds != 1)}, with the least and the most. {machine}"
    )
    yield from wrap(meaning, width, "A / B  ")
    remarks = (
        f"FAILED: {race.workload} on {race.isa}: {race.failure}" if race.failure else race.note
        for race in races
    )
    for remark in dict.fromkeys(filter(None, remarks)):
        yield from wrap(remark, width, hanging="    ")


def _table(races: Sequence[Race], width: int) -> Iterator[str]:
    rows = list(dict.fromkeys(map(_row, races)))
    columns = []
    for pair in dict.fromkeys((race.ours, race.peer) for race in races):
        cells = {_row(race): _cell(race) for race in races if (race.ours, race.peer) == pair}
        columns.append(
            Column("CPU time", [" / ".join(pair)], [cells.get(row, "-") for row in rows])
        )
    return table_lines(rows, columns, width)


def _row(race: Race) -> str:
    return f"{printable(race.workload)} on {race.isa}"


def _cell(race: Race) -> str:
    if race.failure:
        return style("failed", fg="red", bold=True)
    return str(race.ratio or "-").replace("–", " to ")
