"""Runs a guest on our own Linux, which is a program of its own: see main.cc.

Options go to it, and results come back, as files of records; kernel/records.h has the format.
"""

import os
import struct
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import IO, Any, cast

from rewritelab.emu.engine import Engine, Launch, plain_ending
from rewritelab.emu.guest import (
    Block,
    Death,
    FileChange,
    Guest,
    Observation,
    Recording,
    Surroundings,
    Unrunnable,
)
from rewritelab.emu.record import Record, Site, Tally
from rewritelab.emu.snapshot import Input, Mapping, Picture, Piece, Snapshots
from rewritelab.isa import Isa
from rewritelab.isa.errors import BadInput, LabError

_NUMBER = struct.Struct("<Q")
_LARGEST = (1 << 64) - 1

_Field = str | int | Path


def _folders(package: str) -> list[Path]:
    spec = find_spec(package)
    return [Path(folder) for folder in (spec and spec.submodule_search_locations) or ()]


@cache
def emulator_path() -> Path | None:
    """In an editable install it is not beside this file, but beside the compiled modules."""
    if other := os.environ.get("REWRITELAB_EMULATOR"):  # for ci/sanitize
        return Path(other).absolute()
    places = (folder / "rewritelab-linux" for folder in _folders("rewritelab.emu"))
    return next((place for place in places if place.is_file()), None)


def _options(guest: Guest, isa: Isa, descriptors: tuple[int, ...]) -> dict[str, Iterable[_Field]]:
    limits, recording = guest.limits, guest.recording or Recording()
    return {
        "program": [guest.program.absolute()],
        "known_as": [guest.known_as.absolute() if guest.known_as else ""],
        "arguments": guest.argv,
        "environment": [f"{name}={value}" for name, value in guest.environment.items()],
        "directory": [(guest.directory or Path()).absolute()],
        "sysroot": [guest.sysroot.absolute() if guest.sysroot else ""],
        "readable": [folder.absolute() for folder in guest.readable],
        "writable": [folder.absolute() for folder in guest.writable],
        "descriptors": (0, 1, 2, *descriptors),
        "elf_machine": [isa.elf_machine],
        "seed": [guest.seed & _LARGEST],
        "real_clock": [int(guest.clock == "real")],
        "trace": [int(guest.trace)],
        "profile": [int(guest.profile)],
        "schedule": [guest.schedule],
        "coarse": [int(guest.coarse)],
        "mapping_gap": [guest.mapping_gap],
        "record": [int(guest.recording is not None)],
        "unrecorded": sorted(recording.left_out),
        "apart": [field for extent in recording.apart for field in extent],
        "relays": [field for extent in recording.relays for field in extent],
        "unrecorded_apart": sorted(recording.left_out_apart),
        "callers_of": [] if recording.callers_of is None else [recording.callers_of],
        "snapshots": [int(guest.snapshots)],
        "debugging": _debugging(guest.debugger, isa),
        "memory_limit": [min(limits.memory, _LARGEST)],
        "output_limit": [min(limits.output, _LARGEST)],
        "thread_limit": [min(limits.processes, _LARGEST)],
        "open_file_limit": [min(limits.open_files, 1 << 20)],
        "mapping_limit": [min(limits.mappings, 1 << 32)],
    }


def _debugging(listener: int | None, isa: Isa) -> Iterator[_Field]:
    if listener is None:
        return
    from rewritelab.isa.gdb_target import target_of

    target = target_of(isa)
    yield from (listener, target.xml)
    for register in target.registers:
        yield from (target.unicorn_number(register), register.bits // 8)


def _pack(*fields: _Field) -> bytes:
    encoded = [os.fsencode(str(field)) for field in fields]
    return _NUMBER.pack(len(encoded)) + b"".join(_NUMBER.pack(len(e)) + e for e in encoded)


def _unpack(file: IO[bytes]) -> dict[str, list[list[bytes]]]:
    """The records by kind. One that a dying emulator left unfinished is dropped."""
    records = defaultdict(list)
    file.seek(0)
    try:
        while True:
            (count,) = _NUMBER.unpack(file.read(_NUMBER.size))
            kind, *fields = (file.read(*_NUMBER.unpack(file.read(8))) for _ in range(count))
            records[kind.decode()].append(fields)
    except struct.error:
        return records


def _surroundings(fields: list[bytes]) -> Surroundings | None:
    module, offset, distance, lead, content = fields
    below = Site(os.fsdecode(module), int(offset))
    return Surroundings(below, int(distance), int(lead), content) if module else None


def _blocks(records: dict[str, list[list[bytes]]]) -> Iterator[Block]:
    around = map(_surroundings, records["around_block"])
    for name, *numbers in records["block"]:
        offset, size, instructions, executions = map(int, numbers)
        surroundings = None if name else next(around)
        yield Block(os.fsdecode(name), offset, size, instructions, executions, surroundings)


def _tallies(records: list[list[bytes]]) -> Iterator[Tally]:
    for _, calls, *fields in sorted(records, key=lambda fields: int(fields[0])):
        name, program, known_as, module, offset, memory, sender, at = map(os.fsdecode, fields)
        site, sent_by = Site(module, int(offset)), Site(sender, int(at)) if sender else None
        yield Tally(int(calls), name, program, known_as, site, memory, sent_by)


def _snapshots(records: dict[str, list[list[bytes]]]) -> Snapshots:
    def picture(name: bytes) -> Picture:
        mappings = (
            Mapping(int(start), int(end), runs == b"1", Site(os.fsdecode(module), int(offset)))
            for owner, start, end, runs, module, offset in records["mapping"]
            if owner == name
        )
        pieces = (Piece(int(at), data) for owner, at, data in records["piece"] if owner == name)
        return Picture(tuple(mappings), tuple(pieces))

    inputs = (Input(int(address), before, after) for address, before, after in records["input"])
    return Snapshots(picture(b"stack"), tuple(inputs), picture(b"before"), picture(b"after"))


def _observe(guest: Guest, results: IO[bytes], returncode: int) -> Observation:
    records = _unpack(results)

    def texts(kind: str) -> tuple[str, ...]:
        return tuple(os.fsdecode(fields[0]) for fields in records[kind])

    def sites(kind: str) -> tuple[Site, ...]:
        return tuple(Site(os.fsdecode(module), int(offset)) for module, offset in records[kind])

    for reason in texts("refusal"):
        raise BadInput(f"{guest.program}: cannot be started: {reason}")
    if not records["end"]:
        if returncode < 0:
            return plain_ending(returncode)  # killed from outside
        reason = (*texts("crash"), f"it ended with status {returncode}")[0]
        raise LabError(f"{guest.program}: the emulator failed ({reason}); try --engine qemu")

    ending = Observation(None)
    for (status,) in records["status"]:
        ending = plain_ending(os.waitstatus_to_exitcode(int(status)))
    deaths = (
        Death(
            why.decode(),
            int(address),
            os.fsdecode(module),
            int(offset),
            code,
            sites("death_caller"),
            _surroundings(records["around_death"][0]),
        )
        for why, address, module, offset, code in records["death"]
    )
    ((calls, extent),) = records["calls"]
    tallies = tuple(_tallies(records["tally"]))
    record = Record(calls, texts("module"), extent == b"whole", sites("caller"), tallies)
    return Observation(
        ending.status,
        ending.signal,
        limit=next(iter(texts("limit")), None),
        files={
            os.fsdecode(path): FileChange(cast(Any, kind.decode()), int(mode), content)
            for path, kind, mode, content in records["file"]
        },
        unsupported=texts("unsupported"),
        denied=texts("denied"),
        profile=tuple(_blocks(records)) if guest.profile else None,
        death=next(deaths, None) if ending.signal else None,
        unrunnable=tuple(Unrunnable(*map(os.fsdecode, each)) for each in records["unrunnable"]),
        record=record if guest.recording else None,
        draws={source.decode(): int(count) for source, count in records["draws"]},
        snapshots=_snapshots(records) if guest.snapshots else None,
        peak_memory=int(records["memory"][0][0]),
    )


class UnicornEngine(Engine):
    name = "unicorn"
    records_calls = True
    serves_gdb = True

    def obstacle(self, isa: Isa) -> str | None:
        if emulator_path() is None or not _folders("unicorn"):
            return "the emulator is not installed; reinstall rewritelab, or use --engine qemu"
        return None

    @contextmanager
    def launch(self, guest: Guest, isa: Isa, descriptors: tuple[int, ...]) -> Iterator[Launch]:
        with (
            open(os.memfd_create("options"), "wb") as options,
            open(os.memfd_create("results"), "rb") as results,
        ):
            records = _options(guest, isa, descriptors).items()
            options.writelines(_pack(name, *values) for name, values in records)
            options.flush()
            own = (options.fileno(), results.fileno())
            # The guest's environment is among the options: its LD_PRELOAD is not for the emulator.
            environment = {"LD_LIBRARY_PATH": str(_folders("unicorn")[0] / "lib")}
            yield Launch(
                cast(Path, emulator_path()),
                ("rewritelab-linux", *map(str, own)),
                environment,
                own if guest.debugger is None else (guest.debugger, *own),
                lambda returncode: _observe(guest, results, returncode),
                can_fork=True,
            )


ENGINE = UnicornEngine()
