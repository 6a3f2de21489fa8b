"""Builds a victim with someone else's compiler, whose flags are the defense.

Their driver compiles and links in one run, so that link-time defenses and their runtimes take part.
What stands in for a C library is compiled by the lab: it runs before any secret exists.
"""

import re
import shlex
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from rewritelab.attacks.model import Victim
from rewritelab.attacks.victims.linking import (
    DYNAMIC,
    FREESTANDING,
    HOSTED_FLAGS,
    STATIC,
    sources_of,
)
from rewritelab.isa import ISAS, Isa
from rewritelab.isa.compiler import compile_object, header_flags, support_sources
from rewritelab.oracles.outside_rewriter import Tool, flaw_in_output, target_values

_FLAGS = {
    FREESTANDING: (
        *("-ffreestanding", "-nostdlib", "-pie"),
        "-Wl,-static,--no-dynamic-linker,-z,separate-code",
    ),
    STATIC: (*HOSTED_FLAGS, "-static-pie"),
    # glibc's lazy binding overwrites the register of a shadow call stack.
    DYNAMIC: (*HOSTED_FLAGS, "-pie", "-Wl,-z,now"),
}
_MACHINE = slice(18, 20)
_MAY_HARDEN = re.compile(r"-f.*|-m(branch-protection|sign-return-address)=.*|-mshstk")
_NEVER_HARDENS = re.compile(r"-f(use-ld=.*|fixed-.*|(no-)?omit-frame-pointer)")


def without_hardening(command: str) -> str:
    """The same compiler and target, with as little of a defense as its words let us take out."""
    program, *words = shlex.split(command)
    kept = [w for w in words if _NEVER_HARDENS.fullmatch(w) or not _MAY_HARDEN.fullmatch(w)]
    return shlex.join([program, *kept, "-fno-stack-protector", "-fno-sanitize=all"])


@dataclass(frozen=True)
class OutsideCompiler:
    tool: Tool
    isa: Isa
    link: str
    sysroot: Path | None

    def obstacle(self, outdir: Path) -> str | None:
        """Whether it builds for another ISA. Any other fault is left for `build` to report."""
        source, output = outdir / "probe.c", outdir / "probe.o"
        source.write_text("int probe(void);\nint probe(void) { return 0; }\n")
        self.tool.attempt(self._values(outdir), ["-c", str(source), "-o", str(output)])
        data = output.read_bytes() if output.is_file() else b""
        machine = int.from_bytes(data[_MACHINE], "little") if data[:4] == b"\x7fELF" else None
        other = next((isa for isa in ISAS if isa.elf_machine == machine), self.isa)
        if other == self.isa:
            return None
        return (
            f"{self.tool.flag} builds for {other}, not {self.isa}; name the target in it, as in "
            "'{triple}-gcc' or 'clang --target={triple}'"
        )

    def build(self, victim: Victim, output: Path, outdir: Path) -> None:
        """Leaves a program at `output`, or raises BadInput."""
        inputs = list(sources_of(victim, self.link))
        for n, code in enumerate(_support(self.isa, self.link != FREESTANDING)):
            inputs.append(outdir / f"support-{n}.o")
            inputs[-1].write_bytes(code)
        words = ["-fPIE", *_FLAGS[self.link], *header_flags(self.isa), *map(str, inputs)]
        if "-fomit-frame-pointer" not in self.tool.command:
            words.append("-fno-omit-frame-pointer")  # two attacks aim at it
        self.tool.run(
            self._values(outdir),
            [*words, "-o", str(output)],
            lambda: flaw_in_output(output, self.isa),
        )

    def _values(self, outdir: Path) -> dict[str, str]:
        return target_values(self.isa, self.sysroot, outdir)


@cache
def _support(isa: Isa, has_library: bool) -> tuple[bytes, ...]:
    return tuple(compile_object(each, isa) for each in support_sources(isa, libc=has_library))
