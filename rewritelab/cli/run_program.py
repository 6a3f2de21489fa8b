"""The work of `rewritelab run`, apart from its options: without any, click is never imported."""

import os
import time
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

from rewritelab.cli.output import STDOUT, complain, write_json
from rewritelab.cli.run_report import exit_code, remarks, result_fields
from rewritelab.emu.engine import find_engine
from rewritelab.emu.foreground import own_environment, run_in_foreground
from rewritelab.emu.guest import Guest
from rewritelab.emu.program import follow_scripts
from rewritelab.isa.files import check_output
from rewritelab.isa.sysroots import find_sysroot


def run_program(
    program: str,
    arguments: tuple[str, ...],
    *,
    engine: str = "unicorn",
    clear_env: bool = False,
    variables: Mapping[str, str] | None = None,
    limit_streams: bool = False,
    json_path: str | None = None,
    gdb_port: int | None = None,
    **settings: Any,
) -> int:
    """Gives the exit code. `settings` are fields of Guest."""
    started = time.monotonic()
    _occupy_closed_streams()
    chosen = find_engine(engine)
    environment = {**({} if clear_env else own_environment()), **(variables or {})}
    guest, elf = follow_scripts(
        Guest(Path(program), arguments, environment, name=program, **settings)
    )
    if json_path is not None and json_path != STDOUT:
        check_output(Path(json_path), [Path(program), guest.program])
    guest = replace(guest, sysroot=find_sysroot(elf.isa, guest.sysroot))
    with ExitStack() as cleanup:
        if gdb_port is not None:
            from rewritelab.cli.run_gdb import awaiting_gdb

            guest = cleanup.enter_context(awaiting_gdb(chosen, guest, gdb_port))
        stdout = 2 if json_path == STDOUT else 1
        observation = run_in_foreground(chosen, guest, stdout=stdout, limit_streams=limit_streams)
    for remark in remarks(program, elf.isa, observation):
        complain(remark)
    if json_path is not None:
        result = {"program": program, "isa": elf.isa.name, "engine": chosen.name}
        results = [result | result_fields(observation)]
        write_json(json_path, "run", guest.seed, results, time.monotonic() - started)
    return exit_code(observation)


def _occupy_closed_streams() -> None:
    """Otherwise a descriptor of the lab's own would become the guest's stdin or stdout."""
    while (descriptor := os.open(os.devnull, os.O_RDWR)) <= 2:
        os.set_inheritable(descriptor, True)
    os.close(descriptor)
