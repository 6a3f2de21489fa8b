"""For the tests of the plugins trace and fault."""

import re
from functools import cache

from rewritelab.emu.engine import find_engine
from rewritelab.emu.guest import Guest, Limits
from rewritelab.emu.session import run_guest
from rewritelab.rewriters import rewrite
from tests.support.toolchains import compile_guest

LINE = re.compile(
    r"(?:\[pid +(?P<pid>\d+)\] )?(?:"
    r"(?:(?P<name>\w+)\(|<\.\.\. \w+ resumed>).*\) += (?P<result>\?|-?\d+|0x[0-9a-f]+)(?: .*)?"
    r"|--- .* ---|\+\+\+ (?:exited with \d+|killed by SIG\w+) \+\+\+)"
)
"""Any whole line of a trace."""


@cache
def guest(name, isa, **options):
    return compile_guest(f"tracing/{name}.c", isa, **options)


def hooked(program, folder, options, before=None):
    output = folder / f"{program.name}.hooked"
    rewrite(program, f"{f'{before}+' if before else ''}syscall-hook:{options}", output)
    return output


def run_in_place(engine, program, *arguments, **options):
    """In the program's folder, where what it writes stays."""
    folder = program.parent
    words = tuple(map(str, arguments))
    limits = Limits(seconds=30)
    subject = Guest(program, words, directory=folder, writable=(folder,), limits=limits, **options)
    return run_guest(find_engine(engine), subject)


def lines_of(text):
    """Checks that all are whole, and leaves out the padding before each result."""
    text = text.decode() if isinstance(text, bytes) else text
    assert text.endswith("\n")
    lines = text.splitlines()
    assert [line for line in lines if not LINE.fullmatch(line)] == []
    return [re.sub(r"\) +(= [^\"]*)$", r") \1", line) for line in lines]
