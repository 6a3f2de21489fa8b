"""`rewritelab.rewrite`: writes a protected program, and says how much of it is protected."""

import time
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from rewritelab import rewriters
from rewritelab.api import inputs
from rewritelab.api.inputs import PathLike
from rewritelab.api.result import Result
from rewritelab.cli.output import printable
from rewritelab.isa.elf import ElfFile, read_elf
from rewritelab.isa.errors import BadInput
from rewritelab.oracles.hook import lists_sites
from rewritelab.results.document import Document
from rewritelab.rewriters.call_policy import review
from rewritelab.rewriters.oscar import OSCAR
from rewritelab.rewriters.oscar import embedding as oscar
from rewritelab.rewriters.report import Function, Report, RewrittenModule

_EXAMPLES_PER_REASON = 3


@dataclass(frozen=True, kw_only=True, repr=False)
class RewriteResult(Result):
    """It is also the path of the protected program. `report` has the libraries too."""

    program: Path
    output: Path
    isa: str
    defense: str
    functions: int | None
    """Or system-call sites, for a defense that hooks them. None if an outside one does not say."""
    protected: int | None
    policy: str | None
    """That of syscall-allowlist or bastion, as `--policy` writes it."""
    text: str
    """What the command prints."""
    report: Report = field(compare=False)

    def __fspath__(self) -> str:
        return str(self.output)

    def __str__(self) -> str:
        return str(self.output)

    def __repr__(self) -> str:
        count = f": {self.protected} of {self.functions} protected" if self.functions else ""
        return f"<RewriteResult {str(self.output)!r} ({self.isa}, {self.defense}){count}>"


def rewrite(
    program: PathLike, *, defense: str, output: PathLike, sysroot: PathLike | None = None
) -> RewriteResult:
    """Writes `output`, and `output.libs/` for libraries. Raises Refusal if that cannot be sound."""
    started = time.monotonic()
    source, target = inputs.path("program", program), inputs.path("output", output)
    if "from=source" in inputs.word("defense", defense):
        raise BadInput(f"{source}: is no source; leave from=source out, or use `rewritelab build`")
    report = rewriters.rewrite(source, defense, target, sysroot=inputs.folder("sysroot", sysroot))
    own = report.modules[0]
    modules = [(module, read_elf(module.source)) for module in report.modules]
    entries = [_as_json(module, elf, defense) for module, elf in modules]
    lines = [line for module, elf in modules for line in _describe(module, elf)]
    lines += [f"{each.path}: left unprotected: {each.reason}" for each in report.unprotected]
    entries[0]["unprotected"] = [
        {"path": str(each.path), "reason": each.reason} for each in report.unprotected
    ]
    entries[0]["policy"] = own.policy and review.as_json(own.policy)
    if rewriters.parse_defense(defense).is_outside and not own.manifest.functions:
        entries[0] |= {"functions": None, "protected": None}
        is_copy = read_elf(target).data == modules[0][1].data if target.is_file() else False
        what = "changed nothing in the program" if is_copy else "does not say what it protected"
        lines = [f"{target}: written by {defense}, which {what}"]
    rules = review.as_text(own.policy) if own.policy else ()
    return RewriteResult(
        document=Document("rewrite", None, entries, time.monotonic() - started),
        program=source,
        output=target,
        isa=entries[0]["isa"],
        defense=defense,
        functions=entries[0]["functions"],
        protected=entries[0]["protected"],
        policy="".join(printable(line) + "\n" for line in rules) or None,
        text="\n".join(map(printable, lines)),
        report=report,
    )


def _left(module: RewrittenModule, source: ElfFile) -> list[tuple[Function, str | None]]:
    """The unprotected functions, each with its name if the file has symbols."""
    names = {s.address: s.name for s in source.symbols if s.is_function}
    return [(f, names.get(f.address)) for f in module.manifest.functions if f.reason is not None]


def _as_json(module: RewrittenModule, source: ElfFile, defense: str) -> dict[str, Any]:
    left = _left(module, source)
    return {
        "program": str(module.source),
        "output": str(module.output),
        "isa": source.isa.name,
        "defense": defense,
        "unit": "sites" if lists_sites(module.manifest) else "functions",
        "functions": len(module.manifest.functions),
        "protected": len(module.manifest.functions) - len(left),
        "entropy_bits": module.manifest.entropy_bits,
        "readable_share": module.manifest.readable_share,
        "left": [
            {"address": f.address, "size": f.size, "name": name, "reason": f.reason}
            for f, name in left
        ],
    }


def _describe(module: RewrittenModule, source: ElfFile) -> list[str]:
    functions, defense = module.manifest.functions, module.manifest.defense
    left = _left(module, source)
    if lists_sites(module.manifest) and "monitor=ptrace" in defense:
        lines = [f"{module.output}: {defense} stops every sensitive call for a monitor process"]
    elif any(layer.partition(":")[0] == OSCAR for layer in defense.split("+")):
        return [f"{module.output}: {defense} {oscar.summary(source)}"]
    elif lists_sites(module.manifest):
        count = f"{len(functions) - len(left)} of the program's {len(functions)} system-call sites"
        lines = [f"{module.output}: {defense} hooks {count}"]
        if source.interpreter:
            lines[0] += ", and those of its loader and libraries at load"
    elif not functions:
        return [f"{module.output}: a copy of {module.source}; 0 functions protected"]
    else:
        size = sum(f.size for f in functions)
        # Rounded down, so that 100% means all of it.
        share = (size - sum(f.size for f, _ in left)) * 1000 // size / 1000
        count = f"{len(functions) - len(left)} of {len(functions)} functions"
        count += f" ({share:.1%} of the code)"
        lines = [f"{module.output}: {defense} protected {count}, and left {len(left)}"]
    if module.policy:
        lines += review.summary(module.policy)
    if (entropy := module.manifest.entropy_bits) is not None:
        lines.append(f"{entropy:7.1f}  bits of entropy in each layout")
    if readable := module.manifest.readable_share:
        lines.append(
            f"{readable:7.1%}  of the original code stays readable, on pages that may hold data"
        )
    by_reason: defaultdict[str | None, list[str]] = defaultdict(list)
    for function, name in left:
        by_reason[function.reason].append(name or hex(function.address))
    for reason, names in sorted(by_reason.items(), key=lambda item: -len(item[1])):
        more = ", ..." if len(names) > _EXAMPLES_PER_REASON else ""
        lines.append(f"{len(names):7}  {reason}: {', '.join(names[:_EXAMPLES_PER_REASON])}{more}")
    return lines
