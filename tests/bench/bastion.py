"""What the allowlist and BASTION cost natively: .venv/bin/python -m tests.bench.bastion"""

import shutil
import tempfile
import time
from contextlib import ExitStack, chdir
from pathlib import Path

from rewritelab.isa import host_isa
from rewritelab.isa.compiler import cached_program
from rewritelab.rewriters import rewrite
from rewritelab.rewriters.bastion.options import CONTEXTS
from rewritelab.rewriters.bastion.source import build_protected
from tests.bench.harness import (
    Spread,
    parse_options,
    print_heading,
    print_row,
    ratio,
    seconds,
    take_turns,
    verdict,
)
from tests.bench.hooks import TRANSACTIONS
from tests.bench.programs import LUA, SQL, real_programs
from tests.support.debian_sources import lua_sources, sqlite_sources
from tests.support.nginx import debians_nginx, serving
from tests.support.toolchains import with_local_loader

ALONE = {f"bastion:contexts={name}": None for name in CONTEXTS}
ON_BINARIES = {"none": None, "syscall-allowlist": 1.02, "bastion": 1.25, **ALONE}
FROM_SOURCE = {"none": None, "bastion": 1.02, **ALONE}
"""The targets. `none` is measured twice, to show the noise."""
SQLITE_WORK = {
    "a join in memory": (":memory:", SQL.replace("i < 100000", "i < 200000")),
    "2,500 transactions": ("data.db", TRANSACTIONS),
}
PAGE = b"x" * 6745
REQUEST = b"GET /page HTTP/1.1\r\nHost: bench\r\n\r\n"
REQUESTS = 500


def print_ratios(title, times, targets, unit="s"):
    plain = times.pop("plain")
    print_heading(f"{title}; plain: {plain} {unit}", "defense", "ratio", "middle half", "target")
    for name, target in targets.items():
        ratios = sorted(ratio(times[name], plain).values)
        median, quarter = Spread(tuple(ratios)).median, len(ratios) // 4
        met = f"{target}: {verdict(median <= target)}" if target else ""
        print_row(name, f"{median:.3f}", f"{ratios[quarter]:.3f}–{ratios[-1 - quarter]:.3f}", met)


def compare(title, commands, arguments, targets, options, folder):
    commands = {name: [*command, *arguments] for name, command in commands.items()}
    samples = take_turns(commands, 3 * options.rounds, cwd=folder)
    outputs = {sample.output for each in samples.values() for sample in each}
    assert len(outputs) == 1, "the outputs differ"
    print_ratios(title, {name: seconds(each) for name, each in samples.items()}, targets)


def rewritten(program, root, folder):
    """Commands by defense. They run where `with_local_loader` has put the loader."""
    files = {"plain": with_local_loader(program, root, folder)}
    for number, defense in enumerate(ON_BINARIES):
        files[defense] = folder / f"{program.name}.{number}"
        with chdir(folder):
            rewrite(files["plain"], defense, files[defense], sysroot=root)
    libraries = f"LD_LIBRARY_PATH={root}/usr/lib/{host_isa().triple}"
    return {name: ["env", libraries, file] for name, file in files.items()}


def built(sources, folder):
    files = {name: folder / f"built.{n}" for n, name in enumerate(("plain", *FROM_SOURCE))}
    settings = {"libc": True, "flags": ("-O2", *sources.flags)}
    for name, file in files.items():
        if name in ("plain", "none"):
            shutil.copy(cached_program(sources.files, host_isa(), **settings), file)
        else:
            build_protected(sources.files, host_isa(), name, file, **settings)
    return {name: [file] for name, file in files.items()}


def fetch(client):
    client.sendall(REQUEST)
    answer = b""
    while not answer.endswith(PAGE):
        piece = client.recv(65536)
        assert piece, "nginx closed the connection"
        answer += piece


def over_one_connection(server):
    with server.connect() as client:
        for _ in range(REQUESTS):
            fetch(client)


def over_new_connections(server):
    for _ in range(REQUESTS):
        with server.connect() as client:
            fetch(client)


def microseconds_each(load, server):
    """Of the server's CPU time alone, which Linux has as a clock for each process."""
    clock = ~server.process.pid << 3 | 2
    before = time.clock_gettime(clock)
    load(server)
    return (time.clock_gettime(clock) - before) * 1e6 / REQUESTS


def nginx(options, folder):
    program, root = debians_nginx(host_isa())
    with ExitStack() as stack:
        servers = {}
        for number, (name, command) in enumerate(rewritten(program, root, folder).items()):
            place = folder / str(number)
            (place / "pages").mkdir(parents=True)
            (place / "pages/page").write_bytes(PAGE)
            (place / "ld.so").symlink_to(folder / "ld.so")
            servers[name] = stack.enter_context(serving(command, place, "master_process off;"))
        loads = {"kept alive": over_one_connection, "a connection each": over_new_connections}
        for title, load in loads.items():
            times = {name: [] for name in servers}
            for index in range(10 * options.rounds):
                for name in list(servers)[:: -1 if index % 2 else 1]:
                    times[name].append(microseconds_each(load, servers[name]))
            spreads = {name: Spread(tuple(each)) for name, each in times.items()}
            print_ratios(f"Debian's nginx, {title}", spreads, ON_BINARIES, "µs a request")


def sqlite3(options, folder):
    root, jobs = real_programs(host_isa())
    commands = rewritten(jobs["sqlite3"][0], root, folder)
    for name, arguments in SQLITE_WORK.items():
        compare(f"Debian's sqlite3, {name}", commands, arguments, ON_BINARIES, options, folder)


def sqlite_source(options, folder):
    commands = built(sqlite_sources(), folder)
    for name, arguments in SQLITE_WORK.items():
        compare(f"SQLite from source, {name}", commands, arguments, FROM_SOURCE, options, folder)


def lua_source(options, folder):
    commands = built(lua_sources(), folder)
    compare("Lua from source", commands, ("-e", LUA), FROM_SOURCE, options, folder)


def main():
    parts = {part.__name__: part for part in (nginx, sqlite3, sqlite_source, lua_source)}
    options = parse_options(__doc__, parts)
    for part in options.part:
        with tempfile.TemporaryDirectory() as name:
            parts[part](options, Path(name))


if __name__ == "__main__":
    main()
