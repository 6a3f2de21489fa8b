"""The options of `matrix` and `attack` that make a `Setup`."""

from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Any

import click

from rewritelab.attacks.victims.linking import FREESTANDING, LINKS
from rewritelab.cell_setup import TOOL_SECONDS, Setup
from rewritelab.cli import options

_OPTIONS = (
    click.option(
        "--rewriter",
        metavar="CMD",
        help="Your own rewriter, as in 'mytool {in} -o {out}'. Its column is `external`.",
    ),
    click.option(
        "--cc",
        metavar="CMD",
        help="Your own compiler and flags, as in '{triple}-gcc -fstack-protector-all'.",
    ),
    click.option(
        "--cc-control",
        metavar="CMD",
        help="Build the undefended victim with this, and not with the lab's compiler.",
    ),
    click.option(
        "--rewritten-env",
        multiple=True,
        metavar="K=V",
        help="Set a variable for the victims that your tool made.",
    ),
    click.option(
        "--tool-timeout",
        type=options.SECONDS,
        default=TOOL_SECONDS,
        metavar="S",
        help=f"Seconds for each run of your tool (default {TOOL_SECONDS:g}).",
    ),
    click.option(
        "--victim-link",
        default=FREESTANDING,
        metavar="|".join(LINKS),
        help="Victims with no C library (default), with musl inside, or against glibc.",
    ),
    options.sysroot,
    click.option(
        "--require-blocked",
        multiple=True,
        metavar="ATTACK",
        help="Fail unless your tool, or else each --defense, blocks this attack; repeatable.",
    ),
)


def setup_options(command: Callable[..., int]) -> Callable[..., int]:
    """Gives the command one argument, `setup`, in place of them all."""

    @wraps(command)
    def with_setup(
        *,
        rewriter: str | None,
        cc: str | None,
        cc_control: str | None,
        rewritten_env: tuple[str, ...],
        tool_timeout: float,
        victim_link: str,
        sysroot: Path | None,
        require_blocked: tuple[str, ...],
        **others: Any,
    ) -> int:
        variables = tuple(options.parse_assignments(rewritten_env).items())
        setup = Setup(
            rewriter, cc, victim_link, sysroot, variables, require_blocked, tool_timeout, cc_control
        )
        return command(setup=setup, **others)

    for option in reversed(_OPTIONS):
        with_setup = option(with_setup)
    return with_setup
